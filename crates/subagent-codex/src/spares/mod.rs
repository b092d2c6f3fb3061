//! Processes, and perhaps their threads, that are started ahead of their run.
//!
//! A process that has started a thread serves only that one, since it has cached the skills and
//! runs that thread's MCP servers. So there is one lane of spares for each kind of thread.

mod fingerprint;
mod keeper;
mod servers;
mod sources;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use subagent_core::{CancellationToken, Workspace};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use self::fingerprint::Fingerprint;
use self::keeper::{FIRST_PAUSE, Keeper};
use self::sources::Sources;
use crate::config::Config;
use crate::connection::Connection;
use crate::thread::{OpenThread, ThreadPlan};

/// How many kinds of thread are kept warm. The one that was used longest ago makes room.
const MAX_LANES: usize = 8;

type Claim = oneshot::Sender<Spare>;
type Offers = Arc<Mutex<VecDeque<Offer>>>;

/// A process that has shaken hands.
#[derive(Debug)]
pub(crate) struct Spare {
    pub(crate) codex: Connection,
    pub(crate) thread: Option<OpenThread>,
}

/// Dropping it tells the keeper that its spare is not wanted.
#[derive(Debug)]
struct Offer {
    fingerprint: Fingerprint,
    /// What its thread was made from, if it has one.
    sources: Option<Sources>,
    claim: oneshot::Sender<Claim>,
}

/// The spares of one provider. Dropping it kills them.
#[derive(Debug)]
pub(crate) struct Spares {
    config: Arc<Config>,
    state: Mutex<State>,
    /// Held by the call that waits for the keepers, so that a second one waits too.
    shutting_down: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct State {
    pool: Option<Pool>,
    /// The workspace of the latest run, if the pool is for another.
    missed: Option<Workspace>,
    closed: bool,
}

#[derive(Debug)]
struct Pool {
    workspace: Workspace,
    /// Pipes and keepers work only while their own runtime is driven.
    runtime: runtime::Id,
    /// The latest to be used is last.
    lanes: VecDeque<Lane>,
    stop: CancellationToken,
    keepers: JoinSet<()>,
}

/// Spares that are all alike.
#[derive(Debug)]
struct Lane {
    plan: Option<ThreadPlan>,
    offers: Offers,
    stop: CancellationToken,
}

impl Pool {
    fn serves(&self, workspace: &Workspace) -> bool {
        self.workspace == *workspace && self.runtime == Handle::current().id()
    }
}

impl Spares {
    pub(crate) fn new(config: Arc<Config>) -> Self {
        Self { config, state: Mutex::default(), shutting_down: Default::default() }
    }

    pub(crate) fn warm(&self, plan: &ThreadPlan) {
        self.lane_for(&mut locked(&self.state), plan, Duration::ZERO);
    }

    /// A spare that is as a cold start would be, if one is ready.
    pub(crate) async fn take(&self, plan: &ThreadPlan) -> Option<Spare> {
        let offers = self.offers_for(plan)?;
        let mut offer = locked(&offers).pop_front()?;
        let fingerprint = Fingerprint::of(&self.config, &plan.workspace);
        let sources =
            self.config.warm_threads.then(|| Sources::of(&self.config, &plan.workspace)).flatten();
        loop {
            let (claim, spare) = oneshot::channel();
            if offer.fingerprint == fingerprint
                && (offer.sources.is_none() || offer.sources == sources)
                && offer.claim.send(claim).is_ok()
                && let Ok(spare) = spare.await
            {
                return Some(spare);
            }
            offer = locked(&offers).pop_front()?;
        }
    }

    pub(crate) async fn shut_down(&self) {
        let _first = self.shutting_down.lock().await;
        let closed = State { closed: true, ..State::default() };
        let Some(mut pool) = std::mem::replace(&mut *locked(&self.state), closed).pool else {
            return;
        };
        pool.stop.cancel();
        if pool.runtime == Handle::current().id() {
            while pool.keepers.join_next().await.is_some() {}
        }
    }

    /// The spares move to a workspace that has two runs in a row, and so not to every worktree.
    fn offers_for(&self, plan: &ThreadPlan) -> Option<Offers> {
        let mut state = locked(&self.state);
        let missed = state.missed.take();
        let is_elsewhere = state.pool.as_ref().is_some_and(|pool| !pool.serves(&plan.workspace));
        if is_elsewhere && missed.as_ref() != Some(&plan.workspace) {
            state.missed = Some(plan.workspace.clone());
            return None;
        }
        self.lane_for(&mut state, plan, FIRST_PAUSE)
    }

    /// The offers for `plan`. If there is no lane for it, one is begun after `pause`.
    fn lane_for(&self, state: &mut State, plan: &ThreadPlan, pause: Duration) -> Option<Offers> {
        let workspace = &plan.workspace;
        let plan = self.config.warm_threads.then_some(plan);
        if self.config.warm_spares == 0
            || state.closed
            || plan.is_some_and(|plan| !plan.can_start_ahead())
        {
            return None;
        }
        state.pool.take_if(|pool| !pool.serves(workspace));
        let pool = state.pool.get_or_insert_with(|| Pool {
            workspace: workspace.clone(),
            runtime: Handle::current().id(),
            lanes: VecDeque::new(),
            stop: CancellationToken::new(),
            keepers: JoinSet::new(),
        });
        let fits = |lane: &Lane| {
            lane.plan.as_ref().zip(plan).is_none_or(|(own, plan)| own.is_same_as(plan))
        };
        let found = pool.lanes.iter().position(fits).and_then(|index| pool.lanes.remove(index));
        let lane = found.unwrap_or_else(|| self.begin_lane(pool, plan.cloned(), pause));
        let offers = Arc::clone(&lane.offers);
        pool.lanes.push_back(lane);
        Some(offers)
    }

    fn begin_lane(&self, pool: &mut Pool, plan: Option<ThreadPlan>, pause: Duration) -> Lane {
        while pool.keepers.try_join_next().is_some() {}
        if pool.lanes.len() >= MAX_LANES
            && let Some(oldest) = pool.lanes.pop_front()
        {
            oldest.stop.cancel();
        }
        let lane = Lane { plan, offers: Offers::default(), stop: pool.stop.child_token() };
        let keeper = Keeper {
            config: Arc::clone(&self.config),
            workspace: pool.workspace.clone(),
            plan: lane.plan.clone(),
            offers: Arc::clone(&lane.offers),
            stop: lane.stop.clone(),
        };
        for _ in 0..self.config.warm_spares {
            pool.keepers.spawn(keeper.clone().run(pause));
        }
        lane
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
