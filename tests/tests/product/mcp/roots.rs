//! Calls that go where their host says it is.

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_tests::mcp::Host;
use subagent_tests::real::Rig;
use subagent_tests::repo::sh;

use super::{job, prompt};

/// A model that answers with its workspace, in a checkout that has the worktree `../other`.
async fn rig() -> Rig {
    let rig = Rig::respond(|request| {
        let context = request.user_texts().concat();
        Reply::answer(context.split_once("<cwd>").unwrap().1.split_once("</cwd>").unwrap().0)
    });
    let rig = rig.await;
    let repositories =
        "git init -q; git commit -qm first --allow-empty; git worktree add -q ../other";
    sh(&rig.workspace(), &format!("{repositories}; git init -q ../foreign"));
    rig.save_profile(rig.provider_row());
    rig
}

fn uri(rig: &Rig, folder: &str) -> String {
    format!("file://{}", rig.folder().join(folder).display())
}

#[tokio::test]
async fn calls_follow_the_host_among_the_worktrees_of_one_repository() {
    let rig = rig().await;
    let mut host = Host::offering(Some(uri(&rig, "workspace")), rig.subagent().arg("mcp")).await;
    for (root, expected, is_warned) in [
        ("other", "other", false),
        ("foreign", "workspace", true),
        ("workspace", "workspace", false),
        ("missing", "workspace", true),
        (".", "workspace", false),
    ] {
        host.root = Some(uri(&rig, root));
        let texts = host.call("subagent_codex", prompt("Where?")).await.texts;
        assert_eq!(*texts[0], *rig.folder().join(expected), "{root}");
        assert_eq!(
            texts[1..].concat().contains("not the one that you are in"),
            is_warned,
            "{root}"
        );
    }
    let [answer, warning] = &host.call("job_output", job("job-1")).await.texts[..] else {
        panic!("a job of another worktree has an answer and a warning");
    };
    assert!(answer.ends_with("other"), "{answer}");
    assert!(warning.contains("worktree \"other\", not the one that you are in"), "{warning}");
    assert!(host.call("job_output", job("job-3")).await.success().ends_with("workspace"));
    host.disconnect().await.success();

    let mut host =
        Host::offering(Some(uri(&rig, "other")), rig.subagent().args(["mcp", "-C."])).await;
    assert!(host.call("subagent_codex", prompt("Where?")).await.success().ends_with("workspace"));
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn a_host_that_takes_no_requests_is_asked_through_the_result_or_refused() {
    let rig = rig().await;
    let mut host = Host::unintroduced(rig.subagent().arg("mcp").current_dir(rig.home()));
    let mut call = async |capabilities: Value, answers: Value| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "0"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        let mut call =
            json!({"name": "subagent_codex", "arguments": prompt("Where?"), "_meta": meta});
        if !answers.is_null() {
            call["inputResponses"] = answers;
        }
        host.request("tools/call", call).await["result"].take()
    };
    let refused = call(json!({}), Value::Null).await;
    assert!(refused["isError"] == true && refused.to_string().contains("-C DIR"), "{refused}");
    let asked = call(json!({"roots": {}}), Value::Null).await;
    assert_eq!(asked["inputRequests"]["roots"]["method"], "roots/list", "{asked}");
    let roots = json!({"roots": {"roots": [{"uri": uri(&rig, "workspace")}]}});
    let answered = call(json!({"roots": {}}), roots).await;
    assert_eq!(answered["content"][0]["text"], json!(rig.workspace()), "{answered}");
    host.disconnect().await.success();
    rig.finish().await;
}
