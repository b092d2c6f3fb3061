//! How a turn ended. This is a value, never an error.

use std::borrow::Cow;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{
    Cost, Diagnostic, Notice, NoticeKind, RequestError, Review, Sandbox, StartError, StoredResult,
};

/// Why a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StopReason {
    /// The agent gave its answer.
    Completed,
    /// The host cancelled or interrupted it.
    Aborted,
    /// It failed.
    Error,
    /// The model ran out of context or output tokens.
    MaxTokens,
    /// The model refused the task.
    Refusal,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A piece of an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Block {
    /// Text, byte for byte as the agent gave it.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
    },
}

/// The tokens of a whole run, over all its turns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent to the model, the cached ones included.
    pub input_tokens: u64,
    /// The part of the input that came from the prompt cache.
    pub cached_input_tokens: u64,
    /// Tokens that the model wrote, its reasoning included.
    pub output_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
    /// What they cost in US dollars, if the agent itself says.
    #[serde(rename = "costUsd", default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<f64>"))]
    pub cost: Option<Cost>,
}

impl Usage {
    /// Tokens of which none were cached or were reasoning.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input plus output: what a token budget counts.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(more.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
        self.cost = self.cost.into_iter().chain(more.cost).reduce(Cost::plus);
    }
}

/// The opaque name of a kept conversation. It is for the host; `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ConversationId(String);

impl ConversationId {
    /// An id from the text that [`as_str`](Self::as_str) gave.
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// The text to store.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ConversationId(..)")
    }
}

/// The outcome of a turn.
///
/// `Display` is what a parent model should see: the answer alone, or else the stop reason, the
/// diagnostic and any partial answer. `Serialize` is for the host, and adds usage and conversation;
/// a [`StoredResult`] reads it back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunResult {
    stop_reason: StopReason,
    output: Vec<Block>,
    diagnostic: Option<Diagnostic>,
    /// Whether the request had an output schema.
    pub(crate) is_structured: bool,
    judgement: Option<Box<Review>>,
    provider: Option<String>,
    notices: Vec<Notice>,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) usage: Option<Usage>,
    pub(crate) conversation: Option<ConversationId>,
}

impl RunResult {
    pub(crate) fn new(
        stop_reason: StopReason,
        answer: Option<String>,
        diagnostic: Option<Diagnostic>,
    ) -> Self {
        let output = answer.into_iter().map(|text| Block::Text { text }).collect();
        Self {
            stop_reason,
            output,
            diagnostic,
            is_structured: false,
            judgement: None,
            provider: None,
            notices: Vec::new(),
            sandbox: None,
            usage: None,
            conversation: None,
        }
    }

    /// A completed turn, for tests and wrappers. A failed one is made `from` a [`Diagnostic`].
    pub fn completed(answer: impl Into<String>) -> Self {
        Self::new(StopReason::Completed, Some(answer.into()), None)
    }

    /// A turn that was cancelled before it had any answer.
    pub fn aborted() -> Self {
        Self::new(StopReason::Aborted, None, None)
    }

    /// The same answer, usage and conversation as an `error`, for a host that rejects it.
    #[must_use]
    pub fn into_failure(self, diagnostic: Diagnostic) -> Self {
        Self { stop_reason: StopReason::Error, diagnostic: Some(diagnostic), ..self }
    }

    /// The same answer, usage and conversation as `aborted`.
    #[must_use]
    pub fn into_aborted(self) -> Self {
        Self { stop_reason: StopReason::Aborted, diagnostic: None, ..self }
    }

    /// Sets the tokens used, such as the sum over a wrapper's attempts.
    #[must_use]
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Says which provider it is from.
    #[must_use]
    pub fn with_provider(self, name: impl Into<String>) -> Self {
        Self { provider: Some(name.into()), ..self }
    }

