//! From a set-up to its delegations, the same for a command, a server and a detached run.

use std::sync::Arc;

use subagent_core::{Provider, Request, Sandbox, Workspace};
use subagent_worktree::{Error, Store};

use crate::{
    Agent, AgentError, Change, Delegation, RecordError, Recorder, Recording, Records, Setup,
};

/// Makes the delegations of one [`Setup`]. Clones share the provider, and so its spares.
#[derive(Debug, Clone)]
pub struct Delegator {
    provider: Arc<dyn Provider>,
    /// Knows the credentials to mask.
    agent: Option<Agent>,
    setup: Setup,
    /// It is there whenever the set-up asks for a copy.
    store: Option<Store>,
    change: Option<Change>,
}

impl Delegator {
    /// Plain delegations to a provider that no profile describes.
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        let setup = Setup { provider: provider.name().to_owned(), ..Setup::default() };
        Self { provider, agent: None, setup, store: None, change: None }
    }

    /// Plain delegations to the provider of `agent`.
    ///
    /// # Errors
    ///
    /// If one of its settings is not acceptable.
    pub fn of(agent: Agent) -> Result<Self, AgentError> {
        let plain = Self::new(agent.provider()?);
        Ok(Self { agent: Some(agent), ..plain })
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
    pub fn with_setup(mut self, setup: Setup) -> Result<Self, Error> {
        if setup.worktree && self.store.is_none() {
            self.store = Some(Store::in_user_state()?);
        }
        Ok(Self { setup, change: None, ..self })
    }

    /// Its provider.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    /// Its set-up.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The most that its agent can do, if that is certain.
    pub fn sandbox(&self) -> Option<Sandbox> {
        if self.setup.read_only { Some(Sandbox::ReadOnly) } else { self.provider.sandbox() }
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
        if let Some(change) = &self.change {
            delegation = delegation.reviewing(change.clone());
        }
        if let Some(recording) = recording {
            delegation = delegation.recorded(recording);
        }
        delegation
    }
}
