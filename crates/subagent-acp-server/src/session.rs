//! Sessions. Each is a kept conversation, whose runs name it in their records.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    self as acp, CloseSessionRequest, CloseSessionResponse, ContentChunk, LoadSessionRequest,
    LoadSessionResponse, Meta, NewSessionRequest, NewSessionResponse, ResumeSessionRequest,
    SessionConfigOption, SessionConfigSelectOption, SessionId, SessionUpdate,
    SetSessionConfigOptionRequest, SetSessionConfigOptionResponse,
};
use serde_json::{Value, json};
use subagent_core::{CancellationToken, McpServer, Workspace};
use subagent_host::{Job, Order, RunState};
use tokio::sync::watch;

use crate::errors::{of_host, parse, refused};
use crate::options::Written;
use crate::server::Agent;
use crate::task::to_lend;
use crate::updates::Updates;

/// The most sessions that are open at once.
const MAX_SESSIONS: usize = 1024;
/// The id of the option that chooses a session's provider.
const PROVIDER: &str = "provider";

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<SessionId, Arc<Session>>>);

pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) workspace: Workspace,
    pub(crate) servers: Vec<McpServer>,
    pub(crate) state: watch::Sender<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) options: Written,
    /// The latest job that can be continued.
    pub(crate) latest: Option<Job>,
    /// Whether it has had a prompt whose conversation was not kept.
    pub(crate) is_spent: bool,
    /// Cancels the prompt that is being answered.
    pub(crate) prompt: Option<CancellationToken>,
    /// The job of that prompt, once it has one; or a detached one that was at work when it was loaded.
    pub(crate) running: Option<Job>,
}

/// A session's one prompt at a time. Dropping it frees the session for the next.
pub(crate) struct Turn {
    pub(crate) session: Arc<Session>,
    pub(crate) cancel: CancellationToken,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.session.state.send_modify(|state| {
            state.prompt = None;
            state.running = None;
        });
    }
}

impl Sessions {
    fn all(&self) -> MutexGuard<'_, HashMap<SessionId, Arc<Session>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, id: &SessionId) -> Result<Arc<Session>, Error> {
        self.all().get(id).cloned().ok_or_else(|| refused("there is no such session"))
    }

    fn add(&self, session: Session) -> Result<Arc<Session>, Error> {
        let (mut all, session) = (self.all(), Arc::new(session));
        if all.len() >= MAX_SESSIONS {
            return Err(refused(format_args!("{MAX_SESSIONS} sessions are open; close some")));
        }
        if all.get(&session.id).is_some_and(|open| open.state.borrow().prompt.is_some()) {
            return Err(refused("that session is answering a prompt"));
        }
        all.insert(session.id.clone(), Arc::clone(&session));
        Ok(session)
    }

    pub(crate) fn begin_prompt(&self, params: &Value) -> Result<Turn, Error> {
        let (session, cancel) =
            (self.get(&parse(params["sessionId"].clone())?)?, CancellationToken::new());
        if session.state.borrow().prompt.is_some() {
            return Err(refused("that session is answering a prompt; steer it, or wait"));
        }
        session.state.send_modify(|state| state.prompt = Some(cancel.clone()));
        Ok(Turn { session, cancel })
    }

    pub(crate) fn cancel(&self, id: &SessionId) {
        let Ok(session) = self.get(id) else { return };
        match &*session.state.borrow() {
            State { prompt: Some(prompt), .. } => prompt.cancel(),
            State { running: Some(job), .. } => _ = job.cancel(),
            _ => {}
        }
    }
}

pub(crate) fn workspace(cwd: &Path) -> Result<Workspace, Error> {
    Workspace::open(cwd).map_err(|error| refused(format_args!("{error}: {}", error.kind())))
}

impl Agent {
    /// An order in `workspace` with `written`, on the server's own provider or tool where it names none.
    pub(crate) fn order(
        &self,
        workspace: &Workspace,
        written: &Written,
        keep: bool,
    ) -> Result<Order, Error> {
        let mut order = Order::new("", workspace.clone());
        order.keep = keep;
        let mut order = written.read()?.fill(order);
        if self.server.tool.is_some() && order.resume.is_some() {
            return Err(refused("this server continues only its own sessions; load one"));
        }
        order.within_tool.clone_from(&self.server.tool);
        Ok(order)
    }

