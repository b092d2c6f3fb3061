//! A host that goes away, wholly or in part, in the middle of a run.

use std::thread;

use rustix::process::Signal;
use subagent_core::Provider;
use subagent_tests::processes::{self, wait_for_none_in};
use subagent_tests::scripted::{Rig, Script, TASK};
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

/// A tree that only SIGKILL ends, and for which no grace runs out.
fn stubborn(script: Script) -> Rig {
    Rig::new(script.ignore_sigterm().spawn_escapee().hang()).with_grace(HOUR)
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[tokio::test]
async fn a_host_that_is_killed_or_aborts_takes_the_tree_along() {
    for signal in [Signal::KILL, Signal::ABORT] {
        let rig = stubborn(Script::in_turn());
        let host = rig.command().arg(TASK).spawn().unwrap();
        rig.reached("escapee").await;
        processes::signal(host.id().unwrap(), signal);
        wait_for_none_in(rig.workspace()).await;
    }
}

#[test]
fn dropping_the_run_ends_the_tree_though_nobody_drives_its_runtime() {
    let (rig, idle) = (stubborn(Script::in_turn()), runtime());
    let run = idle.block_on(rig.start(rig.request()));
    idle.block_on(rig.reached("escapee"));
    drop(run);
    runtime().block_on(wait_for_none_in(rig.workspace()));
}

#[test]
fn dropping_the_runtime_ends_the_tree_and_settles_the_run() {
    let (rig, doomed) = (stubborn(Script::in_turn()), runtime());
    let run = doomed.block_on(rig.start(rig.request()));
    doomed.block_on(rig.reached("escapee"));
    drop(doomed);
    runtime().block_on(async {
        wait_for_none_in(rig.workspace()).await;
        let result = subagent_tests::promptly(run.result()).await;
        assert_cause(result.diagnostic().unwrap(), "shut down");
    });
}

#[tokio::test]
async fn dropping_a_start_or_a_whole_delegation_ends_the_tree() {
    for script in [Script::new(), Script::initialized(), Script::in_turn()] {
        let rig = stubborn(script);
        let provider = rig.provider();
        tokio::select! {
            result = provider.run(rig.request()) => panic!("it ended by itself: {result:?}"),
            _ = rig.reached("escapee") => {}
        }
        wait_for_none_in(rig.workspace()).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_run_outlives_the_thread_that_started_it() {
    let rig = Rig::new(Script::in_turn().await_mark("thread-ended").finish("done"));
    let handle = tokio::runtime::Handle::current();
    let start = || handle.block_on(rig.start(rig.request()));
    let run = thread::scope(|scope| scope.spawn(start).join().unwrap());
    rig.mark("thread-ended");
    assert_answer(&rig.finish(&run).await, "done");
}
