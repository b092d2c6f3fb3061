//! A prompt as one job: starting it, passing on its activity and its questions, and its end.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    self as acp, ContentBlock, PromptRequest, PromptResponse, SessionId,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subagent_core::{Capability, Event, RequestError, RunResult, StopReason, StoredResult};
use subagent_host::{Ending, HostError, Job, JobEvent, NotTaken, Order, Report};

use crate::errors::{self, of_host, parse, refused};
use crate::options::Written;
use crate::server::Agent;
use crate::session::{Session, Turn};
use crate::task::Task;
use crate::updates::{self, Updates};

const WITHOUT_SERVERS: &str =
    "this run does not get your MCP servers, since its permission mode or its tool forbids them";

/// The parameters of the notification `_subagent/event`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventParams<'a> {
    session_id: &'a str,
    /// Whose it is, from 1, if there are several attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<usize>,
    event: &'a Event,
}

/// The parameters of `_session/steering`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Steering {
    session_id: SessionId,
    prompt: Vec<ContentBlock>,
}

/// Where a job's activity goes: to `session/update`, or as events to a client that knows them.
struct Audience<'a> {
    agent: &'a Agent,
    session: &'a SessionId,
    updates: Option<Updates<'a>>,
}

impl Audience<'_> {
    async fn event(&mut self, attempt: Option<usize>, event: &Event) {
        match &mut self.updates {
            Some(updates) => updates.event(attempt, event).await,
            None => {
                let params = EventParams { session_id: &self.session.0, attempt, event };
                self.agent.client.notify("_subagent/event", params).await;
            }
        }
    }
}

impl Agent {
    pub(crate) async fn prompt(&self, turn: Turn, params: Value) -> Result<Value, Error> {
        let (request, session): (PromptRequest, _) = (parse(params)?, &*turn.session);
        let (task, own) = (Task::of(request.prompt)?, Written::in_meta(request.meta.as_ref())?);
        let (mut order, written) = self.next_order(session, own).await?;
        task.give_to(&mut order);
        let options = written.read()?;
        let updates = (!options.events).then(|| Updates::new(&self.client, &session.id));
        let mut audience = Audience { agent: self, session: &session.id, updates };

        let starting = self.start(session, order, options.detach, &mut audience);
        let ending = match turn.cancel.run_until_cancelled(starting).await {
            Some(job) => self.follow(&turn, job?, &mut audience).await?,
            None => Ending::of(StoredResult::from(&RunResult::aborted())),
        };
        if let Some(updates) = &mut audience.updates {
            updates.conclude(&ending).await;
        }
        if let Some(error) = errors::of_ending(&ending) {
            return Err(error);
        }
        let reason = match ending.result.stop_reason {
            StopReason::Completed => acp::StopReason::EndTurn,
            StopReason::MaxTokens => acp::StopReason::MaxTokens,
            StopReason::Refusal => acp::StopReason::Refusal,
            _ => acp::StopReason::Cancelled,
        };
        let meta = json!({"subagent": Report::new(&ending)});
        Ok(json!(PromptResponse::new(reason).meta(meta.as_object().cloned())))
    }

    /// The order for a session's next prompt, which has the options `own`, and all of its options.
    async fn next_order(&self, session: &Session, own: Written) -> Result<(Order, Written), Error> {
        let (options, latest) = {
            let state = session.state.borrow();
            if state.is_spent {
                return Err(refused("nothing of this session was kept; start a new one"));
            }
            (state.options.clone(), state.latest.clone())
        };
        let replaced = own.replacing(options.clone());
        let written = match latest {
            Some(_) => own.over(options.for_a_later_prompt()),
            None => self.with_defaults(own.over(options)),
        };
        let mut order = self.order(&session.workspace, &written, true)?;
        order.session = Some(session.id.to_string());
        order.replaced_in_session = replaced;
        if let Some(latest) = latest {
            written.refuse_without(&latest.setup().map_err(of_host)?.replaced_in_session)?;
            order = latest.continued_by(order).await.map_err(of_host)?;
            written
                .refuse_more_in(self.server.host.plan(&order).map_err(of_host)?.setup(), &order)?;
        }
        if written.0.get("worktree") == Some(&Value::Bool(false))
            && self.server.host.plan(&order).map_err(of_host)?.setup().worktree
        {
            return Err(refused("that tool works in a copy, so worktree cannot be false"));
        }
        if order.apply {
            let options = self.server.host.plan(&order).map_err(of_host)?.setup().options.clone();
            let has_several = order.providers.len() > 1 || options.several_attempts().is_some();
            if has_several && !options.has_a_check() {
                return Err(refused("without a check no attempt wins, so none can be applied"));
            }
        }
        Ok((order, written))
    }