    /// `written` with the server's own provider and tool, for an order that continues nothing.
    pub(crate) fn with_defaults(&self, written: Written) -> Written {
        let has_tool = self.server.tool.is_some() || written.0.contains_key("tool");
        let provider = (!has_tool).then(|| self.default_provider());
        let defaults = [(PROVIDER, provider), ("tool", self.server.tool.as_deref())];
        let defaults =
            defaults.into_iter().filter_map(|(key, name)| Some((key.to_owned(), json!(name?))));
        written.over(Written(defaults.collect()))
    }

    /// How the id of each session begins. It names the server's tool, so a record tells whose its run is.
    pub(crate) fn session_prefix(&self) -> String {
        self.server.tool.as_ref().map_or("session-".to_owned(), |tool| format!("{tool}.session-"))
    }

    /// A client shows some provider as chosen, so where the profile has no default it is the first.
    fn default_provider(&self) -> &str {
        let profile = self.server.host.profile();
        let of_profile = profile.agent(None).unwrap_or(&profile.agents()[0]);
        self.server.provider.as_deref().unwrap_or(of_profile.name())
    }

    fn open(
        &self,
        id: SessionId,
        cwd: &Path,
        servers: Vec<acp::McpServer>,
        meta: Option<&Meta>,
    ) -> Result<Session, Error> {
        let options = Written::in_meta(meta)?;
        options.read()?;
        Ok(Session {
            id,
            workspace: workspace(cwd)?,
            servers: servers.into_iter().map(to_lend).collect::<Result<_, _>>()?,
            state: watch::Sender::new(State { options, ..State::default() }),
        })
    }

    pub(crate) fn new_session(
        &self,
        request: NewSessionRequest,
    ) -> Result<NewSessionResponse, Error> {
        let id = SessionId::new(format!("{}{:032x}", self.session_prefix(), fastrand::u128(..)));
        let session =
            self.open(id.clone(), &request.cwd, request.mcp_servers, request.meta.as_ref())?;
        let options = self.with_defaults(session.state.borrow().options.clone());
        if session.servers.is_empty() {
            self.server.host.warm(&self.order(&session.workspace, &options, true)?);
        }
        let session = self.sessions.add(session)?;
        Ok(NewSessionResponse::new(id).config_options(self.choices(&session)))
    }

    /// Opens a session of an earlier server, and gives its recorded runs, oldest first.
    fn reopen(&self, mut session: Session) -> Result<(Arc<Session>, Vec<Job>), Error> {
        if self.server.tool.is_some() && !session.id.0.starts_with(&self.session_prefix()) {
            return Err(refused("that session is not of this server's tool"));
        }
        let is_its_own = |job: &Job| job.summary().session.as_deref() == Some(&*session.id.0);
        // The first number of several attempts stands for them all.
        let is_whole = |job: &Job| {
            job.summary().attempts.first().is_none_or(|&first| Some(first) == job.number())
        };
        let listed = self.server.host.list(Some(&session.workspace)).flatten();
        let mut jobs: Vec<_> = listed.filter(|job| is_its_own(job) && is_whole(job)).collect();
        jobs.reverse();
        if jobs.is_empty() {
            // One that has had no recorded prompt is known only to the server that made it.
            let open = self.sessions.get(&session.id)?;
            let is_unused = {
                let state = open.state.borrow();
                state.latest.is_none() && !state.is_spent
            };
            if !is_unused {
                return Err(refused("that session was not recorded, so it cannot be opened again"));
            }
        } else if session.state.borrow().options.0.contains_key("tool") {
            return Err(refused("a conversation that has begun takes no tool"));
        }
        let latest = jobs.iter().rfind(|job| job.summary_now().conversation.is_some()).cloned();
        let options = session.state.borrow().options.clone();
        let is_spent =
            latest.is_none() && jobs.iter().any(|job| job.setup().is_ok_and(|setup| !setup.keep));
        let running = jobs.last().filter(|job| job.state() == RunState::Running).cloned();
        session.state =
            watch::Sender::new(State { options, latest, is_spent, prompt: None, running });
        Ok((self.sessions.add(session)?, jobs))
    }

