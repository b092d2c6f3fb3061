//! Claude Code's failures as fixed labels.

use std::time::SystemTime;

use subagent_core::child::Settings;
use subagent_core::session::Ending;
use subagent_core::{Diagnostic, FailureClass, PermissionFact, Remedy, category};

use crate::variables::KEYS;
use crate::wire::Outcome;

/// The values of `terminal_reason` that say more than the `error` of the message before.
const REASONS: [(&str, FailureClass); 9] = [
    ("prompt_too_long", FailureClass::Task),
    ("blocking_limit", FailureClass::Task),
    ("image_error", FailureClass::Task),
    ("malformed_tool_use_exhausted", FailureClass::Task),
    ("max_turns", FailureClass::Task),
    ("budget_exhausted", FailureClass::Task),
    ("five_hour_line_reached", FailureClass::Limit),
    ("hook_stopped", FailureClass::Config),
    ("stop_hook_prevented", FailureClass::Config),
];

/// The values of `error`.
const ERRORS: [(&str, FailureClass); 12] = [
    ("authentication_failed", FailureClass::Auth),
    ("oauth_org_not_allowed", FailureClass::Auth),
    ("account_on_hold", FailureClass::Auth),
    ("verification_required", FailureClass::Auth),
    ("cloud_credential_error", FailureClass::Auth),
    ("billing_error", FailureClass::Limit),
    ("rate_limit", FailureClass::Limit),
    ("overloaded", FailureClass::Transient),
    ("server_error", FailureClass::Transient),
    ("invalid_request", FailureClass::Config),
    ("model_not_found", FailureClass::Config),
    ("max_output_tokens", FailureClass::Task),
];

/// Where a run is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Initialize,
    Turn,
    Process,
    Teardown,
}

impl Stage {
    pub(crate) fn diagnostic(self, category: &'static str) -> Diagnostic {
        let label = match self {
            Self::Initialize => "initialize",
            Self::Turn => "turn",
            Self::Process => "process",
            Self::Teardown => "teardown",
        };
        Diagnostic::new("Claude Code", label, category)
    }

    /// A failure that no category describes. `cause` must be masked already.
    pub(crate) fn unknown(self, cause: impl AsRef<str>) -> Diagnostic {
        self.diagnostic(category::UNKNOWN).with_cause(cause)
    }

    /// The same, where a setting, an option or the installation is at fault.
    pub(crate) fn misconfigured(self, cause: impl AsRef<str>) -> Diagnostic {
        self.unknown(cause).with_class(FailureClass::Config)
    }
}

/// What a turn has shown before its result.
#[derive(Default)]
pub(crate) struct Evidence {
    /// The `error` of the latest message.
    pub(crate) error: Option<String>,
    pub(crate) limit_resets_at: Option<SystemTime>,
    pub(crate) denial: Option<PermissionFact>,
}

pub(crate) fn ending(outcome: &Outcome, evidence: &Evidence, settings: &Settings) -> Ending {
    let reason = outcome.terminal_reason.as_deref();
    let find = |labels: &[(&'static str, FailureClass)], name: Option<&str>| {
        labels.iter().copied().find(|&(label, _)| Some(label) == name)
    };
    let status = outcome.api_error_status;
    let failure = |(category, class)| {
        let cause = match outcome.words() {
            words if words.is_empty() => {
                format!("the turn ended as {}", reason.unwrap_or("an error"))
            }
            words => words,
        };
        Stage::Turn
            .diagnostic(category)
            .with_class(class)
            .with_http_status(status)
            .with_retry_at(evidence.limit_resets_at.filter(|_| class == FailureClass::Limit))
            .with_permission(evidence.denial)
            .with_remedy((class == FailureClass::Auth).then(|| login_remedy(settings)))
            .with_cause(settings.mask(&cause))
    };
    match reason {
        Some("aborted_streaming" | "aborted_tools") => return Ending::Interrupted,
        Some("structured_output_retry_exhausted") => {
            return Ending::Failed(failure((category::INVALID_OUTPUT, FailureClass::Task)));
        }
        _ if outcome.stop_reason.as_deref() == Some("refusal") => {
            return Ending::Refusal(failure(("refusal", FailureClass::Task)));
        }
        // The service has paused in the middle of an answer, and Claude Code does not go on.
        _ if outcome.stop_reason.as_deref() == Some("pause_turn") => {
            return Ending::Failed(failure(("pause_turn", FailureClass::Transient)));
        }
        // These two count as successes, with Claude Code's own words as the result.
        _ if outcome.is_stopped_by_hook() => {
            return Ending::Failed(failure(("hook_stopped", FailureClass::Config)));
        }
        _ if outcome.num_turns == Some(0) => {}
        None | Some("completed") if !outcome.is_error => return Ending::Completed,
        _ => {}
    }
    let by_status = status.map_or(FailureClass::Unknown, FailureClass::of_http_status);
    let label = find(&REASONS, reason)
        .or_else(|| find(&ERRORS, evidence.error.as_deref()))
        .unwrap_or((category::UNKNOWN, by_status));
    // Anthropic reports a limit of spending as a bad request.
    let is_spent = status == Some(400) && outcome.words().contains("usage limit");
    let label = if is_spent { (label.0, FailureClass::Limit) } else { label };
    match label.0 {
        "prompt_too_long" | "blocking_limit" | "max_output_tokens" => {
            Ending::MaxTokens(failure(label))
        }
        _ => Ending::Failed(failure(label)),
    }
}

/// To pass the credential that the scrub withheld, if there is one, and otherwise to log in.
pub(crate) fn login_remedy(settings: &Settings) -> Remedy {
    if KEYS.iter().any(|name| settings.var(name).is_some()) {
        return Remedy::LogIn;
    }
    let withheld = KEYS.into_iter().find(|name| std::env::var_os(name).is_some());
    withheld.map_or(Remedy::LogIn, |name| Remedy::PassEnv(name.to_owned()))
}
