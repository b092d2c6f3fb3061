//! The one way from an order to a job, for the command, the MCP server and any embedder.

mod approvals;
mod drive;
mod launch;
mod queue;
mod recheck;
mod shared;

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use subagent_core::child::StderrSink;
use subagent_core::jobs::JobLimits;
use subagent_core::{Approval, CancellationToken, Decision, Workspace};
use subagent_worktree::Store;
use tokio_util::sync::DropGuard;

use self::launch::Prepared;
pub(crate) use self::launch::Subject;
use self::queue::Queue;
pub use self::recheck::Recheck;
use self::shared::Shared;
use crate::error::{HostError, refuse};
use crate::handover::Handover;
use crate::job::{Job, Live, Stored};
use crate::kinds::{Announce, Overrides};
use crate::order::Order;
use crate::plan::{Plan, Recorded, resolve};
use crate::profile::Profile;
use crate::records::{Record, RecordError, Records};

type Approver = Arc<dyn Fn(Approval) -> BoxFuture<'static, Decision> + Send + Sync>;

/// Takes orders under one profile, and gives jobs. It has the providers and their spares, the queue
/// and the records. Clones share all that.
///
/// Dropping it and all its jobs kills what runs in this process, as soon as the runtime runs again;
/// [`shutdown`](Self::shutdown) lets that end in good order.
#[derive(Clone)]
pub struct Host {
    profile: Arc<Profile>,
    records: Option<Records>,
    approver: Option<Approver>,
    announce: Arc<Announce>,
    queue: Queue,
    shared: Arc<Shared>,
    /// Cancelled by `alive`, which the jobs' handles hold too.
    dropped: CancellationToken,
    alive: Arc<DropGuard>,
}

/// A host without providers and without records, for the orders of a [`Delegator`](crate::Delegator).
impl Default for Host {
    fn default() -> Self {
        Self::new(Profile::empty()).without_records()
    }
}

/// Setting up.
impl Host {
    /// A host whose records and copies are in the user's state directory, as the command's are.
    pub fn new(mut profile: Profile) -> Self {
        profile.renew_agents(|_| {});
        let store = Store::in_user_state().ok();
        let dropped = CancellationToken::new();
        Self {
            records: store.map(|store| Records::new(store, profile.retention())),
            queue: Queue::new(profile.server().job_limits),
            profile: Arc::new(profile),
            approver: None,
            announce: Overrides::default().on_install,
            shared: Arc::default(),
            alive: Arc::new(dropped.clone().drop_guard()),
            dropped,
        }
    }

    /// Records its jobs in `records`, whatever the profile says, and makes its copies beside them.
    #[must_use]
    pub fn with_records(mut self, records: Records) -> Self {
        Arc::make_mut(&mut self.profile).records_runs = true;
        Self { records: Some(records), ..self }
    }

    /// Records no job, and finds none by number. Edits are saved all the same.
    #[must_use]
    pub fn without_records(mut self) -> Self {
        Arc::make_mut(&mut self.profile).records_runs = false;
        Self { records: None, ..self }
    }

    /// Sets how many jobs run and wait, in place of the profile's limits. Attempts count as one.
    #[must_use]
    pub fn with_job_limits(self, limits: JobLimits) -> Self {
        Self { queue: Queue::new(limits), ..self }
    }

    /// Lets `handler` decide what an agent in the mode `ask` wants permission for. Without one, and
    /// in a detached job, that is denied, unless the order has `wait_for_approval`.
    #[must_use]
    pub fn with_approvals<F>(self, handler: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self { approver: Some(Arc::new(move |approval| Box::pin(handler(approval)))), ..self }
    }

    /// Sets where the agents' stderr goes. By default it is discarded.
    #[must_use]
    pub fn with_stderr(mut self, sink: StderrSink) -> Self {
        Arc::make_mut(&mut self.profile).renew_agents(|overrides| overrides.stderr = sink.clone());
        self
    }

    /// Gives `announce` one line for the user before a runtime is downloaded. By default it is logged.
    #[must_use]
    pub fn on_install(mut self, announce: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.announce = Arc::new(announce);
        let profile = Arc::make_mut(&mut self.profile);
        profile.renew_agents(|overrides| overrides.on_install = Arc::clone(&self.announce));
        self
    }

    /// Its profile, whose `records_runs` says whether this host does.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }
}

/// Starting jobs.
impl Host {
    /// What `order` comes to. This starts nothing, and does not look at the task or the checkout.
    ///
    /// # Errors
    ///
    /// If what it asks for does not go together, or a provider cannot be built or cannot do it.
    pub fn plan(&self, order: &Order) -> Result<Plan, HostError> {
        let plan = resolve(&self.profile, order)?;
        for attempt in &plan.attempts {
            attempt.first.agent.shared_provider()?;
        }
        Ok(plan)
    }

