//! What was found when a provider was examined without a model.

use std::fmt::Display;

use subagent_core::child::Containment;
use subagent_core::{Diagnostic, Remedy};

/// One finding of [`Agent::checkup`](crate::Agent::checkup), for the operator.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Check {
    /// What was examined, such as `account`.
    pub subject: &'static str,
    /// Whether a run can work.
    pub verdict: Verdict,
    /// What was found.
    pub found: String,
    /// What usually helps. Empty if all is well.
    pub advice: String,
    /// A surer next step than `advice`, which the host words in its own terms.
    pub remedy: Option<Remedy>,
}

/// How a [`Check`] went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// All is well.
    Ok,
    /// Runs work, perhaps not as expected.
    Warning,
    /// Runs fail.
    Failure,
}

#[cfg_attr(not(any(feature = "acp", feature = "claude", feature = "codex")), expect(dead_code))]
impl Check {
    pub(crate) fn ok(subject: &'static str, found: impl Display) -> Self {
        Self { verdict: Verdict::Ok, ..Self::warning(subject, found, "") }
    }

    pub(crate) fn warning(subject: &'static str, found: impl Display, advice: &str) -> Self {
        let (found, advice) = (found.to_string(), advice.to_owned());
        Self { subject, verdict: Verdict::Warning, found, advice, remedy: None }
    }

    pub(crate) fn of(
        subject: &'static str,
        finding: Result<String, Diagnostic>,
        advice: &str,
    ) -> Self {
        match finding {
            Ok(found) => Self::ok(subject, found),
            Err(failure) => {
                let found = failure.operator_cause().unwrap_or(failure.category());
                let remedy = failure.remedy().cloned();
                Self { verdict: Verdict::Failure, remedy, ..Self::warning(subject, found, advice) }
            }
        }
    }

    #[cfg(any(feature = "claude", feature = "codex"))]
    pub(crate) fn of_notice(notice: &subagent_core::Notice) -> Self {
        let advice = notice.remedy().map(Remedy::to_string).unwrap_or_default();
        Self {
            remedy: notice.remedy().cloned(),
            ..Self::warning("notice", notice.operator_detail(), &advice)
        }
    }

    pub(crate) fn of_containment(containment: Option<Containment>) -> Self {
        match containment {
            Some(Containment::ProcessGroup) | None => Self::warning(
                "containment",
                "a process group, which a command can leave",
                "guardians need Linux 5.9 or later, its own /proc, executable memfds, \
                 and SUBAGENT_CONTAINMENT unset",
            ),
            Some(containment) => Self::ok("containment", containment),
        }
    }
}
