//! Stopping a Codex that is indexing old sessions, which it does under a lock of 15 minutes.

use std::fs;
use std::time::Duration;

use fixture_responses::Reply;
use serde_json::json;
use subagent_core::{CancellationToken, FailureClass, Provider, StartError};
use subagent_tests::real::{Rig, answer, until};
use subagent_tests::{PATIENCE, promptly};

const SESSIONS: usize = 600;

fn session_id(number: usize) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}

/// A home with old sessions, in which one run was cancelled while Codex indexed them.
async fn cancelled_while_indexing(grace: Duration) -> Rig {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let home = rig.home().join(".codex");
    let day = home.join("sessions/2025/01/01");
    fs::create_dir_all(&day).unwrap();
    for id in (0..SESSIONS).map(session_id) {
        let time = "2025-01-01T00:00:00Z";
        let meta = json!({
            "id": id, "timestamp": time, "cwd": "/", "originator": "test", "cli_version": "0.1.0",
        });
        let line = json!({ "timestamp": time, "type": "session_meta", "payload": meta });
        let name = format!("rollout-2025-01-01T00-00-00-{id}.jsonl");
        fs::write(day.join(name), format!("{line}\n")).unwrap();
    }
    let has_indexed_one = || {
        let files = fs::read_dir(&home).unwrap().flatten();
        let mut state =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("state_"));
        state.any(|file| {
            let bytes = fs::read(file.path()).unwrap_or_default();
            String::from_utf8_lossy(&bytes).contains("rollout-2025-01-01")
        })
    };

    let provider = rig.provider().dispose_grace(grace).build().unwrap();
    let cancel = CancellationToken::new();
    let start = promptly(provider.start(rig.request("Go.").with_cancel(cancel.clone())));
    let (started, ()) = tokio::join!(start, async {
        until(has_indexed_one).await;
        cancel.cancel();
    });
    assert!(matches!(started, Err(StartError::Cancelled)), "{started:?}");
    rig
}

#[tokio::test]
async fn within_the_grace_the_index_is_finished_and_the_next_run_works() {
    let rig = cancelled_while_indexing(PATIENCE).await;
    assert_eq!(answer(&rig.run(rig.provider()).await), "Done.");
    rig.finish().await;
}

#[tokio::test]
async fn past_the_grace_the_next_run_names_the_lock_and_a_remedy_that_works() {
    let rig = cancelled_while_indexing(Duration::from_millis(1)).await;
    // Less than the 30 seconds for which Codex itself waits.
    let request = rig.request("Go.").with_startup_timeout(Duration::from_secs(25));
    let result = subagent_tests::real::delegate(rig.provider(), request).await;
    let diagnostic = result.diagnostic().unwrap();
    let cause = diagnostic.operator_cause().unwrap();
    assert!(cause.contains("is locked") && cause.contains("CODEX_SQLITE_HOME"), "{cause}");
    assert_eq!(diagnostic.class(), FailureClass::Transient);

    let elsewhere = tempfile::tempdir().unwrap();
    let provider = rig.provider().env("CODEX_SQLITE_HOME", elsewhere.path());
    assert_eq!(answer(&rig.run(provider).await), "Done.");
    rig.finish().await;
}
