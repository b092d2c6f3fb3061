//! Results as owned data, which can be written anywhere and read back.

use std::borrow::Cow;
use std::fmt;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::result::{self, Block};
use crate::{
    ConversationId, Diagnostic, FailureClass, Notice, NoticeKind, Remedy, Review, RunResult,
    Sandbox, StopReason, Usage,
};

/// The outcome of a delegation.
///
/// It has the JSON of a [`RunResult`], and displays like one. A `RunResult` cannot be read back
/// itself, because its labels are `&'static str` so that no outside text can get into them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(description = "The outcome of a delegation."))]
#[serde(rename = "RunResult", rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoredResult {
    /// Why the turn ended.
    pub stop_reason: StopReason,
    /// The answer, or the best answer seen before the run stopped.
    pub output: Vec<Block>,
    /// The answer to an output schema, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<serde_json::Value>,
    /// The findings of a review, if its answer could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// What blocked or changed the run without failing it, as fixed labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<NoticeKind>,
    /// The notices with their details, only from [`StoredResult::for_operator`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    pub notice_details: Vec<Notice>,
    /// The provider that answered, if there was more than one to do so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The sandbox that was in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// The failure as text that is safe to show to a parent model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostic: Option<String>,
    /// The facts of the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<StoredFailure>,
    /// The tokens used, if the agent reported any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The id to resume, if the conversation was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<ConversationId>,
}

/// The typed facts of a failure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename = "Failure", rename_all = "camelCase")]
#[non_exhaustive]
pub struct StoredFailure {
    /// Where the run was when it failed.
    pub stage: String,
    /// What went wrong.
    pub category: String,
    /// The kind of remedy that it needs.
    #[serde(default)]
    pub class: FailureClass,
    /// When a limit is lifted, in seconds since 1970, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<u64>,
    /// The model endpoint's HTTP status.
    pub http_status: Option<u16>,
    /// The agent's exit code.
    pub exit_code: Option<i32>,
    /// The signal that ended the agent.
    pub signal: Option<i32>,
    /// The real cause, only from [`StoredResult::for_operator`]. Never show it to a parent model.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    pub cause: Option<String>,
    /// The operator's next step, only from [`StoredResult::for_operator`].
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    pub remedy: Option<Remedy>,
}

impl StoredResult {
    /// Like `from`, with the operator's cause and next step too.
    pub fn for_operator(result: &RunResult) -> Self {
        let mut stored = Self::from(result);
        stored.review = result.review().cloned();
        stored.notice_details = result.notices().to_vec();
        if let (Some(failure), Some(diagnostic)) = (&mut stored.failure, result.diagnostic()) {
            failure.cause = diagnostic.operator_cause().map(str::to_owned);
            failure.remedy = diagnostic.remedy().cloned();
        }
        stored
    }

    /// The same without all that [`for_operator`](Self::for_operator) adds.
    #[must_use]
    pub fn for_parent(mut self) -> Self {
        self.notice_details.clear();
        for finding in self.review.iter_mut().flat_map(|review| &mut review.findings) {
            finding.excerpt.clear();
        }
        if let Some(failure) = &mut self.failure {
            (failure.cause, failure.remedy) = (None, None);
        }
        self
    }

    /// The text of the output, with a blank line between blocks.
    pub fn text(&self) -> Cow<'_, str> {
        result::text_of(&self.output)
    }
}

impl From<&RunResult> for StoredResult {
    fn from(result: &RunResult) -> Self {
        let stored = Self {
            stop_reason: result.stop_reason(),
            output: result.output().to_vec(),
            value: result.value(),
            review: result.review().cloned(),
            notices: result.notice_kinds(),
            notice_details: Vec::new(),
            provider: result.provider().map(str::to_owned),
            sandbox: result.sandbox(),
            diagnostic: result.diagnostic().map(Diagnostic::to_string),
            failure: result.diagnostic().map(StoredFailure::from),
            usage: result.usage(),
            conversation: result.conversation().cloned(),
        };
        stored.for_parent()
    }
}

impl From<&Diagnostic> for StoredFailure {
    fn from(diagnostic: &Diagnostic) -> Self {
        let retry_at = diagnostic.retry_at().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            stage: diagnostic.stage().to_owned(),
            category: diagnostic.category().to_owned(),
            class: diagnostic.class(),
            retry_at: retry_at.map(|since_epoch| since_epoch.as_secs()),
            http_status: diagnostic.http_status(),
            exit_code: diagnostic.exit_code(),
            signal: diagnostic.signal(),
            cause: None,
            remedy: None,
        }
    }
}

impl fmt::Display for StoredResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        result::write_for_parent(f, self.stop_reason, self.diagnostic.as_ref(), &self.output)
    }
}
