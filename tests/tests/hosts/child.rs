//! The model of the Codex that the server delegates to. The task chooses what it does.

use std::sync::Arc;
use std::time::Duration;

use fixture_responses::{Reply, Request};
use serde_json::json;
use tokio::sync::Barrier;

/// A model that answers no `Meet` task until `meeting` of them have arrived.
pub fn model(meeting: usize) -> impl Fn(&Request) -> Reply + Send + Sync {
    let barrier = Arc::new(Barrier::new(meeting));
    move |request| {
        if request.body().to_string().contains("overall_correctness") {
            return review(request);
        }
        let task = *request.user_texts().last().unwrap();
        let (verb, object) = task.split_once(' ').unwrap();
        match (verb, request.tool_outputs().pop()) {
            ("Say", _) => Reply::answer(format!("I say {object}.")),
            ("Meet", _) => {
                let barrier = Arc::clone(&barrier);
                Reply::answer(format!("Met {object}.")).after(async move { barrier.wait().await })
            }
            ("Think", _) => {
                let time = Duration::from_secs(object.parse().unwrap());
                Reply::answer("Thought it through.").after(tokio::time::sleep(time))
            }
            ("Recall", _) => Reply::answer(format!("Earlier: {}", earlier_answers(request))),
            ("Run" | "Begin", None) => Reply::shell_call(object),
            ("Run", Some(output)) => Reply::answer(format!("Ran it. {}", printed(&output))),
            ("Begin", Some(_)) => Reply::hold(),
            _ => panic!("no such task: {task}"),
        }
    }
}

fn printed(output: &str) -> &str {
    output.split_once("Output:\n").unwrap().1
}

fn earlier_answers(request: &Request) -> String {
    let items = request.body()["input"].as_array().unwrap().iter();
    let answers = items.filter(|item| item["role"] == "assistant");
    answers.filter_map(|item| item["content"][0]["text"].as_str()).collect()
}

/// One finding, in the format of Codex's reviewer.
fn review(request: &Request) -> Reply {
    let context = request.user_texts().concat();
    let root = context.split_once("<cwd>").unwrap().1.split_once("</cwd>").unwrap().0;
    let finding = json!({
        "title": "The old value is lost",
        "body": "Keep it.",
        "confidence_score": 0.5,
        "priority": 1,
        "code_location": {
            "absolute_file_path": format!("{root}/unstaged"),
            "line_range": {"start": 1, "end": 1},
        },
    });
    let verdict = json!({
        "findings": [finding],
        "overall_correctness": "patch is incorrect",
        "overall_explanation": "One fault.",
        "overall_confidence_score": 0.5,
    });
    Reply::answer(verdict.to_string())
}
