//! The contract, shown on an agent that lives in this process and a clock that the tests own.

#[cfg(feature = "conformance")]
mod conformance;
mod conversation;
mod embedding;
mod jobs;
mod lifecycle;
#[cfg(feature = "structured")]
mod schemas;
mod values;

use std::future::pending;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use proptest::test_runner::{Config, RngSeed};

use crate::session::{Ending, Ready, Session, Turn, async_trait};
use crate::{
    CancellationToken, Capabilities, Capability, Diagnostic, Provider, Request, RequestError,
    Workspace, category,
};

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn request(task: &str) -> Request {
    Request::new(task, Workspace::open(std::env::temp_dir()).unwrap())
}

fn failure(stage: &'static str) -> Diagnostic {
    Diagnostic::new("Fake", stage, category::UNKNOWN)
}

type Play = dyn Fn(Turn) -> Pin<Box<dyn Future<Output = Ending> + Send>> + Send + Sync;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Step {
    Succeeds,
    Fails,
    Hangs,
    Panics,
}

/// A provider and its session in one.
#[derive(Clone)]
struct Fake {
    name: &'static str,
    capabilities: Capabilities,
    open: Step,
    play: Arc<Play>,
    close: Step,
    /// Each live session holds it too.
    calls: Arc<Mutex<Vec<&'static str>>>,
}

impl Fake {
    fn new<F>(play: impl Fn(Turn) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        use Capability::*;
        let offered = [Events, Usage, StructuredOutput, FollowUp, Steer, Interrupt, Approvals];
        Self {
            name: "fake",
            capabilities: offered.into_iter().collect(),
            open: Step::Succeeds,
            play: Arc::new(move |turn| Box::pin(play(turn))),
            close: Step::Succeeds,
            calls: Arc::default(),
        }
    }

    /// Answers with the task.
    fn echo() -> Self {
        Self::new(|turn| async move {
            turn.reporter.answer(turn.input.concat());
            Ending::Completed
        })
    }

    /// Gives the answer "so far", and then nothing.
    fn stuck() -> Self {
        Self::new(|turn| {
            turn.reporter.answer("so far".to_owned());
            pending()
        })
    }

    fn calls(&self) -> Vec<&'static str> {
        self.calls.lock().unwrap().clone()
    }

    fn live_sessions(&self) -> usize {
        Arc::strong_count(&self.calls) - 1
    }

    async fn take(&self, call: &'static str, step: Step) -> Result<(), Diagnostic> {
        self.calls.lock().unwrap().push(call);
        match step {
            Step::Succeeds => Ok(()),
            Step::Fails => Err(failure(call)),
            Step::Hangs => pending().await,
            Step::Panics => panic!("on purpose"),
        }
    }
}

impl std::fmt::Debug for Fake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl Provider for Fake {
    fn name(&self) -> &str {
        self.name
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn session(&self, _: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Session for Fake {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        self.take("open", self.open).await.map(|()| Ready::default())
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        (self.play)(turn).await
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        hurry.run_until_cancelled(self.take("close", self.close)).await.unwrap_or(Ok(()))
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        Diagnostic::new("Fake", "turn", category)
    }
}