    pub(crate) fn resume_session(
        &self,
        request: ResumeSessionRequest,
    ) -> Result<LoadSessionResponse, Error> {
        let session = self.open(
            request.session_id,
            &request.cwd,
            request.mcp_servers,
            request.meta.as_ref(),
        )?;
        Ok(LoadSessionResponse::new().config_options(self.choices(&self.reopen(session)?.0)))
    }

    /// Replays each task, and what came of it.
    pub(crate) async fn load_session(
        &self,
        request: LoadSessionRequest,
    ) -> Result<LoadSessionResponse, Error> {
        let session = self.open(
            request.session_id,
            &request.cwd,
            request.mcp_servers,
            request.meta.as_ref(),
        )?;
        let (session, jobs) = self.reopen(session)?;
        for job in jobs {
            let Ok(Some(record)) = job.record().await else {
                Updates::new(&self.client, &session.id).tell_of_running(job.summary()).await;
                continue;
            };
            let task = record.task().map_err(of_host)?.join("\n\n");
            self.client
                .update(
                    &session.id,
                    SessionUpdate::UserMessageChunk(ContentChunk::new(task.into())),
                )
                .await;
            Updates::new(&self.client, &session.id)
                .replay(&job.ending().await.map_err(of_host)?)
                .await;
        }
        Ok(LoadSessionResponse::new().config_options(self.choices(&session)))
    }

    pub(crate) fn close_session(&self, request: &CloseSessionRequest) -> CloseSessionResponse {
        self.sessions.cancel(&request.session_id);
        self.sessions.all().remove(&request.session_id);
        CloseSessionResponse::new()
    }

    /// The choice of the provider, unless the server has a tool.
    fn choices(&self, session: &Session) -> Vec<SessionConfigOption> {
        if self.server.tool.is_some() {
            return Vec::new();
        }
        let (profile, state) = (self.server.host.profile(), session.state.borrow());
        let options = self.with_defaults(state.options.clone());
        let chosen = state.latest.as_ref().map(|job| job.summary().provider.as_str());
        let chosen = chosen.or(options.0.get(PROVIDER).and_then(Value::as_str));
        let mut names: Vec<_> =
            profile.agents().iter().map(|agent| agent.name().to_owned()).collect();
        let current = chosen.unwrap_or(self.default_provider()).to_owned();
        let built_in =
            ["codex", "claude"].into_iter().filter(|name| profile.agent(Some(name)).is_ok());
        let built_in: Vec<_> =
            built_in.map(str::to_owned).filter(|name| !names.contains(name)).collect();
        names.extend(built_in);
        let choices: Vec<_> = names
            .into_iter()
            .map(|name| SessionConfigSelectOption::new(name.clone(), name))
            .collect();
        vec![SessionConfigOption::select(PROVIDER, "Provider", current, choices)]
    }

    pub(crate) fn choose_provider(
        &self,
        request: SetSessionConfigOptionRequest,
    ) -> Result<SetSessionConfigOptionResponse, Error> {
        let session = self.sessions.get(&request.session_id)?;
        let is_offered = &*request.config_id.0 == PROVIDER && self.server.tool.is_none();
        let (acp::SessionConfigOptionValue::ValueId { value }, true) = (request.value, is_offered)
        else {
            return Err(refused("there is no such option"));
        };
        self.server.host.profile().agent(Some(&value.0)).map_err(refused)?;
        let has_begun = |state: &State| state.latest.is_some() || state.prompt.is_some();
        if has_begun(&session.state.borrow()) {
            return Err(refused("a conversation cannot change its provider; start a new session"));
        }
        let choice = Written([(PROVIDER.to_owned(), json!(value))].into_iter().collect());
        session.state.send_modify(|state| state.options = choice.over(state.options.clone()));
        Ok(SetSessionConfigOptionResponse::new(self.choices(&session)))
    }
}
