//! `subagent steer`, `approve` and `deny`.

use subagent_core::Decision;

use crate::args::{DecideArgs, SteerArgs};
use crate::exit::Exit;
use crate::terminal::tell;

pub(crate) async fn steer(SteerArgs { run, text }: SteerArgs) -> anyhow::Result<Exit> {
    run.job()?.steer(text).await?;
    tell("the agent has taken the text");
    Ok(Exit::Completed)
}

pub(crate) async fn decide(
    DecideArgs { run, request }: DecideArgs,
    decision: Decision,
) -> anyhow::Result<Exit> {
    let job = run.attempt()?;
    if decision == Decision::Allow {
        job.approve(request).await?;
        tell("approved");
    } else {
        job.deny(request).await?;
        tell("denied");
    }
    Ok(Exit::Completed)
}
