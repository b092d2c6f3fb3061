//! One delegation to your own Codex set-up, in the current directory.
//!
//! `cargo run -p subagent-codex --example delegate -- "Summarise the README"`

use subagent_codex::{CodexProvider, Runtime};
use subagent_core::{Provider, Request, Workspace};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let task = std::env::args().nth(1).ok_or("give a task")?;
    Runtime::in_user_cache()?.install().await?;

    let codex = CodexProvider::builder().build()?;
    let workspace = Workspace::open(std::env::current_dir()?)?;
    let result = codex.run(Request::new(task, workspace)).await?;

    println!("{result}"); // The answer or the diagnostic: safe to show to a parent model.
    if let Some(cause) = result.diagnostic().and_then(|diagnostic| diagnostic.operator_cause()) {
        eprintln!("{cause}"); // For you alone.
    }
    Ok(())
}
