//! `subagent mcp`, with real Codex behind it and, in `hosted`, in front of it too.

mod all_day;
mod calls;
mod endings;
mod hosted;
mod jobs;
mod profiles;
mod roots;

use serde_json::{Value, json};

const TOOL: &str = "subagent_codex";

fn prompt(text: &str) -> Value {
    json!({"prompt": text})
}

fn in_background(text: &str) -> Value {
    json!({"prompt": text, "description": "a task", "run_in_background": true})
}

fn job(id: &str) -> Value {
    json!({"job_id": id})
}

fn waiting_for(id: &str) -> Value {
    json!({"job_id": id, "wait": true, "timeout_ms": 50_000})
}
