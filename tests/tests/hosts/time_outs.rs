//! Calls that last longer than a host, or the server's default, would wait.

use std::time::Duration;

use crate::project::{Host, Project, offline};
use crate::session::{Session, assert_has, prompt};

const ANSWER: &str = "Thought it through.";

/// Asks a question that takes `seconds`, and gives what the host shows for the call.
async fn ask_for(session: &mut Session<'_>, seconds: u64) -> String {
    session.patience += Duration::from_secs(seconds);
    session.call("ask", prompt(format!("Think {seconds}"))).await
}

/// opencode gives up after 60 s without progress.
#[tokio::test]
#[ignore = "skipped, as it waits 75 s: run `SUBAGENT_TEST_SLOW=1 cargo xtask test hosts`"]
async fn opencode_gets_the_answer_to_a_call_of_75_seconds() {
    offline(Host::Opencode, async {
        let mut project = Project::new(Host::Opencode).await;
        let mut session = Session::start(&mut project).await;
        assert_has(&ask_for(&mut session, 75).await, ANSWER);
        session.finish().await;
        project.finish().await;
    })
    .await;
}

/// An unknown host is told after 240 s that the job is still at work, which Claude Code would take
/// for the result.
#[tokio::test]
#[ignore = "skipped, as it waits 265 s: run `SUBAGENT_TEST_SLOW=1 cargo xtask test hosts`"]
async fn claude_code_gets_the_answer_to_a_call_of_265_seconds() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let mut session = Session::start(&mut project).await;
        let shown = ask_for(&mut session, 265).await;
        assert_has(&shown, ANSWER);
        session.finish().await;
        project.finish().await;
    })
    .await;
}
