//! Orders of messages that real Claude Code does not give on demand.

use serde_json::{Value, json};
use subagent_core::{Decision, FailureClass};

use super::*;
use crate::wire::decode;

/// A machine in the mode `ask` that has sent the message `task`.
fn running() -> Machine {
    let mut machine = Machine::new(PermissionMode::Ask, Vec::new(), Settings::default());
    machine.begin("task".to_owned(), Vec::new());
    machine.take_actions();
    machine
}

fn feed(machine: &mut Machine, message: Value) -> Vec<Action> {
    machine.read(decode(message.to_string().as_bytes()));
    machine.take_actions()
}

fn result(uuid: &str, text: &str) -> Value {
    json!({"type": "result", "is_error": false, "result": text, "user_message_uuids": [uuid]})
}

fn delivery(uuid: &str, state: &str) -> Value {
    json!({"type": "command_lifecycle", "command_uuid": uuid, "state": state})
}

fn question(id: usize) -> Value {
    let request = json!({"subtype": "can_use_tool", "tool_name": "Bash", "input": {}});
    json!({"type": "control_request", "request_id": id.to_string(), "request": request})
}

#[test]
fn a_task_that_is_cancelled_in_the_queue_ends_without_a_result() {
    let mut machine = running();
    machine.interrupt();
    let actions = feed(&mut machine, delivery("task", "cancelled"));
    assert_eq!(actions.last(), Some(&Action::End(Ending::Interrupted)));
}

#[test]
fn a_task_that_has_started_waits_for_its_result() {
    let mut machine = running();
    feed(&mut machine, delivery("task", "started"));
    assert_eq!(feed(&mut machine, delivery("task", "cancelled")), []);
    assert!(machine.is_running());
}

#[test]
fn a_result_for_something_else_is_no_answer() {
    let mut machine = running();
    let origin = json!({"kind": "task-notification"});
    assert_eq!(
        feed(&mut machine, json!({"type": "result", "is_error": true, "origin": origin})),
        []
    );
    assert_eq!(feed(&mut machine, result("earlier", "Stale.")), []);
    let expected = [Action::Answer("Ours.".to_owned()), Action::End(Ending::Completed)];
    assert_eq!(feed(&mut machine, result("task", "Ours.")), expected);
}

#[test]
fn a_spent_limit_says_when_it_is_lifted() {
    let mut machine = running();
    let limit = json!({"status": "rejected", "resetsAt": 1000});
    feed(&mut machine, json!({"type": "rate_limit_event", "rate_limit_info": limit}));
    feed(&mut machine, json!({"type": "assistant", "message": {}, "error": "rate_limit"}));
    let actions = feed(&mut machine, json!({"type": "result", "is_error": true}));
    let [Action::End(Ending::Failed(failure))] = &actions[..] else { panic!("{actions:?}") };
    assert_eq!(failure.class(), FailureClass::Limit);
    assert_eq!(failure.retry_at(), Some(UNIX_EPOCH + Duration::from_secs(1000)));
}

#[test]
fn a_withdrawn_question_gets_no_answer_and_too_many_are_denied() {
    let mut machine = running();
    feed(&mut machine, question(0));
    let withdrawal = json!({"type": "control_cancel_request", "request_id": "0"});
    assert_eq!(feed(&mut machine, withdrawal), [Action::Withdraw("0".to_owned())]);
    machine.decided("0", Decision::Allow);
    assert_eq!(machine.take_actions(), []);

    let actions = (1..100).flat_map(|id| feed(&mut machine, question(id)));
    assert_eq!(actions.filter(|action| matches!(action, Action::Ask(..))).count(), 32);
}

#[test]
fn nothing_is_allowed_between_turns() {
    let mut machine = running();
    feed(&mut machine, result("task", "Done."));
    let denial = outgoing::deny("1", "the host did not allow it");
    assert_eq!(feed(&mut machine, question(1)), [Action::Send(denial)]);
}

#[test]
fn noise_and_news_are_passed_over_and_a_malformed_message_is_not() {
    let mut machine = running();
    for line in ["hello", r#"{"type":"new"}"#, r#"{"type":"system","subtype":"new","x":"\ud83d"}"#]
    {
        machine.read(decode(line.as_bytes()));
        assert_eq!(machine.take_actions(), [], "{line}");
    }
    let actions = feed(&mut machine, json!({"type": "result"}));
    assert!(matches!(actions[..], [Action::End(Ending::Lost(_))]));
}

#[test]
fn a_sandbox_that_cannot_start_is_a_notice() {
    let mut machine = Machine { mode: PermissionMode::WorkspaceWrite, ..running() };
    let call = json!({"type": "tool_use", "id": "1", "name": "Bash"});
    feed(&mut machine, json!({"type": "assistant", "message": {"content": [call]}}));
    let output = "Exit code 1\nbwrap: No permissions to create new namespace";
    let end =
        json!({"type": "tool_result", "tool_use_id": "1", "is_error": true, "content": output});
    let actions = feed(&mut machine, json!({"type": "user", "message": {"content": [end]}}));
    assert!(matches!(&actions[0], Action::Notice(n) if n.kind() == NoticeKind::SandboxBroken));
}
