//! Codex's failures as fixed labels.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use codex_appserver_proto::types::{CodexErrorInfo, RateLimitSnapshot, TurnError};
use subagent_core::child::Settings;
use subagent_core::{Diagnostic, FailureClass, Remedy, category};

/// Where a run is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Initialize,
    ThreadStart,
    TurnStart,
    Turn,
    Process,
    Teardown,
}

impl Stage {
    pub(crate) fn diagnostic(self, category: &'static str) -> Diagnostic {
        let label = match self {
            Self::Initialize => "initialize",
            Self::ThreadStart => "thread-start",
            Self::TurnStart => "turn-start",
            Self::Turn => "turn",
            Self::Process => "process",
            Self::Teardown => "teardown",
        };
        Diagnostic::new("Codex", label, category)
    }

    /// A failure that no category describes. `cause` must be masked already.
    pub(crate) fn unknown(self, cause: impl AsRef<str>) -> Diagnostic {
        self.diagnostic(category::UNKNOWN).with_cause(cause)
    }
}

/// The diagnostic for an error that Codex reported during a turn.
///
/// The category is the variant's name in the generated type, so an upgrade picks up new ones.
pub(crate) fn from_turn_error(
    error: &TurnError,
    settings: &Settings,
    limit_resets_at: Option<SystemTime>,
) -> Diagnostic {
    let info = error.codex_error_info.as_ref();
    let status = info.and_then(http_status);
    let class = class(error, status);
    Stage::Turn
        .diagnostic(info.and_then(CodexErrorInfo::tag).unwrap_or(category::UNKNOWN))
        .with_class(class)
        .with_retry_at(limit_resets_at.filter(|_| class == FailureClass::Limit))
        .with_http_status(status)
        .with_cause(settings.mask(&describe(error)))
        .with_remedy(remedy(error, status))
}

/// The diagnostic for a call before any turn, where all that Codex can refuse is its settings or
/// our options. `cause` must be masked already.
pub(crate) fn of_refused_call(stage: Stage, cause: &str, version: &str) -> Diagnostic {
    // The ways in which Codex fails on a value that a later version has introduced.
    const UNEXPECTED: [&str; 5] = [
        "invalid type",
        "invalid value",
        "unknown field",
        "unknown variant",
        "did not match any variant",
    ];
    let remedy = if cause.contains("legacy `profile") {
        Some(Remedy::PickProfile)
    } else if UNEXPECTED.iter().any(|words| cause.contains(words)) {
        Some(Remedy::UseLaterVersion(version.to_owned()))
    } else {
        None
    };
    stage.unknown(cause).with_class(FailureClass::Config).with_remedy(remedy)
}

pub(crate) fn describe(error: &TurnError) -> String {
    match &error.additional_details {
        Some(details) => format!("{} ({details})", error.message),
        None => error.message.clone(),
    }
}

/// Looked up by name, so that it is also found in variants that a later Codex adds.
fn http_status(info: &CodexErrorInfo) -> Option<u16> {
    let json = serde_json::to_value(info).ok()?;
    json.get(info.tag()?)?.get("httpStatusCode")?.as_u64()?.try_into().ok()
}

/// When every rate limit that is used up will have been lifted.
pub(crate) fn reset_time(limits: &RateLimitSnapshot) -> Option<SystemTime> {
    let windows = [&limits.primary, &limits.secondary].into_iter().flatten();
    let spent = windows.filter(|window| window.used_percent >= 100);
    let latest = spent.filter_map(|window| window.resets_at).max()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(latest.try_into().ok()?))
}

fn class(error: &TurnError, status: Option<u16>) -> FailureClass {
    if let Some(status) = status {
        return FailureClass::of_http_status(status);
    }
    // A later Codex has names that the pinned one lacks, such as `rateLimitExceeded`.
    let name = error.codex_error_info.as_ref().and_then(|info| match info {
        CodexErrorInfo::Unrecognized(name) => name.as_str(),
        known => known.tag(),
    });
    match name {
        Some("unauthorized") => FailureClass::Auth,
        Some("usageLimitExceeded" | "rateLimitExceeded") => FailureClass::Limit,
        Some(
            "serverOverloaded"
            | "internalServerError"
            | "httpConnectionFailed"
            | "responseStreamConnectionFailed"
            | "responseStreamDisconnected"
            | "responseTooManyFailedAttempts",
        ) => FailureClass::Transient,
        Some("badRequest" | "sandboxError") => FailureClass::Config,
        Some("contextWindowExceeded" | "sessionBudgetExceeded" | "cyberPolicy") => {
            FailureClass::Task
        }
        _ => class_by_wording(&error.message),
    }
}

/// The class of a failure in the category `other`, where only Codex's wording tells.
fn class_by_wording(message: &str) -> FailureClass {
    if let Some(status) = status_by_wording(message) {
        return FailureClass::of_http_status(status);
    }
    let message = message.to_lowercase();
    if message.starts_with("missing environment variable") {
        FailureClass::Auth
    } else if message.starts_with("stream disconnected") {
        let is_limit = ["rate limit", "rate_limit"].iter().any(|words| message.contains(words));
        if is_limit {
            FailureClass::Limit
        } else if message.contains("max_output_tokens") {
            FailureClass::Task
        } else {
            FailureClass::Transient
        }
    } else if message.starts_with("connection failed") || message.starts_with("request timed out") {
        FailureClass::Transient
    } else if message.starts_with('{') || message.contains("bad request") {
        // Of all statuses, only a 400 is passed on as the bare body of the response.
        FailureClass::Config
    } else {
        FailureClass::Unknown
    }
}

fn status_by_wording(message: &str) -> Option<u16> {
    message.strip_prefix("unexpected status ")?.get(..3)?.parse().ok()
}

/// Codex gives a missing key and an HTTP 401 the category `other`, so only the wording tells.
fn remedy(error: &TurnError, status: Option<u16>) -> Option<Remedy> {
    if let Some(rest) = error.message.strip_prefix("Missing environment variable: `") {
        let (name, _) = rest.split_once('`')?;
        let is_name =
            name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        return is_name.then(|| Remedy::PassEnv(name.to_owned()));
    }
    let unauthorized = error.codex_error_info == Some(CodexErrorInfo::Unauthorized)
        || status.or(status_by_wording(&error.message)) == Some(401);
    unauthorized.then_some(Remedy::LogIn)
}
