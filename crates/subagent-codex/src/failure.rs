//! Codex's failures as fixed labels.

use codex_appserver_proto::types::{CodexErrorInfo, TurnError};
use subagent_core::child::Settings;
use subagent_core::{Diagnostic, Remedy, category};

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
pub(crate) fn from_turn_error(error: &TurnError, settings: &Settings) -> Diagnostic {
    let info = error.codex_error_info.as_ref();
    let status = info.and_then(http_status);
    Stage::Turn
        .diagnostic(info.and_then(CodexErrorInfo::tag).unwrap_or(category::UNKNOWN))
        .with_http_status(status)
        .with_cause(settings.mask(&describe(error)))
        .with_remedy(remedy(error, status))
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

/// Codex gives a missing key and an HTTP 401 the category `other`, so only the wording tells.
fn remedy(error: &TurnError, status: Option<u16>) -> Option<Remedy> {
    if let Some(rest) = error.message.strip_prefix("Missing environment variable: `") {
        let (name, _) = rest.split_once('`')?;
        let is_name =
            name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        return is_name.then(|| Remedy::PassEnv(name.to_owned()));
    }
    let unauthorized = error.codex_error_info == Some(CodexErrorInfo::Unauthorized)
        || status == Some(401)
        || error.message.starts_with("unexpected status 401");
    unauthorized.then_some(Remedy::LogIn)
}
