//! What can be done with the edits of a job.

use subagent_core::{CancellationToken, RequestError};
use subagent_worktree::{Changes, Commit, ErrorKind, Preview, Standing};

use super::Job;
use crate::error::HostError;
use crate::records::{Record, RunState, Summary};

/// The most characters of a commit's first line, and of each task in its body.
const SUBJECT_CHARACTERS: usize = 72;
const TASK_CHARACTERS: usize = 2000;

impl Job {
    /// Its edits, if it worked in a copy and changed anything.
    ///
    /// # Errors
    ///
    /// If it is still at work, or they cannot be read.
    pub async fn edits(&self) -> Result<Option<Changes>, HostError> {
        let Some(live) = self.live() else {
            let Some(record) = self.record().await? else { return Ok(None) };
            return Ok(record.collect_edits().await?);
        };
        self.settle().await?;
        let (Some(edits), Some(store)) = (live.end().await.ending.edits, &live.store) else {
            return Ok(None);
        };
        match store.open(&edits.id) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            changes => Ok(Some(changes?)),
        }
    }

    /// The edits so far of the run of this job's own number, while that works in a copy.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read.
    pub async fn preview(&self) -> Result<Option<Preview>, HostError> {
        let (Some(records), Some(run)) = (&self.records, self.number()) else { return Ok(None) };
        let record = records.open(run)?;
        match &record.summary().edits {
            Some(id) if record.state() == RunState::Running && !record.has_answered() => {
                Ok(records.store().preview(id).await?)
            }
            _ => Ok(None),
        }
    }

    /// What its own check says of applying its edits now.
    ///
    /// # Errors
    ///
    /// As for [`edits`](Self::edits), and if the checkout cannot be read.
    pub async fn standing(&self) -> Result<Standing, HostError> {
        let Some(changes) = self.edits().await? else { return Ok(Standing::Unchecked) };
        let standing = changes.standing().await?;
        if standing != Standing::Unchecked || !self.setup()?.options.has_a_check() {
            return Ok(standing);
        }
        // The check was never reached, or ran in the agent's copy, as that of an earlier release did.
        let has_failed = self.ending().await?.checks.last().is_some_and(|round| !round.passed);
        Ok(if has_failed { Standing::Failed } else { Standing::Outdated })
    }

    /// Waits for its end, and merges its edits into the checkout, all or nothing. That is the
    /// operator's decision, so it is done however the job ended: see [`is_fit_to_apply`](crate::Ending::is_fit_to_apply).
    /// Gives what its own check says of the result.
    ///
    /// # Errors
    ///
    /// If it has no edits, or they conflict with the checkout.
    pub async fn apply(&self) -> Result<Standing, HostError> {
        let (changes, never) = (self.edits_at_its_end().await?, CancellationToken::new());
        match changes.apply_with_standing(&[], changes.checkout(), &never).await? {
            // Its record may still know of a check.
            (_, Standing::Unchecked) => Ok(self.standing().await.unwrap_or(Standing::Outdated)),
            (_, standing) => Ok(standing),
        }
    }

    /// Waits for its end, and takes its edits back out of the checkout.
    ///
    /// # Errors
    ///
    /// If they are not applied, or conflict with what has changed since.
    pub async fn undo(&self) -> Result<(), HostError> {
        Ok(self.edits_at_its_end().await?.undo(&CancellationToken::new()).await?)
    }

    /// Waits for its end, and [commits](Changes::commit) its edits on the new `branch`. By default
    /// the message is made of the tasks of its conversation.
    ///
    /// # Errors
    ///
    /// If it has no edits, the branch exists, or they cannot be parted from uncommitted work.
    pub async fn commit(&self, branch: &str, message: Option<&str>) -> Result<Commit, HostError> {
        let changes = self.edits_at_its_end().await?;
        let message = match message {
            Some(message) => message.to_owned(),
            None => commit_message(&self.tasks().await?),
        };
        Ok(changes.commit(branch, &message).await?)
    }

    /// The tasks that have led to it, the first one first. They are masked, as a commit is published.
    async fn tasks(&self) -> Result<Vec<String>, HostError> {
        let (Some(record), Some(records)) = (self.record().await?, &self.records) else {
            return Ok(vec![self.summary().title.clone()]);
        };
        let earlier = |record: &Record| {
            let Summary { run, reply_to, .. } = record.summary();
            records.open(reply_to.filter(|earlier| earlier < run)?).ok()
        };
        let mut tasks = Vec::new();
        for record in std::iter::successors(Some(record), earlier) {
            tasks.extend(record.task()?.into_iter().next());
        }
        tasks.reverse();
        Ok(tasks)
    }

    async fn edits_at_its_end(&self) -> Result<Changes, HostError> {
        self.wait().await?;
        let edits = self.edits().await?.filter(|changes| !changes.is_empty());
        edits.ok_or(RequestError::Invalid("that job has no edits").into())
    }
}

/// The start of the first task as the subject, and all that this leaves out as the body.
fn commit_message(tasks: &[String]) -> String {
    let mut paragraphs: Vec<_> =
        tasks.iter().map(|task| cut(task.trim(), TASK_CHARACTERS)).collect();
    let first = paragraphs.first().cloned().unwrap_or_default();
    let subject = cut(first.lines().next().unwrap_or_default().trim_end(), SUBJECT_CHARACTERS);
    match first.strip_prefix(&subject) {
        Some(rest) if !paragraphs.is_empty() => paragraphs[0] = rest.trim().to_owned(),
        _ => {}
    }
    paragraphs.insert(0, subject);
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n\n")
}

/// `text`, or as many of its words as fit into `limit` characters with three dots.
fn cut(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit {
        return text.to_owned();
    }
    let start: String = text.chars().take(limit - 3).collect();
    format!("{}...", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_has_a_short_subject_and_loses_nothing() {
        let long = "word ".repeat(20);
        let cut = format!("{}...\n\n{}", long[..65].trim(), long.trim());
        for (tasks, message) in [
            (&["Fix it"][..], "Fix it"),
            (&["\nFix it\r\nWith care.\n", "Add a test"], "Fix it\n\nWith care.\n\nAdd a test"),
            (&[&long], &cut),
        ] {
            let tasks: Vec<_> = tasks.iter().map(ToString::to_string).collect();
            assert_eq!(super::commit_message(&tasks), message);
        }
    }
}
