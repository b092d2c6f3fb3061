//! What goes to the model, and what comes back.

use fixture_responses::{CodexHome, Reply};
use subagent_core::{Provider, Request, RequestError, StopReason, Workspace};
use subagent_tests::real::{Rig, answer, delegate};

const BLOCKS: [&str; 2] = ["  Say \"héllo\"\r\n\tto 世界 \\n\u{2028}", "then stop 🛑\n"];
const ANSWER: &str = "\n héllo\u{2028}世界 🎉\r\n\"done\" \\ \u{1b}[0m ";

async fn assert_exact_bytes(through_wrapper: bool) {
    let rig = Rig::start([Reply::commentary("Thinking.").and(Reply::answer(ANSWER))]).await;
    let provider = match through_wrapper {
        true => rig.provider().codex_path(rig.codex.wrapper()),
        false => rig.provider(),
    };
    let request = Request::from_blocks(BLOCKS, Workspace::open(rig.workspace()).unwrap());
    assert_eq!(answer(&delegate(provider, request).await), ANSWER);

    let sent = &rig.finish().await[0];
    assert_eq!(sent.bearer(), Some(CodexHome::KEY));
    assert!(sent.user_texts().ends_with(&BLOCKS), "{sent:?}");
}

#[tokio::test]
async fn key_task_and_answer_are_exact() {
    assert_exact_bytes(false).await;
}

#[tokio::test]
async fn key_task_and_answer_are_exact_through_the_wrapper() {
    assert_exact_bytes(true).await;
}

#[tokio::test]
async fn a_message_without_a_phase_is_the_answer_and_commentary_is_not() {
    let rig = Rig::start([Reply::message("Plain."), Reply::commentary("Only talk.")]).await;
    assert_eq!(answer(&rig.run(rig.provider()).await), "Plain.");
    let talk = rig.run(rig.provider()).await;
    assert_eq!((talk.stop_reason(), &*talk.text()), (StopReason::Error, ""));
    rig.finish().await;
}

#[tokio::test]
async fn a_task_at_the_limit_arrives_and_one_over_it_is_refused() {
    let rig = Rig::start([Reply::answer("Read it.")]).await;
    let provider = rig.provider().build().unwrap();
    let limit = provider.task_limit();
    let task = "é".repeat(limit);

    let refusal = provider.run(rig.request(format!("{task}!"))).await.unwrap_err();
    assert_eq!(refusal, RequestError::TaskTooLong { limit });
    assert_eq!(answer(&delegate(rig.provider(), rig.request(&task)).await), "Read it.");
    assert!(rig.finish().await[0].user_texts().ends_with(&[&task]));
}

#[tokio::test]
async fn the_provider_passes_the_conformance_suite() {
    let rig = Rig::respond(subagent_tests::conformance::obey).await;
    subagent_tests::conformance::check(&rig.provider().build().unwrap(), &rig).await;
    let asking = rig.provider().permission_mode(subagent_codex::PermissionMode::Ask);
    subagent_tests::conformance::check_capabilities(&asking.build().unwrap(), &rig).await;
    rig.finish().await;
}
