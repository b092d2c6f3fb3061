//! Processes that are started and handshaken ahead of their run.
//!
//! Each spare has a keeper: a task that starts it, offers it, watches it, and starts the next.
//!
//! A spare gets no further than the handshake. Most of what a first `thread/start` costs beyond a
//! second is a scan for skills, which `skills/list` would cache past any later change; and a
//! throwaway thread would start the user's MCP servers.

mod fingerprint;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use subagent_core::{CancellationToken, Workspace};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::fingerprint::Fingerprint;
use crate::config::Config;
use crate::connection::{Connection, Listening};

/// Bounds how stale a spare can be in what no file shows, such as a login in a keyring.
const MAX_AGE: Duration = Duration::from_secs(300);
const START_LIMIT: Duration = Duration::from_secs(60);
/// The wait before a replacement, which leaves the processor to the run that has just begun. It
/// doubles with each spare in a row that fails or dies.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Claim = oneshot::Sender<Connection>;
type Offers = Arc<Mutex<VecDeque<Offer>>>;

/// Dropping it tells the keeper that its spare is not wanted.
#[derive(Debug)]
struct Offer {
    fingerprint: Fingerprint,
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
    offers: Offers,
    stop: CancellationToken,
    keepers: JoinSet<()>,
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

    pub(crate) fn warm(&self, workspace: &Workspace) {
        self.point_at(&mut locked(&self.state), workspace, Duration::ZERO);
    }

    /// A process that is as a cold one would be, if one is ready.
    pub(crate) async fn take(&self, workspace: &Workspace) -> Option<Connection> {
        let offers = self.offers_for(workspace)?;
        let now = Fingerprint::of(&self.config, workspace);
        loop {
            let offer = locked(&offers).pop_front()?;
            let (claim, spare) = oneshot::channel();
            if offer.fingerprint == now
                && offer.claim.send(claim).is_ok()
                && let Ok(spare) = spare.await
            {
                return Some(spare);
            }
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
    fn offers_for(&self, workspace: &Workspace) -> Option<Offers> {
        let mut state = locked(&self.state);
        let missed = state.missed.take();
        match &state.pool {
            Some(pool) if pool.serves(workspace) => return Some(Arc::clone(&pool.offers)),
            Some(_) if missed.as_ref() != Some(workspace) => state.missed = Some(workspace.clone()),
            _ => self.point_at(&mut state, workspace, FIRST_PAUSE),
        }
        None
    }

    fn point_at(&self, state: &mut State, workspace: &Workspace, pause: Duration) {
        let is_served = state.pool.as_ref().is_some_and(|pool| pool.serves(workspace));
        if self.config.warm_spares == 0 || state.closed || is_served {
            return;
        }
        let (offers, stop) = (Offers::default(), CancellationToken::new());
        let keeper = Keeper {
            config: Arc::clone(&self.config),
            workspace: workspace.clone(),
            offers: Arc::clone(&offers),
            stop: stop.clone(),
        };
        let keepers = (0..self.config.warm_spares).map(|_| keeper.clone().run(pause)).collect();
        let (workspace, runtime) = (workspace.clone(), Handle::current().id());
        state.pool = Some(Pool { workspace, runtime, offers, stop, keepers });
    }
}

#[derive(Clone)]
struct Keeper {
    config: Arc<Config>,
    workspace: Workspace,
    offers: Offers,
    stop: CancellationToken,
}

enum Fate {
    Claimed(Claim),
    /// It was too old, or what it was started with had changed.
    Retired,
    Failed,
}

impl Keeper {
    async fn run(self, mut pause: Duration) {
        while self.stop.run_until_cancelled(sleep(pause)).await.is_some() {
            // What the run will listen to is not known yet.
            let mut spare = Connection::new(&self.config, Listening::ToDeltas);
            let fate = self.stop.run_until_cancelled(self.keep(&mut spare)).await;
            pause = match fate {
                Some(Fate::Failed) => (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE),
                _ => FIRST_PAUSE,
            };
            let unused = match fate {
                Some(Fate::Claimed(claim)) => claim.send(spare).err(),
                _ => Some(spare),
            };
            if let Some(mut spare) = unused
                && let Err(failure) = spare.close(&CancellationToken::new()).await
            {
                tracing::warn!(cause = failure.operator_cause(), "a spare may be left");
            }
        }
    }

    async fn keep(&self, spare: &mut Connection) -> Fate {
        let fingerprint = Fingerprint::of(&self.config, &self.workspace);
        let opened = timeout(START_LIMIT, spare.open(&self.config, &self.workspace)).await;
        if !matches!(opened, Ok(Ok(()))) {
            let failure = opened.ok().and_then(Result::err);
            let cause = failure.as_ref().and_then(|failure| failure.operator_cause());
            tracing::debug!(cause, "a spare did not start");
            return Fate::Failed;
        }
        let (claim, claimed) = oneshot::channel();
        {
            let mut offers = locked(&self.offers);
            offers.retain(|offer| !offer.claim.is_closed());
            offers.push_back(Offer { fingerprint, claim });
        }
        tracing::debug!(pid = spare.child.ready().process_id, "a spare is ready");
        tokio::select! {
            claim = claimed => claim.map_or(Fate::Retired, Fate::Claimed),
            () = sleep(MAX_AGE) => Fate::Retired,
            () = async { while spare.child.recv().await.is_ok() {} } => Fate::Failed,
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
