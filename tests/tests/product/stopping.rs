//! A run that is stopped leaves no folders behind. `SUBAGENT_TEST_ROUNDS` repeats the stops.

use std::fs;
use std::path::Path;
use std::time::Instant;

use fixture_responses::Reply;
use subagent_core::{Provider, Request, Workspace};
use subagent_tests::real::{Rig, answer, until};
use subagent_tests::{PATIENCE, promptly};

const COMMAND: &str = "trap '' TERM; touch started; sleep 600";

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn sandboxed(rig: Rig) -> Rig {
    rig.configure("sandbox_mode = 'workspace-write'")
}

#[tokio::test]
async fn a_sandboxed_command_that_is_stopped_leaves_no_mount_points() {
    let rounds = std::env::var("SUBAGENT_TEST_ROUNDS").map_or(2, |text| text.parse().unwrap());
    let rig = Rig::respond(|request| match request.tool_outputs().len() {
        0 => Reply::shell_call(COMMAND),
        _ => Reply::hold(),
    });
    let rig = sandboxed(rig.await);
    let provider = rig.provider().dispose_grace(PATIENCE / 20).build().unwrap();
    for round in 0..rounds {
        // The first appears while the sandbox is being set up, the second once the command runs.
        for sign in [".codex", "started"] {
            let folder = rig.workspace().join(format!("{round}{sign}"));
            fs::create_dir(&folder).unwrap();
            let request = Request::new("Go.", Workspace::open(&folder).unwrap());
            let run = promptly(provider.start(request)).await.unwrap();
            until(|| folder.join(sign).exists()).await;
            let began = Instant::now();
            promptly(run.dispose()).await.unwrap();
            println!("stopped at {sign} in {:?}", began.elapsed());

            let mut left = names_in(&folder);
            left.retain(|name| name != "started");
            assert!(left.is_empty(), "{left:?} in round {round}, stopped at {sign}");
        }
    }
    rig.finish().await;
}

#[tokio::test]
async fn a_command_that_outlives_its_turn_leaves_none_either() {
    let (started, gate) = tokio::sync::oneshot::channel();
    let call = serde_json::json!({"cmd": COMMAND, "yield_time_ms": 250});
    let script = [Reply::tool_call("exec_command", call), Reply::answer("Done.").after(gate)];
    let rig = sandboxed(Rig::start(script).await);
    let run = rig.launch(rig.provider().dispose_grace(PATIENCE / 20)).await;
    until(|| rig.workspace().join("started").exists()).await;
    started.send(()).unwrap();

    assert_eq!(answer(&subagent_tests::real::conclude(run).await), "Done.");
    assert_eq!(names_in(&rig.workspace()), ["started"]);
    rig.finish().await;
}
