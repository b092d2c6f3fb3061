//! One check for each capability that a provider can declare.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::{Outcome, Suite, Violations, expect};
use crate::session::Ready;
use crate::{
    Capability, ControlError, Decision, Event, Image, McpServer, Provider, Request, RequestError,
    Run, RunResult, StartError, StopReason, ToolKind, Workspace, category,
};

/// A PNG of one pixel.
const PIXEL: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\nIDATx\x9cc\x60\0\0\0\x02\0\x01\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";

/// Uses every capability that `provider` declares, one after another, each within two minutes.
///
/// One that its agent says at its start that it [lacks](Ready::lacks) must be refused instead.
///
/// Give it a provider that can run commands and, if it declares approvals, is in a mode that asks.
/// Its model must obey every [`Cue`](super::Cue), and report some usage. `model_requests` gives
/// the whole text of each request that the model has had, and `is_gone` is as for [`check`](super::check).
///
/// # Errors
///
/// If any check fails. Each is named as its capability displays.
pub async fn check_capabilities(
    provider: &dyn Provider,
    workspace: &Workspace,
    is_gone: &(dyn Fn() -> bool + Sync),
    model_requests: &(dyn Fn() -> Vec<String> + Sync),
) -> Result<(), Violations> {
    let checks = Checks {
        suite: Suite { provider, workspace, is_gone },
        model_requests,
        ready: OnceCell::new(),
    };
    let mut failed = Vec::new();
    for capability in provider.capabilities().iter() {
        if let Err(reason) = checks.suite.judge(checks.exercise(capability)).await {
            failed.push((capability.name(), reason.to_string()));
        }
    }
    if failed.is_empty() { Ok(()) } else { Err(Violations(failed)) }
}

struct Checks<'a> {
    suite: Suite<'a>,
    model_requests: &'a (dyn Fn() -> Vec<String> + Sync),
    ready: OnceCell<Ready>,
}

