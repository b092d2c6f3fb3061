//! Turns the parts of a reply into the Messages API's streaming events, or into one body.

use axum::http::StatusCode;
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use crate::reply::{Ending, Part, Usage};
use crate::transcript::{Events, Transcript};

/// One assistant message under way.
pub(crate) struct Message {
    number: usize,
    model: String,
    content: Vec<Value>,
    usage: Usage,
    ending: Ending,
}

impl Message {
    /// `number` keeps ids unique among the responses of one fixture.
    pub(crate) fn new(number: usize, model: &str) -> Self {
        Self {
            number,
            model: model.to_owned(),
            content: Vec::new(),
            usage: Usage::default(),
            ending: Ending::Completed,
        }
    }

    /// The status and body for a client that asked for no stream. Never resolves if the reply holds.
    pub(crate) async fn into_body(self) -> (StatusCode, String) {
        let mut body = self.message(Some(self.stop_reason())).to_string();
        match &self.ending {
            Ending::Completed | Ending::MaxTokens | Ending::ContextFull | Ending::Refusal => {}
            Ending::Failed { code, message } => {
                return (StatusCode::INTERNAL_SERVER_ERROR, error(code, message).to_string());
            }
            Ending::Cut | Ending::HttpError { .. } => {
                body = body.chars().take(body.chars().count() / 2).collect();
            }
            Ending::Hold => std::future::pending().await,
        }
        (StatusCode::OK, body)
    }

    fn message(&self, stop_reason: Option<&str>) -> Value {
        json!({
            "id": format!("msg_{}", self.number),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": self.content,
            "stop_reason": stop_reason,
            "stop_sequence": null,
            "usage": self.usage(),
        })
    }

    fn stop_reason(&self) -> &'static str {
        match self.ending {
            Ending::MaxTokens => "max_tokens",
            Ending::ContextFull => "model_context_window_exceeded",
            Ending::Refusal => "refusal",
            _ if self.content.iter().any(|block| block["type"] == "tool_use") => "tool_use",
            _ => "end_turn",
        }
    }

    /// This API counts cached tokens beside the input, and has no count of reasoning.
    fn usage(&self) -> Value {
        let Usage { input, cached, output, reasoning: _ } = self.usage;
        json!({
            "input_tokens": input.saturating_sub(cached),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": output,
        })
    }

    fn text(&mut self, pieces: Vec<String>) -> Events {
        let text = pieces.concat();
        // Lazy, so that a million deltas are never in memory as JSON at once.
        let deltas = pieces.into_iter().map(|text| json!({"type": "text_delta", "text": text}));
        self.block(json!({"type": "text", "text": ""}), deltas, "text", text.into())
    }

    fn tool_use(&mut self, name: &str, input: Value) -> Events {
        let id = format!("toolu_{}_{}", self.number, self.content.len());
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        self.block(block, [delta].into_iter(), "input", input)
    }

    /// Starts `block`, streams its `deltas` and stops it. Keeps it with `field` filled in.
    fn block(
        &mut self,
        mut block: Value,
        deltas: impl Iterator<Item = Value> + Send + 'static,
        field: &str,
        filled: Value,
    ) -> Events {
        let index = self.content.len();
        let start = json!({"type": "content_block_start", "index": index, "content_block": block});
        let deltas = deltas.map(
            move |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
        );
        let stop = json!({"type": "content_block_stop", "index": index});
        block[field] = filled;
        self.content.push(block);
        stream::iter([start].into_iter().chain(deltas).chain([stop])).boxed()
    }
}

impl Transcript for Message {
    fn open(&self) -> Events {
        stream::iter([json!({"type": "message_start", "message": self.message(None)})]).boxed()
    }

    fn push(&mut self, part: Part) -> Events {
        match part {
            Part::Message { pieces, phase: _ } => return self.text(pieces),
            Part::Call { namespace: Some(namespace), name, arguments } => {
                return self.tool_use(&format!("{namespace}__{name}"), arguments);
            }
            Part::Call { namespace: None, name, arguments } => {
                return self.tool_use(&name, arguments);
            }
            Part::Shell { command, escalated } => {
                let mut input = json!({"command": command});
                if escalated {
                    input["dangerouslyDisableSandbox"] = true.into();
                }
                return self.tool_use("Bash", input);
            }
            Part::Script(input) => return self.tool_use("exec", json!({"input": input})),
            Part::Patch(input) => return self.tool_use("apply_patch", json!({"input": input})),
            Part::Usage(usage) => self.usage = usage,
            Part::Ending(ending) => self.ending = ending,
        }
        stream::empty().boxed()
    }

    fn close(self: Box<Self>) -> Events {
        let events = match &self.ending {
            Ending::Completed | Ending::MaxTokens | Ending::ContextFull | Ending::Refusal => {
                let delta = json!({"stop_reason": self.stop_reason(), "stop_sequence": null});
                vec![
                    json!({"type": "message_delta", "delta": delta, "usage": self.usage()}),
                    json!({"type": "message_stop"}),
                ]
            }
            Ending::Failed { code, message } => vec![error(code, message)],
            Ending::Cut | Ending::HttpError { .. } => Vec::new(),
            Ending::Hold => return stream::pending().boxed(),
        };
        stream::iter(events).boxed()
    }
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}
