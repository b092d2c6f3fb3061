//! Letting the host decide what an agent asks permission for.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

/// What kind of thing the agent wants to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalKind {
    /// Run a command.
    Command,
    /// Change files.
    FileChange,
    /// Call a tool of an MCP server.
    Tool,
    /// Have more permissions for the rest of the turn.
    Permissions,
}

/// A request for permission. Its texts come from the agent: do not trust them, or print them raw.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Approval {
    /// What kind of thing is asked for.
    pub kind: ApprovalKind,
    /// The command, the files, the call or the permissions, whole.
    pub subject: String,
    /// Why the agent wants it.
    pub reason: Option<String>,
    /// The directory that a command would run in.
    pub directory: Option<String>,
    /// What a file change would do. Past 64 KiB it is cut, and says so.
    pub diff: Option<String>,
}

impl Approval {
    /// A request for permission.
    pub fn new(kind: ApprovalKind, subject: String, reason: Option<String>) -> Self {
        Self { kind, subject, reason, directory: None, diff: None }
    }
}

/// The host's answer to an [`Approval`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decision {
    /// Allow this one request.
    Allow,
    /// Deny it, and let the turn go on.
    Deny,
    /// Deny it, and end the turn.
    EndTurn,
}

type Deciding = Pin<Box<dyn Future<Output = Decision> + Send>>;

#[derive(Clone)]
pub(crate) struct Approver(Arc<dyn Fn(Approval) -> Deciding + Send + Sync>);

impl Approver {
    pub(crate) fn new<F>(handler: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self(Arc::new(move |approval| Box::pin(handler(approval))))
    }

    /// Runs the handler in a task of its own, so that a panic is only a denial.
    pub(crate) async fn decide(self, approval: Approval, limit: Duration) -> Decision {
        let mut task = JoinSet::new();
        task.spawn(async move { (self.0)(approval).await });
        match tokio::time::timeout(limit, task.join_next()).await {
            Ok(Some(Ok(decision))) => decision,
            _ => {
                tracing::warn!("the approval handler panicked or ran out of time; denied");
                Decision::Deny
            }
        }
    }
}

impl fmt::Debug for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Approver(..)")
    }
}
