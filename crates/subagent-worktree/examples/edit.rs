//! Has Codex edit a copy of the current checkout, and applies the edits if the run completes.
//!
//! `cargo run -p subagent-worktree --example edit -- "Fix the typos in the README"`

use subagent_codex::{CodexProvider, PermissionMode, Runtime};
use subagent_core::{Request, Workspace};
use subagent_worktree::Store;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let task = std::env::args().nth(1).ok_or("give a task")?;
    Runtime::in_user_cache()?.install().await?;
    let codex = CodexProvider::builder().permission_mode(PermissionMode::ApproveForMe).build()?;

    let request = Request::new(task, Workspace::open(std::env::current_dir()?)?);
    let outcome = Store::in_user_state()?.run(&codex, request).await?;
    println!("{}", outcome.result);
    let changes = outcome.changes?;
    for file in changes.files() {
        println!("{file}");
    }
    if outcome.result.is_completed() {
        changes.apply().await?;
    }
    Ok(changes.discard()?)
}
