//! The operator's own commands: one prepares a place, and one checks an agent's edits.
//!
//! A verdict is to be what the user gets by applying the edits and running the command in the
//! checkout. So a check never runs in the agent's copy: it gets a `view` of the checkout itself, or
//! else a fresh `tree`. `place` chooses between those, and `checker` has the rounds.

mod checker;
mod doubts;
mod place;
mod sandbox;
mod set_up;
mod shell;
mod tree;
#[cfg(target_os = "linux")]
mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::child::is_credential;
use subagent_core::{Diagnostic, FailureClass, Remedy, category, listing};

pub(crate) use self::checker::{Checked, Checker, Edited};
pub(crate) use self::place::describe_place;
pub(crate) use self::sandbox::set_up_copy;
pub(crate) use self::shell::Shell;
use crate::kinds::Announce;
use crate::secrets::Secrets;
use crate::{Agent, Limit, Options, Overrides};

const DEFAULT_REPAIRS: u8 = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// The stage's place for the ignored files that the set-up made.
const SET_UP: &str = "set-up";
/// How many files a failure or a notice names.
const LISTED_FILES: usize = 20;

/// The commands that an [`Options`] names, for [`Isolation::checks`](crate::Isolation::checks).
#[derive(Clone)]
pub struct Checks {
    pub(crate) check: Option<String>,
    pub(crate) setup: Option<String>,
    protect: Vec<String>,
    pub(crate) repairs: u8,
    timeout: Duration,
    network: bool,
    sandboxed: bool,
    pub(crate) secrets: Secrets,
    pub(crate) announce: Arc<Announce>,
}

/// One run of the check.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Check", rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckRound {
    /// Its number, from 1.
    pub round: u32,
    /// Whether the edits passed.
    pub passed: bool,
    /// Its exit code, unless it ran out of time, was killed or was not run.
    pub exit_code: Option<i32>,
    /// How long it took.
    pub milliseconds: u64,
    /// Up to 1,000 edited files that it passed without reading, and so has not tested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

impl Checks {
    /// The check, the protected files and the set-up of `options`, if it has any. The credentials of
    /// `agent` and of this process are masked in their output.
    pub fn of(options: &Options, agent: Option<&Agent>) -> Option<Self> {
        if !options.has_a_check() && options.setup.is_none() {
            return None;
        }
        let mut secrets = agent.map(Agent::secrets).unwrap_or_default();
        for (_, value) in
            std::env::vars_os().filter(|(name, value)| is_credential(name) && value.len() >= 8)
        {
            secrets.add(None, &value.to_string_lossy());
        }
        Some(Self {
            check: options.check.clone(),
            setup: options.setup.clone(),
            protect: options.protect.clone().unwrap_or_default(),
            repairs: options.repairs.unwrap_or(DEFAULT_REPAIRS),
            timeout: options.check_timeout.map_or(DEFAULT_TIMEOUT, |Limit(limit)| limit),
            network: options.check_network == Some(true),
            sandboxed: options.dangerously_check_without_sandbox != Some(true),
            announce: agent.map_or_else(Overrides::default, |it| it.overrides.clone()).on_install,
            secrets,
        })
    }

    /// Whether there is a check or a protected file. A set-up alone judges nothing.
    pub(crate) fn judges(&self) -> bool {
        self.check.is_some() || !self.protect.is_empty()
    }

    /// Installs the pinned Codex if a sandbox is wanted and it is missing, and gives its program.
    async fn install_sandbox(&self) -> Result<Option<PathBuf>, Diagnostic> {
        let has_a_command = self.check.is_some() || self.setup.is_some();
        if !self.sandboxed || !has_a_command {
            return Ok(None);
        }
        cfg_select! {
            feature = "codex" => Ok(Some(crate::kinds::codex::install_pinned(None, &*self.announce).await?.executable())),
            _ => Err(no_sandbox("this host was built without Codex, whose sandbox it needs")),
        }
    }
}

impl std::fmt::Debug for Checks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Checks")
            .field("check", &self.check)
            .field("setup", &self.setup)
            .field("protect", &self.protect)
            .finish_non_exhaustive()
    }
}

/// The first of `paths`, each on a line of its own.
fn list(paths: &[PathBuf]) -> String {
    listing::quoted(paths, LISTED_FILES, "\n")
}

fn no_sandbox(cause: &str) -> Diagnostic {
    let failure =
        Diagnostic::new("The check", "setup", "no-sandbox").with_class(FailureClass::Config);
    failure.with_cause(cause).with_remedy(Some(Remedy::RepairSandbox))
}

/// The failure of a check that the operator, and not the agent, has to mend.
fn not_run() -> Diagnostic {
    Diagnostic::new("The check", "check", "check-not-run").with_class(FailureClass::Config)
}

/// The failure of a delegation whose one time limit has passed at `stage`.
pub(crate) fn late(stage: &'static str) -> Diagnostic {
    Diagnostic::new("The run", stage, category::TIMEOUT)
        .with_cause("no result within the time limit")
}
