//! The smallest provider: an "agent" that shouts the task back.

use subagent_core::session::{Ending, Ready, Session, Turn, async_trait};
use subagent_core::{
    CancellationToken, Capabilities, Diagnostic, Provider, Request, RequestError, Workspace,
};

#[derive(Debug)]
struct Shouter;

impl Provider for Shouter {
    fn name(&self) -> &str {
        "shouter"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn session(&self, _: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(Shouting))
    }
}

struct Shouting;

#[async_trait]
impl Session for Shouting {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        Ok(Ready::default())
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        turn.reporter.answer(turn.input.concat().to_uppercase());
        Ending::Completed
    }

    async fn close(&mut self, _hurry: &CancellationToken) -> Result<(), Diagnostic> {
        Ok(())
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        Diagnostic::new("Shouter", "turn", category)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = Workspace::open(std::env::current_dir()?)?;
    println!("{}", Shouter.run(Request::new("hello", workspace)).await?);
    Ok(())
}
