//! One task for any ACP agent.
//!
//! `cargo run -p subagent-acp --example ask -- "Summarise the README" opencode acp`

use subagent_acp::AcpProvider;
use subagent_core::{Provider, Request, Workspace};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (task, command) =
        arguments.next().zip(arguments.next()).ok_or("give a task and a command")?;
    let agent = AcpProvider::builder(command).args(arguments).build()?;
    let result = agent.run(Request::new(task, Workspace::open(std::env::current_dir()?)?)).await?;
    println!("{result}");
    Ok(())
}
