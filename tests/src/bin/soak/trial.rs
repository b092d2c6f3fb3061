//! One run, whose script and fate follow from a seed.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use fixture_responses::{Fixture, Reply};
use rustix::process::{Pid, Signal, kill_process};
use subagent_codex::CodexProvider;
use subagent_core::{CancellationToken, Provider, Request, RunResult};
use subagent_tests::processes::working_in;
use subagent_tests::scripted::{self, Script, frames};
use subagent_tests::{PATIENCE, real};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const ANSWER: &str = "Done.";
const GRACE: Duration = Duration::from_millis(50);
/// How long a tree may outlive a drop or its host, on a machine that 16 runs keep busy.
const DYING_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Server {
    Scripted,
    Real,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Completed,
    Stopped,
    Hung,
    Survivors,
    Wrong,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    LeftAlone,
    Cancelled,
    Dropped,
    ServerKilled,
    HostKilled,
}

struct Trial<'a> {
    provider: CodexProvider,
    request: Request,
    /// The same run as a process of its own.
    host: Command,
    folder: &'a Path,
    fate: Fate,
    moment: Duration,
}

pub(crate) async fn run(server: Server, seed: u64) -> Verdict {
    use Fate::*;
    let mut random = Rng::with_seed(seed);
    let fate = random.choice([LeftAlone, Cancelled, Dropped, ServerKilled, HostKilled]).unwrap();
    let finishes = fate == LeftAlone || random.bool();
    // Squared, so that the short stages at the start are hit as well.
    let share = random.f64().powi(2);

    let verdict = match server {
        Server::Scripted => {
            let rig = scripted::Rig::new(script(&mut random, finishes)).with_grace(GRACE);
            let (provider, request, host) = (rig.provider(), rig.request(), rig.command());
            let moment = Duration::from_millis(200).mul_f64(share);
            Trial { provider, request, host, folder: rig.workspace(), fate, moment }.judge().await
        }
        Server::Real => {
            let model = Fixture::respond(move |request| match request.tool_outputs().len() {
                0 => Reply::shell_call("(trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &)"),
                _ if finishes => Reply::answer(ANSWER),
                _ => Reply::hold(),
            });
            let rig = real::Rig::unaudited(model.await.unwrap()).await;
            let provider = rig.provider().permission_mode(real::BYPASS).dispose_grace(GRACE);
            let (provider, request) = (provider.build().unwrap(), rig.request("Go."));
            let mut host = rig.command();
            host.args(["--permission-mode", real::BYPASS.as_str()]);
            let moment = Duration::from_secs(6).mul_f64(share);
            Trial { provider, request, host, folder: &rig.folder(), fate, moment }.judge().await
        }
    };
    if !matches!(verdict, Verdict::Completed | Verdict::Stopped) {
        eprintln!("{verdict:?}: trial {seed} ({fate:?})");
    }
    verdict
}

fn script(random: &mut Rng, finishes: bool) -> Script {
    let mut script = Script::in_turn().repeat(frames::delta("piece"), random.u64(..2000));
    if random.bool() {
        script = script.spawn_escapee();
    }
    if random.bool() {
        script = script.ignore_sigterm();
    }
    if finishes { script.finish(ANSWER).hang() } else { script.hang() }
}

impl Trial<'_> {
    async fn judge(self) -> Verdict {
        let (folder, fate) = (self.folder, self.fate);
        let Ok(result) = timeout(PATIENCE, self.play()).await else { return Verdict::Hung };
        // Where there is a result, the run was disposed, and nothing may be left even for a moment.
        let limit = if result.is_some() { Duration::ZERO } else { DYING_LIMIT };
        if timeout(limit, real::until(|| working_in(folder).is_empty())).await.is_err() {
            return Verdict::Survivors;
        }
        match result {
            Some(result) if result.is_completed() && result.text() == ANSWER => Verdict::Completed,
            Some(result) if result.is_completed() || fate == Fate::LeftAlone => {
                eprintln!("{result}\n{:?}", result.diagnostic().and_then(|d| d.operator_cause()));
                Verdict::Wrong
            }
            _ => Verdict::Stopped,
        }
    }

    async fn play(mut self) -> Option<RunResult> {
        let (cancel, moment) = (CancellationToken::new(), sleep(self.moment));
        let request = self.request.with_cancel(cancel.clone());
        match self.fate {
            Fate::LeftAlone => Some(self.provider.run(request).await.unwrap()),
            Fate::Cancelled => {
                let cancelling = async {
                    moment.await;
                    cancel.cancel();
                };
                Some(tokio::join!(self.provider.run(request), cancelling).0.unwrap())
            }
            Fate::Dropped => {
                timeout(self.moment, self.provider.run(request)).await.ok().map(Result::unwrap)
            }
            Fate::ServerKilled => {
                let run = self.provider.start(request).await.unwrap();
                moment.await;
                let alive =
                    run.ready().process_id.filter(|id| working_in(self.folder).contains(id));
                if let Some(server) = alive.and_then(|id| Pid::from_raw(id.cast_signed())) {
                    _ = kill_process(server, Signal::KILL);
                }
                Some(real::conclude(run).await)
            }
            Fate::HostKilled => {
                let mut host = self.host.arg("Go.").spawn().unwrap();
                moment.await;
                host.kill().await.unwrap();
                None
            }
        }
    }
}
