//! A provider for the unit tests of a harness.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use crate::session::{Ending, Ready, Session, Turn, async_trait};
use crate::{
    CancellationToken, Capabilities, Capability, Diagnostic, Provider, Request, RequestError,
    RunResult, StopReason,
};

type Reply = dyn Fn(Request) -> Pin<Box<dyn Future<Output = RunResult> + Send>> + Send + Sync;

/// A provider named `fake` whose turns are a function. It starts no process, and takes every
/// option of a request. Deadlines, budgets, schemas and cancellation work as with a real one.
///
/// ```
/// # use subagent_core::{FakeProvider, Provider, Request, RunResult, Workspace};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shouting = FakeProvider::new(async |request: Request| {
///     RunResult::completed(request.task().concat().to_uppercase())
/// });
/// let request = Request::new("hello", Workspace::open(std::env::temp_dir())?);
/// assert_eq!(shouting.run(request).await?.text(), "HELLO");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct FakeProvider(Arc<Reply>);

impl FakeProvider {
    /// Ends each turn as `reply` says. For a follow-up, the request's task is its text.
    pub fn new<F>(reply: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = RunResult> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(reply(request))))
    }

    /// Ends each turn with `result`.
    pub fn always(result: RunResult) -> Self {
        Self::new(move |_| std::future::ready(result.clone()))
    }
}

impl fmt::Debug for FakeProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FakeProvider(..)")
    }
}

impl Provider for FakeProvider {
    fn name(&self) -> &str {
        "fake"
    }

    fn capabilities(&self) -> Capabilities {
        let lacking = [
            Capability::InheritsContext,
            Capability::Steer,
            Capability::Interrupt,
            Capability::McpServers,
        ];
        Capability::ALL.into_iter().filter(|capability| !lacking.contains(capability)).collect()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(FakeSession { reply: Arc::clone(&self.0), request: request.clone() }))
    }
}

struct FakeSession {
    reply: Arc<Reply>,
    request: Request,
}

#[async_trait]
impl Session for FakeSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        Ok(Ready::default())
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        let result = (self.reply)(self.request.clone().with_task(turn.input)).await;
        turn.reporter.answer(result.text().into_owned());
        for notice in result.notices() {
            turn.reporter.notice(notice.clone());
        }
        if let Some(usage) = result.usage() {
            turn.reporter.usage(usage);
        }
        match (result.stop_reason(), result.diagnostic().cloned()) {
            (StopReason::Completed, _) => Ending::Completed,
            (StopReason::MaxTokens, Some(why)) => Ending::MaxTokens(why),
            (StopReason::Refusal, Some(why)) => Ending::Refusal(why),
            (_, Some(why)) => Ending::Failed(why),
            (_, None) => Ending::Interrupted,
        }
    }

    async fn close(&mut self, _: &CancellationToken) -> Result<(), Diagnostic> {
        Ok(())
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        Diagnostic::new("The fake", "turn", category)
    }
}
