//! Requests for approval that wait in a record, for an answer from another process.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subagent_core::{Approval, Decision};
use tokio::sync::oneshot;

use super::{NotTaken, Recording};

/// A request that waits for [`Job::approve`](crate::Job::approve) or [`Job::deny`](crate::Job::deny).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiting {
    /// Its number within its run, from 1.
    pub number: u32,
    /// What is asked, with any secret masked.
    #[serde(flatten)]
    pub approval: Approval,
}

/// The owner's side of the requests of one run.
#[derive(Debug, Default)]
pub(super) struct Desk {
    /// How many the run has made.
    count: u32,
    open: Vec<(u32, oneshot::Sender<Decision>)>,
}

/// A request that is in the record until this is dropped, as it is by its time limit.
pub(crate) struct Held {
    pub(crate) number: u32,
    recording: Arc<Recording>,
    decided: oneshot::Receiver<Decision>,
}

impl Held {
    pub(crate) async fn decision(mut self) -> Decision {
        (&mut self.decided).await.unwrap_or(Decision::Deny)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.recording.close_request(self.number);
    }
}

impl Recording {
    pub(crate) fn hold(self: Arc<Self>, mut approval: Approval) -> Held {
        let optional = [&mut approval.reason, &mut approval.directory, &mut approval.diff];
        for text in optional.into_iter().flatten().chain([&mut approval.subject]) {
            *text = self.secrets.hide(text);
        }
        let (decide, decided) = oneshot::channel();
        let number = {
            let desk = &mut self.state().desk;
            desk.count += 1;
            desk.open.push((desk.count, decide));
            desk.count
        };
        self.update(|summary| summary.waiting.push(Waiting { number, approval }));
        Held { number, recording: self, decided }
    }

    /// Answers a request. Only a run's first needs no number: any other may have taken the place of
    /// the one that the operator has read.
    pub(crate) fn decide(&self, request: Option<u32>, allow: bool) -> Result<(), NotTaken> {
        let is_ambiguous = {
            let desk = &self.state().desk;
            request.is_none() && desk.count > 1 && !desk.open.is_empty()
        };
        if is_ambiguous {
            return Err(NotTaken::WhichRequest);
        }
        let decide = self.close_request(request.unwrap_or(1)).ok_or(NotTaken::NotWaiting)?;
        let decision = if allow { Decision::Allow } else { Decision::Deny };
        decide.send(decision).map_err(|_| NotTaken::NotWaiting)
    }

    fn close_request(&self, number: u32) -> Option<oneshot::Sender<Decision>> {
        let (_, decide) =
            self.state().desk.open.extract_if(.., |(open, _)| *open == number).next()?;
        self.update(|summary| summary.waiting.retain(|request| request.number != number));
        Some(decide)
    }
}
