//! From a set-up to its delegations, the same for a command, a server and a detached run.

use std::sync::Arc;

use subagent_core::{Provider, Request, Sandbox, Workspace};
use subagent_worktree::{Error, Store};

use crate::records::Recorder;
use crate::{
    Agent, AgentError, Change, Delegation, Options, Overrides, RecordError, Recording, Records,
    Setup,
};

/// Makes the delegations of one [`Setup`]. Clones share the provider, and so its spares.
#[derive(Debug, Clone)]
pub struct Delegator {
    provider: Arc<dyn Provider>,
    /// Knows the credentials to mask.
    agent: Option<Agent>,
    fallback: Option<Fallback>,
    setup: Setup,
    /// It is there whenever the set-up asks for a copy.
    store: Option<Store>,
    change: Option<Change>,
}

/// The provider that takes over when an agent is out of reach.
#[derive(Debug, Clone)]
struct Fallback {
    provider: Arc<dyn Provider>,
    /// Those of its own options that it keeps.
    options: Options,
    /// Whether the host has asked for a read-only run, in place of the profile's mode.
    read_only: bool,
}

impl Fallback {
    /// The fallback of `agent`, unless it may do more than the host has allowed `first`.
    fn of(agent: &Agent, first: &dyn Provider) -> Result<Option<Self>, AgentError> {
        let Some(second) = &agent.fallback else { return Ok(None) };
        // The host's variables and keys are meant for the first.
        let Overrides { dispose_grace, single_run, stderr, on_install, .. } =
            agent.overrides.clone();
        let overrides =
            Overrides { dispose_grace, single_run, stderr, on_install, ..Overrides::default() };
        let provider = second.with_overrides(overrides)?.provider()?;
        let Options { model, effort, shell, web_search, subagents, .. } = second.options.clone();
        let options = Options { model, effort, shell, web_search, subagents, ..Options::default() };

        let has_mode = agent.overrides.names_a_mode();
        let read_only = has_mode && first.sandbox() == Some(Sandbox::ReadOnly);
        let is_wider = widest(first.sandbox(), provider.sandbox()) != first.sandbox()
            || provider.sandbox() == Some(Sandbox::FullAccess);
        let is_allowed =
            !has_mode || read_only || !is_wider || first.sandbox() == Some(Sandbox::FullAccess);
        Ok(is_allowed.then_some(Self { provider, options, read_only }))
    }
}

/// The most that either of two agents can do, if that is certain.
fn widest(one: Option<Sandbox>, other: Option<Sandbox>) -> Option<Sandbox> {
    let both = [one?, other?];
    [Sandbox::FullAccess, Sandbox::WorkspaceWrite, Sandbox::ReadOnly]
        .into_iter()
        .find(|sandbox| both.contains(sandbox))
}

impl Delegator {
    /// Plain delegations to a provider that no profile describes.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        let setup = Setup { provider: provider.name().to_owned(), ..Setup::default() };
        Self { provider, agent: None, fallback: None, setup, store: None, change: None }
    }

    /// Plain delegations to the provider of `agent`.
    ///
    /// # Errors
    ///
    /// If one of its settings is not acceptable.
    pub fn of(agent: Agent) -> Result<Self, AgentError> {
        let plain = Self::new(agent.provider()?);
        Ok(Self { fallback: Fallback::of(&agent, &*plain.provider)?, agent: Some(agent), ..plain })
    }

    /// Has each work in a copy in `store`, and apply its edits.
    #[must_use]
    pub fn in_copy(mut self, store: Store) -> Self {
        (self.setup.worktree, self.setup.apply, self.store) = (true, true, Some(store));
        self
    }

    /// The same provider under another set-up. A review needs [`find_change`](Self::find_change) next.
    ///
    /// # Errors
    ///
    /// If it asks for a copy, and the user has no state directory.
    pub fn with_setup(mut self, mut setup: Setup) -> Result<Self, Error> {
        if setup.worktree && self.store.is_none() {
            self.store = Some(Store::in_user_state()?);
        }
        if let Some(second) =
            self.fallback.take_if(|second| second.provider.name() == setup.provider)
        {
            // The fallback has answered, and this goes on in its conversation.
            (setup.options.model, setup.options.effort) = (None, None);
            setup.options = second.options.over(&setup.options);
            setup.read_only |= second.read_only;
            self.provider = second.provider;
        }
        Ok(Self { setup, change: None, ..self })
    }

    /// Its provider.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    /// Whether `name` is its provider or its fallback. A set-up may name either.
    pub fn has_provider(&self, name: &str) -> bool {
        self.provider.name() == name
            || self.fallback.iter().any(|second| second.provider.name() == name)
    }

    /// Its set-up.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The most that its agent or any fallback can do, if that is certain.
    pub fn sandbox(&self) -> Option<Sandbox> {
        match &self.fallback {
            _ if self.setup.read_only => Some(Sandbox::ReadOnly),
            Some(second) if !second.read_only => {
                widest(self.provider.sandbox(), second.provider.sandbox())
            }
            _ => self.provider.sandbox(),
        }
    }

    /// Looks up what its set-up reviews. It is `None` if that is no review, or nothing has changed.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown.
    pub async fn find_change(&mut self, workspace: &Workspace) -> Result<Option<&Change>, Error> {
        if let Some(target) = self.setup.review.clone() {
            self.change = Change::find(workspace, target).await?;
        }
        Ok(self.change.as_ref())
    }

    /// Gives a run of `request` its number and its record.
    ///
    /// # Errors
    ///
    /// If the record cannot be written, or another run is continuing the same conversation.
    pub fn record(&self, records: &Records, request: &Request) -> Result<Recording, RecordError> {
        Recorder::new(records.clone(), self.setup.clone(), self.agent.as_ref()).begin(request)
    }

    /// The delegation of `request`, which comes from [`Setup::request`].
    pub fn delegation(&self, request: Request, recording: Option<Recording>) -> Delegation {
        let mut delegation = Delegation::new(Arc::clone(&self.provider), request);
        if let Some(store) = self.store.clone().filter(|_| self.setup.worktree) {
            delegation = delegation.in_copy(self.setup.isolation(store, self.agent.as_ref()));
        }
        if let Some(Fallback { provider, options, read_only }) = self.fallback.clone() {
            delegation = delegation.with_fallback(provider, move |request| {
                options.apply_to(if read_only { request.read_only() } else { request })
            });
        }
        if let Some(change) = &self.change {
            delegation = delegation.reviewing(change.clone());
        }
        if let Some(recording) = recording {
            delegation = delegation.recorded(recording);
        }
        delegation
    }
}
