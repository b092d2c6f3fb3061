//! Laying an order over a tool, a provider or an earlier run.

use std::num::NonZeroU8;
use std::time::Duration;

use super::{Attempt, Plan, Recorded, bound};
use crate::agent::Agent;
use crate::error::{HostError, refuse};
use crate::options::MAX_ATTEMPTS;
use crate::order::{Earlier, Order};
use crate::profile::Profile;
use crate::setup::Setup;
use crate::values::Limit;

/// The time limit of a run that nobody may be watching: a tool's, or a detached one.
const UNATTENDED_TIMEOUT: Limit = Limit(Duration::from_secs(3600));

/// The plan for `order` under `profile`, or the reason that there is none.
pub(crate) fn resolve(profile: &Profile, order: &Order) -> Result<Plan, HostError> {
    let mut attempts = Vec::new();
    for (agent, base) in starting_points(profile, order)? {
        let mut setup = laid_over(base, order)?;
        if let Some(earlier) = &order.earlier {
            setup = continuing(setup, &agent, order, earlier)?;
        }
        let count = setup.options.attempts.map_or(1, NonZeroU8::get);
        attempts.extend(std::iter::repeat_n(Attempt::new(&agent, setup)?, count.into()));
    }
    refuse_an_unfair_race(&attempts)?;
    if let Some(tool) = &order.within_tool {
        let plain = Order { tool: Some(tool.clone()), ..Order::new("", order.workspace.clone()) };
        bound::refuse_more_than(&resolve(profile, &plain)?.attempts[0], &attempts)?;
    }

    let follows_a_record = order.earlier.as_ref().is_some_and(|it| it.thread.run.is_some());
    let waits = attempts.iter().any(Attempt::waits_for_approval);
    let recorded = match (order.record && profile.records_runs(), order.is_detached) {
        _ if follows_a_record && !order.record => {
            return refuse("a reply to a recorded run is recorded too");
        }
        _ if follows_a_record => Recorded::Necessarily,
        (true, true) => Recorded::Necessarily,
        (true, false) if waits => Recorded::Necessarily,
        (false, false) if waits => {
            return refuse("a request for approval can wait only in a record");
        }
        (true, false) => Recorded::IfPossible,
        (false, true) => {
            return refuse("a detached run needs a record, which is all that is left of it");
        }
        (false, false) => Recorded::No,
    };
    Ok(Plan {
        task: task_of(order),
        workspace: order.workspace.clone(),
        warnings: [order.warnings.clone(), without_effect(order, &attempts[0])].concat(),
        attempts,
        recorded,
        store: order.preset.as_ref().and_then(|preset| preset.store.clone()),
        shape: order.shape.clone(),
    })
}

/// The task of `order`, with any steering that the run before it may not have passed on.
fn task_of(order: &Order) -> String {
    match order.earlier.as_ref().map(|earlier| earlier.steering.join("\n\n")) {
        Some(steering) if !steering.is_empty() => format!(
            "{}\n\nYour last turn was cut short, so you may have missed what the user said during \
             it. That still holds, unless the above says otherwise:\n\n{steering}",
            order.task
        ),
        _ => order.task.clone(),
    }
}

