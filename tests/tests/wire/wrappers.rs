//! The wait for a sandbox helper is bounded like the rest of the teardown.

use std::time::Duration;

use subagent_core::child::{Child, Command, FirstStep, Settings};
use subagent_core::{CancellationToken, Workspace};
use subagent_tests::real::until;
use subagent_tests::{processes, promptly};

use crate::support::*;

/// A wrapper that notes the end of each command, and then runs another instead of exiting.
const ENDLESS: &str = r#"setsid bash -c 'exec -a wrapper bash -c "
    while :; do (echo up; exec sleep 600); : > command-ended; done"' & wait"#;

#[tokio::test]
async fn a_wrapper_that_never_exits_is_killed_after_the_grace_or_on_demand() {
    for grace in [Duration::from_secs(1), HOUR] {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings::default();
        settings.set_dispose_grace(grace);
        settings.set_stderr(subagent_codex::StderrSink::discard());
        let mut child = Child::new(settings);
        let mut command = Command::new("sh");
        command.args(["-c", ENDLESS]);
        child.spawn(command, &Workspace::open(folder.path()).unwrap()).await.unwrap();
        assert_eq!(promptly(child.recv()).await.unwrap(), b"up");

        let force_kill = CancellationToken::new();
        let stop = promptly(child.stop_after(FirstStep::EndWrapped("wrapper"), &force_kill));
        let (stopped, ()) = tokio::join!(stop, async {
            until(|| folder.path().join("command-ended").exists()).await;
            if grace == HOUR {
                force_kill.cancel();
            }
        });
        stopped.unwrap();
        processes::assert_none_in(folder.path());
    }
}
