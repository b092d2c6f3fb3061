//! A checked edit that is steered, and then found again by its number and applied.

use subagent_core::Workspace;
use subagent_host::{Host, Order, Profile};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = Host::new(Profile::load(None)?);
    let mut order = Order::new("Fix the parser", Workspace::open(std::env::current_dir()?)?);
    order.overrides.permission_mode = Some("workspace-write".into());
    order.options.check = Some("./test.sh".into());
    order.worktree = true;

    let job = host.start(order).await?;
    job.steer("Leave the tests as they are.").await?;
    println!("{}", job.ending().await?.result); // The answer, or why there is none.
    let number = job.number().ok_or("it was not recorded")?;

    // Later, in this process or in another.
    let job = Host::new(Profile::load(None)?).job(number)?;
    if job.ending().await?.is_fit_to_apply() {
        job.apply().await?;
    }
    Ok(())
}
