//! One agent, from `initialize` to its last prompt. `open` gets it ready, and `turn` has one prompt.

mod open;
mod turn;

use std::sync::Arc;

use agent_client_protocol::v1::schema::{CancelNotification, ContentBlock, SessionId};
use subagent_core::child::{Broken, error_chain};
use subagent_core::session::{Ending, Ready, Reporter, Session, Turn, async_trait};
use subagent_core::{
    CancellationToken, Diagnostic, PermissionFact, Request, RequestError, category,
};

use self::open::Wanted;
use crate::auth::{self, AuthMethods};
use crate::config::Config;
use crate::connection::{Connection, Stage};

pub(crate) struct AcpSession {
    config: Arc<Config>,
    wanted: Wanted,
    agent: Connection,
    auth_methods: AuthMethods,
    stage: Stage,
    id: Option<SessionId>,
    /// What goes before the first task.
    preface: Vec<ContentBlock>,
    /// The agent's model, until the first turn has told of it.
    model: Option<String>,
    /// The name that the agent gives itself.
    program: String,
    in_turn: bool,
    denial: Option<PermissionFact>,
}

impl AcpSession {
    pub(crate) fn new(config: Arc<Config>, request: &Request) -> Result<Self, RequestError> {
        let mut settings = config.child.clone();
        settings.add_secrets_of(request);
        let mut agent = Connection::new(settings);
        agent.child.set_origin(request.origin().cloned());
        Ok(Self {
            config,
            wanted: Wanted::by(request)?,
            agent,
            auth_methods: AuthMethods::default(),
            stage: Stage::Initialize,
            id: None,
            preface: request.origin().map(|origin| origin.note().into()).into_iter().collect(),
            model: None,
            program: String::new(),
            in_turn: false,
            denial: None,
        })
    }

    /// Adds the next step to a failure to authenticate. Any other failure stays as it is.
    fn advise(&self, failure: Diagnostic) -> Diagnostic {
        if failure.category() != auth::REQUIRED {
            return failure;
        }
        let cause = self.auth_methods.with_next_step(failure.operator_cause().unwrap_or(""));
        failure.with_cause(self.agent.child.settings().mask(&cause))
    }

    fn cancel_the_prompt(&mut self) {
        if let Some(id) = self.id.clone().filter(|_| self.in_turn) {
            self.agent.notify(&CancelNotification::new(id));
        }
    }

    async fn explain(&mut self, broken: Broken) -> Diagnostic {
        let diagnostic = match broken {
            Broken::Exited(_) if self.in_turn => {
                Stage::Process.diagnostic(category::PROCESS_EXIT).with_permission(self.denial)
            }
            _ => self.diagnostic(category::UNKNOWN),
        };
        self.agent.child.explain(broken, diagnostic).await
    }

    fn unknown(&self, cause: impl AsRef<str>) -> Diagnostic {
        let cause = self.agent.child.settings().mask(cause.as_ref());
        self.diagnostic(category::UNKNOWN).with_cause(cause)
    }
}

#[async_trait]
impl Session for AcpSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        self.get_ready().await
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        self.prompt(turn).await
    }

    /// What the agent says between turns is no part of the next answer, and nothing is allowed.
    async fn idle(&mut self, _: &Reporter) -> Diagnostic {
        loop {
            if let Err(broken) = self.agent.next_outside_a_turn().await {
                return self.explain(broken).await;
            }
        }
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        self.cancel_the_prompt();
        let failure = Stage::Teardown.diagnostic(category::UNKNOWN);
        self.agent.child.stop(hurry).await.map_err(|error| failure.with_cause(error_chain(&error)))
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        self.stage.diagnostic(category).with_permission(self.denial)
    }
}
