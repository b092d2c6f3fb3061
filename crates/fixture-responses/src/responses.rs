//! Turns the parts of a reply into the Responses API's streaming events.

use std::time::UNIX_EPOCH;

use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use crate::Request;
use crate::reply::{Ending, Part, Usage};
use crate::transcript::{Events, Transcript, server_sent};

/// The longest that Codex waits for a command before it reports it as still running.
const YIELD_TIME_MS: u32 = 30_000;

/// One response under way: what its closing event has to repeat.
pub(crate) struct Response {
    number: usize,
    request: Request,
    created_at: u64,
    output: Vec<Value>,
    usage: Usage,
    ending: Ending,
}

impl Response {
    /// `number` keeps ids unique among the responses of one fixture.
    pub(crate) fn new(number: usize, request: &Request) -> Self {
        Self {
            number,
            request: request.clone(),
            created_at: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            output: Vec::new(),
            usage: Usage::default(),
            ending: Ending::Completed,
        }
    }

    fn response(&self, status: &str) -> Value {
        json!({
            "id": format!("resp_{}", self.number),
            "object": "response",
            "created_at": self.created_at,
            "model": self.request.model(),
            "status": status,
            "output": self.output,
            "error": null,
            "incomplete_details": null,
            "usage": null,
        })
    }

    fn message(&mut self, pieces: Vec<String>, phase: Option<String>) -> Events {
        let text = pieces.concat();
        let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
        let mut item =
            json!({"type": "message", "id": self.id("msg"), "role": "assistant", "content": []});
        if let Some(phase) = phase {
            item["phase"] = phase.into();
        }
        let added = json!({"type": "response.content_part.added", "part": part("")});
        // Lazy, so that a million deltas are never in memory as JSON at once.
        let deltas = pieces.into_iter().map(
            |delta| json!({"type": "response.output_text.delta", "delta": delta, "logprobs": []}),
        );
        let done = [
            json!({"type": "response.output_text.done", "text": text, "logprobs": []}),
            json!({"type": "response.content_part.done", "part": part(&text)}),
        ];
        let progress = [added].into_iter().chain(deltas).chain(done).map(|mut event| {
            event["content_index"] = 0.into();
            event
        });
        self.item(item, progress, "content", json!([part(&text)]))
    }

    fn call(&mut self, namespace: Option<String>, name: &str, arguments: &str) -> Events {
        let mut item = json!({
            "type": "function_call",
            "id": self.id("fc"),
            "call_id": self.id("call"),
            "name": name,
            "arguments": "",
        });
        if let Some(namespace) = namespace {
            item["namespace"] = namespace.into();
        }
        let progress = [
            json!({"type": "response.function_call_arguments.delta", "delta": arguments}),
            json!({
                "type": "response.function_call_arguments.done",
                "name": name,
                "arguments": arguments,
            }),
        ];
        self.item(item, progress.into_iter(), "arguments", arguments.into())
    }

    /// A script that Codex waits for as long as for a command, and a little more.
    fn script(&mut self, source: &str) -> Events {
        let options = json!({"yield_time_ms": 2 * YIELD_TIME_MS});
        self.custom_call("exec", &format!("// @exec: {options}\n{source}"))
    }

    /// A call of a tool that takes text in place of JSON.
    fn custom_call(&mut self, name: &str, input: &str) -> Events {
        let item = json!({
            "type": "custom_tool_call",
            "id": self.id("ctc"),
            "call_id": self.id("call"),
            "name": name,
            "input": "",
        });
        let progress = [
            json!({"type": "response.custom_tool_call_input.delta", "delta": input}),
            json!({"type": "response.custom_tool_call_input.done", "input": input}),
        ];
        self.item(item, progress.into_iter(), "input", input.into())
    }

