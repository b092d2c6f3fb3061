//! A turn of Codex's own reviewer.
//!
//! Its ordinary messages are prose without the verdict, and stock text if the model said nothing.
//! The model's JSON and its usage come only as raw events.

use codex_appserver_proto::ServerNotification;
use codex_appserver_proto::types::{ContentItem, ResponseItem, ThreadItem};
use serde::Deserialize;
use subagent_core::{Finding, Review, ReviewVerdict};

use super::{Action, Machine, usage};

pub(crate) const RAW_RESPONSE: &str = "rawResponse/completed";

/// How far a review is.
#[derive(Debug, Default)]
pub(super) struct ReviewState {
    /// The id of the reviewer's own turn. Only `turn/started` has it, and only it can be interrupted.
    pub(super) inner_turn: String,
    has_raw_events: bool,
    /// Whether the model is done. What follows is Codex's own wording.
    is_over: bool,
}

impl Machine {
    /// Handles what a review has of its own, and gives back any other notification.
    pub(super) fn review(
        &mut self,
        notification: ServerNotification,
    ) -> Option<ServerNotification> {
        use ServerNotification as N;
        let Some(review) = &mut self.turn.review else { return Some(notification) };
        match notification {
            N::TurnStarted(n) if n.thread_id == self.thread_id => {
                (review.inner_turn, self.turn.underway) = (n.turn.id, true);
            }
            N::RawResponseCompleted(n) => {
                self.actions.extend(n.usage.map(|used| Action::Usage(usage::of_response(&used))));
            }
            // Should a later Codex report totals too, they must not count twice.
            N::ThreadTokenUsageUpdated(n) if review.has_raw_events => _ = self.usage.read(n, true),
            N::RawResponseItemCompleted(n) if n.thread_id == self.thread_id && !review.is_over => {
                review.has_raw_events = true;
                if let Some(text) = models_text(n.item) {
                    self.act(Action::Answer(as_review(&text).unwrap_or(text)));
                }
            }
            N::ItemCompleted(n) if n.thread_id == self.thread_id => match &n.item {
                ThreadItem::ExitedReviewMode(exit) => {
                    review.is_over = true;
                    if !review.has_raw_events {
                        self.act(Action::Answer(exit.review.clone()));
                    }
                }
                ThreadItem::AgentMessage(_) => {}
                _ => return Some(N::ItemCompleted(n)),
            },
            N::TurnCompleted(mut n) => {
                n.turn.items.clear();
                return Some(N::TurnCompleted(n));
            }
            other => return Some(other),
        }
        None
    }
}

fn models_text(item: ResponseItem) -> Option<String> {
    let ResponseItem::Message(message) = item else { return None };
    let text_of = |part| match part {
        ContentItem::OutputText(part) => Some(part.text),
        _ => None,
    };
    (message.role == "assistant").then(|| message.content.into_iter().filter_map(text_of).collect())
}

/// The JSON that Codex asks its reviewer for. No schema enforces it.
#[derive(Deserialize)]
struct Output {
    findings: Vec<OutputFinding>,
    overall_correctness: Correctness,
    #[serde(default)]
    overall_explanation: String,
}

#[derive(Deserialize)]
enum Correctness {
    #[serde(rename = "patch is correct")]
    Correct,
    #[serde(rename = "patch is incorrect")]
    Incorrect,
}

#[derive(Deserialize)]
struct OutputFinding {
    title: String,
    body: String,
    priority: Option<u8>,
    code_location: CodeLocation,
}

#[derive(Deserialize)]
struct CodeLocation {
    absolute_file_path: String,
    line_range: LineRange,
}

#[derive(Deserialize)]
struct LineRange {
    start: u32,
    end: u32,
}

/// The reviewer's JSON as that of a [`Review`]. It may be in a code fence, but prose beside it could
/// name a problem, so that is not read.
fn as_review(text: &str) -> Option<String> {
    let json = text.trim().trim_matches('`');
    let output: Output = serde_json::from_str(json.strip_prefix("json").unwrap_or(json)).ok()?;
    let verdict = match output.overall_correctness {
        Correctness::Correct => ReviewVerdict::Correct,
        Correctness::Incorrect => ReviewVerdict::Incorrect,
    };
    let findings = output.findings.into_iter().map(Finding::from).collect();
    serde_json::to_string(&Review::new(verdict, output.overall_explanation, findings)).ok()
}

impl From<OutputFinding> for Finding {
    fn from(OutputFinding { title, body, priority, code_location }: OutputFinding) -> Self {
        // The title begins with the priority too, and the worse of the two counts.
        let tag = (0..=3).find_map(|tag| Some((tag, title.strip_prefix(&format!("[P{tag}]"))?)));
        let mut finding = Self::default();
        finding.priority = priority
            .filter(|priority| *priority <= 3)
            .into_iter()
            .chain(tag.map(|(tag, _)| tag))
            .min();
        let tag = tag.filter(|(tag, _)| finding.priority == Some(*tag));
        finding.title = tag.map_or(&*title, |(_, rest)| rest).trim().to_owned();
        finding.body = body;
        finding.path = Some(code_location.absolute_file_path);
        finding.start_line = code_location.line_range.start;
        finding.end_line = code_location.line_range.end;
        finding
    }
}
