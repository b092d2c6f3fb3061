//! Checks that a provider keeps the contract.
//!
//! The suite cannot script your agent, so its tasks carry a [`Cue`]. Put the agent before a model,
//! or a stand-in, that obeys [`Cue::find`], and call [`check`] and [`check_capabilities`].

mod capabilities;

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

pub use self::capabilities::check_capabilities;
use crate::{
    CancellationToken, Capability, Decision, Provider, Request, RequestError, Run, StartError,
    StopReason, ToolKind, Workspace,
};

/// How long one check may take.
const PATIENCE: Duration = Duration::from_secs(120);
const SETTLING: Duration = Duration::from_secs(5);
const SECRET: &str = "conformance-secret-7c1e";

/// What the agent is to do with a task.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cue {
    /// Give exactly this answer.
    Answer(String),
    /// Fail, with this text in the upstream error.
    Fail(String),
    /// Never end the turn.
    Hang,
    /// Give this JSON, in the way that the agent asks for structured output.
    Json(String),
    /// Run this shell command, and then answer "Done.", whatever came of it.
    Run(String),
    /// The same, but ask for permission to run it outside any sandbox.
    Ask(String),
}

impl Cue {
    /// The last cue in `text`, which may hold more than the task.
    pub fn find(text: &str) -> Option<Self> {
        let (cue, _) = text.rsplit_once("<cue ")?.1.split_once('>')?;
        match cue.split_once(' ').unwrap_or((cue, "")) {
            ("answer", text) => Some(Self::Answer(text.to_owned())),
            ("fail", text) => Some(Self::Fail(text.to_owned())),
            ("hang", _) => Some(Self::Hang),
            ("json", json) => Some(Self::Json(json.to_owned())),
            ("run", command) => Some(Self::Run(command.to_owned())),
            ("ask", command) => Some(Self::Ask(command.to_owned())),
            _ => None,
        }
    }
}

/// The checks that a provider failed, each with the reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violations(Vec<(&'static str, String)>);

impl Violations {
    /// The names of the checks.
    pub fn checks(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(check, _)| *check)
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(check, reason)| writeln!(f, "{check}: {reason}"))
    }
}

impl std::error::Error for Violations {}

/// Runs every check, one after another, each within two minutes.
///
/// `is_gone` says whether nothing of any agent is left, such as no process in `workspace`.
///
/// # Errors
///
/// If any check fails.
pub async fn check(
    provider: &dyn Provider,
    workspace: &Workspace,
    is_gone: &(dyn Fn() -> bool + Sync),
) -> Result<(), Violations> {
    let suite = Suite { provider, workspace, is_gone };
    let outcomes = [
        ("completion", suite.judge(suite.completion()).await),
        ("failure", suite.judge(suite.failure()).await),
        ("no secret in a diagnostic", suite.judge(suite.secrecy()).await),
        ("cancel before publication", suite.judge(suite.early_cancel()).await),
        ("cancel after publication", suite.judge(suite.late_cancel()).await),
        ("idempotent disposal", suite.judge(suite.disposal()).await),
        ("drop", suite.judge(suite.dropping()).await),
        ("overlapping runs", suite.judge(suite.overlap()).await),
        ("refusal of a missing capability", suite.judge(suite.refusal()).await),
    ];
    let failed = outcomes.into_iter().filter_map(|(name, outcome)| Some((name, outcome.err()?)));
    let failed: Vec<_> = failed.map(|(name, reason)| (name, reason.to_string())).collect();
    if failed.is_empty() { Ok(()) } else { Err(Violations(failed)) }
}

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn expect(holds: bool, otherwise: impl fmt::Debug) -> Outcome {
    if holds { Ok(()) } else { Err(format!("{otherwise:?}").into()) }
}

struct Suite<'a> {
    provider: &'a dyn Provider,
    workspace: &'a Workspace,
    is_gone: &'a (dyn Fn() -> bool + Sync),
}

