//! Holding an order to a tool of the profile, whose rights it may only narrow.

use subagent_core::{Capability, RequestError};

use super::{Attempt, Candidate};
use crate::error::{HostError, refuse};
use crate::options::Options;
use crate::setup::Setup;

/// Fails if one of `attempts` could do anything that the tool's own attempt cannot.
pub(super) fn refuse_more_than(tool: &Attempt, attempts: &[Attempt]) -> Result<(), HostError> {
    for attempt in attempts {
        // Variables and keys can name programs to run.
        let mut overrides = attempt.first.setup.overrides.clone();
        overrides.permission_mode = None;
        if !overrides.is_empty() {
            return refuse(
                "this server's tool takes no variable, folder, network or setting of the agent's",
            );
        }
        for candidate in attempt.candidates() {
            let own = tool.candidates().find(|own| own.agent.name == candidate.agent.name);
            let Some(own) = own else { return refuse("this server's tool has another provider") };
            if !candidate.setup.mcp_servers.is_empty() {
                return Err(RequestError::Unsupported(Capability::McpServers).into());
            } else if !is_no_wider(candidate, own) {
                return refuse("that would let the agent do more than this server's tool allows");
            } else if !is_limited_alike(&candidate.setup.options, &own.setup.options) {
                return refuse("that is a higher limit than this server's tool has");
            } else if candidate.setup.review.is_none()
                && !is_guarded_alike(&candidate.setup, &own.setup)
            {
                return refuse(
                    "this server's tool has its own copy, set-up and check, and takes no file for a patch",
                );
            }
        }
    }
    Ok(())
}

/// Under the tool's own mode, the same settings of the agent's decide. Under any other, only what the
/// tool is sure to allow counts.
fn is_no_wider(candidate: &Candidate, own: &Candidate) -> bool {
    match candidate.setup.overrides.named_mode() {
        Some(mode) if own.agent.kind.mode() != Some(&mode) => {
            candidate.rights().is_within(&own.rights().certain_part())
        }
        _ => candidate.rights().is_within(&own.rights()),
    }
}

fn is_limited_alike(asked: &Options, own: &Options) -> bool {
    fn is_within<T: PartialOrd>(asked: Option<T>, own: Option<T>) -> bool {
        own.is_none_or(|own| asked.is_some_and(|asked| asked <= own))
    }
    let time = |options: &Options| options.timeout.map(|limit| limit.0);
    is_within(asked.token_budget, own.token_budget) && is_within(time(asked), time(own))
}

fn is_guarded_alike(asked: &Setup, own: &Setup) -> bool {
    let commands = |Setup { options, .. }: &Setup| {
        let rights = (options.check_network, options.dangerously_check_without_sandbox);
        (options.setup.clone(), options.check.clone(), options.protect.clone(), rights)
    };
    (asked.worktree || !own.worktree) && asked.patch.is_none() && commands(asked) == commands(own)
}
