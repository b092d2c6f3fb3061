//! What Codex was not permitted to do, as fixed labels.

use std::sync::{Arc, Mutex, PoisonError};

use subagent_core::PermissionFact;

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
            DeniedBy::Policy => "this mode does not let Codex leave its sandbox",
            DeniedBy::Sandbox => "the sandbox blocked it",
        };
        PermissionFact::new(mode.as_str(), self.request, "denied", reason)
    }
}

/// Denials that Codex reports on stderr only.
const SIGNATURES: [(&[u8], Denial); 2] = [
    (
        b"approval policy is Never; reject command",
        Denial { request: COMMAND, by: DeniedBy::Policy },
    ),
    (b"recorded sandbox violation:", Denial::SANDBOX),
];
/// Enough of the previous chunks to hold all but the last byte of any signature.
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
        let mut window = Vec::new();
        move |chunk| {
            let seen = window.len();
            window.extend_from_slice(chunk);
            let ends = SIGNATURES.iter().filter_map(|&(signature, denial)| {
                Some((memchr::memmem::rfind(&window, signature)? + signature.len(), denial))
            });
            if let Some((_, denial)) =
                ends.filter(|&(end, _)| end > seen).max_by_key(|&(end, _)| end)
            {
                *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(denial);
            }
            window.drain(..window.len().saturating_sub(OVERLAP));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::turn::tests::seeded())]

        #[test]
        fn the_last_signature_is_found_once_at_any_chunk_size(
            pieces in prop::collection::vec((0..2_usize, "[a-z :]{0,90}"), 0..4),
            chunk in 1..200_usize,
        ) {
            let stderr: Vec<u8> =
                pieces.iter().flat_map(|(which, noise)| [SIGNATURES[*which].0, noise.as_bytes()].concat()).collect();
            let denials = StderrDenials::default();
            let mut scan = denials.scanner();
            stderr.chunks(chunk).for_each(&mut scan);
            prop_assert_eq!(denials.take(), pieces.last().map(|(which, _)| SIGNATURES[*which].1));
            scan(b"more");
            prop_assert_eq!(denials.take(), None);
        }
    }
}
