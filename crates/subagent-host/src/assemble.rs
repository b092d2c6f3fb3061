//! Turning a planned attempt into a course that can be run, and into its record.

use subagent_core::Request;
use subagent_worktree::Store;

use crate::checks::Checks;
use crate::course::{Course, Fallback, Isolation, Leg, Terms};
use crate::kinds::AgentError;
use crate::plan::{Attempt, Candidate};
use crate::records::NewRun;
use crate::review::Change;
use crate::rights::Approvals;

impl Attempt {
    /// Its course for `request`, which has the options of its first provider. Any copy is made in
    /// `store`. This builds the providers, and starts nothing.
    pub(crate) fn course(
        &self,
        mut request: Request,
        store: Option<&Store>,
        review: Option<Change>,
    ) -> Result<Course, AgentError> {
        let Candidate { agent, setup } = &self.first;
        let mut fallback = None;
        if let Some(planned) = &self.fallback {
            request = request.with_shared_budget();
            let second = planned.candidate.as_ref().map_err(String::clone);
            let leg = second.and_then(|second| second.taking_over(&request));
            fallback = Some(Fallback { name: planned.name.clone(), leg });
        }
        let isolation = store.filter(|_| setup.worktree).map(|store| Isolation {
            store: store.clone(),
            apply: setup.apply,
            patch: setup.patch.clone(),
            copy: setup.copy.clone(),
            checks: Checks::of(&setup.options, Some(agent)),
            names_its_patch: setup.tool.is_none(),
        });
        Ok(Course {
            first: Leg {
                provider: agent.shared_provider()?,
                request,
                can_ask: self.first.can_ask(),
            },
            fallback,
            terms: Terms { isolation, review, entrant: None },
        })
    }

    /// The description of this attempt with which its record is begun.
    pub(crate) fn new_run(&self, request: &Request) -> NewRun {
        NewRun {
            task: request.task().to_vec(),
            workspace: request.workspace().clone(),
            setup: self.first.setup.clone(),
            fallback: self.second().map(|second| second.setup.clone()),
            secrets: self.secrets(),
        }
    }
}

impl Candidate {
    /// The leg of a fallback: the first provider's request, with its own model and switches.
    fn taking_over(&self, first: &Request) -> Result<Leg, String> {
        let provider = self.agent.shared_provider().map_err(|error| error.to_string())?;
        let own = self.setup.options.kept_by_a_fallback();
        let request = own.apply_to(first.clone().with_default_model());
        Ok(Leg { provider, request, can_ask: self.can_ask() })
    }

    fn can_ask(&self) -> bool {
        self.rights().approvals != Approvals::Nobody
    }
}
