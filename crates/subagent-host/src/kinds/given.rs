//! A provider that an embedder has built, in the place of a row of the profile.

use std::sync::Arc;

use subagent_core::session::async_trait;
use subagent_core::{Provider, Request, Sandbox};

use super::{AgentError, Kind, Launch, Overrides, RowEnv};
use crate::Check;
use crate::rights::{Approvals, Rights, Writing};

pub(crate) struct Given(pub(crate) Arc<dyn Provider>);

#[async_trait]
impl Kind for Given {
    fn build(&self, _: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError> {
        Ok(Arc::clone(&self.0))
    }

    fn keys(&self) -> Option<serde_json::Value> {
        None
    }

    fn rights(&self, overrides: &Overrides, _: &RowEnv) -> Result<Rights, AgentError> {
        if !overrides.is_empty() {
            let problem = "a provider that is built already takes no mode, key or variable";
            return Err(AgentError::Settings(problem.into()));
        }
        Ok(match self.0.sandbox() {
            Some(Sandbox::ReadOnly) => Rights::default(),
            Some(Sandbox::WorkspaceWrite) => Rights::new(Writing::Workspace, Approvals::Nobody),
            Some(Sandbox::FullAccess) => Rights::new(Writing::Anywhere, Approvals::Nobody),
            _ => Rights::new(Writing::Uncertain, Approvals::Automatic),
        })
    }

    fn arguments(&self, _: &Launch<'_>) -> Vec<String> {
        Vec::new()
    }

    async fn check(&self, _: &Launch<'_>, _: &Request) -> Result<Vec<Check>, AgentError> {
        Ok(Vec::new())
    }
}
