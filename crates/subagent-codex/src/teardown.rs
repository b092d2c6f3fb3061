//! What Codex needs before SIGTERM, so that it leaves nothing half done.

use subagent_core::child::{FirstStep, Settings};

use crate::home;

/// The wrapper of each sandboxed command on Linux. It makes empty `.git`, `.codex` and `.agents`
/// folders to mount over, and removes them when the command ends. If it is killed first, as Codex
/// does on an interrupt, they stay, and `.git` hides the project's `AGENTS.md` from later runs.
const SANDBOX_HELPER: &str = "codex-linux-sandbox";
/// The folders of `CODEX_HOME` that Codex indexes.
const SESSION_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

/// The first step for a Codex that has answered `initialize`.
pub(crate) const WHEN_READY: FirstStep = FirstStep::EndWrapped(SANDBOX_HELPER);

/// The first step for a Codex that has not. It may be indexing old sessions, and a signal would
/// leave the index locked for 15 minutes.
pub(crate) fn when_starting(settings: &Settings) -> FirstStep {
    let has_sessions = home::codex_home(settings)
        .is_some_and(|home| SESSION_FOLDERS.iter().any(|folder| home.join(folder).is_dir()));
    if has_sessions { FirstStep::AwaitExit } else { FirstStep::None }
}
