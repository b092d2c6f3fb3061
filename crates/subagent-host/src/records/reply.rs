//! The set-up for continuing a recorded run.

use std::ffi::OsString;

use super::{Record, RecordError, RunState, disk};
use crate::ending::Ending;
use crate::kinds::Overrides;
use crate::profile::Profile;
use crate::secrets::Secrets;
use crate::setup::{Setup, Thread};

impl Record {
    /// The set-up of a reply: this run's own, in its conversation and its copy.
    ///
    /// A record has only the names of the variables that were given to the agent. Each value comes
    /// from `env`, or else from this process.
    ///
    /// # Errors
    ///
    /// If the run is not over or was not kept, or a variable's value cannot be found.
    pub fn reply(&self, env: Vec<(String, OsString)>) -> Result<Setup, RecordError> {
        let thread = self.thread()?;
        let profile = Profile::load(self.setup()?.profile.as_deref());
        let known = profile.map(|profile| profile.secrets()).unwrap_or_default();
        let setup = self.replay(&Overrides { env, ..Overrides::default() }, &known)?;
        Ok(setup.for_a_reply().continuing(&thread))
    }

    /// `setup` in this run's conversation and its copy.
    ///
    /// # Errors
    ///
    /// If the run is not over or was not kept, or had another provider or isolation than `setup`.
    pub fn continued_by(&self, setup: Setup) -> Result<Setup, RecordError> {
        let thread = self.thread()?;
        if !thread.fits(&setup) {
            return Err(self.no_reply("it had another provider or isolation"));
        }
        Ok(setup.continuing(&thread))
    }

    /// The conversation and the copy that a reply would go on in.
    pub(crate) fn thread(&self) -> Result<Thread, RecordError> {
        let summary = self.summary();
        if self.state() == RunState::Running {
            return Err(RecordError::Running(summary.run));
        }
        let Some(conversation) = summary.conversation.clone() else {
            return Err(self.no_reply("its conversation was not kept; see `--keep`"));
        };
        if summary.copy.as_ref().is_some_and(|id| !self.records.store.has_copy(id)) {
            return Err(self.no_reply("its copy is gone; its saved edits can still be applied"));
        }
        Ok(Thread {
            run: Some(summary.run),
            provider: summary.provider.clone(),
            conversation,
            copy: summary.copy.clone(),
        })
    }

    /// The exact set-up of the provider that answered, with the values of `given` and `known`.
    pub(crate) fn replay(&self, given: &Overrides, known: &Secrets) -> Result<Setup, RecordError> {
        let ending = disk::read_json::<Ending>(&self.folder.join(disk::ENDING));
        let sandbox = ending.ok().and_then(|ending| ending.result.sandbox);
        let setup = self.asked()?.replay(&self.summary().provider, sandbox, given, known);
        setup.map_err(|reason| self.no_reply(&reason))
    }

    fn no_reply(&self, reason: &str) -> RecordError {
        RecordError::NoReply(self.summary().run, reason.to_owned())
    }
}
