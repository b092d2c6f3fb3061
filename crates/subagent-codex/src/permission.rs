//! What Codex was not permitted to do, as fixed labels.

use std::sync::{Arc, Mutex, PoisonError};

use subagent_core::PermissionFact;
use subagent_core::child::Settings;

use crate::PermissionMode;

pub(crate) const COMMAND: &str = "command execution";
pub(crate) const FILE_CHANGE: &str = "file change";
pub(crate) const PERMISSIONS: &str = "permissions";
pub(crate) const TOOL_CALL: &str = "tool call";
pub(crate) const USER_INPUT: &str = "user input";
pub(crate) const ELICITATION: &str = "MCP elicitation";

/// Something that was refused: what was asked for, and by whom it was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Denial {
    pub(crate) request: &'static str,
    pub(crate) by: DeniedBy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeniedBy {
    Unattended,
    Host,
    Codex,
    Hook,
    Policy,
    Sandbox,
}

impl Denial {
    pub(crate) const SANDBOX: Self = Self { request: "sandboxed operation", by: DeniedBy::Sandbox };

    pub(crate) fn fact(self, mode: PermissionMode) -> PermissionFact {
        let reason = match self.by {
            DeniedBy::Unattended => "the run is unattended, so nobody could be asked",
            DeniedBy::Host => "the host did not allow it",
            DeniedBy::Codex => "it was declined before it ran",
            DeniedBy::Hook => "a hook of the user's blocked it",
            DeniedBy::Policy => "this mode does not let Codex leave its sandbox",
            DeniedBy::Sandbox => "the sandbox blocked it",
        };
        PermissionFact::new(mode.as_str(), self.request, "denied", reason)
    }
}

/// The variable that says what Codex logs.
pub(crate) const LOG_VARIABLE: &str = "RUST_LOG";

/// The user's filter, with the two parts of Codex's log that tell of denials.
pub(crate) fn log_filter(settings: &Settings) -> String {
    let own = settings.var(LOG_VARIABLE).and_then(|filter| filter.into_string().ok());
    let own = own.filter(|filter| !filter.trim().is_empty());
    let own = own.as_deref().unwrap_or("error");
    format!("{own},codex_sandboxing::violation=warn,codex_core::tools::router=warn")
}

/// Denials that Codex reports on stderr only.
const SIGNATURES: [(&str, Denial); 6] = [
    ("approval policy is Never; reject command", Denial { request: COMMAND, by: DeniedBy::Policy }),
    ("recorded sandbox violation:", Denial::SANDBOX),
    ("patch rejected: ", Denial { request: FILE_CHANGE, by: DeniedBy::Policy }),
    // By a saved rule, or by Codex's own list of dangerous commands, which has `rm -f`.
    ("` rejected: ", Denial { request: COMMAND, by: DeniedBy::Codex }),
    ("approval required by policy", Denial { request: COMMAND, by: DeniedBy::Policy }),
    ("blocked by PreToolUse hook", Denial { request: TOOL_CALL, by: DeniedBy::Hook }),
];
/// Codex gives this reason for any failed command that has printed a word like "sandbox".
const A_GUESS: &str = "reason=policy_denied";
/// Enough of a line's earlier chunks to hold all but the last byte of any signature.
const OVERLAP: usize = 64;

/// The latest denial on stderr that has not been collected yet.
#[derive(Debug, Clone, Default)]
pub(crate) struct StderrDenials(Arc<Mutex<Option<Denial>>>);

impl StderrDenials {
    pub(crate) fn take(&self) -> Option<Denial> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(crate) fn peek(&self) -> Option<Denial> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A reader of stderr's chunks, wherever their borders fall.
    pub(crate) fn scanner(&self) -> impl FnMut(&[u8]) + Send + use<> {
        let latest = Arc::clone(&self.0);
        let mut line = Vec::new();
        move |chunk| {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.drain(..line.len().saturating_sub(OVERLAP));
                line.extend(piece);
                let denial = denial_in(&String::from_utf8_lossy(&line));
                if denial.is_some() {
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) = denial;
                }
                if denial.is_some() || piece.ends_with(b"\n") {
                    line.clear();
                }
            }
        }
    }
}

fn denial_in(line: &str) -> Option<Denial> {
    let (_, denial) = SIGNATURES.iter().find(|(signature, _)| line.contains(signature))?;
    (!line.contains(A_GUESS)).then_some(*denial)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::turn::tests::seeded())]

        #[test]
        fn the_last_signature_is_found_once_at_any_chunk_size(
            pieces in prop::collection::vec((0..SIGNATURES.len(), "[a-z :]{0,90}"), 0..4),
            chunk in 1..200_usize,
        ) {
            let stderr: Vec<u8> =
                pieces.iter().flat_map(|(which, noise)| [SIGNATURES[*which].0, noise, "\n"].concat().into_bytes()).collect();
            let denials = StderrDenials::default();
            let mut scan = denials.scanner();
            stderr.chunks(chunk).for_each(&mut scan);
            prop_assert_eq!(denials.take(), pieces.last().map(|(which, _)| SIGNATURES[*which].1));
            scan(b"recorded sandbox violation: reason=policy_denied\n");
            prop_assert_eq!(denials.take(), None);
        }
    }
}
