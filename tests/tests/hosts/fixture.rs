//! The fixture's Messages API, as real Claude Code reads it.

use fixture_responses::{ClaudeHome, Fixture, Reply, Request};
use serde_json::Value;
use subagent_tests::agents::{Program, offline};
use subagent_tests::{isolated, promptly};

/// Runs one task on `replies`, and gives Claude Code's result with what the model was sent.
async fn run(replies: impl IntoIterator<Item = Reply>) -> (Value, Vec<Request>) {
    let model = Fixture::start(replies).await.unwrap();
    let home = model.claude_home().unwrap();
    let mut claude = isolated(Program::ClaudeCode.path(), home.home());
    claude.args(["-p", "Go.", "--output-format=json", "--permission-mode=default"]);
    claude.envs(home.env()).current_dir(home.home());
    let output = promptly(claude.output()).await.unwrap();
    let requests = model.finish().await.unwrap_or_else(|error| panic!("{error}\n{output:?}"));
    (serde_json::from_slice(&output.stdout).unwrap(), requests)
}

#[tokio::test]
async fn claude_code_runs_commands_and_counts_tokens() {
    offline(&[Program::ClaudeCode], async {
        let calls = Reply::shell_call("echo one").and(Reply::shell_call("echo two"));
        let answer = Reply::deltas(["Do", "ne."]).usage(120, 20, 8, 0);
        let (result, requests) = run([Reply::commentary("Looking.").and(calls), answer]).await;
        assert_eq!(result["result"], "Done.");
        let counts = ["input_tokens", "cache_read_input_tokens", "output_tokens"];
        assert_eq!(counts.map(|count| &result["usage"][count]), [100, 20, 8]);
        assert_eq!(requests[0].bearer(), Some(ClaudeHome::KEY));
        assert_eq!(requests[0].user_texts().last(), Some(&"Go."));
        assert!(requests[0].tool_names().contains(&"Bash".to_owned()));
        assert_eq!(requests[1].tool_outputs(), ["one", "two"]);
    })
    .await;
}

#[tokio::test]
async fn claude_code_understands_each_ending() {
    offline(&[Program::ClaudeCode], async {
        let (result, _) = run([Reply::http_error(429, "{}")]).await;
        assert_eq!(result["api_error_status"], 429, "{result}");

        let (result, _) =
            run([Reply::answer("Half").then_max_tokens(), Reply::answer("Rest")]).await;
        assert_eq!(result["result"], "Rest", "{result}");

        let (result, _) = run([(); 2].map(|()| Reply::answer("No").then_refusal())).await;
        assert_eq!(result["stop_reason"], "refusal", "{result}");

        let (result, requests) =
            run([Reply::failed("api_error", "Broken"), Reply::answer("Whole")]).await;
        assert_eq!(result["result"], "Whole", "{result}");
        assert_ne!(requests[1].body()["stream"], true);
    })
    .await;
}
