//! Which of a job's attempts stands for the job.

use subagent_core::{StopReason, category};

use crate::ending::Ending;
use crate::records::{LOST, RunState, Summary};

/// What counts of an attempt that is over.
pub(crate) struct Finish<'a> {
    stop_reason: StopReason,
    category: Option<&'a str>,
    was_checked: bool,
}

impl<'a> From<&'a Ending> for Finish<'a> {
    fn from(Ending { result, checks, .. }: &'a Ending) -> Self {
        Self {
            stop_reason: result.stop_reason,
            category: result.failure.as_ref().map(|failure| failure.category.as_str()),
            was_checked: !checks.is_empty(),
        }
    }
}

impl<'a> Finish<'a> {
    /// The finish of a recorded attempt. One that is in no `Ended` state counts as lost.
    pub(crate) fn recorded(state: RunState, summary: &'a Summary) -> Self {
        let (stop_reason, category) = match state {
            RunState::Ended(reason) => (reason, summary.category.as_deref()),
            _ => (StopReason::Error, Some(LOST)),
        };
        Self { stop_reason, category, was_checked: !summary.checks.is_empty() }
    }

    /// Whether a cancel, the owner's death or a limit that all attempts share has ended it.
    fn was_cut_short(&self) -> bool {
        self.stop_reason == StopReason::Aborted
            || matches!(self.category, Some(LOST | category::TIMEOUT | category::TOKEN_BUDGET))
    }
}

/// The index of the attempt to report: the winner, or else the earliest of the best.
pub(crate) fn choose<'a>(
    attempts: impl IntoIterator<Item = impl Into<Finish<'a>>>,
    winner: Option<usize>,
) -> usize {
    let attempts: Vec<Finish<'a>> = attempts.into_iter().map(Into::into).collect();
    let is_undecided = attempts.iter().any(Finish::was_cut_short);
    let rank = |attempt: &Finish<'_>| match (attempt.stop_reason, attempt.category) {
        // It has passed and not won, so it changed nothing. That is no result while another attempt
        // could still have done the work.
        (StopReason::Completed, _) if attempt.was_checked && is_undecided => 4,
        (StopReason::Completed, _) => 0,
        // A spent budget has cut the other attempts short too, so it explains their endings.
        (_, Some(category::TOKEN_BUDGET)) => 1,
        (StopReason::Aborted, _) => 3,
        _ => 2,
    };
    let best = attempts.iter().enumerate().min_by_key(|(_, attempt)| rank(attempt));
    winner.or(best.map(|(index, _)| index)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use StopReason::{Aborted, Completed, Error};

    use super::*;

    #[test]
    fn an_attempt_without_edits_stands_for_no_race_that_was_cut_short() {
        for (stop_reason, category, was_checked, chosen) in [
            (Aborted, None, true, 1),
            (Error, Some(category::TIMEOUT), true, 1),
            (Error, Some(category::TOKEN_BUDGET), true, 1),
            (Error, Some(LOST), true, 1),
            (Error, Some("check-failed"), true, 0),
            (Aborted, None, false, 0),
        ] {
            let first = Finish { stop_reason: Completed, category: None, was_checked };
            let second = Finish { stop_reason, category, was_checked: false };
            assert_eq!(choose([first, second], None), chosen, "{stop_reason} {category:?}");
        }
    }
}
