//! The exit codes, results and events of `subagent run`.

use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_tests::processes::signal;
use subagent_tests::real::Outcome;
use subagent_tests::scripted::frames::{self, With};
use subagent_tests::scripted::{Rig, Script, TASK};
use subagent_tests::{promptly, subagent};
use tempfile::TempDir;
use tokio::process::Child;

use crate::data::{Facts, assert_kept};
use crate::json::{Writer, describe_schema, describe_value};

/// Waits for the command, and gives its exit code and the JSON lines that it printed.
async fn ending(child: Child) -> (i32, Vec<Value>) {
    let output = promptly(child.wait_with_output()).await.unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let stdout = String::from_utf8(output.stdout).unwrap();
    (
        output.status.code().expect("a signal killed the command"),
        stdout.lines().map(|line| line.parse().unwrap()).collect(),
    )
}

async fn describe_ending(facts: &mut Facts, name: &str, child: Child) {
    let (code, lines) = ending(child).await;
    facts.insert(format!("{name}: exit code {code}"));
    facts.insert(format!("{name}: lines on stdout: {}", lines.len()));
    lines.iter().for_each(|result| describe_value(facts, &format!("{name}: result"), result));
}

pub fn usage() -> Value {
    let tokens = json!({
        "inputTokens": 40,
        "cachedInputTokens": 30,
        "outputTokens": 20,
        "reasoningOutputTokens": 10,
        "totalTokens": 60,
    });
    let usage = json!({"tokenUsage": {"total": tokens, "last": tokens}});
    frames::notification("thread/tokenUsage/updated", usage)
}

#[tokio::test]
async fn the_schema_of_the_result_has_every_member() {
    let home = TempDir::new().unwrap();
    let schema = Outcome::of(subagent(home.path()).args(["schema", "result"])).await.json();
    assert_kept("result-schema.txt", &describe_schema("result", &schema, Writer::Command));
}

#[tokio::test]
async fn each_ending_has_its_exit_code_and_result() {
    let turn = Script::in_turn;
    let http = json!({"httpConnectionFailed": {"httpStatusCode": 503}});
    let mut facts = Facts::new();
    for (name, script, flags) in [
        ("completed", turn().send(usage()).finish("done"), &[][..]),
        ("failed", turn().send(frames::answer("so far")).fail(http), &[]),
        ("context full", turn().fail("contextWindowExceeded"), &[]),
        ("exit at the start", Script::new().exit(3), &[]),
        ("exit in the turn", turn().mark_when_heard("working").exit(3), &[]),
        ("over budget", turn().send(usage()), &["--token-budget", "1"]),
        ("start-up limit", Script::new(), &["--startup-timeout", "100ms"]),
        ("idle limit", turn(), &["--idle-timeout", "100ms"]),
        ("bad flag", turn(), &["--timeout", "soon"]),
        ("bad profile", turn(), &["--config", "missing.toml"]),
    ] {
        let rig = Rig::new(script);
        let child = rig.command().args([TASK, "--json"]).args(flags).spawn().unwrap();
        describe_ending(&mut facts, name, child).await;
    }

    let rig = Rig::new(turn().mark_when_heard("working"));
    let child = rig.command().args([TASK, "--json"]).spawn().unwrap();
    rig.reached("working").await;
    signal(child.id().unwrap(), Signal::TERM);
    describe_ending(&mut facts, "cancelled", child).await;
    // The stage in which a short limit passes depends on the machine's speed.
    facts.retain(|fact| !fact.contains("limit: result.failure.stage"));
    assert_kept("endings.txt", &facts);
}

/// A turn that causes every kind of event but `missed`, and every status.
fn busy_turn() -> Script {
    let started = frames::command("inProgress").with("/method", "item/started");
    let steps =
        ["completed", "inProgress", "pending"].map(|s| json!({"step": "Look", "status": s}));
    let frames = [
        frames::delta("do"),
        started.with("/params/startedAtMs", 0),
        frames::command("completed").with("/params/item/exitCode", 0),
        frames::command("failed"),
        frames::file_change("declined"),
        frames::item(json!({"type": "webSearch", "id": "search", "query": "a query"})),
        frames::notification("turn/plan/updated", json!({"plan": steps})),
        frames::error("other", true),
        frames::notification("warning", json!({"message": "a warning"})),
        usage(),
    ];
    let script = frames.into_iter().fold(Script::in_turn(), Script::send);
    script.ask(frames::request("approval", frames::COMMAND_APPROVAL))
}

#[tokio::test]
async fn each_event_has_its_members() {
    // More than the pipe and the queue hold, while nobody reads, so that some are missed.
    let flood = Script::in_turn().repeat(frames::delta("do"), 10_000);
    let mut facts = Facts::new();
    for script in [busy_turn(), flood] {
        let rig = Rig::new(script.mark_when_heard("sent").finish("done"));
        let child = rig.command().args([TASK, "--events"]).spawn().unwrap();
        rig.reached("sent").await;
        let (code, events) = ending(child).await;
        assert_eq!((code, &events.last().unwrap()["type"]), (0, &json!("result")));
        for event in &events {
            describe_value(&mut facts, event["type"].as_str().unwrap(), event);
        }
    }
    assert_kept("events.txt", &facts);
}
