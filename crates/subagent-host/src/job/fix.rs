//! The order that fixes what a review has found.

use subagent_core::{Finding, Workspace};

use super::Job;
use crate::error::{HostError, refuse};
use crate::order::Order;

const BRIEF: &str = "Fix these findings of a code review, and change nothing else. Their paths are \
    from the repository's root, and their lines may have moved. If one is mistaken, leave the code and say why.";

impl Job {
    /// The order to fix the findings of this review that have these `numbers`, or all of them.
    ///
    /// It is a new run of the reviewer's provider, in a copy, in the mode `workspace-write`. It works in
    /// the review's workspace, or at the repository's root if a finding lies outside that.
    ///
    /// # Errors
    ///
    /// If the job is still at work, has no findings, or has none of such a number.
    pub async fn fix(&self, numbers: &[u32]) -> Result<Order, HostError> {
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

        let task: String = findings.iter().map(|finding| format!("\n\n{finding:#}")).collect();
        let mut order =
            Order::new(format!("{BRIEF}{task}"), reaching(&findings, self.workspace()?));
        order.providers = vec![self.summary().provider.clone()];
        order.overrides.permission_mode = Some("workspace-write".to_owned());
        order.worktree = true;
        order.label = self.number().map(|run| format!("fix of run {run}"));
        Ok(order)
    }
}

/// A workspace from which an agent can write the files of all `findings`.
fn reaching(findings: &[Finding], workspace: Workspace) -> Workspace {
    let Some(root) = workspace.checkout() else { return workspace };
    let mut paths = findings.iter().filter_map(|finding| finding.path.as_ref());
    if paths.all(|path| root.join(path).starts_with(workspace.path())) {
        return workspace;
    }
    Workspace::open(root).unwrap_or(workspace)
}
