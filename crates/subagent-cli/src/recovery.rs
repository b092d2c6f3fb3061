//! Ending an apply that a killed host has left half done.

use subagent_core::{CancellationToken, Workspace};
use subagent_worktree::Store;

use crate::terminal::tell;

/// Completes or reverts any such apply around `workspace`, and tells the user.
pub(crate) async fn finish_applies(workspace: &Workspace, cancel: &CancellationToken) {
    let Ok(store) = Store::in_user_state() else { return };
    match store.recover(workspace, cancel).await {
        Ok(notes) => {
            for note in notes {
                tell(note);
            }
        }
        Err(error) => tell(format_args!("error: {error}")),
    }
}
