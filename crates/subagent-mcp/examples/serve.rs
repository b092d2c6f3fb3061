//! A reviewer as an MCP tool, on stdin and stdout.

use std::sync::Arc;
use std::time::Duration;

use subagent_codex::CodexProvider;
use subagent_core::{CancellationToken, Workspace};
use subagent_mcp::{Server, Tool};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let reviewer = Tool::new("review", Arc::new(CodexProvider::builder().build()?))
        .with_description("Have a second agent review code in this workspace.")
        .map_request(|request| {
            request.with_persona("You review code.").with_timeout(Duration::from_secs(600))
        });
    let mut server = Server::new(Workspace::open(std::env::current_dir()?)?);
    server.add(reviewer)?;
    Ok(server.serve(tokio::io::stdin(), tokio::io::stdout(), CancellationToken::new()).await?)
}
