//! Talking to a job while it works, in whichever process.

use futures_util::future::join_all;
use subagent_core::{ControlError, StopReason};

use super::{Job, Place};
use crate::course::Control;
use crate::error::{HostError, refuse};
use crate::records::{Message, NotTaken, Record, RunState};

impl Job {
    /// Adds `text` to the running turn of each attempt, and returns once they have taken it. It
    /// waits for an agent that is not ready yet. A fallback gets the text with its task.
    ///
    /// # Errors
    ///
    /// If the job is a review, is over or is in its check, or its agent cannot be steered.
    pub async fn steer(&self, text: impl Into<String>) -> Result<(), HostError> {
        // A text that came during the verdict would get a second one, in the place of the first.
        if self.setup()?.review.is_some() {
            return Err(NotTaken::Unsupported.into());
        }
        let text = text.into();
        let answers: Vec<(Result<(), NotTaken>, bool)> = match &self.place {
            Place::Here { live, .. } => {
                let answers = join_all(live.remotes.iter().map(|it| it.steer(text.clone()))).await;
                answers.into_iter().enumerate().map(|(at, it)| (it, live.has_failed(at))).collect()
            }
            Place::Stored(stored) => {
                let message = Message::Steer { text };
                let sending = stored.attempts.iter().map(async |record: &Record| {
                    let answer = record.send(&message).await?;
                    Ok::<_, HostError>((answer, has_failed(&record.refreshed()?)))
                });
                join_all(sending.collect::<Vec<_>>()).await.into_iter().collect::<Result<_, _>>()?
            }
        };
        let is_delivered = answers.iter().any(|(answer, _)| answer.is_ok());
        Ok(match of_all_attempts(answers).unwrap_or(Err(NotTaken::Over)) {
            Err(_) if is_delivered => Err(NotTaken::OnlySome),
            answer => answer,
        }?)
    }

    /// Ends the running turn, and so the job, as `aborted`. Unlike [`stop`](Self::stop), it lets the
    /// agent close the turn itself.
    ///
    /// # Errors
    ///
    /// If no turn is running, or the job is in another process.
    pub async fn interrupt(&self) -> Result<(), HostError> {
        let Some(live) = self.live() else {
            return refuse("that job does not run in this process");
        };
        let answers = join_all(live.remotes.iter().map(|it| it.send(Control::Interrupt))).await;
        let answers = answers.into_iter().enumerate().map(|(at, it)| (it, live.has_failed(at)));
        Ok(of_all_attempts(answers.collect()).unwrap_or(Err(ControlError::Ended))?)
    }

    /// Allows a request that [waits](crate::Summary::waiting) in the record of this job's own number.
    /// Only a run's first request may go without its number.
    ///
    /// # Errors
    ///
    /// If no such request is waiting.
    pub async fn approve(&self, request: Option<u32>) -> Result<(), HostError> {
        self.decide(request, true).await
    }

    /// Denies such a request, and lets the turn go on.
    ///
    /// # Errors
    ///
    /// As for [`approve`](Self::approve).
    pub async fn deny(&self, request: Option<u32>) -> Result<(), HostError> {
        self.decide(request, false).await
    }

    async fn decide(&self, request: Option<u32>, allow: bool) -> Result<(), HostError> {
        let (Some(records), Some(run)) = (&self.records, self.number()) else {
            return Err(NotTaken::NotWaiting.into());
        };
        Ok(records.open(run)?.send(&Message::Decide { request, allow }).await??)
    }
}

fn has_failed(record: &Record) -> bool {
    !matches!(record.state(), RunState::Running | RunState::Ended(StopReason::Completed))
}

/// The answer for a whole job, from that of each attempt and whether that has failed. Any that has not
/// failed may be chosen, so each of those must have taken the message.
fn of_all_attempts<E>(answers: Vec<(Result<(), E>, bool)>) -> Option<Result<(), E>> {
    let counted = answers.into_iter().filter(|(answer, has_failed)| answer.is_ok() || !has_failed);
    counted.map(|(answer, _)| answer).reduce(Result::and)
}
