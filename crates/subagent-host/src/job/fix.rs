//! The order that fixes what a review has found.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use subagent_core::{Finding, Workspace};

use super::Job;
use crate::error::{HostError, refuse};
use crate::order::Order;

const BRIEF: &str = "Fix these findings of a code review, and change nothing else. Their paths are \
    from the repository's root, and their lines may have moved. If one is mistaken, leave the code and say why. \
    `[masked]` stands for a value that is withheld; never write that word in its place.";
/// How much of a file is searched for the lines of a finding. A review reads no more.
const MAX_FILE_BYTES: u64 = 16 << 20;

impl Job {
    /// The order to fix the findings of this review that have these `numbers`, or all of them.
    ///
    /// It is a new run of the provider that was asked for the review, in a copy, in the mode `workspace-write`. It works in
    /// `workspace`, by default the review's, and that is also where any check runs.
    ///
    /// # Errors
    ///
    /// If the job is still at work, has no findings, or has none of such a number, and if one lies
    /// outside the workspace.
    pub async fn fix(
        &self,
        numbers: &[u32],
        workspace: Option<Workspace>,
    ) -> Result<Order, HostError> {
        self.settle().await?;
        let result = self.ending().await?.result;
        let Some(review) = result.review else {
            return refuse("that run is no review, or its answer could not be read as findings");
        };
        let mut findings = review.findings;
        if findings.is_empty() {
            return refuse("that review has no findings");
        }
        if let Some(&number) =
            numbers.iter().find(|&&it| !findings.iter().any(|found| found.number == it))
        {
            return Err(HostError::NoSuchFinding { number, count: findings.len() });
        }
        findings.retain(|finding| numbers.is_empty() || numbers.contains(&finding.number));

        let workspace = workspace.map_or_else(|| self.workspace(), Ok)?;
        let root = workspace.checkout().unwrap_or(workspace.path()).to_owned();
        // An agent can write only in its workspace.
        let mut paths = findings.iter().filter_map(|finding| finding.path.as_ref());
        if !paths.all(|path| root.join(path).starts_with(workspace.path())) {
            return refuse(
                "a finding lies outside this workspace; fix it from the repository's root",
            );
        }

        let task: String = findings.iter().map(|finding| format!("\n\n{finding:#}")).collect();
        let mut order = Order::new(format!("{BRIEF}{task}"), workspace);
        order.providers = vec![self.setup()?.provider];
        order.overrides.permission_mode = Some("workspace-write".to_owned());
        order.worktree = true;
        order.label = self.number().map(|run| format!("fix of run {run}"));
        for finding in findings.iter().filter(|finding| !has_its_lines(&root, finding)) {
            order.warnings.push(format!(
                "warning: this checkout lacks the lines of finding {}, so a fix and a check here may \
                 miss it; is the reviewed change on another branch?",
                finding.number
            ));
        }
        Ok(order)
    }
}

/// Whether the checkout at `root` has the lines that `finding` quotes, anywhere in its file.
fn has_its_lines(root: &Path, finding: &Finding) -> bool {
    let mut bytes = Vec::new();
    let file = finding.path.as_ref().map(|path| root.join(path)).filter(|file| file.is_file());
    if let Some(Ok(file)) = file.map(File::open) {
        // What cannot be read counts as missing.
        _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut quoted = finding.excerpt.iter().filter(|line| !line.contains("[masked]"));
    quoted.all(|line| text.contains(line))
}
