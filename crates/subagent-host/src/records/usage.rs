//! What the recorded runs have used.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use subagent_core::{Usage, Workspace};

use super::{RecordError, Records, disk};

/// The runs of one provider and model, and their sum.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageTotal {
    /// The provider's name. A run that fell back counts for the one that answered.
    pub provider: String,
    /// The model, if the agent or the caller named it.
    pub model: Option<String>,
    /// How many runs there are.
    pub runs: u64,
    /// How many of them reported their tokens.
    pub runs_with_tokens: u64,
    /// How many of them reported their cost.
    pub runs_with_cost: u64,
    /// Their tokens, and the cost as far as it was reported.
    #[serde(flatten)]
    pub usage: Usage,
}

impl Records {
    /// Sums the runs that [`list`](Self::list) gives, or those that began `within` that time. Gives the
    /// errors of the records that could not be counted too.
    pub fn usage(
        &self,
        workspace: Option<&Workspace>,
        within: Option<Duration>,
    ) -> (Vec<UsageTotal>, Vec<RecordError>) {
        let (mut totals, mut errors, now) = (BTreeMap::new(), Vec::new(), disk::now());
        for record in self.list(workspace) {
            let Ok(record) = record.map_err(|error| errors.push(error)) else { continue };
            let summary = record.summary();
            let age = Duration::from_millis(now.saturating_sub(summary.started_at));
            if within.is_some_and(|limit| age > limit) {
                continue;
            }
            let (provider, model) = (summary.provider.clone(), summary.model.clone());
            let total = totals.entry((provider.clone(), model.clone()));
            let total = total.or_insert(UsageTotal { provider, model, ..UsageTotal::default() });
            total.runs += 1;
            if let Some(usage) = summary.usage {
                total.runs_with_tokens += 1;
                total.runs_with_cost += u64::from(usage.cost.is_some());
                total.usage += usage;
            }
        }
        (totals.into_values().collect(), errors)
    }
}
