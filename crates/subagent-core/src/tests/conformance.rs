//! The suite passes a sound provider, and names the fault of each broken one.

use super::*;
use crate::conformance::{Cue, check, check_capabilities};
use crate::{Run, RunResult, StartError};

fn obeying(answer: fn(String) -> String, fail: fn(String) -> Ending) -> Fake {
    Fake::new(move |turn| async move {
        match Cue::find(&turn.input.concat()).unwrap() {
            Cue::Answer(text) => turn.reporter.answer(answer(text)),
            Cue::Fail(text) => return fail(text),
            Cue::Hang => pending().await,
            _ => turn.reporter.answer("Done.".to_owned()),
        }
        Ending::Completed
    })
}

fn sound() -> Fake {
    obeying(|text| text, |text| Ending::Failed(failure("turn").with_cause(text)))
}

async fn violations(provider: &dyn Provider, is_gone: impl Fn() -> bool + Sync) -> Vec<&str> {
    let outcome = check(provider, request("").workspace(), &is_gone).await;
    outcome.err().iter().flat_map(|violations| violations.checks()).collect()
}

/// Declares nothing but takes anything, and loses the caller's token.
#[derive(Debug)]
struct Careless(Fake);

#[async_trait]
impl Provider for Careless {
    fn name(&self) -> &str {
        "careless"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        self.0.session(request)
    }

    async fn start(&self, request: Request) -> Result<Run, StartError> {
        self.0.start(request.with_cancel(CancellationToken::new())).await
    }
}

#[tokio::test(start_paused = true)]
async fn each_fault_fails_its_own_checks() {
    let leaky = obeying(|text| text, |text| Ending::Failed(failure(text.leak())));
    let lossy = obeying(|text| text.replace("  ", " "), |_| Ending::Refusal(failure("turn")));
    for (fake, expected) in [
        (sound(), &[][..]),
        (leaky, &["no secret in a diagnostic"]),
        (lossy, &["completion", "failure"]),
    ] {
        assert_eq!(violations(&fake, || fake.live_sessions() == 0).await, expected);
    }

    let careless = Careless(sound());
    assert_eq!(
        violations(&careless, || careless.0.live_sessions() == 0).await,
        [
            "cancel before publication",
            "cancel after publication",
            "refusal of a missing capability"
        ]
    );

    // This agent is gone only once it was closed, so dropping it leaves it behind.
    let fake = sound();
    let count = |call| fake.calls().iter().filter(|&&made| made == call).count();
    assert_eq!(violations(&fake, || count("open") <= count("close")).await[0], "drop");
}

#[tokio::test(start_paused = true)]
async fn a_capability_that_is_only_declared_fails_its_check() {
    // It answers as it is told, but its model hears of no option and no earlier turn.
    let pretender = crate::FakeProvider::new(async |request: Request| {
        match Cue::find(&request.task().concat()).unwrap() {
            Cue::Answer(text) | Cue::Json(text) => RunResult::completed(text),
            _ => RunResult::completed("Done."),
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let workspace = crate::Workspace::open(folder.path()).unwrap();
    let violations =
        check_capabilities(&pretender, &workspace, &|| true, &Vec::new).await.unwrap_err();
    let failed: Vec<_> = violations.checks().collect();
    let passed =
        pretender.capabilities().iter().filter(|capability| !failed.contains(&capability.name()));
    assert_eq!(passed.collect::<Vec<_>>(), [Capability::ReadOnly, Capability::Review]);
}
