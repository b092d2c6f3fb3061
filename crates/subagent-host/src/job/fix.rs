//! The order that fixes what a review has found.

use subagent_core::{Finding, Workspace};

use super::Job;
use crate::error::{HostError, refuse};
use crate::order::Order;

const BRIEF: &str = "Fix these findings of a code review, and change nothing else. Their paths are \
    from the repository's root, and their lines may have moved. If one is mistaken, leave the code and say why. \
    `[masked]` stands for a value that is withheld; never write that word in its place.";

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
        if !holds_all(&workspace, &findings) {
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
        Ok(order)
    }
}

/// Whether an agent in `workspace` can write the files of all `findings`.
fn holds_all(workspace: &Workspace, findings: &[Finding]) -> bool {
    let root = workspace.checkout().unwrap_or(workspace.path());
    let mut paths = findings.iter().filter_map(|finding| finding.path.as_ref());
    paths.all(|path| root.join(path).starts_with(workspace.path()))
}
