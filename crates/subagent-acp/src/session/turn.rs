//! One prompt: its updates go to the transcript, its requests to the host, and steering to the agent.

use std::collections::HashMap;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    ContentBlock, PromptRequest, PromptResponse, SessionId, StopReason,
};
use agent_client_protocol::{JsonRpcMessage, JsonRpcResponse, UntypedMessage};
use serde_json::{Value, json};
use subagent_core::session::{Control, Ending, Receipt, Reporter, Session, Turn};
use subagent_core::{Decision, Event, FailureClass, Notice, NoticeKind, Remedy};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::AcpSession;
use crate::connection::{Incoming, Stage};
use crate::permission::Question;
use crate::transcript::Transcript;
use crate::{Permission, usage};

/// How many requests may wait for the host, and how many texts for the agent. Further ones are refused.
const MAX_OPEN: usize = 32;
/// The pause before a text is sent again to an agent that has not begun on the prompt yet.
const STEERING_PAUSE: Duration = Duration::from_millis(100);

/// What one prompt is waiting for. Dropping it stops the handlers and fails the receipts.
struct Prompting<'a> {
    session: SessionId,
    reporter: &'a Reporter,
    transcript: Transcript<'a>,
    is_interrupted: bool,
    /// The requests that are with the host, each under a number of its own.
    questions: HashMap<u64, Question>,
    asked: u64,
    decisions: JoinSet<(u64, Decision)>,
    /// The texts that are with the agent, by the id of their call, and those to be sent again.
    steering: HashMap<i64, (String, Receipt)>,
    too_early: JoinSet<(String, Receipt)>,
}

impl AcpSession {
    pub(super) async fn prompt(
        &mut self,
        Turn { input, reporter, mut controls, .. }: Turn,
    ) -> Ending {
        let Some(session) = self.id.clone() else {
            return Ending::Lost(self.unknown("the session was not opened"));
        };
        if let Some(model) = self.model.take() {
            reporter.event(Event::model(model));
        }
        let blocks = self.preface.drain(..).chain(input.into_iter().map(Into::into));
        let prompt = PromptRequest::new(session.clone(), blocks.collect());
        let call = self.agent.request(&prompt);
        (self.in_turn, self.denial) = (true, None);

        let turn = &mut Prompting {
            transcript: Transcript::new(
                session.clone(),
                &reporter,
                self.agent.child.settings().clone(),
            ),
            session,
            reporter: &reporter,
            is_interrupted: false,
            questions: HashMap::new(),
            asked: 0,
            decisions: JoinSet::new(),
            steering: HashMap::new(),
            too_early: JoinSet::new(),
        };
        let reply = loop {
            tokio::select! {
                incoming = self.agent.next() => match incoming {
                    Ok(Incoming::Reply(id, reply)) if id == call => break reply,
                    Ok(incoming) => if let Err(cause) = self.read(turn, incoming) {
                        return Ending::Lost(self.unknown(cause));
                    },
                    Err(broken) => return Ending::Lost(self.explain(broken).await),
                },
                control = controls.next() => match control {
                    Control::Steer(text, receipt) => self.steer(turn, text, receipt),
                    Control::Interrupt => self.interrupt(turn),
                    _ => {}
                },
                Some(Ok((number, decision))) = turn.decisions.join_next() => self.decided(turn, number, decision),
                Some(Ok((text, receipt))) = turn.too_early.join_next() => self.steer(turn, text, receipt),
            }
        };
        self.in_turn = false;
        self.withdraw_questions(turn);
        match reply {
            Ok(result) => self.ending(turn, prompt.method(), result),
            Err(error) => {
                let failure = self.agent.failure(Stage::Turn, prompt.method(), error);
                Ending::Failed(self.advise(failure).with_permission(self.denial))
            }
        }
    }

    /// Fails, with the cause, if the answer can no longer be trusted.
    fn read(&mut self, turn: &mut Prompting<'_>, incoming: Incoming) -> Result<(), String> {
        match incoming {
            Incoming::Notification { method, params } => turn.transcript.read(&method, &params)?,
            Incoming::Question(question) => self.ask(turn, *question),
            Incoming::Reply(id, reply) => {
                let Some((text, receipt)) = turn.steering.remove(&id) else { return Ok(()) };
                match reply.unwrap_or_default()["outcome"].as_str() {
                    Some("injected") => receipt.taken(),
                    Some("promptRequired") => {
                        turn.too_early.spawn(async {
                            sleep(STEERING_PAUSE).await;
                            (text, receipt)
                        });
                    }
                    _ => {}
                }
            }
            Incoming::Malformed(cause) => return Err(cause),
            Incoming::Other => {}
        }
        Ok(())
    }

