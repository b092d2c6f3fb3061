//! One provider with its rights, and the one that may take over from it.

use subagent_core::{Capability, RequestError, Sandbox};

use crate::agent::Agent;
use crate::error::{HostError, refuse};
use crate::kinds::Overrides;
use crate::rights::{Approvals, Rights, Writing};
use crate::secrets::Secrets;
use crate::setup::Setup;

/// One try at the task.
#[derive(Debug, Clone)]
pub(crate) struct Attempt {
    pub(crate) first: Candidate,
    pub(crate) fallback: Option<Fallback>,
}

/// An agent that may get the task. Its set-up has all its overrides, and its rights.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) agent: Agent,
    pub(crate) setup: Setup,
}

/// The provider that the profile names for when the first is out of reach.
#[derive(Debug, Clone)]
pub(crate) struct Fallback {
    pub(crate) name: String,
    /// How it would work, or why it is passed over.
    pub(crate) candidate: Result<Candidate, String>,
}

impl Attempt {
    /// The attempt of `agent` under `setup`. A set-up that names the agent's fallback goes on in a
    /// conversation which that has taken over, and is for the fallback alone.
    pub(crate) fn new(agent: &Agent, mut setup: Setup) -> Result<Self, HostError> {
        refuse_what_cannot_be_done(&setup)?;
        let mut agent = agent.under(&setup.overrides)?;
        // A reply under a named mode gains nothing that the profile has gained since.
        let is_bounded = setup.resume.is_some() && agent.overrides.named_mode().is_some();
        let ceiling = setup.rights.take().filter(|_| is_bounded);
        if let Some(ceiling) = &ceiling {
            agent = agent.limited_to(ceiling)?;
        }
        let first = Candidate::new(agent, setup)?;
        // Where an agent's own settings choose its sandbox, we cannot tell whether other settings
        // allow less.
        let granted = first.rights();
        let has_other_settings = ceiling.is_some_and(|ceiling| ceiling.unread != granted.unread);
        if granted.writing == Writing::Uncertain && has_other_settings {
            return refuse(
                "its provider now has settings for the sandbox that may allow more than the first \
                 run had; start a new one",
            );
        }

        match first.agent.fallback.as_deref().map(|second| Fallback::new(second, &first)) {
            Some(Fallback { name, candidate }) if name == first.setup.provider => match candidate {
                Ok(first) => Ok(Self { first, fallback: None }),
                Err(_) => refuse("the fallback that answered cannot be used now; start a new one"),
            },
            fallback => Ok(Self { first, fallback }),
        }
    }

    /// The first provider, and the fallback unless that is passed over.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        std::iter::once(&self.first).chain(self.second())
    }

    pub(crate) fn second(&self) -> Option<&Candidate> {
        self.fallback.as_ref()?.candidate.as_ref().ok()
    }

    /// The most that either of its agents can do, if that is certain.
    pub(crate) fn sandbox(&self) -> Option<Sandbox> {
        widest_sandbox(self.candidates())
    }

    /// Whether one of its agents may ask, and is then to wait for another process.
    pub(crate) fn waits_for_approval(&self) -> bool {
        self.candidates().any(Candidate::waits_for_approval)
    }

    /// What its agents are given that may be secret.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = self.first.agent.secrets();
        for server in &self.first.setup.mcp_servers {
            secrets.add_arguments(&server.args);
            for (name, value) in &server.env {
                secrets.add_variable(name, value.as_ref());
            }
        }
        secrets
    }
}

fn refuse_what_cannot_be_done(setup: &Setup) -> Result<(), HostError> {
    if let Some(problem) = setup.options.problem(true) {
        return refuse(problem);
    }
    // A review has no copy, whatever its set-up says.
    if let Some(problem) = setup.options.problem(setup.worktree && setup.review.is_none()) {
        return Err(HostError::NeedsCopy(problem));
    }
    if !setup.worktree && (setup.apply || setup.patch.is_some()) {
        return Err(HostError::NeedsCopy("only the edits of a copy can be applied or saved"));
    }
    if setup.worktree && setup.resume.is_some() && setup.copy.is_none() {
        return refuse("a conversation cannot be resumed in a new copy; reply to its run");
    }
    Ok(())
}

