//! Finding the run that the command line names.

use anyhow::{Context, bail, ensure};
use subagent_core::StopReason;
use subagent_host::{Host, Job, Profile, Record, Records, Retention, RunState};
use subagent_worktree::{Changes, Store};

use crate::args::RunRef;
use crate::settings;

/// The user's records.
pub(crate) fn records() -> anyhow::Result<Records> {
    Ok(Records::new(Store::in_user_state()?, Retention::default()))
}

impl RunRef {
    /// The number that was given as `7`, `job-7` or `last`, which among attempts is any winner. It is
    /// `None` for the id of some edits.
    pub(crate) fn number(&self) -> anyhow::Result<Option<u64>> {
        if self.run != "last" {
            return Ok(self.run.trim_start_matches("job-").parse().ok());
        }
        let records = records()?;
        let latest = records.list(Some(&self.place.workspace()?)).next();
        let latest = latest
            .context("this workspace has no recorded run; give another's by its number")??;
        let mut attempts = latest.summary().attempts.iter().flat_map(|&run| records.open(run));
        let winner = attempts.find(|attempt| attempt.summary().has_won);
        Ok(Some(winner.as_ref().unwrap_or(&latest).summary().run))
    }

    /// The record of that one run, also if it is an attempt.
    pub(crate) fn record(&self) -> anyhow::Result<Record> {
        let unknown = || format!("{:?} is no run; give its number, or `last`", self.run);
        Ok(records()?.open(self.number()?.with_context(unknown)?)?)
    }

    /// The number of the job. If `last` is an attempt, it means all of them while one is at work.
    fn job_number(&self) -> anyhow::Result<u64> {
        let (record, records) = (self.record()?, records()?);
        let mut attempts = Vec::new();
        // Without a check no attempt wins.
        if self.run == "last" && record.setup().is_ok_and(|setup| setup.options.has_a_check()) {
            attempts.extend(record.summary().attempts.iter().flat_map(|&run| records.open(run)));
        }
        let is_at_work = attempts.iter().any(|attempt| attempt.state() == RunState::Running);
        let meant = attempts.first().filter(|_| is_at_work);
        Ok(meant.unwrap_or(&record).summary().run)
    }

    /// Looks the job up, in a host that is used only to read records.
    pub(crate) fn job(&self) -> anyhow::Result<Job> {
        Ok(Host::default().with_records(records()?).job(self.job_number()?)?)
    }

    /// The job of exactly that run. `last` is one attempt here, and not all of them.
    pub(crate) fn attempt(&self) -> anyhow::Result<Job> {
        Ok(Host::default().with_records(records()?).job(self.record()?.summary().run)?)
    }

    /// The profile that the run was made under, as it is today.
    pub(crate) fn profile(&self) -> anyhow::Result<Profile> {
        Ok(Profile::load(self.job()?.setup()?.profile.as_deref())?)
    }

    /// A host that can put the values of its profile back into what the run's record has masked. A
    /// profile that is gone is no obstacle.
    pub(crate) fn host(&self) -> anyhow::Result<Host> {
        Ok(match self.profile() {
            Ok(profile) => settings::host(profile, false),
            Err(_) => Host::default().with_records(records()?),
        })
    }

    /// The run's edits, and the name to call them by. Those of a run without a record are named by
    /// their id.
    pub(crate) async fn edits(&self) -> anyhow::Result<(Option<Changes>, String)> {
        if self.number()?.is_none() {
            return Ok((Some(records()?.store().open(&self.run)?), self.run.clone()));
        }
        let record = self.job()?.record().await?.context("that run has no record")?;
        let run = record.summary().run;
        if record.summary().edits.is_none() {
            bail!("run {run} did not work in a copy, so it has no saved edits");
        }
        Ok((record.collect_edits().await?, run.to_string()))
    }

    /// Fails if `last` is an attempt that did not complete, whose edits the user can hardly mean.
    pub(crate) async fn refuse_a_guess(&self) -> anyhow::Result<()> {
        if self.run != "last" {
            return Ok(());
        }
        let record = self.job()?.record().await?.context("that run has no record")?;
        let is_attempt = !record.summary().attempts.is_empty()
            || record.setup().is_ok_and(|setup| setup.options.several_attempts().is_some());
        ensure!(
            !is_attempt || record.state() == RunState::Ended(StopReason::Completed),
            "run {} is the latest, but it is an attempt that did not complete; give a number from \
             `subagent list`",
            record.summary().run
        );
        Ok(())
    }

    /// `changes` for the worktree that `-C` names. Without that flag, they stay with their own.
    pub(crate) async fn in_its_place(&self, changes: Changes) -> anyhow::Result<Changes> {
        if !self.place.is_named() {
            return Ok(changes);
        }
        Ok(changes.for_workspace(&self.place.workspace()?).await?)
    }

    /// The job in `host`.
    pub(crate) fn job_in(&self, host: &Host) -> anyhow::Result<Job> {
        Ok(host.job(self.job_number()?)?)
    }
}