    /// Announces `item`, streams its `progress`, and repeats it with `field` filled in.
    fn item(
        &mut self,
        mut item: Value,
        progress: impl Iterator<Item = Value> + Send + 'static,
        field: &str,
        filled: Value,
    ) -> Events {
        let (index, id) = (self.output.len(), item["id"].clone());
        item["status"] = "in_progress".into();
        let added = json!({"type": "response.output_item.added", "item": item});
        item["status"] = "completed".into();
        item[field] = filled;
        let done = json!({"type": "response.output_item.done", "item": item});
        self.output.push(item);

        let progress = progress.map(move |mut event| {
            event["item_id"] = id.clone();
            event
        });
        let events = [added].into_iter().chain(progress).chain([done]).map(move |mut event| {
            event["output_index"] = index.into();
            event
        });
        stream::iter(events).boxed()
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}_{}_{}", self.number, self.output.len())
    }
}

impl Transcript for Response {
    fn open(&self) -> Events {
        let events = ["response.created", "response.in_progress"]
            .map(|kind| json!({"type": kind, "response": self.response("in_progress")}));
        stream::iter(events).boxed()
    }

    fn push(&mut self, part: Part) -> Events {
        match part {
            Part::Message { pieces, phase } => return self.message(pieces, phase),
            Part::Call { namespace, name, arguments } => {
                if self.request.needs_a_script_for(&name) {
                    let name =
                        json!(namespace.map_or(name.clone(), |space| format!("{space}__{name}")));
                    return self.script(&format!("text(await tools[{name}]({arguments}))"));
                }
                return self.call(namespace, &name, &arguments.to_string());
            }
            // This is opencode's name for it.
            Part::Shell { command, .. }
                if self.request.tool_names().iter().any(|it| it == "bash") =>
            {
                let arguments = json!({"command": command, "description": "Run a command"});
                return self.call(None, "bash", &arguments.to_string());
            }
            Part::Shell { command, escalated } => {
                let mut arguments = json!({"cmd": command, "yield_time_ms": YIELD_TIME_MS});
                if escalated {
                    arguments["sandbox_permissions"] = "require_escalated".into();
                    arguments["justification"] = "The script asks to leave the sandbox.".into();
                }
                if self.request.needs_a_script_for("exec_command") {
                    return self
                        .script(&format!("text((await tools.exec_command({arguments})).output)"));
                }
                return self.call(None, "exec_command", &arguments.to_string());
            }
            Part::Script(source) => return self.custom_call("exec", &source),
            Part::Patch(patch) if self.request.needs_a_script_for("apply_patch") => {
                return self.script(&format!("text(await tools.apply_patch({}))", json!(patch)));
            }
            Part::Patch(patch) => return self.custom_call("apply_patch", &patch),
            Part::Usage(usage) => self.usage = usage,
            Part::Ending(ending) => self.ending = ending,
        }
        stream::empty().boxed()
    }

    fn close(self: Box<Self>) -> Events {
        let incomplete = |reason| ("incomplete", "incomplete_details", json!({"reason": reason}));
        let (status, field, cause) = match &self.ending {
            Ending::Completed => ("completed", "error", Value::Null),
            Ending::MaxTokens | Ending::ContextFull => incomplete("max_output_tokens"),
            Ending::Refusal => incomplete("content_filter"),
            Ending::Failed { code, message } => {
                ("failed", "error", json!({"code": code, "message": message}))
            }
            Ending::Cut | Ending::HttpError { .. } => return stream::empty().boxed(),
            Ending::Hold => return stream::pending().boxed(),
        };
        let Usage { input, cached, output, reasoning } = self.usage;
        let mut response = self.response(status);
        response[field] = cause;
        response["usage"] = json!({
            "input_tokens": input,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": reasoning},
            "total_tokens": input.saturating_add(output),
        });
        stream::iter([json!({"type": format!("response.{status}"), "response": response})]).boxed()
    }

    fn frame(&self) -> fn(usize, Value) -> String {
        |sequence_number, mut event| {
            event["sequence_number"] = sequence_number.into();
            server_sent(&event)
        }
    }
}