impl Candidate {
    fn new(agent: Agent, mut setup: Setup) -> Result<Self, HostError> {
        let is_read_only = setup.read_only || setup.review.is_some();
        let mut needs: Vec<_> = setup.options.needs().into_iter().map(|(_, need)| need).collect();
        needs.extend((setup.keep || setup.resume.is_some()).then_some(Capability::Resume));
        needs.extend(is_read_only.then_some(Capability::ReadOnly));
        let missing = needs.into_iter().find(|&need| !agent.capabilities.contains(need));
        // A review of no change needs no agent, so its provider is asked only once there is one.
        if let (Some(missing), None) = (missing, &setup.review) {
            return Err(RequestError::Unsupported(missing).into());
        }

        let mut rights = agent.rights()?;
        if is_read_only {
            rights = Rights { network: rights.network, ..Rights::default() };
        }
        setup.rights = Some(Rights { tools_off: setup.options.tools_off(), ..rights });
        setup.overrides = agent.overrides.clone();
        Ok(Self { agent, setup })
    }

    pub(crate) fn waits_for_approval(&self) -> bool {
        self.setup.options.wait_for_approval == Some(true)
            && self.rights().approvals == Approvals::Operator
    }

    pub(crate) fn rights(&self) -> Rights {
        self.setup.rights.clone().unwrap_or_default()
    }
}

impl Fallback {
    /// `agent` in the place of `first`. It has its own model, effort and variables.
    fn new(agent: &Agent, first: &Candidate) -> Self {
        let begins_in_a_copy = first.setup.worktree && first.setup.resume.is_none();
        if begins_in_a_copy && guards_more(agent, &first.setup) {
            let why = "it has a check or protected files that this run lacks";
            return Self { name: agent.name.clone(), candidate: Err(why.to_owned()) };
        }
        let mut setup = first.setup.clone();
        setup.provider.clone_from(&agent.name);
        setup.options.model = None;
        setup.options.effort = None;
        setup.options = agent.options.kept_by_a_fallback().over(&setup.options);

        let own = Candidate::new(agent.clone(), setup).map_err(|refusal| refusal.to_string());
        let candidate = match first.setup.overrides.named_mode() {
            Some(mode) => own.and_then(|own| narrowed(&own, &mode, &first.rights().certain_part())),
            None => own,
        };
        Self { name: agent.name.clone(), candidate }
    }
}

/// Whether the profile gives `agent` a check where `setup` has none, or protects more files from it.
fn guards_more(agent: &Agent, setup: &Setup) -> bool {
    let (own, asked) = (&agent.options, &setup.options);
    let is_protected = |pattern| asked.protect.iter().flatten().any(|it| it == pattern);
    (own.check.is_some() && asked.check.is_none())
        || !own.protect.iter().flatten().all(is_protected)
}

/// `own` with no more rights than `ceiling`: in its own mode if that is enough, else in the one that was
/// named, else in a narrower one. That mode is named from here on, which bounds a reply to it.
fn narrowed(own: &Candidate, named: &str, ceiling: &Rights) -> Result<Candidate, String> {
    let in_mode = |mode: Option<&str>| {
        let permission_mode = mode.map(str::to_owned);
        let overrides = Overrides { permission_mode, single_run: true, ..Overrides::default() };
        let agent = own.agent.under(&overrides).ok()?.limited_to(ceiling).ok()?;
        let candidate = Candidate::new(agent, own.setup.clone()).ok()?;
        candidate.rights().is_within(ceiling).then_some(candidate)
    };
    let modes = [own.agent.kind.mode(), Some(named), Some("workspace-write"), Some("read-only")];
    let found = modes.into_iter().find_map(in_mode);
    found.ok_or_else(|| format!("it may do more than the mode {named} is sure to allow"))
}

/// The most that any of `candidates` can do, if that is certain.
pub(super) fn widest_sandbox<'a>(
    candidates: impl Iterator<Item = &'a Candidate>,
) -> Option<Sandbox> {
    let each: Option<Vec<_>> = candidates.map(|candidate| candidate.rights().sandbox()).collect();
    let each = each?;
    [Sandbox::FullAccess, Sandbox::WorkspaceWrite, Sandbox::ReadOnly]
        .into_iter()
        .find(|sandbox| each.contains(sandbox))
}
