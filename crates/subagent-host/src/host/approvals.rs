//! Who answers an agent that asks, and keeping agents from answering for them.

use std::sync::{Arc, Weak};

use subagent_core::{Approval, Capability, Decision, Event};

use super::Host;
use crate::course::{Course, Leg};
use crate::job::{JobEvent, Live};
use crate::records::Recording;

impl Host {
    /// Gives the agents of the attempt at `index` this host's handler or, if they are to wait, their
    /// record. Each is kept out of the records, through which any run can be steered and answered.
    pub(super) fn connect(
        &self,
        course: &mut Course,
        live: &Arc<Live>,
        index: usize,
        recording: Option<&Arc<Recording>>,
    ) {
        let candidates = live.attempts[index].candidates();
        for (Leg { provider, request, .. }, candidate) in course.legs().zip(candidates) {
            *request = self.kept_from_the_records(request.clone());
            if !provider.capabilities().contains(Capability::Approvals)
                || request.needs(Capability::Approvals)
            {
                continue;
            }
            if let Some(approver) = self.approver.clone() {
                *request = request.clone().with_approvals(move |approval| approver(approval));
            } else if let Some(recording) = recording.filter(|_| candidate.waits_for_approval()) {
                let (live, recording) = (Arc::downgrade(live), Arc::downgrade(recording));
                let waiting =
                    move |approval| wait(approval, live.clone(), index, recording.clone());
                *request = request.clone().only_if_kept_out().with_approvals(waiting);
            }
        }
    }
}

/// Holds `approval` in the record until it is answered. The references are weak, since a handler
/// must not keep the record's lock.
async fn wait(
    approval: Approval,
    live: Weak<Live>,
    index: usize,
    recording: Weak<Recording>,
) -> Decision {
    let (Some(live), Some(recording)) = (live.upgrade(), recording.upgrade()) else {
        return Decision::Deny;
    };
    let subject = approval.subject.clone();
    let held = Arc::clone(&recording).hold(approval);
    let event = Event::approval_waiting(held.number, subject);
    recording.write_event(&event);
    let attempt = (live.attempts.len() > 1).then_some(index + 1);
    live.state.send_modify(|state| state.push(JobEvent::Agent { attempt, event }));
    held.decision().await
}
