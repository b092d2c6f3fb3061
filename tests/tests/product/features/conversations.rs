//! More than one turn, in one process or in several.

use fixture_responses::Reply;
use subagent_core::{ConversationId, Provider, Run, StopReason};
use subagent_tests::promptly;
use subagent_tests::real::{BYPASS, Outcome, Rig, answer, conclude, delegate};
use tokio::sync::oneshot;

async fn converse(rig: &Rig) -> Run {
    let request = rig.request("One.").with_follow_ups();
    promptly(rig.provider().build().unwrap().start(request)).await.unwrap()
}

#[tokio::test]
async fn a_follow_up_sees_the_past_also_after_a_failed_turn() {
    let first = Reply::answer("First.").usage(1, 0, 1, 0);
    let last = Reply::answer("Third.").usage(3, 0, 1, 0);
    let rig = Rig::start([first, Reply::http_error(500, ""), last]).await;
    let run = converse(&rig).await;
    assert_eq!(answer(&promptly(run.result()).await), "First.");
    run.follow_up("Two.").await.unwrap();
    let failed = promptly(run.result()).await;
    assert_eq!((failed.stop_reason(), failed.output()), (StopReason::Error, &[][..]));
    run.follow_up("Three.").await.unwrap();
    let result = conclude(run).await;
    assert_eq!((answer(&result).as_str(), result.usage().unwrap().total()), ("Third.", 6));
    assert!(rig.finish().await[2].user_texts().ends_with(&["One.", "Two.", "Three."]));
}

#[tokio::test]
async fn steering_reaches_the_running_turn() {
    let (open, gate) = oneshot::channel();
    let rig = Rig::start([Reply::shell_call("true").after(gate), Reply::answer("Steered.")]).await;
    let run = rig.launch(rig.provider()).await;
    rig.model.wait_for_requests(1).await.unwrap();
    promptly(run.steer("Go left.")).await.unwrap();
    open.send(()).unwrap();
    assert_eq!(answer(&conclude(run).await), "Steered.");
    assert_eq!(rig.finish().await[1].user_texts().last(), Some(&"Go left."));
}

#[tokio::test]
async fn an_interrupted_conversation_goes_on() {
    let rig = Rig::start([Reply::hold(), Reply::answer("Went on.")]).await;
    let run = converse(&rig).await;
    rig.model.wait_for_requests(1).await.unwrap();
    run.interrupt().await.unwrap();
    assert_eq!(promptly(run.result()).await.stop_reason(), StopReason::Aborted);
    run.follow_up("Two.").await.unwrap();
    assert_eq!(answer(&conclude(run).await), "Went on.");
    rig.finish().await;
}

#[tokio::test]
async fn a_new_process_resumes_with_the_mode_and_the_cache_key() {
    let escalation = Reply::escalated_shell_call("touch proof");
    let rig = Rig::start([Reply::answer("First."), escalation, Reply::answer("Second.")]).await;
    let rig = rig.configure("approval_policy = 'on-request'");
    let kept = Outcome::of(rig.command().args(["--json", "--keep", "One."])).await.json();
    let id = kept["conversation"].as_str().unwrap();
    let resumed = Outcome::of(rig.command().args(["--json", "--resume", id, "Two."])).await.json();
    assert_eq!(resumed["output"][0]["text"], "Second.");
    assert_eq!(resumed["conversation"], id);
    let unknown = Outcome::of(rig.command().args(["--resume=nonsense", "Two."])).await;
    unknown.assert_exit(2, "not the id of a Codex conversation");

    let requests = rig.finish().await;
    assert!(requests[1].user_texts().ends_with(&["One.", "Two."]));
    let key = |index: usize| requests[index].body()["prompt_cache_key"].as_str().unwrap();
    assert_eq!(key(0), key(1));
    assert!(requests[2].tool_outputs()[0].contains("approval policy is Never"));
}

#[tokio::test]
async fn resuming_never_brings_back_a_wider_mode() {
    let rig = Rig::respond(|request| match (request.user_texts().last(), request.tool_outputs()) {
        (Some(&"Write."), outputs) if outputs.is_empty() => Reply::shell_call("touch proof"),
        _ => Reply::answer("Done."),
    })
    .await;
    let kept = delegate(rig.provider().permission_mode(BYPASS), rig.request("One.").keep()).await;
    let id = ConversationId::new(kept.conversation().unwrap().as_str());
    let resumed = delegate(rig.provider(), rig.request("Write.").resume(id)).await;
    // A Codex that would bring the old sandbox back is stopped before the turn.
    assert!(resumed.diagnostic().is_none_or(|failure| failure.stage() == "thread-start"));
    assert!(!rig.workspace().join("proof").exists());
    rig.finish().await;
}
