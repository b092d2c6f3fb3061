//! Calls that last longer than a host, or the server's default, would wait.

use std::io::Write;
use std::time::Duration;

use fixture_responses::Reply;
use serde_json::json;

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
        let mut claude = project.host_command();
        // As in its interactive mode, it then moves a call to the background after 120 s.
        claude.env("CLAUDE_AUTO_BACKGROUND_TASKS", "1");
        // It stays for the result only while more tasks can come.
        let (input, mut tasks) = std::io::pipe().unwrap();
        claude.args(["--input-format=stream-json", "--output-format=stream-json", "--verbose"]);
        claude.stdin(input);
        let task = json!({"type": "user", "message": {"role": "user", "content": "Work."}});
        writeln!(tasks, "{task}").unwrap();

        let mut session = Session::start_with(&mut project, claude).await;
        assert_has(&ask_for(&mut session, 265).await, "background");
        session.reply(Reply::answer("I will wait."));
        assert_has(&session.next_request().await.body()["messages"].to_string(), ANSWER);
        drop(tasks);
        session.finish().await;
        project.finish().await;
    })
    .await;
}
