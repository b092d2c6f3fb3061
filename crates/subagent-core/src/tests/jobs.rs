//! The queue, the notices and the retention of jobs.

use tokio::task::yield_now;

use super::*;
use crate::StopReason::{Aborted, Completed, Error};
use crate::jobs::JobStatus::{Finished, Queued, Running};
use crate::jobs::{JobError, JobId, JobInfo, JobLimits, Jobs};

fn detach(jobs: &Jobs, fake: &Arc<Fake>) -> JobId {
    jobs.detach(jobs.start(fake.clone(), request("task")).unwrap(), "label")
}

fn ids(jobs: Vec<JobInfo>) -> Vec<String> {
    jobs.iter().map(|job| job.id.to_string()).collect()
}

#[tokio::test]
async fn jobs_beyond_the_cap_wait_and_those_beyond_the_queue_are_refused() {
    let limits = JobLimits { running: 1, queued: 2, ..JobLimits::default() };
    let (jobs, stuck) = (Jobs::new(limits), Arc::new(Fake::stuck()));
    let [first, second] = [(); 2].map(|()| detach(&jobs, &stuck));
    let third = detach(&jobs, &Arc::new(Fake::echo()));
    assert_eq!(jobs.start(stuck.clone(), request("task")).unwrap_err(), JobError::Full(limits));
    assert_eq!(
        jobs.list().iter().map(|job| job.status).collect::<Vec<_>>(),
        [Running, Queued, Queued]
    );

    assert_eq!(jobs.cancel(second).await.unwrap().stop_reason(), Aborted);
    assert_eq!(jobs.cancel(first).await.unwrap().stop_reason(), Aborted);
    assert_eq!(stuck.calls(), ["open", "close"]);
    assert_eq!(jobs.wait(third).await.unwrap().text(), "task");
    assert_eq!(jobs.cancel(third).await.unwrap().stop_reason(), Completed);
}

#[tokio::test]
async fn an_unread_job_is_noticed_once_and_outlasts_those_that_were_read() {
    let jobs = Jobs::new(JobLimits { finished: 2, ..JobLimits::default() });
    let echo = Arc::new(Fake::echo());
    detach(&jobs, &echo);
    assert_eq!(ids(jobs.next_notices().await), ["job-1"]);
    for _ in 0..3 {
        jobs.wait(detach(&jobs, &echo)).await.unwrap();
    }
    assert_eq!(jobs.take_notices(), []);
    assert_eq!(ids(jobs.list()), ["job-1", "job-3", "job-4"]);
    assert_eq!(jobs.info("job-2".parse().unwrap()), Err(JobError::Expired));
    assert_eq!(jobs.info("job-5".parse().unwrap()), Err(JobError::Unknown));
}

#[tokio::test]
async fn a_dropped_handle_a_shutdown_and_a_drop_each_end_the_work() {
    let (jobs, stuck) = (Jobs::default(), Arc::new(Fake::stuck()));
    let handle = jobs.start(stuck.clone(), request("task")).unwrap();
    let id = detach(&jobs, &stuck);
    yield_now().await;
    drop(handle);
    while stuck.live_sessions() > 1 {
        yield_now().await;
    }
    jobs.shutdown().await;
    assert_eq!((jobs.info(id).unwrap().status, stuck.live_sessions()), (Finished(Aborted), 0));
    assert_eq!(jobs.wait(detach(&jobs, &stuck)).await.unwrap().stop_reason(), Aborted);

    let jobs = Jobs::default();
    let handle = jobs.start(stuck.clone(), request("task")).unwrap();
    yield_now().await;
    drop(jobs);
    assert_eq!((handle.result().await.stop_reason(), stuck.live_sessions()), (Error, 0));
}

#[tokio::test]
async fn work_that_panics_is_an_error_and_frees_its_slot() {
    let jobs = Jobs::new(JobLimits { running: 1, ..JobLimits::default() });
    let handle = jobs.spawn(request("task"), async |_, _| panic!("on purpose")).unwrap();
    assert_eq!(handle.result().await.stop_reason(), Error);
    assert!(jobs.wait(detach(&jobs, &Arc::new(Fake::echo()))).await.unwrap().is_completed());
}
