//! Which message is the answer, and which ending is a success.

use serde_json::{Value, json};
use subagent_tests::scripted::frames::{self, With, answer, message, turn_ended};
use subagent_tests::scripted::{Rig, Script};

use crate::support::*;

fn sending(frames: impl IntoIterator<Item = Value>) -> Script {
    frames.into_iter().fold(Script::in_turn(), Script::send)
}

#[tokio::test]
async fn the_last_final_answer_wins_else_the_last_message_without_a_phase() {
    let commentary = || message(Some("commentary"), "chatter");
    let absent_phase = frames::item(json!({ "type": "agentMessage", "id": "m", "text": " b\n" }));
    for (messages, expected) in [
        (vec![answer("a"), answer(" b\n"), message(None, "c"), commentary()], " b\n"),
        (vec![message(None, "a"), absent_phase, commentary()], " b\n"),
        (vec![message(None, "a"), message(Some("a_new_phase"), "b")], "a"),
    ] {
        assert_answer(&play(sending(messages).send(turn_ended("completed"))).await, expected);
    }
}

#[tokio::test]
async fn the_answer_counts_whether_it_is_streamed_or_in_the_summary() {
    assert_answer(&play(Script::answering("streamed")).await, "streamed");
    let items = [answer("summed up")["params"]["item"].clone()];
    let summary = turn_ended("completed").with("/params/turn/items", items);
    assert_answer(&play(sending([summary])).await, "summed up");
}

#[tokio::test]
async fn a_completed_turn_without_an_answer_is_an_error() {
    for messages in [
        vec![],
        vec![message(Some("commentary"), "chatter")],
        vec![message(Some("partial_answer"), "half"), frames::delta("half")],
        vec![answer(" \n")],
    ] {
        let result = play(sending(messages).send(turn_ended("completed"))).await;
        assert_cause(assert_error(&result, "turn", "unknown"), "without an answer");
        assert_eq!(result.output(), []);
    }
}

#[tokio::test]
async fn a_turn_can_complete_before_the_reply_to_its_start() {
    let script = Script::ready().expect("turn/start").finish("early");
    assert_answer(&play(script.reply("turn/start", frames::turn_result())).await, "early");
}

#[tokio::test]
async fn an_exit_right_after_completing_changes_nothing() {
    assert_answer(&play(Script::answering("done").exit(1)).await, "done");
}

#[tokio::test]
async fn an_error_that_is_retried_is_no_ending() {
    let script = sending([frames::error("serverOverloaded", true)]);
    assert_answer(&play(script.finish("done")).await, "done");
}

#[tokio::test]
async fn only_our_thread_and_turn_count() {
    let others = [
        answer("theirs").with("/params/threadId", "child"),
        answer("theirs").with("/params/turnId", "earlier"),
        frames::error("other", false).with("/params/threadId", "child"),
        turn_ended("completed").with("/params/threadId", "child"),
        turn_ended("failed").with("/params/turn/id", "earlier"),
        turn_ended("failed").with("/params/threadId", "child").with("/params/turn/items", 7),
    ];
    let others = others.into_iter().fold(Script::new(), Script::send);
    let before_the_reply = Script::ready().expect("turn/start").then(others.clone());
    let script = before_the_reply.reply("turn/start", frames::turn_result());
    let script = script.send(message(None, "ours")).then(others).send(turn_ended("completed"));
    assert_answer(&play(script).await, "ours");
}

#[tokio::test]
async fn what_a_later_codex_may_add_is_tolerated() {
    let script = sending([
        frames::notification("a/new/notification", json!({ "with": [1] })),
        json!({ "method": "without/params" }),
        json!({ "id": 999, "result": "a reply to nothing" }),
        frames::item(json!({ "type": "aNewItem", "id": "item" })),
        frames::command("aNewStatus"),
        frames::error("aNewCategory", true),
        answer("done").with("/params/item/newField", 1).with("/emittedAtMs", 1),
        turn_ended("completed")
            .with("/params/turn/newField", 1)
            .with("/params/turn/items", json!([{ "type": "aNewItem", "id": "item" }])),
    ]);
    assert_answer(&play(script).await, "done");
}

#[tokio::test]
async fn no_other_status_is_a_success_and_the_answer_is_kept() {
    for status in ["aNewStatus", "inProgress", "interrupted", "failed"] {
        let result = play(sending([answer("so far"), turn_ended(status)])).await;
        assert_error(&result, "turn", "unknown");
        assert_eq!(result.text(), "so far", "{status}");
    }
}

#[tokio::test]
async fn a_malformed_message_that_decides_the_result_is_an_error() {
    for malformed in [
        answer("").with("/params/item/text", 7),
        turn_ended("completed").with("/params/turn/items", 7),
        json!({ "method": "turn/completed" }),
    ] {
        let result = play(sending([answer("stale"), malformed, turn_ended("completed")])).await;
        assert_cause(assert_error(&result, "turn", "unknown"), "malformed");
    }
}

#[tokio::test]
async fn a_turn_id_that_never_matches_ends_the_run() {
    let other = |frame: serde_json::Value| frame.with("/params/turn/id", "another");
    let script = Script::ready().serve("turn/start", frames::turn_result());
    let script =
        script.send(other(frames::turn_started())).send(other(frames::turn_ended("completed")));
    let result = Rig::new(script).run().await;
    assert!(
        result.diagnostic().unwrap().operator_cause().unwrap().contains("another turn"),
        "{result}"
    );
}
