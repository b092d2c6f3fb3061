//! Where the agents work, for a server that its host has started in no project.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use subagent_core::Workspace;
use tokio::time::timeout;

use super::{Context, Handler};

/// How long a host may take to name its roots.
const ROOTS_LIMIT: Duration = Duration::from_secs(5);

impl Handler {
    pub(super) fn workspace(&self) -> &Workspace {
        self.workspace.get().unwrap_or(&self.server.workspace)
    }

    /// Asks the host for its root, once, if the server is to prefer that.
    pub(super) async fn find_workspace(&self, context: &Context) {
        if !self.server.prefers_hosts_root {
            return;
        }
        let asking = async || {
            hosts_root(context).await.unwrap_or_else(|| {
                let workspace = self.server.workspace.path();
                tracing::warn!(
                    ?workspace,
                    "the host names no project, so agents work here; give the server `-C DIR`"
                );
                self.server.workspace.clone()
            })
        };
        self.workspace.get_or_init(asking).await;
    }
}

#[expect(deprecated, reason = "hosts that start a server outside the project have no other way")]
async fn hosts_root(context: &Context) -> Option<Workspace> {
    context.client_capabilities()?.roots?;
    let listed = timeout(ROOTS_LIMIT, context.peer.list_roots()).await.ok()?.ok()?;
    listed.roots.iter().find_map(|root| Workspace::open(path_of(&root.uri)?).ok())
}

fn path_of(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://")?.trim_start_matches("localhost");
    // On Windows, the drive follows a slash.
    let path = if cfg!(windows) { path.strip_prefix('/')? } else { path };
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned().into())
}
