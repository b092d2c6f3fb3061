//! What users of `codex exec` reach for.

use std::process::Stdio;

use serde_json::json;
use subagent_codex::PermissionMode;
use subagent_core::Decision;
use subagent_tests::real::delegate;

use super::*;

/// One white pixel.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\xff\xff\xff\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

#[tokio::test]
async fn images_and_attachments_reach_the_model_and_bad_ones_start_nothing() {
    let rig = Rig::start([Reply::answer("Seen.")]).await;
    fs::write(rig.workspace().join("dot"), GIF).unwrap();
    fs::write(rig.workspace().join("cut"), &GIF[..20]).unwrap();
    save(rig.workspace().join("notes"), "\u{feff}first\r\n");
    fs::File::create(rig.workspace().join("huge")).unwrap().set_len(65 << 20).unwrap();
    for (args, words) in [
        (["--image=missing", "Go."], "cannot use missing"),
        (["--image=notes", "Go."], "no PNG"),
        (["--image=cut", "Go."], "cut short"),
        (["--image=huge", "Go."], "64 MiB"),
        (["--attach=missing", "Go."], "cannot read missing"),
        (["--attach=dot", "Go."], "not UTF-8"),
        (["--attach=huge", "Go."], "4 MiB"),
        (["--attach=-", "-"], "only once"),
        (["--attach=notes", " "], "task is empty"),
    ] {
        run(&rig, &args).await.assert_exit(2, words);
    }

    let piped = fs::File::open(save(rig.folder().join("piped"), "second")).unwrap();
    let mut command = rig.command();
    command.args(["--image=dot", "--attach=notes", "--attach=-", "Go."]).stdin(Stdio::from(piped));
    Outcome::of(&mut command).await.success();
    let request = rig.finish().await.remove(0);
    let texts = request.user_texts().join("|");
    assert!(texts.contains("Go.|Attached to the task, from notes:\n\nfirst\r\n|Attached to the task, from stdin:\n\nsecond"), "{texts}");
    assert!(request.body().to_string().contains("data:image/"));
}

#[tokio::test]
async fn overrides_beat_a_profile_of_codex_and_the_mode_beats_both() {
    let rig = shell_model().await;
    let profile = "\u{feff}model = 'fast'\r\nmodel_reasoning_effort = 'low'\r\nsandbox_mode = 'danger-full-access'\r\n";
    save(rig.home().join(".codex/fast.config.toml"), profile);
    let args = [
        "--codex-profile=fast",
        "--codex-config=model_reasoning_effort=high",
        "--permission-mode=read-only",
    ];
    assert_eq!(run(&rig, &[&args[..], &["true"]].concat()).await.json()["sandbox"], "read-only");
    run(&rig, &["--codex-profile=slow", "true"]).await.assert_exit(2, "slow.config.toml");
    run(&rig, &["--codex-config=model", "true"]).await.assert_exit(2, "KEY=VALUE");

    rig.save_profile(format!(
        "{}codexProfile = 'fast'\ncodexConfig = {{ model = 'row' }}",
        rig.provider_row()
    ));
    assert_eq!(
        Outcome::of(rig.subagent().args(["run", "--json", "true"])).await.json()["sandbox"],
        "full-access"
    );
    let requests = rig.finish().await;
    let seen = [0, 2].map(|n| {
        (requests[n].model(), requests[n].body()["reasoning"]["effort"].as_str().unwrap())
    });
    assert_eq!(seen, [("fast", "high"), ("row", "low")]);
}

#[tokio::test]
async fn a_structured_answer_is_also_a_value() {
    let rig = Rig::start([Reply::answer(r#"{"n": 1}"#), Reply::answer("{}")]).await;
    save(rig.workspace().join("schema"), r#"{"type": "object"}"#);
    assert_eq!(
        run(&rig, &["--output-schema=schema", "Go."]).await.json()["value"],
        json!({"n": 1})
    );
    assert_eq!(run(&rig, &["Go."]).await.json().get("value"), None);
    rig.finish().await;
}

#[tokio::test]
async fn an_approval_says_which_file_is_added_and_which_deleted() {
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: new\n+x\n*** Delete File: old\n*** End Patch\nEND";
    let rig = Rig::start([Reply::shell_call(patch), Reply::answer("Done.")]).await;
    let (old, new) = (save(rig.workspace().join("old"), "x\n"), rig.workspace().join("new"));
    let (seen, mut approvals) = tokio::sync::mpsc::unbounded_channel();
    let request = rig.request("Go.").with_approvals(move |approval| {
        seen.send(approval).unwrap();
        async { Decision::Deny }
    });
    delegate(rig.provider().permission_mode(PermissionMode::Ask), request).await;
    let diff = approvals.recv().await.unwrap().diff.unwrap();
    assert!(diff.starts_with(&format!("add {}\ndelete {}\n", text(&new), text(&old))), "{diff}");
    rig.finish().await;
}
