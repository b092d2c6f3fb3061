//! Codex's copies of its environment hold the key, so none outlasts its run.

use std::fs;
use std::path::PathBuf;

use fixture_responses::Reply;
use subagent_core::{CancellationToken, Provider};
use subagent_tests::promptly;
use subagent_tests::real::{Rig, until};

/// The snapshots that hold anything. A Codex that is stopped as it makes one leaves an empty file.
fn snapshots(rig: &Rig) -> Vec<PathBuf> {
    let files = fs::read_dir(rig.home().join(".codex/shell_snapshots")).into_iter().flatten();
    let files = files.map(|file| file.unwrap().path());
    files.filter(|file| fs::metadata(file).is_ok_and(|file| file.len() > 0)).collect()
}

#[track_caller]
pub fn assert_none_is_left(rig: &Rig) {
    assert_eq!(snapshots(rig), Vec::<PathBuf>::new(), "they hold the key");
}

async fn one_is_saved(rig: &Rig) {
    until(|| snapshots(rig).iter().any(|file| file.extension().unwrap() == "sh")).await;
}

#[tokio::test]
async fn a_start_that_is_cut_short_leaves_none() {
    // Codex does not answer `thread/start` until a required server has.
    let silent = "command = 'sleep'\nargs = ['500']\nrequired = true\nstartup_timeout_sec = 500";
    let rig = Rig::start([]).await.configure(format!("[mcp_servers.silent]\n{silent}"));
    let (codex, cancel) = (rig.provider().build().unwrap(), CancellationToken::new());
    let starting = promptly(codex.start(rig.request("Go.").with_cancel(cancel.clone())));
    let cancelling = async {
        one_is_saved(&rig).await;
        cancel.cancel();
    };
    assert!(tokio::join!(starting, cancelling).0.is_err());
    assert_none_is_left(&rig);
    rig.finish().await;
}

#[tokio::test]
async fn none_is_left_where_the_user_lists_the_variables_that_commands_get() {
    let listed = "[shell_environment_policy]\ninclude_only = ['PATH', 'HOME', '*KEY']";
    let rig = Rig::respond(|_| Reply::hold()).await.configure(listed);
    let run = rig.launch(rig.provider()).await;
    one_is_saved(&rig).await;
    promptly(run.dispose()).await.unwrap();
    assert_none_is_left(&rig);
    rig.finish().await;
}
