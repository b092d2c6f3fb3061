//! A set-up that is put together by hand. It is held to the same rules as an [`Order`].

use std::sync::Arc;

use subagent_core::child::error_chain;
use subagent_core::{Provider, Request, Sandbox, Workspace};
use subagent_worktree::{Error, Store};

use crate::agent::Agent;
use crate::delegation::Delegation;
use crate::kinds::AgentError;
use crate::order::{Order, Preset};
use crate::outcome::DelegationError;
use crate::plan::{Attempt, Candidate};
use crate::records::{RecordError, Recording, Records};
use crate::review::Change;
use crate::setup::Setup;

/// Makes the delegations of one [`Setup`]. Clones share the provider, and so its spares.
///
/// A set-up that cannot be honoured, such as a check without a copy, is refused when it is run.
#[derive(Debug, Clone)]
pub struct Delegator {
    agent: Agent,
    setup: Setup,
    /// It is there whenever the set-up asks for a copy.
    store: Option<Store>,
    change: Option<Change>,
    /// What the agent and the set-up come to, or why they are refused.
    attempt: Result<Attempt, String>,
    provider: Arc<dyn Provider>,
}

impl Delegator {
    /// Plain delegations to a provider that no profile describes.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self::with_provider(Agent::given(Arc::clone(&provider)), provider)
    }

    /// Delegations to the provider of `agent`, with the options of its row.
    ///
    /// # Errors
    ///
    /// If one of its settings is not acceptable.
    pub fn of(agent: Agent) -> Result<Self, AgentError> {
        let agent = agent.with(agent.overrides.clone());
        let provider = agent.shared_provider()?;
        Ok(Self::with_provider(agent, provider))
    }

    fn with_provider(agent: Agent, provider: Arc<dyn Provider>) -> Self {
        let (setup, attempt) = (agent.setup(None), Err(String::new()));
        Self { agent, setup, store: None, change: None, attempt, provider }.planned()
    }

    /// Makes the attempt that its set-up describes, with the provider that will run it.
    fn planned(mut self) -> Self {
        let planned = Attempt::new(&self.agent, self.setup.clone()).and_then(|attempt| {
            self.provider = attempt.first.agent.shared_provider()?;
            // A fallback that goes on in its conversation has its own model.
            self.setup.options = attempt.first.setup.options.clone();
            Ok(attempt)
        });
        Self { attempt: planned.map_err(|refusal| error_chain(&refusal)), ..self }
    }

    /// Has each work in a copy in `store`, and apply its edits.
    #[must_use]
    pub fn in_copy(mut self, store: Store) -> Self {
        self.setup.worktree = true;
        self.setup.apply = true;
        self.store = Some(store);
        self.planned()
    }

    /// The same agent under another set-up, whose overrides are laid over its own. A review needs
    /// [`find_change`](Self::find_change) next.
    ///
    /// # Errors
    ///
    /// If it asks for a copy, and the user has no state directory.
    pub fn with_setup(mut self, setup: Setup) -> Result<Self, Error> {
        if setup.worktree && self.store.is_none() {
            self.store = Some(Store::in_user_state()?);
        }
        Ok(Self { setup, change: None, ..self }.planned())
    }

    /// Its provider.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    /// Whether `name` is its provider or its fallback. A set-up may name either.
    pub fn has_provider(&self, name: &str) -> bool {
        let mut candidates = self.attempt.iter().flat_map(Attempt::candidates);
        self.provider.name() == name || candidates.any(|candidate| candidate.agent.name == name)
    }

    /// Its set-up.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The most that its agent or any fallback can do, if that is certain.
    pub fn sandbox(&self) -> Option<Sandbox> {
        self.attempt.as_ref().ok()?.sandbox()
    }

    /// Looks up what its set-up reviews. It is `None` if that is no review, or nothing has changed.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown.
    pub async fn find_change(&mut self, workspace: &Workspace) -> Result<Option<&Change>, Error> {
        if let Some(target) = self.setup.review.clone() {
            self.change = Change::find_among(workspace, target, &self.setup.review_paths).await?;
        }
        Ok(self.change.as_ref())
    }

    /// An order for `task` with this agent and this set-up, which any [`Host`](crate::Host) takes.
    pub fn order(&self, task: impl Into<String>, workspace: Workspace) -> Order {
        // The planned agent has the provider that is built already.
        let (agent, setup) = match &self.attempt {
            Ok(Attempt { first, .. }) => (
                first.agent.clone(),
                Setup { rights: self.setup.rights.clone(), ..first.setup.clone() },
            ),
            Err(_) => (self.agent.clone(), self.setup.clone()),
        };
        let preset = Preset { agent, setup, store: self.store.clone() };
        Order { preset: Some(Box::new(preset)), ..Order::new(task, workspace) }
    }

    /// Gives a run of `request` its number and its record.
    ///
    /// # Errors
    ///
    /// If the record cannot be written, or another run is continuing the same conversation.
    pub fn record(&self, records: &Records, request: &Request) -> Result<Recording, RecordError> {
        let attempt = self.attempt.clone().unwrap_or_else(|_| {
            let agent = self.agent.with(self.setup.overrides.clone().over(&self.agent.overrides));
            Attempt { first: Candidate { agent, setup: self.setup.clone() }, fallback: None }
        });
        records.begin(attempt.new_run(request))
    }

    /// The delegation of `request`, which comes from [`Setup::request`].
    pub fn delegation(&self, request: Request, recording: Option<Recording>) -> Delegation {
        let request = self.with_its_limits(request);
        let course = self.attempt.as_ref().map_err(String::clone).and_then(|attempt| {
            let course = attempt.course(request.clone(), self.store.as_ref(), self.change.clone());
            course.map_err(|error| error_chain(&error))
        });
        let mut delegation = match course {
            Ok(course) => Delegation::of(course),
            Err(reason) => {
                let mut refused = Delegation::new(Arc::clone(&self.provider), request);
                refused.refusal = Some(DelegationError::Unusable(reason));
                refused
            }
        };
        delegation.needs_change = self.setup.review.is_some();
        match recording {
            Some(recording) => delegation.recorded(recording),
            None => delegation,
        }
    }

    /// Gives the set-up's limits to a request that the caller has built alone.
    fn with_its_limits(&self, mut request: Request) -> Request {
        let options = &self.setup.options;
        if let (None, Some(limit)) = (request.timeout(), options.timeout) {
            request = request.with_timeout(limit.0);
        }
        if let (None, Some(limit)) = (request.idle_timeout(), options.idle_timeout) {
            request = request.with_idle_timeout(limit.0);
        }
        if let (None, Some(tokens)) = (request.token_budget(), options.token_budget) {
            request = request.with_token_budget(tokens.get());
        }
        if self.setup.read_only { request.read_only() } else { request }
    }
}
