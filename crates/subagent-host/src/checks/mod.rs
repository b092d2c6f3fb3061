//! The operator's own commands in a copy: one prepares it, and one checks the agent's edits.

mod shell;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::child::is_credential;
use subagent_core::{CancellationToken, Diagnostic, FailureClass, Remedy, StartError, category};
use subagent_worktree::Worktree;
use tokio::time::Instant;

use self::shell::{Place, Ran};
use crate::secrets::Secrets;
use crate::{Agent, Limit, Options, Overrides};

const DEFAULT_REPAIRS: u8 = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// How much of the end of the output fits into a cause.
const CAUSE_OUTPUT_BYTES: usize = 3500;

/// The commands that an [`Options`] names, for [`Isolation::checks`](crate::Isolation::checks).
#[derive(Debug, Clone)]
pub struct Checks {
    pub(crate) check: Option<String>,
    pub(crate) setup: Option<String>,
    pub(crate) repairs: u8,
    timeout: Duration,
    network: bool,
    sandboxed: bool,
    secrets: Secrets,
    overrides: Overrides,
}

/// One run of the check.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Check", rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckRound {
    /// Its number, from 1.
    pub round: u32,
    /// Whether it exited with 0.
    pub passed: bool,
    /// Its exit code, unless it ran out of time or was killed.
    pub exit_code: Option<i32>,
    /// How long it took.
    pub milliseconds: u64,
}

/// What came of running the check.
pub(crate) enum Checked {
    Passed,
    /// The agent may be able to repair this. The output is masked.
    Failed {
        failure: Diagnostic,
        output: String,
    },
    /// It could not be run, or was cancelled.
    NotRun(StartError),
}

impl Checks {
    /// The check and the set-up of `options`, if it has either. The credentials of `agent` and of
    /// this process are masked in their output.
    pub fn of(options: &Options, agent: Option<&Agent>) -> Option<Self> {
        options.check.as_ref().or(options.setup.as_ref())?;
        let mut secrets = agent.map(Agent::secrets).unwrap_or_default();
        for (_, value) in
            std::env::vars_os().filter(|(name, value)| is_credential(name) && value.len() >= 8)
        {
            secrets.add(None, &value.to_string_lossy());
        }
        Some(Self {
            check: options.check.clone(),
            setup: options.setup.clone(),
            repairs: options.repairs.unwrap_or(DEFAULT_REPAIRS),
            timeout: options.check_timeout.map_or(DEFAULT_TIMEOUT, |Limit(limit)| limit),
            network: options.check_network == Some(true),
            sandboxed: options.dangerously_check_without_sandbox != Some(true),
            overrides: agent.map(|agent| agent.overrides.clone()).unwrap_or_default(),
            secrets,
        })
    }

    /// Installs the sandbox if it is wanted and missing, and gives its program.
    pub(crate) async fn sandbox(&self) -> Result<Option<PathBuf>, Diagnostic> {
        if !self.sandboxed {
            return Ok(None);
        }
        cfg_select! {
            feature = "codex" => Ok(Some(crate::kinds::codex::install_pinned(&*self.overrides.on_install).await?.executable())),
            _ => {
                _ = &self.overrides;
                Err(no_sandbox("this host was built without Codex, whose sandbox it needs"))
            }
        }
    }
}

fn no_sandbox(cause: &str) -> Diagnostic {
    let failure =
        Diagnostic::new("The check", "setup", "no-sandbox").with_class(FailureClass::Config);
    failure.with_cause(cause).with_remedy(Some(Remedy::RepairSandbox))
}

/// [`Checks`] at work in one copy.
pub(crate) struct Runner<'a> {
    pub(crate) checks: &'a Checks,
    pub(crate) sandbox: Option<PathBuf>,
    pub(crate) cancel: CancellationToken,
    /// The end of the whole delegation's time.
    pub(crate) deadline: Option<Instant>,
    pub(crate) rounds: Vec<CheckRound>,
}