    /// Has the provider of `order` get ready for orders like it, if its row asks for spares. There
    /// are none for a copy, which is made only with its task, or for a reviewer.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn warm(&self, order: &Order) {
        if let Ok(plan) = resolve(&self.profile, order)
            && let Ok(provider) = plan.attempts[0].first.agent.shared_provider()
            && !plan.setup().worktree
            && plan.setup().review.is_none()
        {
            if let Some(records) = self.records.as_ref().filter(|_| plan.recorded != Recorded::No) {
                records.make_folder();
            }
            let request = plan.setup().request("", plan.workspace.clone());
            provider.warm_for(&self.kept_from_the_records(request));
        }
    }

    /// Starts `order` in this process, or queues it. A review of no change is over at once, and has
    /// no number. Dropping the future leaves nothing running.
    ///
    /// # Errors
    ///
    /// If it is refused. No agent has started then, and nothing is recorded.
    pub async fn start(&self, order: Order) -> Result<Job, HostError> {
        match self.admit(order).boxed().await? {
            Ok(prepared) => self.launch(prepared).await,
            Err(over) => Ok(over),
        }
    }

    /// Hands the plan of `order` to `owner`, a program that calls [`own_detached`](crate::own_detached),
    /// and returns once any copy is made. The job then outlives this process, is limited to one hour
    /// by default, and does not count in this host's queue. Dropping the future cancels it.
    ///
    /// # Errors
    ///
    /// If it is refused, the host keeps no records, or the owner cannot be started.
    pub async fn detach(&self, order: Order, owner: Command) -> Result<Job, HostError> {
        let order =
            Order { is_detached: true, shape: None, ..order }.with_an_agent_to_hand_over()?;
        let plan = match self.admit(order).boxed().await? {
            Ok(prepared) => prepared.plan,
            Err(over) => return Ok(over),
        };
        let Some(records) = &self.records else {
            return refuse("this host has no place for a record");
        };
        let runs = Handover::of_plan(&plan, records)?.send(owner).await?;
        let record = records.open(runs.first().copied().unwrap_or_default())?;
        let known = plan.attempts[0].secrets();
        Ok(Job::stored(Stored::open(records, record, known, plan.warnings), records.clone()))
    }

    /// Plans and prepares `order`, unless there is nothing to do: its job is then over already.
    /// Callers box this, or its depth would count towards the compiler's limit in every embedder.
    async fn admit(&self, order: Order) -> Result<Result<Prepared, Job>, HostError> {
        let mut plan = self.plan(&order)?;
        drop(order);
        let change = match Subject::of(&plan).await? {
            Subject::NoReview => None,
            Subject::Settled(result) => {
                return Ok(Err(self.job_that_is_over(plan, *result).await?));
            }
            Subject::Change(change) => {
                plan.task = change.task(&plan.task);
                Some(change)
            }
        };
        for attempt in &plan.attempts {
            let (agent, name) = (&attempt.first.agent, &attempt.first.agent.name);
            let unset = agent.unset_variables();
            plan.warnings
                .extend(unset.map(|it| format!("{it} is not set, so {name} does not get it")));
        }
        let mut prepared = self.prepare(plan, change).await?;
        for note in self.recover(&prepared.plan.workspace).await {
            prepared.plan.warn(&note);
        }
        Ok(Ok(prepared))
    }

    fn store(&self) -> Result<Store, subagent_worktree::Error> {
        self.records
            .as_ref()
            .map_or_else(Store::in_user_state, |records| Ok(records.store().clone()))
    }
}

/// Finding and ending jobs.
impl Host {
    /// The job of that number, of any process.
    ///
    /// # Errors
    ///
    /// If there is none, or its record is damaged or of a later version.
    pub fn job(&self, number: u64) -> Result<Job, HostError> {
        let records = self.records.as_ref().ok_or(RecordError::NotFound(number))?;
        Ok(self.job_in(records, records.open(number)?))
    }

    /// A job for each recorded run in `workspace` and the rest of its checkout, or for all runs,
    /// newest first. One that cannot be read is an error in its place.
    pub fn list<'a>(
        &'a self,
        workspace: Option<&Workspace>,
    ) -> impl Iterator<Item = Result<Job, HostError>> + use<'a> {
        let listed = self.records.as_ref().map(|records| {
            records.list(workspace).map(move |record| Ok(self.job_in(records, record?)))
        });
        listed.into_iter().flatten()
    }

    fn job_in(&self, records: &Records, record: Record) -> Job {
        if let Some(live) = self.shared.job(record.summary().run) {
            return self.job_of(live);
        }
        let stored = Stored::open(records, record, self.profile.secrets(), Vec::new());
        Job::stored(stored, records.clone())
    }

    fn job_of(&self, live: Arc<Live>) -> Job {
        Job::here(live, Arc::clone(&self.alive), self.records.clone())
    }

    /// Waits until no job of this process is at work, and old records are removed if that was due.
    pub async fn idle(&self) {
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }

    /// Cancels every job of this process, later ones too, and returns once their processes and the
    /// spares are gone. A kept copy that no record names is removed, and its edits stay.
    pub async fn shutdown(&self) {
        self.shared.closing.cancel();
        self.idle().await;
        for provider in self.profile.agents().iter().filter_map(|agent| agent.built.get()) {
            provider.shutdown().await;
        }
        self.shared.remove_unrecorded_copies().await;
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("profile", &self.profile).finish_non_exhaustive()
    }
}