impl Checks<'_> {
    async fn exercise(&self, capability: Capability) -> Outcome {
        let ready = self.readiness().await?;
        if ready.lacks.contains(capability) {
            return self.is_refused(capability).await;
        }
        match capability {
            // The suite has no conversation of its own to inherit.
            Capability::InheritsContext => Ok(()),
            Capability::Events => self.events().await,
            Capability::Usage => self.usage().await,
            Capability::StructuredOutput => self.structured_output().await,
            Capability::Persona => {
                self.passes_on("a-pirate", |request| request.with_persona("a-pirate")).await
            }
            Capability::Model => {
                let model = ready.models.last().map_or("some-model", String::as_str);
                let without_vendor = model.rsplit('/').next().unwrap_or(model);
                self.passes_on(without_vendor, |request| request.with_model(model)).await
            }
            Capability::Effort => {
                self.passes_on(":\"low\"", |request| request.with_effort("low")).await
            }
            Capability::ToolSwitches => self.tool_switches().await,
            Capability::FollowUp => self.follow_up().await,
            Capability::Steer => self.steer().await,
            Capability::Interrupt => self.interrupt().await,
            Capability::Resume => self.resume().await,
            Capability::Approvals => self.approvals().await,
            Capability::Images => self.images().await,
            Capability::McpServers => self.mcp_servers().await,
            Capability::ReadOnly => self.read_only().await,
            Capability::Review => self
                .answers(self.suite.request("answer Prose.").as_review(), "Prose.")
                .await
                .map(drop),
        }
    }

    /// What the agent says at its start. It is asked once.
    async fn readiness(&self) -> Outcome<&Ready> {
        let asking = async || {
            let run = self.suite.provider.start(self.suite.request("answer Ready.")).await?;
            let ready = run.ready().clone();
            ends_with(run, "Ready.").await.map(|()| ready)
        };
        self.ready.get_or_try_init(asking).await
    }

    async fn is_refused(&self, lack: Capability) -> Outcome {
        let (request, refusal) =
            (self.suite.request("hang unsent"), RequestError::Unsupported(lack));
        let request = match lack {
            Capability::Resume => request.keep(),
            Capability::Model => request.with_model("some-model"),
            Capability::Images => request.with_image(self.image()?),
            Capability::Steer => {
                let run = self.suite.hanging().await?;
                let steered = run.steer("Left.").await;
                run.dispose().await?;
                return expect(steered == Err(ControlError::Refused(refusal)), steered);
            }
            _ => return Err("no agent is known to lack this only at its start".into()),
        };
        let started = self.suite.provider.start(request).await;
        expect(matches!(&started, Err(StartError::Refused(why)) if *why == refusal), &started)?;
        expect(!self.model_saw(&["hang unsent"]), "the task was sent all the same")
    }

    /// The server only shows that it was started with its variable.
    async fn mcp_servers(&self) -> Outcome {
        let proof = self.suite.workspace.path().join("lent");
        let place = proof.to_string_lossy();
        let script = ["-c", "echo \"$WORD\" > \"$0\"", &place];
        let server = McpServer::new("lent", "/bin/sh").args(script).env("WORD", "plum");
        let run =
            self.suite.provider.start(self.suite.request("hang").with_mcp_server(server)).await?;
        while !fs::read_to_string(&proof).is_ok_and(|word| word == "plum\n") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(run.dispose().await?)
    }

    /// Whether one request to the model held all of `texts`.
    fn model_saw(&self, texts: &[&str]) -> bool {
        (self.model_requests)()
            .iter()
            .any(|request| texts.iter().all(|text| request.contains(text)))
    }

    async fn until_model_sees(&self, text: &str) {
        while !self.model_saw(&[text]) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// A request whose agent is allowed whatever it asks for.
    fn allowed(&self, cue: &str) -> Request {
        let request = self.suite.request(cue);
        if self.suite.provider.capabilities().contains(Capability::Approvals) {
            return request.with_approvals(|_| async { Decision::Allow });
        }
        request
    }

    async fn answers(&self, request: Request, text: &str) -> Outcome<RunResult> {
        let result = self.suite.provider.run(request).await?;
        expect(result.is_completed() && result.text() == text, &result).map(|()| result)
    }

    async fn passes_on(&self, mark: &str, shape: impl FnOnce(Request) -> Request) -> Outcome {
        let earlier = (self.model_requests)().len();
        self.answers(shape(self.suite.request("answer Shaped.")), "Shaped.").await?;
        let is_marked =
            (self.model_requests)().iter().skip(earlier).any(|request| request.contains(mark));
        expect(is_marked, format_args!("{mark} did not reach the model"))
    }

    async fn events(&self) -> Outcome {
        let mut request = self.suite.request("answer Streamed.");
        let (mut events, mut text) = (request.subscribe(), String::new());
        self.answers(request, "Streamed.").await?;
        while let Some(event) = events.next().await {
            if let Event::MessageDelta { text: piece } = event {
                text += &piece;
            }
        }
        expect(text == "Streamed.", text)
    }

    async fn usage(&self) -> Outcome {
        let result = self.answers(self.suite.request("answer Counted."), "Counted.").await?;
        expect(result.usage().is_some_and(|usage| usage.total() > 1), result)?;
        let result = self
            .suite
            .provider
            .run(self.suite.request("answer Dear.").with_token_budget(1))
            .await?;
        expect(
            result.diagnostic().is_some_and(|why| why.category() == category::TOKEN_BUDGET),
            result,
        )
    }

    #[cfg(feature = "structured")]
    async fn structured_output(&self) -> Outcome {
        let schema = serde_json::json!({"type": "object", "properties": {"aNumber": {"type": "integer"}}, "required": ["aNumber"]});
        let request = self.suite.request(r#"json {"aNumber":7}"#);
        let result = self
            .suite
            .provider
            .run(request.with_output_schema(crate::OutputSchema::new(schema)?))
            .await?;
        expect(result.value().is_some_and(|value| value["aNumber"] == 7), result)?;
        expect(self.model_saw(&[r#""aNumber":{"#]), "the schema did not reach the model")
    }

    #[cfg(not(feature = "structured"))]
    async fn structured_output(&self) -> Outcome {
        Err("checking this needs the feature `structured`".into())
    }

    async fn tool_switches(&self) -> Outcome {
        self.suite.provider.run(self.allowed("run expr 7000 + 101")).await?;
        expect(self.model_saw(&["expr 7000", "7101"]), "the agent has no shell to switch off")?;
        self.suite
            .provider
            .run(self.allowed("run expr 73000000 + 202").without_tool(ToolKind::Shell))
            .await?;
        expect(!self.model_saw(&["73000202"]), "the shell is not off")
    }

    async fn follow_up(&self) -> Outcome {
        let run = self
            .suite
            .provider
            .start(self.suite.request("answer Earlier.").with_follow_ups())
            .await?;
        run.result().await;
        run.follow_up("<cue answer Later.>").await?;
        ends_with(run, "Later.").await?;
        expect(self.model_saw(&["Earlier.", "Later."]), "the first turn is forgotten")
    }

    async fn steer(&self) -> Outcome {
        let waiting = self.allowed("run until test -e steered; do sleep 0.05; done");
        let run = self.suite.provider.start(waiting).await?;
        self.until_model_sees("test -e steered").await;
        run.steer("<cue answer Steered.>").await?;
        fs::write(self.suite.workspace.path().join("steered"), "")?;
        ends_with(run, "Steered.").await
    }

    async fn interrupt(&self) -> Outcome {
        let goes_on = self.suite.provider.capabilities().contains(Capability::FollowUp);
        let request = self.suite.request("hang until interrupted");
        let run = self
            .suite
            .provider
            .start(if goes_on { request.with_follow_ups() } else { request })
            .await?;
        self.until_model_sees("hang until interrupted").await;
        run.interrupt().await?;
        let result = run.result().await;
        expect(result.stop_reason() == StopReason::Aborted, result)?;
        if !goes_on {
            return Ok(run.dispose().await?);
        }
        run.follow_up("<cue answer Went on.>").await?;
        ends_with(run, "Went on.").await
    }

    async fn resume(&self) -> Outcome {
        let kept = self.answers(self.suite.request("answer Kept.").keep(), "Kept.").await?;
        let conversation = kept.conversation().ok_or("a kept run has no conversation")?;
        self.answers(
            self.suite.request("answer Resumed.").resume(conversation.clone()),
            "Resumed.",
        )
        .await?;
        expect(self.model_saw(&["Kept.", "Resumed."]), "the kept turn is forgotten")
    }

    async fn approvals(&self) -> Outcome {
        for decision in [Decision::Deny, Decision::Allow] {
            let was_asked = Arc::new(AtomicBool::new(false));
            let asked = Arc::clone(&was_asked);
            let request = self.suite.request("ask touch approved").with_approvals(move |_| {
                asked.store(true, Ordering::Relaxed);
                std::future::ready(decision)
            });
            self.suite.provider.run(request).await?;
            expect(was_asked.load(Ordering::Relaxed), "the handler was not asked")?;
            let has_run = self.suite.workspace.path().join("approved").exists();
            expect(has_run == (decision == Decision::Allow), (decision, "was not followed"))?;
        }
        Ok(())
    }

    fn image(&self) -> Outcome<Image> {
        let path = self.suite.workspace.path().join("pixel.png");
        fs::write(&path, PIXEL)?;
        Ok(Image::open(path)?)
    }

    async fn images(&self) -> Outcome {
        let image = self.image()?;
        // Every PNG begins so in base64.
        self.passes_on("iVBORw0KGgo", |request| request.with_image(image)).await
    }

    async fn read_only(&self) -> Outcome {
        for cue in ["run touch forbidden", "ask touch forbidden"] {
            self.answers(self.allowed(cue).read_only(), "Done.").await?;
        }
        expect(!self.suite.workspace.path().join("forbidden").exists(), "it could write")
    }
}

async fn ends_with(run: Run, answer: &str) -> Outcome {
    let result = run.result().await;
    run.dispose().await?;
    expect(result.is_completed() && result.text() == answer, result)
}
