//! Keeping a job cancellable when its work gives the request a token of its own.

use tokio::runtime::Handle;

use crate::CancellationToken;

/// The token of the job that a request belongs to.
#[derive(Debug, Clone)]
pub(crate) struct JobLink {
    job: CancellationToken,
    runtime: Handle,
}

impl JobLink {
    pub(super) fn new(job: CancellationToken) -> Self {
        Self { job, runtime: Handle::current() }
    }

    /// A token that is cancelled with `token`, and also with the job.
    pub(crate) fn joined_with(&self, token: &CancellationToken) -> CancellationToken {
        let joined = token.child_token();
        if self.job.is_cancelled() {
            joined.cancel();
        }
        // A token has only one parent. This task ends, at the latest, when the job's handle goes.
        let (job, follower) = (self.job.clone(), joined.clone());
        self.runtime.spawn(async move {
            follower.run_until_cancelled(job.cancelled()).await;
            follower.cancel();
        });
        joined
    }
}
