//! Promises about the public API that the compiler checks.

#![expect(dead_code, reason = "compiling is the check")]

use std::sync::Arc;

use subagent_core::jobs::{JobHandle, JobId, Jobs};
use subagent_core::{CancellationToken, Events, Provider, Registry, Request, Run, run_typed};
use subagent_worktree::{Changes, Store, Worktree};

#[cfg(doctest)]
#[doc = concat!(include_str!("../../README.md"), include_str!("../../docs/guides/embedding.md"))]
struct ExamplesInTheManual;

fn shareable<T: Send + Sync + 'static>() {}

fn handles_are_shareable() {
    shareable::<(Request, Run, Events, Registry, Arc<dyn Provider>, Jobs, JobHandle)>();
    shareable::<(Store, Worktree, Changes)>();
    shareable::<(proc_tree::ProcessTree, proc_tree::Pipes, fixture_responses::Fixture)>();
    shareable::<(subagent_host::Profile, subagent_host::Agent, subagent_host::Outcome)>();
    shareable::<(subagent_host::Host, subagent_host::Order, subagent_host::Job)>();
    shareable::<(subagent_mcp::Server, subagent_mcp::Tool)>();
}

/// One future holds them all, so it is `Send` only if each is.
fn futures_are_send(
    codex: subagent_codex::CodexProvider,
    (request, run, mut events): (fn() -> Request, Run, Events),
    (jobs, job, id): (Jobs, JobHandle, JobId),
    (store, worktree, changes): (Store, Worktree, Changes),
    (mut command, mut tree): (proc_tree::Command, proc_tree::ProcessTree),
    (runtime, server): (subagent_codex::Runtime, subagent_mcp::Server),
    (host, order): (subagent_host::Host, subagent_host::Order),
) -> impl Future + Send {
    async move {
        _ = (runtime.install().await, codex.checkup(request().workspace()).await);
        _ = (run_typed::<u8>(&codex, request()).await, events.next().await);
        _ = (run.steer("").await, run.follow_up("").await, run.interrupt().await);
        _ = (run.result().await, run.kill().await, job.result().await, job.cancel().await);
        _ = (jobs.wait(id).await, jobs.cancel(id).await, jobs.next_notices().await);
        jobs.shutdown().await;
        _ = (store.run(&codex, request()).await, worktree.finish().await, changes.apply().await);
        _ = (command.spawn().await, tree.wait_leader().await, tree.stop(Default::default()).await);
        if let Ok(job) = host.start(order).await {
            _ = (job.steer("").await, job.events().next().await, job.ending().await);
            _ = (job.apply().await, job.reply("").await, job.stop().await, host.shutdown().await);
        }
        server.serve(tokio::io::empty(), tokio::io::sink(), CancellationToken::new()).await
    }
}
