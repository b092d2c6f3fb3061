//! Turns the parts of a reply into the chunks of Google's `streamGenerateContent`.

use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use crate::reply::{Ending, Part, Usage};
use crate::transcript::{Events, Transcript};

/// One candidate under way.
pub(crate) struct Candidate {
    usage: Usage,
    ending: Ending,
}

impl Candidate {
    pub(crate) fn new() -> Self {
        Self { usage: Usage::default(), ending: Ending::Completed }
    }
}

fn chunk(part: Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
}

fn call(name: &str, arguments: Value) -> Events {
    stream::iter([chunk(json!({"functionCall": {"name": name, "args": arguments}}))]).boxed()
}

impl Transcript for Candidate {
    fn open(&self) -> Events {
        stream::empty().boxed()
    }

    fn push(&mut self, part: Part) -> Events {
        match part {
            Part::Message { pieces, phase: _ } => {
                return stream::iter(pieces).map(|text| chunk(json!({"text": text}))).boxed();
            }
            Part::Call { namespace: Some(namespace), name, arguments } => {
                return call(&format!("{}_{name}", namespace.replace("__", "_")), arguments);
            }
            Part::Call { namespace: None, name, arguments } => return call(&name, arguments),
            Part::Shell { command, escalated: _ } => {
                return call("run_shell_command", json!({"command": command}));
            }
            Part::Script(input) => return call("exec", json!({"input": input})),
            Part::Patch(input) => return call("apply_patch", json!({"input": input})),
            Part::Usage(usage) => self.usage = usage,
            Part::Ending(ending) => self.ending = ending,
        }
        stream::empty().boxed()
    }

    fn close(self: Box<Self>) -> Events {
        let reason = match self.ending {
            Ending::Completed => "STOP",
            Ending::MaxTokens | Ending::ContextFull => "MAX_TOKENS",
            Ending::Refusal => "SAFETY",
            Ending::Failed { code, message } => {
                let error = json!({"code": 500, "status": code, "message": message});
                return stream::iter([json!({"error": error})]).boxed();
            }
            Ending::Cut | Ending::HttpError { .. } => return stream::empty().boxed(),
            Ending::Hold => return stream::pending().boxed(),
        };
        // This API counts reasoning beside the output.
        let Usage { input, cached, output, reasoning } = self.usage;
        let usage = json!({
            "promptTokenCount": input,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": output.saturating_sub(reasoning),
            "thoughtsTokenCount": reasoning,
            "totalTokenCount": input.saturating_add(output),
        });
        let candidate = json!({"content": {"role": "model", "parts": []}, "finishReason": reason});
        stream::iter([json!({"candidates": [candidate], "usageMetadata": usage})]).boxed()
    }

    fn frame(&self) -> fn(usize, Value) -> String {
        |_, event| format!("data: {event}\n\n")
    }
}
