//! What happens in a job, as a stream.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Fuse};
use futures_util::{Stream, StreamExt};
use subagent_core::Event;

/// Something that happened in a job. It is for the operator, never for a parent model.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum JobEvent {
    /// What an agent or a check did.
    #[non_exhaustive]
    Agent {
        /// Whose it is, from 1, if the job has several attempts.
        attempt: Option<usize>,
        /// The event.
        event: Event,
    },
    /// The operator should know this. It can name paths.
    Warning(String),
    /// An agent of this process is ready, and has its task.
    Ready,
    /// There is an [answer](crate::Job::answer). The teardown and the edits may still be to come.
    Answered,
}

/// The events of a job, from [`Job::events`](crate::Job::events). They end when the job is over.
///
/// The job never waits for its reader. One of this process keeps its latest 2,048 events, and a
/// reader that falls further behind gets an [`Event::Missed`].
pub struct JobEvents(Fuse<BoxStream<'static, JobEvent>>);

impl JobEvents {
    pub(super) fn new(events: impl Stream<Item = JobEvent> + Send + 'static) -> Self {
        Self(events.boxed().fuse())
    }

    /// The next event, without the need for a crate of stream adapters. Cancel-safe.
    pub async fn next(&mut self) -> Option<JobEvent> {
        self.0.next().await
    }
}

impl Stream for JobEvents {
    type Item = JobEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<JobEvent>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for JobEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JobEvents(..)")
    }
}