    fn steer(&mut self, turn: &mut Prompting<'_>, text: String, receipt: Receipt) {
        if turn.is_interrupted || turn.steering.len() + turn.too_early.len() >= MAX_OPEN {
            return;
        }
        // Without this mark, an agent that has just finished would begin a turn that nobody reads.
        let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
        let prompt = [ContentBlock::from(text.clone())];
        let params = json!({"sessionId": turn.session, "prompt": prompt, "_meta": meta});
        let call =
            self.agent.request(&UntypedMessage { method: "_session/steering".into(), params });
        turn.steering.insert(call, (text, receipt));
    }

    fn interrupt(&mut self, turn: &mut Prompting<'_>) {
        turn.is_interrupted = true;
        self.cancel_the_prompt();
        self.withdraw_questions(turn);
    }

    fn ask(&mut self, turn: &mut Prompting<'_>, mut question: Question) {
        turn.transcript.complete(&mut question);
        match self.config.permission {
            _ if turn.is_interrupted => self.answer(turn, question, None),
            Permission::Allow => self.answer(turn, question, Some(Decision::Allow)),
            Permission::Ask if turn.questions.len() < MAX_OPEN && question.can_be_judged() => {
                turn.asked += 1;
                let (reporter, number, approval) =
                    (turn.reporter.clone(), turn.asked, question.approval());
                turn.decisions.spawn(async move { (number, reporter.ask(approval).await) });
                turn.questions.insert(number, question);
            }
            Permission::Ask | Permission::Reject => {
                self.answer(turn, question, Some(Decision::Deny))
            }
        }
    }

    fn decided(&mut self, turn: &mut Prompting<'_>, number: u64, decision: Decision) {
        let Some(question) = turn.questions.remove(&number) else { return };
        if decision == Decision::EndTurn {
            self.interrupt(turn);
            self.answer(turn, question, None);
        } else {
            self.answer(turn, question, Some(decision));
        }
    }

    /// The protocol wants every request for permission cancelled once the turn is.
    fn withdraw_questions(&mut self, turn: &mut Prompting<'_>) {
        turn.decisions.abort_all();
        for question in std::mem::take(&mut turn.questions).into_values() {
            self.answer(turn, question, None);
        }
    }

    fn answer(&mut self, turn: &mut Prompting<'_>, question: Question, decision: Option<Decision>) {
        let (request, subject) = (question.label(), question.approval().subject);
        let allowed = self.agent.answer(question, decision);
        turn.reporter.event(Event::permission(request, allowed).with_detail(subject));
        if !allowed {
            let notice =
                Notice::new(NoticeKind::AgentRefused, format!("the agent was denied: {request}"));
            turn.reporter.notice(notice.with_remedy(Remedy::AllowMore));
            turn.transcript.silenced = true;
            self.denial = Some(self.config.permission.denial(request));
        }
    }

    fn ending(&self, turn: &Prompting<'_>, method: &str, result: Value) -> Ending {
        if let Some(usage) = usage::of_a_turn(&self.program, &result) {
            turn.reporter.usage(usage);
        }
        let reason = match PromptResponse::from_json(method, result) {
            Ok(response) => response.stop_reason,
            Err(error) => {
                return Ending::Failed(
                    self.unknown(format!("the reply to {method} is malformed: {error}")),
                );
            }
        };
        let because = |category| self.diagnostic(category).with_cause("the agent said so");
        match reason {
            StopReason::Cancelled => Ending::Interrupted,
            _ if turn.is_interrupted => Ending::Interrupted,
            _ if let Some(cause) = &turn.transcript.failure => Ending::Failed(self.unknown(cause)),
            // What it said before it was stopped is an announcement, not an answer.
            StopReason::EndTurn if turn.transcript.silenced => {
                Ending::Failed(self.unknown("the agent gave up when a permission was denied"))
            }
            StopReason::EndTurn => Ending::Completed,
            StopReason::MaxTokens => Ending::MaxTokens(because("max-tokens")),
            StopReason::Refusal => Ending::Refusal(because("refusal")),
            StopReason::MaxTurnRequests => {
                Ending::Failed(because("max-turn-requests").with_class(FailureClass::Task))
            }
            other => Ending::Failed(self.unknown(format!("the turn ended as {other:?}"))),
        }
    }
}
