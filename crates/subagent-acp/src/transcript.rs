//! What the updates of one turn mean for its answer and its events.

use agent_client_protocol::JsonRpcMessage;
use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, PlanEntry, PlanEntryStatus, SessionId,
    SessionNotification, SessionUpdate, ToolCallUpdate,
};
use serde_json::Value;
use subagent_core::child::Settings;
use subagent_core::session::Reporter;
use subagent_core::{Event, PlanStep, Status};

use crate::permission::Question;
use crate::tool_calls::ToolCalls;

const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(crate) struct Transcript<'a> {
    session: SessionId,
    reporter: &'a Reporter,
    /// The message that the answer so far is part of, if the agent names its messages.
    message: Option<MessageId>,
    answer_bytes: usize,
    /// A new message that is blank so far, and so has not replaced the answer.
    opening: (Option<MessageId>, String),
    /// A permission was denied, and the agent has said nothing since.
    pub(crate) silenced: bool,
    /// The agent's words on its failure, once it has said that the turn has failed.
    pub(crate) failure: Option<String>,
    tool_calls: ToolCalls,
    settings: Settings,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(session: SessionId, reporter: &'a Reporter, settings: Settings) -> Self {
        Self {
            session,
            reporter,
            message: None,
            answer_bytes: 0,
            opening: Default::default(),
            silenced: false,
            failure: None,
            settings,
            tool_calls: ToolCalls::default(),
        }
    }

    /// Fails only if the answer can no longer be trusted. Whatever else is unknown is passed over.
    pub(crate) fn read(&mut self, method: &str, params: &Value) -> Result<(), String> {
        if !SessionNotification::matches_method(method) {
            return Ok(());
        }
        self.reporter.progress();
        let update = &params["update"];
        // The ACP project's adapter for Codex ends a failed turn normally, with the error as a message.
        // Only this mark, which comes before that, tells it from an answer.
        if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError"
            && params["sessionId"] == *self.session.0
        {
            self.failure.get_or_insert_default();
        }
        match SessionNotification::parse_message(method, params) {
            Ok(notification) if notification.session_id == self.session => {
                self.update(notification.update);
            }
            Err(error)
                if update["sessionUpdate"] == "agent_message_chunk"
                    && update["content"]["type"].as_str().is_none_or(|kind| kind == "text") =>
            {
                return Err(format!("a piece of a message is malformed: {error}"));
            }
            _ => {}
        }
        if self.answer_bytes + self.opening.1.len() > MAX_ANSWER_BYTES {
            return Err(format!("a message is over the limit of {} MiB", MAX_ANSWER_BYTES >> 20));
        }
        Ok(())
    }

    /// Fills in what `question` leaves out, since an earlier update of its call has said it.
    pub(crate) fn complete(&self, question: &mut Question) {
        self.tool_calls.complete(&mut question.request.tool_call);
    }

    fn update(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.chunk(chunk),
            SessionUpdate::ToolCall(call) => {
                if self.message.is_none() {
                    self.begin_answer();
                }
                self.tool_call(call.into());
            }
            SessionUpdate::ToolCallUpdate(update) => self.tool_call(update),
            SessionUpdate::Notice(notice) => {
                self.reporter.event(Event::warning(self.settings.mask(&notice.title)));
            }
            SessionUpdate::Plan(plan) => {
                self.reporter.event(Event::plan(plan.entries.into_iter().map(step).collect()));
            }
            _ => {}
        }
    }

    fn chunk(&mut self, chunk: ContentChunk) {
        let ContentBlock::Text(content) = chunk.content else { return };
        if let Some(failure) = &mut self.failure {
            return *failure = content.text;
        }
        let is_blank = content.text.trim().is_empty();
        self.silenced &= is_blank;
        if chunk.message_id == self.message {
            self.extend_answer(&content.text);
        } else {
            if self.opening.0 != chunk.message_id {
                self.opening = (chunk.message_id, String::new());
            }
            self.opening.1 += &content.text;
            if !is_blank {
                let (id, text) = std::mem::take(&mut self.opening);
                self.message = id;
                self.begin_answer();
                self.extend_answer(&text);
            }
        }
        self.reporter.event(Event::message_delta(content.text));
    }

    fn extend_answer(&mut self, text: &str) {
        self.answer_bytes += text.len();
        self.reporter.extend_answer(text);
    }

    fn begin_answer(&mut self) {
        self.answer_bytes = 0;
        self.reporter.answer(String::new());
    }

    fn tool_call(&mut self, update: ToolCallUpdate) {
        for event in self.tool_calls.read(update) {
            self.reporter.event(event);
        }
    }
}

fn step(entry: PlanEntry) -> PlanStep {
    let status = match entry.status {
        PlanEntryStatus::InProgress => Status::Running,
        PlanEntryStatus::Completed => Status::Completed,
        _ => Status::Pending,
    };
    PlanStep::new(entry.content, status)
}
