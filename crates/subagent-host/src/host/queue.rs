//! The bound on how many jobs run, and on how many wait for that.

use std::sync::Arc;

use subagent_core::jobs::{JobError, JobLimits};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Debug, Clone)]
pub(super) struct Queue {
    limits: JobLimits,
    /// One permit for each job that runs or waits.
    places: Arc<Semaphore>,
    /// One permit for each job that runs.
    slots: Arc<Semaphore>,
}

/// A job's place in the queue, and later its slot. Dropping it frees both.
pub(super) struct Ticket {
    _place: OwnedSemaphorePermit,
    slot: Option<OwnedSemaphorePermit>,
    slots: Arc<Semaphore>,
}

impl Queue {
    pub(super) fn new(mut limits: JobLimits) -> Self {
        limits.running = limits.running.max(1);
        let (running, queued) = (usize::from(limits.running), usize::from(limits.queued));
        let (places, slots) = (Semaphore::new(running + queued), Semaphore::new(running));
        Self { limits, places: Arc::new(places), slots: Arc::new(slots) }
    }

    pub(super) fn enter(&self) -> Result<Ticket, JobError> {
        let place = Arc::clone(&self.places).try_acquire_owned();
        Ok(Ticket {
            _place: place.map_err(|_| JobError::Full(self.limits))?,
            slot: Arc::clone(&self.slots).try_acquire_owned().ok(),
            slots: Arc::clone(&self.slots),
        })
    }
}

impl Ticket {
    pub(super) fn is_waiting(&self) -> bool {
        self.slot.is_none()
    }

    /// Resolves when the job may run.
    pub(super) async fn turn(&mut self) {
        if self.is_waiting() {
            self.slot = Arc::clone(&self.slots).acquire_owned().await.ok();
        }
    }
}