impl Runner<'_> {
    /// Makes sure that the sandbox starts and, in a new copy, runs the set-up.
    pub(crate) async fn prepare(
        &self,
        worktree: &mut Worktree,
        is_new: bool,
    ) -> Result<(), StartError> {
        let scratch = worktree.scratch();
        let made =
            ["codex", "cache"].iter().try_for_each(|name| fs::create_dir_all(scratch.join(name)));
        made.map_err(|error| no_sandbox(&error.to_string()))?;
        let cache = scratch.join("cache");
        match self.run("exit 0", worktree, &cache, false).await {
            (Ran::Exited(status), _) if status.success() => {}
            (Ran::Cancelled, _) => return Err(StartError::Cancelled),
            (Ran::TimedOut, _) if self.is_late() => return Err(late("setup").into()),
            (Ran::Broken(why), _) | (_, why) => {
                return Err(no_sandbox(&format!("the sandbox cannot start: {why}")).into());
            }
        }
        let setup = match &self.checks.setup {
            _ if !is_new => return Ok(()),
            None => return Ok(worktree.start_from_here().await?),
            Some(setup) => setup,
        };
        worktree.begin_setup()?;
        let (ran, output) = self.run(setup, worktree, &cache, true).await;
        let failure =
            Diagnostic::new("The set-up", "setup", "setup-failed").with_class(FailureClass::Config);
        match ran {
            Ran::Exited(status) if status.success() => Ok(worktree.start_from_here().await?),
            Ran::Cancelled => Err(StartError::Cancelled),
            Ran::TimedOut if self.is_late() => Err(late("setup").into()),
            ran => Err(self.explained(failure, &ran, &output).into()),
        }
    }

    /// Runs the check on the files as they are, and leaves them at a checkpoint.
    pub(crate) async fn check(&mut self, line: &str, worktree: &Worktree) -> Checked {
        let failure = |category| Diagnostic::new("The check", "check", category);
        // Its cache is in the temporary directory, since it may write nowhere else.
        let cache = match (worktree.checkpoint().await, tempfile::tempdir()) {
            (Ok(()), Ok(cache)) => cache,
            (Err(error), _) => return Checked::NotRun(error.into()),
            (_, Err(error)) => {
                return Checked::NotRun(
                    failure(category::UNKNOWN).with_cause(error.to_string()).into(),
                );
            }
        };
        let began = Instant::now();
        let (ran, output) = self.run(line, worktree, cache.path(), self.checks.network).await;
        let exit_code = match &ran {
            Ran::Exited(status) => status.code(),
            _ => None,
        };
        let (round, milliseconds) =
            (self.next_round(), began.elapsed().as_millis().try_into().unwrap_or(u64::MAX));
        self.rounds.push(CheckRound {
            round,
            passed: exit_code == Some(0),
            exit_code,
            milliseconds,
        });

        match (&ran, exit_code) {
            (_, Some(0)) => Checked::Passed,
            (Ran::Cancelled, _) => Checked::NotRun(StartError::Cancelled),
            (Ran::TimedOut, _) if self.is_late() => Checked::NotRun(late("check").into()),
            _ if matches!(ran, Ran::Broken(_)) || shell::is_mistyped(exit_code, &output) => {
                let failure = failure("check-not-run").with_class(FailureClass::Config);
                Checked::NotRun(self.explained(failure, &ran, &output).into())
            }
            _ => {
                let failure =
                    failure("check-failed").with_class(FailureClass::Task).with_rounds(round);
                Checked::Failed {
                    failure: self.explained(failure, &ran, &output),
                    output: format!("{}. The end of its output:\n\n{output}", self.ending(&ran)),
                }
            }
        }
    }

    pub(crate) fn next_round(&self) -> u32 {
        self.rounds.last().map_or(1, |last| last.round + 1)
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    async fn run(
        &self,
        line: &str,
        worktree: &Worktree,
        cache: &Path,
        network: bool,
    ) -> (Ran, String) {
        let (origin, scratch) = (worktree.origin(), worktree.scratch());
        let place = Place {
            directory: worktree.workspace().path(),
            copy: &origin.copy,
            checkout: &origin.checkout,
            scratch: &scratch,
            sandbox: self.sandbox.as_deref(),
            cache,
            network,
        };
        let left = self
            .deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let (ran, output) =
            shell::run(line, place, self.checks.timeout.min(left), &self.cancel).await;
        (ran, self.checks.secrets.mask_output(&output))
    }

    fn ending(&self, ran: &Ran) -> String {
        match ran {
            Ran::Exited(status) => format!("it ended with {status}"),
            Ran::TimedOut => format!("it did not end within {:?}", self.checks.timeout),
            Ran::Cancelled => "it was cancelled".to_owned(),
            Ran::Broken(why) => why.clone(),
        }
    }

    fn explained(&self, failure: Diagnostic, ran: &Ran, output: &str) -> Diagnostic {
        let tail =
            &output[output.ceil_char_boundary(output.len().saturating_sub(CAUSE_OUTPUT_BYTES))..];
        let failure = failure.with_cause(format!("{}\n{}", self.ending(ran), tail.trim_end()));
        match ran {
            Ran::Exited(status) => failure.with_exit(*status),
            _ => failure,
        }
    }
}

/// The failure of a delegation whose one time limit has passed at `stage`.
pub(crate) fn late(stage: &'static str) -> Diagnostic {
    Diagnostic::new("The run", stage, category::TIMEOUT)
        .with_cause("no result within the time limit")
}
