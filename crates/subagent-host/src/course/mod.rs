//! The course of one attempt at a task.
//!
//! ```text
//! copy? ─► set-up? ─► start ─► turn ─► check? ─► dispose ─► collect? ─► apply? ─► outcome
//!   ▲                           ▲        │                                 │
//!   │                           └ repair ┘                                 │
//!   └───────────────────── once more, with the fallback ───────────────────┘
//! ```
//!
//! `steps` takes one provider through that, `fallback` tries two in turn, and `race` lets one of
//! several courses win. `watch` only hears of it all, and decides nothing. `mail` is its
//! link to other processes.

mod conversation;
mod edits;
mod fallback;
mod mail;
mod race;
mod repair;
mod steps;
mod watch;

use std::future::pending;

use futures_util::FutureExt;
use subagent_core::CancellationToken;

pub use self::edits::Isolation;
pub(crate) use self::fallback::Fallback;
pub(crate) use self::race::Race;
pub(crate) use self::steps::{Leg, Terms};
pub(crate) use self::watch::{Control, Remote, Watch};
use crate::ending::Ending;
use crate::outcome::{DelegationError, Outcome};

/// All that one attempt is to do.
pub(crate) struct Course {
    pub(crate) first: Leg,
    pub(crate) fallback: Option<Fallback>,
    pub(crate) terms: Terms,
}

impl Course {
    /// The first provider's leg, and that of the fallback unless it is passed over.
    pub(crate) fn legs(&mut self) -> impl Iterator<Item = &mut Leg> {
        let second = self.fallback.as_mut().and_then(|fallback| fallback.leg.as_mut().ok());
        std::iter::once(&mut self.first).chain(second)
    }

    /// Carries it out, ends its record, and returns once the agent is gone. Besides its request's
    /// own token, `stop` and its record can cancel it.
    pub(crate) async fn run(
        mut self,
        watch: &mut Watch,
        stop: CancellationToken,
    ) -> Result<Outcome, DelegationError> {
        let tokens: Vec<_> = self.legs().map(Leg::own_token).collect();
        let (recording, remote) = (watch.recording.clone(), watch.remote.clone());
        let stopping = async {
            match &recording {
                Some(recording) => {
                    _ = stop.run_until_cancelled(mail::attend(recording, &remote)).await
                }
                None => stop.cancelled().await,
            }
            for token in tokens {
                token.cancel();
            }
            pending().await
        };

        if let Some(recording) = &recording {
            recording.start();
        }
        // Boxed, because this future is large, and would be copied into the future of each caller.
        let working = Box::pin(fallback::in_turn(self.first, self.fallback, &self.terms, watch));
        let mut stopping = std::pin::pin!(stopping);
        let outcome = tokio::select! {
            biased;
            never = &mut stopping => never,
            outcome = working => outcome,
        };
        // The agent may have taken a steering text at the moment that the work ended. Its sender
        // still waits to be told.
        stopping.now_or_never();
        // A refusal is recorded too, since somebody may have been given the run's number.
        watch.finish(&match &outcome {
            Ok(outcome) => Ending::from(outcome),
            Err(refusal) => Ending::from(&Outcome::of(refusal.to_result())),
        });
        outcome
    }
}