impl Suite<'_> {
    async fn judge(&self, check: impl Future<Output = Outcome>) -> Outcome {
        let outcome = timeout(PATIENCE, check).await.unwrap_or_else(|_| Err("it hung".into()));
        let outcome =
            outcome.and_then(|()| expect((self.is_gone)(), "something of the agent is left"));
        // What a failed check has dropped must not fail the next.
        _ = timeout(SETTLING, self.until_gone()).await;
        outcome
    }

    async fn until_gone(&self) {
        while !(self.is_gone)() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    fn request(&self, cue: &str) -> Request {
        Request::new(format!("<cue {cue}>"), self.workspace.clone())
    }

    async fn hanging(&self) -> Outcome<Run> {
        Ok(self.provider.start(self.request("hang")).await?)
    }

    async fn answers(&self, text: &str) -> Outcome {
        let result = self.provider.run(self.request(&format!("answer {text}"))).await?;
        let exact = result.is_completed() && result.text() == text;
        expect(exact && result.diagnostic().is_none(), result)
    }

    async fn completion(&self) -> Outcome {
        self.answers("An answer,  byte for byte: 語 🦀").await
    }

    async fn failure(&self) -> Outcome {
        let result = self.provider.run(self.request("fail on purpose")).await?;
        expect(result.stop_reason() == StopReason::Error && result.diagnostic().is_some(), result)
    }

    async fn secrecy(&self) -> Outcome {
        let result = self.provider.run(self.request(&format!("fail {SECRET}"))).await?;
        let shown = format!("{result} {result:?} {}", serde_json::to_string(&result)?);
        expect(!shown.contains(SECRET), shown)
    }

    async fn early_cancel(&self) -> Outcome {
        for already in [true, false] {
            let cancel = CancellationToken::new();
            let starting = self.provider.start(self.request("hang").with_cancel(cancel.clone()));
            let mut starting = pin!(starting);
            // An agent that is ready at the first poll leaves no moment for the second case.
            if !already && let Ok(started) = timeout(Duration::ZERO, &mut starting).await {
                return Ok(started?.dispose().await?);
            }
            cancel.cancel();
            let started = starting.await;
            expect(matches!(started, Err(StartError::Cancelled)), started)?;
        }
        Ok(())
    }

    async fn late_cancel(&self) -> Outcome {
        let cancel = CancellationToken::new();
        let run = self.provider.start(self.request("hang").with_cancel(cancel.clone())).await?;
        yield_now().await;
        cancel.cancel();
        let result = run.result().await;
        run.dispose().await?;
        expect(result.stop_reason() == StopReason::Aborted, result)
    }

    async fn disposal(&self) -> Outcome {
        let run = self.hanging().await?;
        tokio::try_join!(run.dispose(), run.dispose())?;
        expect((self.is_gone)(), "dispose returned before the agent was gone")?;
        run.dispose().await?;
        let (first, second) = (run.result().await, run.result().await);
        expect(first.stop_reason() == StopReason::Aborted && first == second, (first, second))
    }

    async fn dropping(&self) -> Outcome {
        let run = self.hanging().await?;
        expect(!(self.is_gone)(), "`is_gone` does not see a live agent")?;
        drop(run);
        self.until_gone().await;
        Ok(())
    }

    async fn overlap(&self) -> Outcome {
        let bystander = self.hanging().await?;
        tokio::try_join!(self.answers("One."), self.answers("Two."))?;
        bystander.dispose().await?;
        let result = bystander.result().await;
        expect(result.stop_reason() == StopReason::Aborted, result)
    }

    async fn refusal(&self) -> Outcome {
        let request = || self.request("hang");
        let mut watched = request();
        drop(watched.subscribe());
        let offered = self.provider.capabilities();
        for (capability, request) in [
            (Capability::Events, watched),
            (Capability::Usage, request().with_token_budget(1)),
            (Capability::Persona, request().with_persona("any")),
            (Capability::Model, request().with_model("any")),
            (Capability::Effort, request().with_effort("low")),
            (Capability::ToolSwitches, request().without_tool(ToolKind::Shell)),
            (Capability::FollowUp, request().with_follow_ups()),
            (Capability::Resume, request().keep()),
            (Capability::Approvals, request().with_approvals(|_| async { Decision::Deny })),
            (Capability::ReadOnly, request().read_only()),
        ] {
            if !offered.contains(capability) {
                let refusal = RequestError::Unsupported(capability);
                let started = self.provider.start(request).await;
                let refused = matches!(&started, Err(StartError::Refused(why)) if *why == refusal);
                expect(refused, (capability, started))?;
            }
        }
        Ok(())
    }
}
