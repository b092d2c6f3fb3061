//! The exit codes and results of `subagent review`.

use serde_json::json;
use subagent_tests::repo::sh;
use subagent_tests::scripted::Script;
use subagent_tests::scripted::frames::{self, With};

use crate::data::{Facts, assert_kept};
use crate::json::describe_outcome;
use crate::project::Project;

/// A reviewer with a finding of priority 1 in `file`, and two that point at nothing there.
pub fn reviewing() -> Script {
    let finding = |priority: u8, path: &str| {
        let place = json!({"absolute_file_path": path, "line_range": {"start": 1, "end": 1}});
        json!({"title": "A title", "body": "Why.", "priority": priority, "code_location": place})
    };
    let review = json!({
        "findings": [finding(1, "file"), finding(2, "absent"), finding(3, "/scripted/file")],
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "In short.",
    });
    reviewer_saying(&review.to_string())
}

fn reviewer_saying(text: &str) -> Script {
    let content = json!([{"type": "output_text", "text": text}]);
    let item = json!({"type": "message", "role": "assistant", "content": content});
    Script::ready()
        .serve("review/start", frames::turn_result().with("/reviewThreadId", frames::THREAD))
        .send(frames::turn_started())
        .send(frames::notification("rawResponseItem/completed", json!({"item": item})))
        .send(frames::turn_ended("completed"))
}

#[tokio::test]
async fn each_ending_of_a_review_has_its_exit_code_and_result() {
    let project = Project::new();
    let mut facts = Facts::new();
    describe_outcome(&mut facts, "no changes", &project.run(&["review", "--json"]).await);

    sh(&project.checkout(), "echo new > file");
    for (name, script, flag) in [
        ("below the gate", reviewing(), "--fail-on=P0"),
        ("at the gate", reviewing(), "--fail-on=P1"),
        ("unreadable", reviewer_saying("It looks fine."), "--fail-on=P1"),
        ("unknown base", reviewing(), "--base=nowhere"),
    ] {
        let outcome = project.delegate(script, &["review", "--json", flag]).await;
        describe_outcome(&mut facts, name, &outcome);
    }
    describe_outcome(&mut facts, "wait at the gate", &project.run(&["wait", "2", "--json"]).await);
    assert_kept("review.txt", &facts);
}
