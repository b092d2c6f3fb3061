//! The tokens of a run, from the running totals of its threads.

use std::collections::HashMap;

use codex_appserver_proto::types::{ThreadTokenUsageUpdatedNotification, TokenUsageBreakdown};
use subagent_core::Usage;

/// How many threads' totals are remembered. For further ones, each report counts by itself.
const MAX_THREADS: usize = 256;

/// Codex repeats reports, and the total of a resumed thread includes its past, so what counts is
/// how much each total has grown.
#[derive(Debug, Default)]
pub(super) struct UsageMeter(HashMap<String, TokenUsageBreakdown>);

impl UsageMeter {
    /// The tokens that `report` adds. A first report from before this run adds none.
    pub(super) fn read(
        &mut self,
        report: ThreadTokenUsageUpdatedNotification,
        from_the_past: bool,
    ) -> Option<Usage> {
        let (total, last) = (report.token_usage.total, report.token_usage.last);
        let before = self.0.remove(&report.thread_id);
        let growth = |count: fn(&TokenUsageBreakdown) -> i64| {
            let grown = before.as_ref().map(|before| count(&total).saturating_sub(count(before)));
            u64::try_from(grown.unwrap_or(count(&last))).unwrap_or(0)
        };
        let usage = counted(growth);
        if self.0.len() < MAX_THREADS {
            self.0.insert(report.thread_id, total);
        }
        (before.is_some() || !from_the_past).then_some(usage)
    }
}

/// The tokens of one response.
pub(super) fn of_response(tokens: &TokenUsageBreakdown) -> Usage {
    counted(|count| u64::try_from(count(tokens)).unwrap_or(0))
}

/// Usage with what `measure` makes of each of Codex's counts.
fn counted(measure: impl Fn(fn(&TokenUsageBreakdown) -> i64) -> u64) -> Usage {
    let mut usage = Usage::default();
    usage.input_tokens = measure(|tokens| tokens.input_tokens);
    usage.cached_input_tokens = measure(|tokens| tokens.cached_input_tokens);
    usage.output_tokens = measure(|tokens| tokens.output_tokens);
    usage.reasoning_tokens = measure(|tokens| tokens.reasoning_output_tokens);
    usage
}
