//! The set-up for continuing a recorded run.

use std::ffi::OsString;

use subagent_core::Sandbox;

use super::{Record, RecordError, RunState, Summary, disk};
use crate::{Ending, Overrides, Setup};

impl Record {
    /// The set-up of a reply: this run's own, in its conversation and its copy.
    ///
    /// A record has only the names of the variables that were given to the agent. Each value comes
    /// from `env`, or else from this process.
    ///
    /// # Errors
    ///
    /// If the run is not over or was not kept, or a variable's value cannot be found.
    pub fn reply(&self, mut env: Vec<(String, OsString)>) -> Result<Setup, RecordError> {
        let run = self.summary().run;
        let refusal = |reason: &str| RecordError::NoReply(run, reason.to_owned());
        let mut asked = self.asked()?;
        let mut setup = self.setup()?;
        if setup.provider != self.summary().provider {
            // A fallback has answered. The variables, the keys and the model were the first provider's.
            setup.read_only |= setup.overrides.names_a_mode() && self.was_read_only();
            (setup.overrides, asked.variables) = (Overrides::default(), Vec::new());
            (setup.options.model, setup.options.effort) = (None, None);
            setup.provider.clone_from(&self.summary().provider);
        }
        let mut setup = self.continued_by(setup)?;
        if serde_json::to_string(&setup.overrides).is_ok_and(|json| json.contains("[masked]")) {
            return Err(refusal("its settings held a credential, which the record does not keep"));
        }

        let mut missing = Vec::new();
        for variable in asked.variables {
            if env.iter().any(|(name, _)| *name == variable.name) {
                continue;
            }
            match std::env::var_os(&variable.name).filter(|_| !variable.replaced_the_hosts) {
                Some(value) => env.push((variable.name, value)),
                None => missing.push(variable.name),
            }
        }
        if !missing.is_empty() {
            let names = missing.join(", ");
            return Err(refusal(&format!(
                "no value is kept for {names}; give that again with `--env`"
            )));
        }
        setup.overrides.env = env;
        (setup.patch, setup.tool, setup.label) = (None, None, None);
        Ok(setup)
    }

    /// A run that has no result is taken for read-only, so that a reply is never wider than it was.
    fn was_read_only(&self) -> bool {
        let ending = disk::read_json::<Ending>(&self.folder.join(disk::ENDING));
        ending.ok().is_none_or(|ending| ending.result.sandbox == Some(Sandbox::ReadOnly))
    }

    /// `setup` in this run's conversation and its copy.
    ///
    /// # Errors
    ///
    /// If the run is not over or was not kept, or had another provider or isolation than `setup`.
    pub fn continued_by(&self, mut setup: Setup) -> Result<Setup, RecordError> {
        let Summary { run, provider, conversation, copy, .. } = self.summary();
        let refusal = |reason: &str| Err(RecordError::NoReply(*run, reason.to_owned()));
        if self.state() == RunState::Running {
            return Err(RecordError::Running(*run));
        } else if conversation.is_none() {
            return refusal("its conversation was not kept; see `--keep`");
        } else if *provider != setup.provider || copy.is_some() != setup.worktree {
            return refusal("it had another provider or isolation");
        } else if copy.as_ref().is_some_and(|id| !self.records.store.has_copy(id)) {
            return refusal("its copy is gone; its saved edits can still be applied");
        }
        (setup.options.attempts, setup.review, setup.fail_on) = (None, None, None);
        (setup.resume, setup.copy, setup.reply_to) =
            (conversation.clone(), copy.clone(), Some(*run));
        Ok(setup)
    }
}
