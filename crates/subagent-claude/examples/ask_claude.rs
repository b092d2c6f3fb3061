//! One read-only task in the current directory, with your own login.
//!
//! `cargo run -p subagent-claude --example ask_claude -- "Summarise the README"`

use subagent_claude::{ClaudeProvider, Runtime};
use subagent_core::{Provider, Request, Workspace};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let task = std::env::args().nth(1).ok_or("give a task")?;
    Runtime::in_user_cache()?.install().await?;
    let claude = ClaudeProvider::builder().build()?;
    let result = claude.run(Request::new(task, Workspace::open(std::env::current_dir()?)?)).await?;
    println!("{result}");
    if let Some(cause) = result.diagnostic().and_then(|failure| failure.operator_cause()) {
        eprintln!("{cause}");
    }
    Ok(())
}