/// Each agent that is to work, with the set-up that the order is laid over.
fn starting_points(profile: &Profile, order: &Order) -> Result<Vec<(Agent, Setup)>, HostError> {
    let inherited = order.earlier.as_ref().and_then(|earlier| earlier.setup.as_ref());
    let names_a_preset = order.tool.is_some() && !order.from_parent;
    if (order.preset.is_some() || inherited.is_some())
        && (names_a_preset || !order.providers.is_empty())
    {
        return refuse("this order has its provider already, and takes no other, and no tool");
    }
    if let Some(preset) = &order.preset {
        return Ok(vec![(preset.agent.clone(), preset.setup.clone())]);
    }
    if let Some(setup) = inherited {
        let (agent, mut setup) = (profile.agent(Some(&setup.provider))?, setup.clone());
        setup.options.model = setup.options.model.or_else(|| agent.options.model.clone());
        setup.options.effort = setup.options.effort.or_else(|| agent.options.effort.clone());
        return Ok(vec![(agent.clone(), setup)]);
    }

    let tool = order.tool.as_deref().map(|name| profile.tool(name)).transpose()?;
    let mut names: Vec<_> = order.providers.iter().map(|name| Some(name.as_str())).collect();
    if names.is_empty() {
        names.push(tool.as_ref().map(|tool| tool.setup.provider.as_str()));
    }
    let mut points = Vec::new();
    for name in names {
        let agent = profile.agent(name)?;
        let mut setup = agent.setup(profile.path());
        if let Some(tool) = &tool {
            // The tool can have its check from its own provider, which another has replaced here.
            let lower = setup.options.over(&tool.setup.options.guards());
            setup.options = tool.own_options.clone().over(&lower);
            setup.worktree = tool.setup.worktree;
            setup.keep = tool.setup.keep;
            // An operator who borrows a tool has not asked for the checkout to be changed.
            setup.apply = tool.setup.apply && order.from_parent;
            if let Some(target) = &tool.setup.review {
                setup.make_review(target.clone());
            }
        }
        points.push((agent.clone(), setup));
    }
    Ok(points)
}

/// `setup` with all that `order` sets. The order is taken apart whole, so that no field is forgotten.
fn laid_over(mut setup: Setup, order: &Order) -> Result<Setup, HostError> {
    let Order {
        options,
        overrides,
        mcp_servers,
        read_only,
        review,
        review_paths,
        fail_on,
        worktree,
        apply,
        patch,
        keep,
        resume,
        label,
        session,
        replaced_in_session,
        tool,
        from_parent,
        is_detached,
        // These choose the starting point, or belong to the whole plan.
        providers: _,
        preset: _,
        earlier: _,
        task: _,
        workspace: _,
        record: _,
        within_tool: _,
        shape: _,
        warnings: _,
    } = order.clone();

    if let Some(target) = review {
        setup.make_review(target);
    }
    if setup.review.is_some() && order.earlier.is_none() {
        refuse_what_a_review_lacks(order)?;
    } else if fail_on.is_some() {
        return refuse("only a review has findings to fail on");
    } else if !review_paths.is_empty() {
        return refuse("only a review can be limited to some paths");
    }
    if !review_paths.is_empty() {
        setup.review_paths = review_paths;
    }
    if overrides.named_mode().is_some() {
        // The caller has named the rights again, so those of the earlier run do not limit this one.
        setup.rights = None;
    }
    setup.overrides = overrides.over(&setup.overrides);
    // A provider with keys or variables of its own serves no other job.
    setup.overrides.single_run |= is_detached || !order.overrides.is_empty();
    if !mcp_servers.is_empty() {
        setup.mcp_server_names = mcp_servers.iter().map(|server| server.name.clone()).collect();
        setup.mcp_servers = mcp_servers;
    }
    setup.options = options.over(&setup.options);
    if tool.is_some() || is_detached {
        setup.options.timeout.get_or_insert(UNATTENDED_TIMEOUT);
    }
    Ok(Setup {
        read_only: read_only || setup.read_only,
        fail_on: fail_on.or(setup.fail_on),
        worktree: worktree || setup.worktree,
        apply: apply || setup.apply,
        patch: patch.or(setup.patch),
        keep: keep || setup.keep,
        resume: resume.or(setup.resume),
        label: label.or(setup.label),
        session: session.or(setup.session),
        replaced_in_session,
        tool: tool.filter(|_| from_parent).or(setup.tool),
        ..setup
    })
}

