use std::collections::VecDeque;
use std::fmt;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Request;

/// What the model does in response to one request.
///
/// A reply streams its items in order and then completes, unless it is given another ending. Of
/// several endings or usages, the last counts.
#[derive(Debug)]
#[must_use]
pub struct Reply {
    steps: VecDeque<Step>,
    pub(crate) headers: Vec<(String, String)>,
}

enum Step {
    Ready(Part),
    Deferred(Box<dyn FnOnce(Request) -> BoxFuture<'static, Reply> + Send>),
}

#[derive(Debug)]
pub(crate) enum Part {
    Message { pieces: Vec<String>, phase: Option<String> },
    Call { namespace: Option<String>, name: String, arguments: Value },
    Shell { command: String, escalated: bool },
    Script(String),
    Patch(String),
    Usage(Usage),
    Ending(Ending),
}

#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub(crate) input: u64,
    pub(crate) cached: u64,
    pub(crate) output: u64,
    pub(crate) reasoning: u64,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Completed,
    MaxTokens,
    ContextFull,
    Refusal,
    Failed { code: String, message: String },
    HttpError { status: u16, body: String },
    Cut,
    Hold,
}

/// The caller's closure or future panicked, with this message.
pub(crate) struct Panicked(pub(crate) String);

impl Reply {
    /// A message with the phase `final_answer`.
    pub fn answer(text: impl Into<String>) -> Self {
        Self::deltas([text])
    }

    /// A message with the phase `commentary`.
    pub fn commentary(text: impl Into<String>) -> Self {
        Self::message_with_phase(text, "commentary")
    }

    /// A message without a phase.
    pub fn message(text: impl Into<String>) -> Self {
        Self::of(Part::Message { pieces: vec![text.into()], phase: None })
    }

    /// A message with any phase, even one that the client does not know.
    pub fn message_with_phase(text: impl Into<String>, phase: impl Into<String>) -> Self {
        Self::of(Part::Message { pieces: vec![text.into()], phase: Some(phase.into()) })
    }

    /// A final answer, streamed as one delta for each piece.
    pub fn deltas(pieces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let pieces = pieces.into_iter().map(Into::into).collect();
        Self::of(Part::Message { pieces, phase: Some("final_answer".into()) })
    }

    /// A call of the agent's shell tool. In the Responses API that is Codex's `exec_command`, which
    /// waits up to 30 seconds for the command. In the Messages API it is Claude Code's `Bash`.
    ///
    /// Where the request is [in code mode](Request::is_in_code_mode), this and any other call of a tool
    /// that is not offered directly becomes a [`script`](Self::script) that makes it and prints its output.
    pub fn shell_call(command: impl Into<String>) -> Self {
        Self::of(Part::Shell { command: command.into(), escalated: false })
    }

    /// A [`shell_call`](Self::shell_call) that asks to run outside the sandbox.
    pub fn escalated_shell_call(command: impl Into<String>) -> Self {
        Self::of(Part::Shell { command: command.into(), escalated: true })
    }

    /// JavaScript for Codex's `exec`, the one tool through which a model in code mode calls the others.
    pub fn script(source: impl Into<String>) -> Self {
        Self::of(Part::Script(source.into()))
    }

    /// A call of Codex's `apply_patch`, which it offers only to models that it knows.
    pub fn patch(patch: impl Into<String>) -> Self {
        Self::of(Part::Patch(patch.into()))
    }

    /// A call of any function tool.
    pub fn tool_call(name: impl Into<String>, arguments: Value) -> Self {
        Self::of(Part::Call { namespace: None, name: name.into(), arguments })
    }

    /// A call of a tool in a namespace. Codex puts an MCP server's tools in `mcp__SERVER`.
    ///
    /// The Messages API has no namespaces, so there the tool is `NAMESPACE__NAME`, as in Claude Code.
    pub fn namespaced_tool_call(
        namespace: impl Into<String>,
        name: impl Into<String>,
        arguments: Value,
    ) -> Self {
        Self::of(Part::Call { namespace: Some(namespace.into()), name: name.into(), arguments })
    }

    /// This HTTP status and body in place of a stream.
    ///
    /// It must open its reply, and the status must be from 200 to 999. Otherwise
    /// [`Fixture::finish`](crate::Fixture::finish) reports it.
    pub fn http_error(status: u16, body: impl Into<String>) -> Self {
        Self::of(Part::Ending(Ending::HttpError { status, body: body.into() }))
    }

