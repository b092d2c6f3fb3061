//! Prints a run's events as they come, and lets it leave the sandbox only for `cargo test`.
//!
//! `cargo run -p subagent-codex --example watch -- "Run the tests"`

use subagent_codex::{CodexProvider, PermissionMode, Runtime};
use subagent_core::{Decision, Provider, Request, Workspace};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let task = std::env::args().nth(1).ok_or("give a task")?;
    Runtime::in_user_cache()?.install().await?;
    let codex = CodexProvider::builder().permission_mode(PermissionMode::Ask).build()?;

    let mut request = Request::new(task, Workspace::open(std::env::current_dir()?)?)
        .with_token_budget(200_000)
        .with_approvals(|approval| async move {
            // Compare whole commands: a prefix would also match `cargo test; anything`.
            match approval.subject.as_str() {
                "/bin/bash -lc 'cargo test'" => Decision::Allow,
                _ => Decision::Deny,
            }
        });
    let mut events = request.subscribe();

    let run = codex.start(request).await?;
    while let Some(event) = events.next().await {
        eprintln!("{event:?}");
    }
    let result = run.result().await;
    println!("{result}\n{:?}", result.usage());
    Ok(run.dispose().await?)
}
