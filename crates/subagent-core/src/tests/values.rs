//! Results, diagnostics, registries, workspaces and schemas.

use std::io::ErrorKind;

use serde_json::json;

use super::*;
use crate::{PermissionFact, Registry, RegistryError, Remedy, RunResult, StopReason};

#[test]
fn a_failure_reads_the_same_as_text_and_as_json_and_hides_its_cause() {
    let diagnostic = Diagnostic::new("Fake", "turn", "other")
        .with_http_status(Some(429))
        .with_permission(Some(PermissionFact::new("never", "file change", "denied", "no")))
        .with_cause("hunter2")
        .with_remedy(Some(Remedy::PassEnv("hunter2".to_owned())));
    let text = "Fake failed (stage: turn; category: other; HTTP status: 429)\n\
                Permission (mode: never; request: file change; decision: denied): no";
    let result = RunResult::new(StopReason::MaxTokens, Some("half".to_owned()), Some(diagnostic));

    assert_eq!(
        result.to_string(),
        format!("Stop reason: max-tokens\n{text}\nPartial answer:\nhalf")
    );
    assert_eq!(
        serde_json::to_value(&result).unwrap(),
        json!({
            "stopReason": "max-tokens",
            "output": [{"type": "text", "text": "half"}],
            "diagnostic": text,
            "failure": {"stage": "turn", "category": "other", "class": "unknown", "httpStatus": 429, "exitCode": null, "signal": null},
        })
    );
    assert!(!format!("{result:?} {result:#?}").contains("hunter2"));
    assert_eq!(result.diagnostic().unwrap().operator_cause(), Some("hunter2"));
}

#[test]
fn a_diagnostic_and_its_cause_are_cut_between_characters() {
    let long = "語".repeat(2000);
    let diagnostic = Diagnostic::new(long.clone().leak(), "turn", "other").with_cause(long);
    assert_eq!(diagnostic.to_string().len(), 4095);
    assert_eq!(diagnostic.operator_cause().unwrap().len(), 4095);
}

#[tokio::test]
async fn a_registry_keeps_order_the_first_of_a_name_and_live_runs() {
    let mut registry = Registry::new();
    let mut register = |name, fake| registry.register(Arc::new(Fake { name, ..fake }));
    assert_eq!(register("b", Fake::echo()), Ok(()));
    assert_eq!(register("a", Fake::echo()), Ok(()));
    assert_eq!(register("b", Fake::stuck()), Err(RegistryError::Duplicate("b".to_owned())));
    assert_eq!(register(" ", Fake::echo()), Err(RegistryError::EmptyName));
    assert_eq!(registry.iter().map(|provider| provider.name()).collect::<Vec<_>>(), ["b", "a"]);

    let run = registry.get("b").unwrap().start(request("task")).await.unwrap();
    drop(registry.remove("b"));
    assert!(registry.get("b").is_none());
    assert_eq!(run.result().await.text(), "task");
}

#[test]
fn a_workspace_is_an_absolute_directory() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    std::fs::write(&file, "").unwrap();
    for (path, kind) in [
        (".".into(), ErrorKind::InvalidInput),
        (folder.path().join("missing"), ErrorKind::NotFound),
        (file, ErrorKind::NotADirectory),
    ] {
        let error = Workspace::open(&path).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.to_string().contains(path.to_str().unwrap()));
    }
}

#[test]
fn a_mount_point_is_no_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let root = Workspace::open(folder.path()).unwrap().path().to_owned();
    std::fs::create_dir_all(root.join("linked/folder/.git")).unwrap();
    std::fs::create_dir(root.join(".git")).unwrap();
    std::fs::write(root.join(".git/HEAD"), "ref: refs/heads/main").unwrap();
    std::fs::write(root.join("linked/.git"), "").unwrap();
    let workspace = Workspace::open(root.join("linked/folder")).unwrap();
    assert_eq!(workspace.checkout(), Some(&*root));

    std::fs::write(root.join("linked/.git"), "gitdir: ../.git/worktrees/linked").unwrap();
    assert_eq!(workspace.checkout(), Some(&*root.join("linked")));
}

#[cfg(feature = "structured")]
#[tokio::test]
async fn a_typed_answer_must_fit_the_schema_and_the_type() {
    let typed = async |answer| crate::run_typed::<Vec<u32>>(&Fake::echo(), request(answer)).await;
    assert_eq!(typed(r#"{"answer":[1,2]}"#).await.unwrap().0, [1, 2]);
    for wrong in ["no JSON", r#"{"answer":["1"]}"#, r#"{"answer":[4294967296]}"#] {
        let Err(crate::TypedError::Stopped(result)) = typed(wrong).await else { panic!("{wrong}") };
        assert_eq!(result.diagnostic().unwrap().category(), "invalid-output");
        assert_eq!(result.text(), wrong);
    }
}

#[cfg(feature = "structured")]
#[test]
fn a_bad_schema_is_refused_and_no_reference_is_followed() {
    let refusal = |schema| crate::OutputSchema::new(schema).unwrap_err().to_string();
    assert!(refusal(json!([])).contains("not a JSON object"));
    assert!(refusal(json!({"type": "wrong"})).contains("wrong"));
    assert!(refusal(json!({"$ref": "file:///schema.json"})).contains("never fetched"));
}