    async fn start(
        &self,
        session: &Session,
        order: Order,
        detach: bool,
        audience: &mut Audience<'_>,
    ) -> Result<Job, Error> {
        let (client, id) = (self.client.clone(), session.id.clone());
        let asking = move |approval| updates::ask_permission(client.clone(), id.clone(), approval);
        let host = self.server.host.clone().with_approvals(asking);
        let start = async |order| match (detach, &self.server.owner) {
            (false, _) => host.start(order).await,
            (true, Some(owner)) => host.detach(order, owner()).await,
            (true, None) => Err(RequestError::Invalid("this server cannot detach a run").into()),
        };
        if session.servers.is_empty() {
            return start(order).await.map_err(of_host);
        }
        let mut lending = order.clone();
        lending.mcp_servers.clone_from(&session.servers);
        match start(lending).await {
            Err(HostError::Refused(RequestError::Unsupported(Capability::McpServers))) => {
                audience.event(None, &Event::warning(WITHOUT_SERVERS.to_owned())).await;
                start(order).await.map_err(of_host)
            }
            started => started.map_err(of_host),
        }
    }

    /// Passes on the activity of `job` until there is all that the client is told of it. Without a copy,
    /// that does not wait for the teardown.
    async fn follow(
        &self,
        turn: &Turn,
        job: Job,
        audience: &mut Audience<'_>,
    ) -> Result<Ending, Error> {
        turn.session.state.send_modify(|state| state.running = Some(job.clone()));
        let setup = job.setup().map_err(of_host)?;
        let following = async {
            let mut events = job.events();
            while let Some(event) = events.next().await {
                match event {
                    JobEvent::Agent { attempt, event, .. } => audience.event(attempt, &event).await,
                    JobEvent::Warning(warning) => {
                        audience.event(None, &Event::warning(warning)).await
                    }
                    JobEvent::Answered if !setup.worktree => {
                        let mut ending = Ending::of(job.answer().await?);
                        ending.run = job.number();
                        return Ok(ending);
                    }
                    _ => {}
                }
            }
            job.ending().await
        };
        let cancelling = async {
            if self.gone.run_until_cancelled(turn.cancel.cancelled()).await.is_some() {
                _ = job.cancel();
                self.gone.cancelled().await;
            }
        };
        let ending = tokio::select! {
            biased;
            ending = following => ending.map_err(of_host)?,
            // The host ends its own jobs then, and a detached one goes on.
            () = cancelling => return Err(Error::request_cancelled()),
        };
        turn.session.state.send_modify(|state| {
            state.is_spent = !setup.keep && setup.resume.is_none();
            if ending.result.conversation.is_some() {
                state.latest = Some(job);
            }
        });
        Ok(ending)
    }

    /// Adds to the running prompt. Where there is none, the client keeps its text for the next.
    pub(crate) async fn steer(
        &self,
        Steering { session_id, prompt }: Steering,
    ) -> Result<Value, Error> {
        let task = Task::of(prompt)?;
        if !task.is_only_text() {
            return Err(refused("only text can be added to a running prompt"));
        }
        let mut state = self.sessions.get(&session_id)?.state.subscribe();
        let settled =
            state.wait_for(|state| state.prompt.is_none() || state.running.is_some()).await;
        let steered = match settled.ok().and_then(|state| state.running.clone()) {
            Some(job) => job.steer(task.text).await,
            None => Err(NotTaken::Over.into()),
        };
        match steered {
            Ok(()) => Ok(json!({"outcome": "injected"})),
            Err(HostError::NotTaken(NotTaken::Over)) => Ok(json!({"outcome": "promptRequired"})),
            Err(refusal) => Err(of_host(refusal)),
        }
    }
}
