//! Two turns on one live thread, the first with its events, and a third from a new process.
//!
//! `cargo run -p subagent-codex --example converse`

use subagent_codex::{CodexProvider, Runtime};
use subagent_core::{Event, Provider, Request, Workspace};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Runtime::in_user_cache()?.install().await?;
    let codex = CodexProvider::builder().build()?;
    let workspace = Workspace::open(std::env::current_dir()?)?;

    let mut request = Request::new("Name the largest file here.", workspace.clone());
    let mut events = request.subscribe();
    let run = codex.start(request.with_follow_ups().keep()).await?;
    while let Some(event) = events.next().await
        && !matches!(event, Event::TurnEnded { .. })
    {
        eprintln!("{}", event.activity());
    }
    println!("{}", run.result().await);
    run.follow_up("What is it for?").await?;
    let result = run.result().await;
    println!("{result}");
    run.dispose().await?;

    let conversation = result.conversation().ok_or("it was not kept")?.clone();
    let request = Request::new("Could it be smaller?", workspace).resume(conversation);
    println!("{}", codex.run(request).await?);
    Ok(())
}
