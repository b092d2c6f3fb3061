//! Where the agents of a call work: in the server's workspace, or where its host says that it is.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rmcp::model::{InputRequest, InputRequiredResult, InputResponses, ProtocolVersion};
use subagent_core::Workspace;
use tokio::time::timeout;

use super::{CallError, Context, Handler};

/// How long a host may take to name its roots.
const ROOTS_LIMIT: Duration = Duration::from_secs(5);
/// The name of our question for the roots, in a result that asks for input.
const ROOTS: &str = "roots";
/// How many worktrees are remembered, whose jobs the parent can still see after it has left them.
const MAX_VISITED: usize = 64;

/// The folders that the calls of one session have worked in.
#[derive(Default)]
pub(super) struct Places {
    /// The project, once it is known.
    project: OnceLock<Workspace>,
    visited: Mutex<VecDeque<Workspace>>,
}

impl Places {
    fn visited(&self) -> MutexGuard<'_, VecDeque<Workspace>> {
        self.visited.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn all(&self) -> Vec<Workspace> {
        self.project.get().into_iter().chain(&*self.visited()).cloned().collect()
    }

    fn visit(&self, workspace: &Workspace) {
        let mut visited = self.visited();
        visited.retain(|earlier| earlier != workspace);
        visited.truncate(MAX_VISITED - 1);
        visited.push_front(workspace.clone());
    }
}

/// Where a call that starts a job works.
pub(super) struct Location {
    pub(super) workspace: Workspace,
    /// Whether the host has named roots that this lies outside of, as when it cannot be followed.
    is_left: bool,
}

impl Location {
    fn of_the_host(workspace: &Workspace) -> Self {
        Self { workspace: workspace.clone(), is_left: false }
    }

    /// What to add to the reply about a job that works in `place`, if the host is not there.
    pub(super) fn warning(&self, place: &Workspace) -> Option<String> {
        let folder = place.checkout()?.file_name()?;
        (self.is_left || *place != self.workspace).then(|| {
            format!(
                "That job reads and changes the worktree {folder:?}, not the one that you are in now."
            )
        })
    }
}

impl Handler {
    /// The location of a call that has brought these `answers`.
    pub(super) async fn locate(
        &self,
        answers: Option<&InputResponses>,
        context: &Context,
    ) -> Result<Location, CallError> {
        if !self.server.prefers_hosts_root {
            self.places.project.get_or_init(|| self.server.workspace.clone());
        }
        let Some(project) = self.places.project.get() else {
            let root = opened(&hosts_roots(answers, context).await?).next();
            let root = root.map_or_else(|| self.without_a_root(context), Ok)?;
            return Ok(Location::of_the_host(self.places.project.get_or_init(|| root)));
        };
        if !self.server.follows_worktrees || !has_worktrees(project) {
            return Ok(Location::of_the_host(project));
        }
        let roots = hosts_roots(answers, context).await?;
        let Some(entered) = opened(&roots).find_map(|root| counterpart(project, &root)) else {
            let is_within = opened(&roots).any(|root| project.path().starts_with(root.path()));
            let is_left = !roots.is_empty() && !is_within;
            return Ok(Location { workspace: project.clone(), is_left });
        };
        if entered != *project {
            self.places.visit(&entered);
        }
        Ok(Location::of_the_host(&entered))
    }

    /// Hosts of the earlier revisions have always been served in the server's own folder.
    fn without_a_root(&self, context: &Context) -> Result<Workspace, CallError> {
        let workspace = &self.server.workspace;
        let folder = workspace.path();
        tracing::warn!(?folder, "the host names no project; give the server `-C DIR`");
        if takes_no_requests(context) {
            return Err(CallError::Refused(
                "this server was started in no project; ask the user to give it `-C DIR`",
            ));
        }
        Ok(workspace.clone())
    }
}

/// The result that has the host repeat its call with its roots.
pub(super) fn question_for_the_roots() -> InputRequiredResult {
    #[expect(deprecated, reason = "a host has no other way to say where it is")]
    let question = InputRequest::ListRoots(rmcp::model::ListRootsRequest::default());
    InputRequiredResult::from_input_requests([(ROOTS.to_owned(), question)].into())
}

/// From the revision 2026-07-28 on, a server can ask only through a call's result.
fn takes_no_requests(context: &Context) -> bool {
    context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28)
}

#[expect(deprecated, reason = "a host has no other way to say where it is")]
async fn hosts_roots(
    answers: Option<&InputResponses>,
    context: &Context,
) -> Result<Vec<PathBuf>, CallError> {
    if context.client_capabilities().is_none_or(|offered| offered.roots.is_none()) {
        return Ok(Vec::new());
    }
    let listed: Option<rmcp::model::ListRootsResult> = if takes_no_requests(context) {
        let answer = answers.ok_or(CallError::NeedsRoots)?.get(ROOTS);
        answer.and_then(|answer| serde_json::from_value(answer.clone()).ok())
    } else {
        timeout(ROOTS_LIMIT, context.peer.list_roots()).await.ok().and_then(Result::ok)
    };
    let roots = listed.unwrap_or_default().roots;
    Ok(roots.iter().filter_map(|root| path_of(&root.uri)).collect())
}

/// Those of `roots` that exist.
fn opened(roots: &[PathBuf]) -> impl Iterator<Item = Workspace> {
    roots.iter().filter_map(|root| Workspace::open(root).ok())
}

fn path_of(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://")?.trim_start_matches("localhost");
    // On Windows, the drive follows a slash.
    let path = if cfg!(windows) { path.strip_prefix('/')? } else { path };
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned().into())
}

/// The folder of `project` in the checkout of `root`, if that is a worktree of the same repository.
fn counterpart(project: &Workspace, root: &Workspace) -> Option<Workspace> {
    let (ours, theirs) = (project.checkout()?, root.checkout()?);
    if repository(ours)? != repository(theirs)? {
        return None;
    }
    Workspace::open(theirs.join(project.path().strip_prefix(ours).ok()?)).ok()
}

/// Whether the repository of `workspace` has more than one checkout.
pub(super) fn has_worktrees(workspace: &Workspace) -> bool {
    let Some(git) = workspace.checkout().and_then(repository) else { return false };
    // Claude Code's sandbox leaves this folder behind, empty.
    fs::read_dir(git.join("worktrees")).is_ok_and(|mut linked| linked.next().is_some())
}

/// The git directory that all worktrees of a repository share.
fn repository(checkout: &Path) -> Option<PathBuf> {
    let mut git = checkout.join(".git");
    if git.is_file() {
        git = checkout.join(fs::read_to_string(&git).ok()?.strip_prefix("gitdir:")?.trim());
        git.push(fs::read_to_string(git.join("commondir")).unwrap_or_default().trim());
    }
    git.canonicalize().ok()
}
