//! An answer as a Rust value.
//!
//! `cargo run -p subagent-codex --example typed`

use subagent_codex::{CodexProvider, Runtime};
use subagent_core::{Request, Workspace, run_typed};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Finding {
    /// Relative to the workspace.
    file: String,
    problem: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Runtime::in_user_cache()?.install().await?;
    let codex = CodexProvider::builder().build()?;

    let request = Request::new("Review this code.", Workspace::open(std::env::current_dir()?)?);
    let (findings, _result) = run_typed::<Vec<Finding>>(&codex, request).await?;
    for Finding { file, problem } in findings {
        println!("{file}: {problem}");
    }
    Ok(())
}
