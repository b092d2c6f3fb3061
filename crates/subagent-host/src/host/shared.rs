//! What a host, its clones and the tasks of its jobs have in common.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use subagent_core::CancellationToken;
use subagent_worktree::Store;
use tokio_util::task::TaskTracker;

use crate::job::Live;
use crate::outcome::Outcome;

#[derive(Default)]
pub(super) struct Shared {
    pub(super) tasks: TaskTracker,
    /// Cancelled when the host shuts down.
    pub(super) closing: CancellationToken,
    /// The jobs of this process by number, while they run or somebody holds them.
    jobs: Mutex<HashMap<u64, Weak<Live>>>,
    /// The kept copies that no record names, by id. Only a handle can lead back to them.
    unrecorded_copies: Mutex<HashMap<String, Store>>,
}

impl Shared {
    pub(super) fn remember(&self, live: &Arc<Live>) {
        let mut jobs = lock(&self.jobs);
        jobs.retain(|_, job| job.strong_count() > 0);
        if let Some(number) = live.runs[0] {
            jobs.insert(number, Arc::downgrade(live));
        }
    }

    pub(super) fn job(&self, number: u64) -> Option<Arc<Live>> {
        lock(&self.jobs).get(&number)?.upgrade()
    }

    /// Notes the kept copies of a job without a record. One whose edits were not saved must stay.
    pub(super) fn note_kept_copies(&self, live: &Live, outcomes: &[Outcome]) {
        let (Some(store), None) = (&live.store, live.runs[0]) else { return };
        let mut copies = lock(&self.unrecorded_copies);
        for outcome in outcomes {
            match (&outcome.kept_copy, &outcome.edits) {
                (Some(copy), Some(Ok(_))) => copies.insert(copy.clone(), store.clone()),
                (Some(copy), _) => copies.remove(copy),
                (None, _) => None,
            };
        }
    }

    /// Removes the kept copies that nobody can reply in any more. Their edits stay, and so does a
    /// copy that holds other work of the agent's.
    pub(super) async fn remove_unrecorded_copies(&self) {
        let copies = std::mem::take(&mut *lock(&self.unrecorded_copies));
        for (copy, store) in copies {
            if !store.is_only_a_cache(&copy).await {
                tracing::warn!(copy, "a kept copy stays, since it holds work that is no edit");
            } else if let Err(error) = store.remove_copy(&copy).await {
                tracing::warn!(%error, "a kept copy was not removed");
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