    /// Ends with `response.failed` and an error code such as `context_length_exceeded`.
    ///
    /// In the Messages API it ends with an `error` event of that type, such as `overloaded_error`.
    pub fn failed(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::of(Part::Ending(Ending::Failed { code: code.into(), message: message.into() }))
    }

    /// Starts a response and stays silent until the client leaves or the fixture stops.
    pub fn hold() -> Self {
        Self::of(Part::Ending(Ending::Hold))
    }

    /// Works out the reply from the request that it answers.
    pub fn from_fn(reply: impl FnOnce(&Request) -> Reply + Send + 'static) -> Self {
        Self::deferred(|request| async move { reply(&request) }.boxed())
    }

    /// Waits for a reply that is decided elsewhere, such as one that the test sends over a channel.
    pub fn from_future(reply: impl Future<Output = Reply> + Send + 'static) -> Self {
        Self::deferred(|_| reply.boxed())
    }

    /// Goes on with `more` in the same response.
    pub fn and(mut self, mut more: Reply) -> Self {
        self.steps.append(&mut more.steps);
        self.headers.append(&mut more.headers);
        self
    }

    /// Adds an HTTP header to the response, such as Codex's `x-codex-primary-used-percent`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends the items, then [holds](Self::hold).
    pub fn then_hold(self) -> Self {
        self.and(Self::hold())
    }

    /// Sends the items, then ends the stream without `response.completed` or `message_stop`.
    pub fn then_cut(self) -> Self {
        self.and(Self::of(Part::Ending(Ending::Cut)))
    }

    /// Sends the items, then stops at the limit of output tokens: with the stop reason `max_tokens`
    /// in the Messages API, and as incomplete for `max_output_tokens` in the Responses API.
    pub fn then_max_tokens(self) -> Self {
        self.and(Self::of(Part::Ending(Ending::MaxTokens)))
    }

    /// Sends the items, then stops at the end of the context: with the stop reason
    /// `model_context_window_exceeded` in the Messages API, and else like [`then_max_tokens`](Self::then_max_tokens).
    pub fn then_context_full(self) -> Self {
        self.and(Self::of(Part::Ending(Ending::ContextFull)))
    }

    /// Sends the items, then refuses to go on: with the stop reason `refusal` in the Messages API,
    /// and as incomplete for `content_filter` in the Responses API.
    pub fn then_refusal(self) -> Self {
        self.and(Self::of(Part::Ending(Ending::Refusal)))
    }

    /// Reports these token counts in place of zeros. As in the Responses API, `input` includes
    /// `cached` and `output` includes `reasoning`. The Messages API reports `input` less `cached`.
    pub fn usage(self, input: u64, cached: u64, output: u64, reasoning: u64) -> Self {
        self.and(Self::of(Part::Usage(Usage { input, cached, output, reasoning })))
    }

    /// Sends nothing, not even headers, until `gate` resolves. It is first polled when the request
    /// has been recorded.
    ///
    /// `first.and(second.after(gate))` pauses in the middle of a response.
    pub fn after(self, gate: impl Future + Send + 'static) -> Self {
        Self::from_future(gate.map(|_| self))
    }

    /// Takes the next part, running the caller's closures and gates on the way to it.
    pub(crate) async fn next_part(&mut self, request: &Request) -> Result<Option<Part>, Panicked> {
        while let Some(step) = self.steps.pop_front() {
            let resolve = match step {
                Step::Ready(part) => return Ok(Some(part)),
                Step::Deferred(resolve) => resolve,
            };
            // A failed assertion would otherwise vanish with the connection's task.
            let resolved = AssertUnwindSafe(resolve(request.clone())).catch_unwind().await;
            let reply = resolved.map_err(|payload| {
                let formatted = payload.downcast_ref::<String>().map(String::as_str);
                let message = formatted.or(payload.downcast_ref::<&str>().copied());
                Panicked(message.unwrap_or("no message").to_owned())
            })?;
            self.headers.extend(reply.headers);
            for step in reply.steps.into_iter().rev() {
                self.steps.push_front(step);
            }
        }
        Ok(None)
    }

    fn of(part: Part) -> Self {
        Self { steps: [Step::Ready(part)].into(), headers: Vec::new() }
    }

    fn deferred(
        resolve: impl FnOnce(Request) -> BoxFuture<'static, Reply> + Send + 'static,
    ) -> Self {
        Self { steps: [Step::Deferred(Box::new(resolve))].into(), headers: Vec::new() }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready(part) => part.fmt(f),
            Self::Deferred(_) => f.write_str("Deferred"),
        }
    }
}
