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
//! several courses win. `watch` only hears of it all, and decides nothing.

mod conversation;
mod edits;
mod fallback;
mod race;
mod repair;
mod steps;
mod watch;

use std::future::pending;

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
    /// Carries it out, ends its record, and returns once the agent is gone. Besides its request's
    /// own token, `stop` and its record can cancel it.
    pub(crate) async fn run(
        mut self,
        watch: &mut Watch,
        stop: CancellationToken,
    ) -> Result<Outcome, DelegationError> {
        let mut tokens = vec![self.first.own_token()];
        if let Some(Fallback { leg: Ok(second), .. }) = &mut self.fallback {
            tokens.push(second.own_token());
        }
        let recording = watch.recording.clone();
        let stopping = async {
            match &recording {
                Some(recording) => _ = stop.run_until_cancelled(recording.stop_is_asked()).await,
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
        // The future is large, and each caller that wrapped it would hold it once more.
        let working = Box::pin(fallback::in_turn(self.first, self.fallback, &self.terms, watch));
        let outcome = tokio::select! {
            biased;
            never = stopping => never,
            outcome = working => outcome,
        };
        // A refusal is recorded too, since somebody may have been given the run's number.
        watch.finish(&match &outcome {
            Ok(outcome) => Ending::from(outcome),
            Err(refusal) => Ending::from(&Outcome::of(refusal.to_result())),
        });
        outcome
    }
}
