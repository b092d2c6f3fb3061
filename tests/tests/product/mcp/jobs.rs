//! Calls in the background.

use fixture_responses::Reply;
use serde_json::json;
use subagent_tests::processes::working_in;
use subagent_tests::real::Rig;
use tokio::sync::oneshot;

use super::{TOOL, in_background, job, prompt, waiting_for};

#[tokio::test]
async fn a_job_that_finished_unread_is_mentioned_once_and_can_be_read_twice() {
    let (open, gate) = oneshot::channel();
    let rig = Rig::start([Reply::answer("First.").after(gate), Reply::answer("Second.")]).await;
    let mut host = rig.serve(&format!("maxRunningJobs = 1\n{}", rig.provider_row())).await;
    assert!(host.call(TOOL, in_background("One.")).await.success().contains("job-1"));
    let status = host.call("job_output", job("job-1")).await;
    assert!(status.success().starts_with("job-1: running (a task), for "), "{status:?}");

    open.send(()).unwrap();
    let reply = host.call(TOOL, prompt("Two.")).await;
    let notice = "Finished, to be read with job_output: job-1: completed (a task)";
    assert_eq!(reply.texts, ["Second.", notice]);
    for _ in 0..2 {
        assert_eq!(host.call("job_output", job("job-1")).await.success(), "First.");
    }
    assert_eq!(host.call("job_output", job("job-2")).await.success(), "Second.");
    host.call("job_output", job("job-3")).await.assert_error("no such job");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn a_long_call_becomes_a_job() {
    let (open, gate) = oneshot::channel();
    let rig = Rig::start([Reply::answer("Late.").after(gate)]).await;
    let mut host = rig.serve(&format!("foregroundLimit = '50ms'\n{}", rig.provider_row())).await;
    assert!(host.call(TOOL, prompt("Go.")).await.success().contains("background as job-1"));
    let brief = json!({"job_id": "job-1", "wait": true, "timeout_ms": 10});
    assert!(
        host.call("job_output", brief)
            .await
            .success()
            .starts_with("job-1: running (subagent_codex)")
    );

    let reading = host.begin("job_output", waiting_for("job-1")).await;
    open.send(()).unwrap();
    assert_eq!(host.finish(reading).await.success(), "Late.");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn the_queue_is_bounded_and_a_killed_job_is_gone_when_the_call_returns() {
    let rig = Rig::start([Reply::hold()]).await;
    let limits = "maxRunningJobs = 1\nmaxQueuedJobs = 1\n";
    let mut host = rig.serve(&format!("{limits}{}", rig.provider_row())).await;
    for task in ["One.", "Two."] {
        host.call(TOOL, in_background(task)).await.success();
    }
    host.call(TOOL, prompt("Three.")).await.assert_error("1 running and 1 waiting");
    let listed = host.call("job_list", json!({})).await;
    assert!(listed.success().starts_with("job-1: running (a task), for "), "{listed:?}");
    assert!(listed.success().ends_with(" s; starting\njob-2: queued (a task)"), "{listed:?}");

    rig.model.wait_for_requests(1).await.unwrap();
    for id in ["job-2", "job-1"] {
        assert_eq!(
            host.call("job_kill", job(id)).await.success(),
            format!("{id}: aborted (a task)")
        );
    }
    assert_eq!(working_in(&rig.workspace()), [host.server.id().unwrap()]);
    host.call("job_output", job("job-1")).await.assert_error("Stop reason: aborted");
    host.disconnect().await.success();
    rig.finish().await;
}