    /// The name of the provider that it is from, if there was more than one to answer.
    pub fn provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }

    /// Why the turn ended.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// Whether the stop reason is [`StopReason::Completed`].
    pub fn is_completed(&self) -> bool {
        self.stop_reason == StopReason::Completed
    }

    /// The answer or, if the turn did not complete, the best answer seen so far.
    pub fn output(&self) -> &[Block] {
        &self.output
    }

    /// The text of [`output`](Self::output), with a blank line between blocks.
    pub fn text(&self) -> Cow<'_, str> {
        text_of(&self.output)
    }

    /// The answer as JSON, if the request had an output schema and the turn completed. A
    /// postscript is no part of it.
    pub fn value(&self) -> Option<serde_json::Value> {
        let Block::Text { text } =
            self.output.first().filter(|_| self.is_structured && self.is_completed())?;
        serde_json::from_str(text).ok()
    }

    /// Puts `review`, and its text, in the place of the answer that it was read from.
    #[must_use]
    pub fn with_review(self, review: Review) -> Self {
        let output = vec![Block::Text { text: review.to_string() }];
        Self { output, is_structured: false, judgement: Some(Box::new(review)), ..self }
    }

    /// The findings of a review whose answer a host could read.
    pub fn review(&self) -> Option<&Review> {
        self.judgement.as_deref()
    }

    /// Adds a block of the host's own after the answer.
    #[must_use]
    pub fn with_postscript(mut self, text: impl Into<String>) -> Self {
        self.output.push(Block::Text { text: text.into() });
        self
    }

    /// Why the turn failed. A completed or aborted turn has none.
    pub fn diagnostic(&self) -> Option<&Diagnostic> {
        self.diagnostic.as_ref()
    }

    /// What blocked or changed the run without failing it. A healthy run has none.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// The kinds of its notices, each once. Show these to a parent model, apart from the answer.
    pub fn notice_kinds(&self) -> Vec<NoticeKind> {
        let kinds: std::collections::BTreeSet<_> = self.notices.iter().map(Notice::kind).collect();
        kinds.into_iter().collect()
    }

    /// Adds a notice, unless it has the same one.
    #[must_use]
    pub fn with_notice(mut self, notice: Notice) -> Self {
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
        self
    }

    /// The sandbox that was in force, if the agent got ready and said so.
    pub fn sandbox(&self) -> Option<Sandbox> {
        self.sandbox
    }

    /// The tokens used so far, if the agent reported any.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// The id to resume, if the request kept or resumed a conversation.
    pub fn conversation(&self) -> Option<&ConversationId> {
        self.conversation.as_ref()
    }
}

/// A failed or cancelled start reads like any other ending. A refused request never ran.
impl TryFrom<StartError> for RunResult {
    type Error = RequestError;

    fn try_from(error: StartError) -> Result<Self, RequestError> {
        match error {
            StartError::Refused(error) => Err(error),
            StartError::Cancelled => Ok(Self::aborted()),
            StartError::Failed(diagnostic) => Ok(diagnostic.into()),
        }
    }
}

impl From<Diagnostic> for RunResult {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(StopReason::Error, None, Some(diagnostic))
    }
}

impl fmt::Display for RunResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_for_parent(f, self.stop_reason, self.diagnostic(), &self.output)
    }
}

pub(crate) fn text_of(output: &[Block]) -> Cow<'_, str> {
    let texts: Vec<_> = output.iter().map(|Block::Text { text }| text.as_str()).collect();
    match texts[..] {
        [only] => only.into(),
        _ => texts.join("\n\n").into(),
    }
}

/// The answer alone, or else the stop reason, the diagnostic and any partial answer.
pub(crate) fn write_for_parent(
    f: &mut fmt::Formatter<'_>,
    stop_reason: StopReason,
    diagnostic: Option<impl fmt::Display>,
    output: &[Block],
) -> fmt::Result {
    if stop_reason == StopReason::Completed {
        return f.write_str(&text_of(output));
    }
    write!(f, "Stop reason: {stop_reason}")?;
    if let Some(diagnostic) = diagnostic {
        write!(f, "\n{diagnostic}")?;
    }
    if !output.is_empty() {
        write!(f, "\nPartial answer:\n{}", text_of(output))?;
    }
    Ok(())
}

impl Serialize for RunResult {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredResult::from(self).serialize(serializer)
    }
}

#[cfg(feature = "schemars")]
impl schemars::JsonSchema for RunResult {
    fn schema_name() -> Cow<'static, str> {
        StoredResult::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        StoredResult::json_schema(generator)
    }
}
