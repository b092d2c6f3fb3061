//! The task behind one spare: it starts it, offers it, watches it, and starts the next.

use std::sync::Arc;
use std::time::Duration;

use subagent_core::{CancellationToken, Diagnostic, NoticeKind, Workspace};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::fingerprint::Fingerprint;
use super::servers::Servers;
use super::sources::Sources;
use super::{Claim, Offer, Offers, Spare, locked};
use crate::config::Config;
use crate::connection::{Connection, Listening};
use crate::failure::Stage;
use crate::thread::ThreadPlan;

/// Bounds how stale a spare can be in what no file shows, such as a login in a keyring.
const MAX_AGE: Duration = Duration::from_secs(300);
const START_LIMIT: Duration = Duration::from_secs(60);
/// The wait before a replacement, which leaves the processor to the run that has just begun. It
/// doubles with each spare in a row that fails or dies.
pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Keeper {
    pub(super) config: Arc<Config>,
    pub(super) workspace: Workspace,
    /// The thread to start ahead, if any.
    pub(super) plan: Option<ThreadPlan>,
    pub(super) offers: Offers,
    pub(super) stop: CancellationToken,
}

enum Fate {
    Claimed(Claim),
    /// It was too old, or what it was started with had changed.
    Retired,
    Failed,
}

impl Keeper {
    pub(super) async fn run(self, mut pause: Duration) {
        while self.stop.run_until_cancelled(sleep(pause)).await.is_some() {
            // What the run will listen to is not known yet.
            let mut spare =
                Spare { codex: Connection::new(&self.config, Listening::ToDeltas), thread: None };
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
                && let Err(failure) = spare.codex.close(&CancellationToken::new()).await
            {
                tracing::warn!(cause = failure.operator_cause(), "a spare may be left");
            }
        }
    }

    async fn keep(&self, spare: &mut Spare) -> Fate {
        // Both are taken before Codex reads anything, so that no change can slip in between.
        let fingerprint = Fingerprint::of(&self.config, &self.workspace);
        let sources = self.plan.as_ref().and_then(|_| Sources::of(&self.config, &self.workspace));
        let opened = timeout(START_LIMIT, self.open(spare, sources.is_some())).await;
        if !matches!(opened, Ok(Ok(()))) {
            let failure = opened.ok().and_then(Result::err);
            let cause = failure.as_ref().and_then(|failure| failure.operator_cause());
            tracing::debug!(cause, "a spare did not start");
            return Fate::Failed;
        }
        // A cold run would try a failed server again. And Codex itself adds skills to a new home.
        let mut notices = spare.thread.iter().flat_map(|thread| &thread.notices);
        if notices.any(|notice| notice.kind() == NoticeKind::McpServerNotReady)
            || (sources.is_some() && sources != Sources::of(&self.config, &self.workspace))
        {
            return Fate::Failed;
        }

        let (claim, claimed) = oneshot::channel();
        {
            let mut offers = locked(&self.offers);
            offers.retain(|offer| !offer.claim.is_closed());
            offers.push_back(Offer { fingerprint, sources, claim });
        }
        let pid = spare.codex.child.ready().process_id;
        let has_servers = !spare.codex.startup.mcp_servers.is_empty();
        let servers = pid.filter(|_| has_servers).map(Servers::of).unwrap_or_default();
        tracing::debug!(pid, "a spare is ready");
        let has_thread = spare.thread.is_some();
        let codex = &mut spare.codex;
        let breaking = async {
            while codex.listen(Stage::ThreadStart).await.is_ok()
                && (!has_thread || codex.startup.notices.is_empty())
            {}
        };
        tokio::select! {
            claim = claimed => match claim {
                Ok(claim) if servers.are_alive() => Fate::Claimed(claim),
                _ => Fate::Retired,
            },
            () = sleep(MAX_AGE) => Fate::Retired,
            () = breaking => Fate::Failed,
        }
    }

    async fn open(&self, spare: &mut Spare, with_thread: bool) -> Result<(), Diagnostic> {
        spare.codex.open(&self.config, &self.workspace).await?;
        if let Some(plan) = self.plan.as_ref().filter(|_| with_thread) {
            spare.thread = Some(plan.open(&mut spare.codex).await?);
        }
        Ok(())
    }
}