/// A review drops such options where the profile has them for all runs, but not where it is asked.
fn refuse_what_a_review_lacks(order: &Order) -> Result<(), HostError> {
    let options = &order.options;
    if order.worktree || order.apply || order.patch.is_some() || options.problem(false).is_some() {
        refuse("a review writes nothing, so it takes no copy, check, set-up or attempts")
    } else if options.output_schema.is_some()
        || options.images.is_some()
        || options.shell == Some(false)
        || !order.overrides.additions().0.is_empty()
    {
        refuse("a review takes no image, output schema or added folder, and needs its shell")
    } else {
        Ok(())
    }
}

/// `setup` for one more turn after `earlier`.
fn continuing(
    mut setup: Setup,
    agent: &Agent,
    order: &Order,
    earlier: &Earlier,
) -> Result<Setup, HostError> {
    if order.from_parent && earlier.tool != order.tool {
        return refuse("that job belongs to another tool");
    }
    if order.from_parent && earlier.is_taken_over {
        return refuse("the user has taken that conversation over; start a new one");
    }
    if order.review.is_some()
        || order.resume.is_some()
        || order.options.several_attempts().is_some()
        || order.providers.len() > 1
    {
        return refuse("a reply is one attempt in its own conversation, and no review");
    }
    if agent.fallback.as_ref().is_some_and(|second| second.name == earlier.thread.provider) {
        setup.provider.clone_from(&earlier.thread.provider);
    }
    if !earlier.thread.fits(&setup) {
        return refuse(
            "that job cannot be continued with another provider or isolation; start a new one",
        );
    }
    Ok(setup.continuing(&earlier.thread))
}

/// Attempts are compared by their check, so each needs a copy of its own and the same check.
fn refuse_an_unfair_race(attempts: &[Attempt]) -> Result<(), HostError> {
    let [first, others @ ..] = attempts else { return Ok(()) };
    let setup = &first.first.setup;
    let differs = |other: &Attempt| {
        let other = &other.first.setup.options;
        other.check != setup.options.check || other.protect != setup.options.protect
    };
    if others.is_empty() {
        Ok(())
    } else if attempts.len() > MAX_ATTEMPTS.into() {
        refuse("there can be at most 16 attempts")
    } else if setup.review.is_some() {
        refuse("a review has one provider")
    } else if !setup.worktree {
        Err(HostError::NeedsCopy("several providers are attempts, which need a copy"))
    } else if setup.patch.is_some() {
        refuse("one patch file cannot hold several attempts; use `subagent diff`")
    } else if others.iter().any(differs) {
        refuse("these providers have different checks in the profile; name one for all")
    } else {
        Ok(())
    }
}

/// What the order asks for that changes nothing. It is no reason to refuse, but the caller is told.
fn without_effect(order: &Order, attempt: &Attempt) -> Vec<String> {
    let setup = &attempt.first.setup;
    let mut asked = order.options.clone();
    asked.check.clone_from(&setup.options.check);
    asked.protect.clone_from(&setup.options.protect);
    asked.setup.clone_from(&setup.options.setup);
    let idle = asked.idle_keys().into_iter();
    let mut warnings: Vec<_> =
        idle.map(|key| format!("{key} has no effect without a check")).collect();
    if setup.mcp_servers.is_empty() {
        let names = setup.mcp_server_names.iter();
        warnings
            .extend(names.map(|name| {
                format!("the MCP server {name} of the earlier run is not given again")
            }));
    }
    if order.earlier.as_ref().is_some_and(|earlier| earlier.was_unheard) {
        let warning = "warning: the agent never got the task of the run that this replies to";
        warnings.push(warning.to_owned());
    }
    if asked.wait_for_approval == Some(true) && !attempt.waits_for_approval() {
        warnings.push("waitForApproval has no effect outside the mode ask".to_owned());
    }
    if let Some(mode) = order.overrides.named_mode()
        && setup.read_only
        && mode != "read-only"
    {
        warnings.push(format!("this run is read-only, so the mode {mode} has no effect"));
    }
    warnings
}
