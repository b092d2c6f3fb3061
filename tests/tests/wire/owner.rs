//! The owner of a detached run keeps nothing of whoever started it.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use serde_json::json;
use subagent_tests::mcp::Host;
use subagent_tests::processes::{parent, wait_for_none_in};
use subagent_tests::real::Outcome;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, TASK};
use subagent_tests::{binary, isolated, subagent};
use tempfile::TempDir;

use crate::support::in_shell;

fn waiting_agent() -> Rig {
    Rig::new(Script::in_turn().mark("working").await_mark("go-on").finish("done"))
}

async fn assert_completes(rig: &Rig) {
    rig.mark("go-on");
    let waited = Outcome::of(subagent(&rig.file("")).args(["wait", "1"])).await;
    assert_eq!(waited.success(), "done\n");
    wait_for_none_in(rig.workspace()).await;
}

#[tokio::test]
async fn it_is_no_descendant_of_the_server() {
    let rig = waiting_agent();
    let codex = toml::Value::from(binary("scripted-app-server").to_str().unwrap());
    let profile = format!(
        "[[provider]]\nkind = 'codex'\ncodexPath = {codex}\n\
         [[tool]]\nprovider = 'codex'\ntoolName = 'ask'\noutliveHost = true"
    );
    fs::write(rig.file("profile.toml"), profile).unwrap();
    let mut server = subagent(&rig.file(""));
    server.env(FOLDER_VARIABLE, rig.file("")).current_dir(rig.workspace());
    let mut host =
        Host::connect(server.args(["mcp", "--config"]).arg(rig.file("profile.toml"))).await;
    host.call("ask", json!({"prompt": TASK, "run_in_background": true})).await.success();

    let agent = rig.reached("working").await;
    let ancestors: Vec<_> = std::iter::successors(Some(agent), |&pid| parent(pid)).collect();
    assert!(!ancestors.contains(&host.server.id().unwrap()), "{ancestors:?}");
    let name = |pid| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    assert!(ancestors.iter().any(|pid| name(pid) == "subagent\n"), "the owner has another name");

    host.disconnect().await.success();
    assert_completes(&rig).await;
}

#[tokio::test]
async fn it_does_not_hold_the_callers_lock() {
    let rig = waiting_agent();
    let locking = r#"exec 3> "$HOME/lock" && flock 3 && exec "$@""#;
    let mut command = in_shell(locking, rig.command().args([TASK, "--detach"]));
    assert_eq!(Outcome::of(&mut command).await.success(), "1\n");
    rig.reached("working").await;

    File::open(rig.file("lock")).unwrap().try_lock().expect("the run holds the lock");
    assert_completes(&rig).await;
}

#[tokio::test]
async fn it_starts_from_a_program_whose_file_is_deleted() {
    // Beside the binary, since a hard link cannot leave its file system.
    let folder = TempDir::new_in(binary("")).unwrap();
    let path = folder.path().join("subagent");
    fs::hard_link(binary("subagent-under-test"), &path).unwrap();
    let program = File::open(&path).unwrap();
    fs::remove_file(&path).unwrap();

    // Only the process that reads the handover answers, here that it is empty.
    let deleted = format!("/proc/{}/fd/{}", std::process::id(), program.as_raw_fd());
    let owner = Outcome::of(isolated(deleted, folder.path()).arg("own")).await;
    assert_eq!(owner.stdout.lines().count(), 1, "{owner:?}");
}
