//! What passes between a host and the owner of a detached run.
//!
//! The owner reads one JSON value from stdin, so that no value of a variable is on a command line or
//! on the disk. It answers with one line on stdout, and is then on its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subagent_core::{Capabilities, McpServer, Workspace, delegation_depth};
use subagent_worktree::Store;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::agent::Agent;
use crate::error::{DetachError, HostError, refuse};
use crate::kinds::KINDS;
use crate::options::Options;
use crate::order::Order;
use crate::plan::{Attempt, Candidate, Fallback, Plan, Recorded};
use crate::profile::Profile;
use crate::records::{Records, Retention};
use crate::rights::Writing;
use crate::setup::Setup;
use crate::values::Grace;

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What the owner is to do. It has either a plan or a set-up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) task: String,
    pub(crate) workspace: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<HandedPlan>,
    /// From [`detach`](crate::detach), which leaves it to the owner to read the profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) setup: Option<Setup>,
    /// The variables of `setup`.
    pub(crate) env: Vec<(String, OsString)>,
}

/// A plan as plain data, with the place for its records.
#[derive(Serialize, Deserialize)]
pub(crate) struct HandedPlan {
    attempts: Vec<HandedAttempt>,
    store: PathBuf,
    max_age: Duration,
    max_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct HandedAttempt {
    first: HandedCandidate,
    fallback: Option<(String, Result<HandedCandidate, String>)>,
}

#[derive(Serialize, Deserialize)]
struct HandedCandidate {
    name: String,
    kind: String,
    keys: serde_json::Value,
    row_env: BTreeMap<String, String>,
    pass_env: Vec<String>,
    dispose_grace: Option<Grace>,
    setup: Setup,
    /// The variables and the servers of `setup`.
    env: Vec<(String, OsString)>,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
}

/// The owner's one line.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Started(Vec<u64>),
    Refused(String),
}

impl Answer {
    pub(crate) fn give(&self) -> io::Result<()> {
        writeln!(io::stdout(), "{}", serde_json::json!(self))
    }
}

impl Handover {
    pub(crate) fn of_plan(plan: &Plan, records: &Records) -> Result<Self, HostError> {
        let mut attempts = Vec::new();
        for Attempt { first, fallback } in &plan.attempts {
            let fallback = match fallback {
                Some(Fallback { name, candidate: Ok(second) }) => {
                    Some((name.clone(), Ok(HandedCandidate::of(second)?)))
                }
                Some(Fallback { name, candidate: Err(why) }) => {
                    Some((name.clone(), Err(why.clone())))
                }
                None => None,
            };
            attempts.push(HandedAttempt { first: HandedCandidate::of(first)?, fallback });
        }
        let Retention { max_age, max_bytes } = records.retention();
        let store = records.store().path().to_owned();
        Ok(Self {
            task: plan.task.clone(),
            workspace: plan.workspace.path().to_owned(),
            plan: Some(HandedPlan { attempts, store, max_age, max_bytes }),
            setup: None,
            env: Vec::new(),
        })
    }

    /// Starts `owner`, and gives the number of each attempt once any copies are made.
    pub(crate) async fn send(&self, mut owner: Command) -> Result<Vec<u64>, DetachError> {
        if cfg!(windows) {
            let why = "on Windows a detached run would hold its starter's pipes open; \
                       run it in the foreground of a terminal of its own, or use WSL";
            return Err(DetachError::Refused(why.to_owned()));
        }
        let json = serde_json::to_vec(self);
        let json = json.map_err(|error| DetachError::Refused(error.to_string()))?;

        // It will have no ancestors to read its depth from.
        owner.env("SUBAGENT_DEPTH", delegation_depth().to_string());
        owner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut owner = tokio::process::Command::from(owner).spawn()?;
        let mut line = String::new();
        if let (Some(mut stdin), Some(stdout)) = (owner.stdin.take(), owner.stdout.take()) {
            stdin.write_all(&json).await?;
            drop(stdin);
            BufReader::new(stdout).read_line(&mut line).await?;
        }
        match serde_json::from_str(&line) {
            Ok(Answer::Started(runs)) => {
                // It may be the owner itself, or a process that has started that and is gone.
                tokio::spawn(async move { owner.wait().await });
                Ok(runs)
            }
            Ok(Answer::Refused(reason)) => {
                owner.wait().await?;
                Err(DetachError::Refused(reason))
            }
            Err(_) => {
                Err(io::Error::other(format!("it ended at once ({})", owner.wait().await?)).into())
            }
        }
    }
}

impl HandedPlan {
    /// The plan again, and where it is to be recorded.
    pub(crate) fn open(
        self,
        task: String,
        workspace: Workspace,
    ) -> Result<(Plan, Records), Failure> {
        let mut attempts = Vec::new();
        for HandedAttempt { first, fallback } in self.attempts {
            let mut first = first.open()?;
            let fallback = match fallback {
                Some((name, Ok(second))) => {
                    let second = second.open()?;
                    first.agent.fallback = Some(Box::new(second.agent.clone()));
                    Some(Fallback { name, candidate: Ok(second) })
                }
                Some((name, Err(why))) => Some(Fallback { name, candidate: Err(why) }),
                None => None,
            };
            attempts.push(Attempt { first, fallback });
        }
        if attempts.is_empty() {
            return Err("the plan has no provider".into());
        }
        let plan = Plan {
            task,
            workspace,
            attempts,
            recorded: Recorded::Necessarily,
            store: None,
            shape: None,
            warnings: Vec::new(),
        };
        let retention = Retention { max_age: self.max_age, max_bytes: self.max_bytes };
        Ok((plan, Records::new(Store::at(self.store)?, retention)))
    }
}

impl HandedCandidate {
    fn of(Candidate { agent, setup }: &Candidate) -> Result<Self, HostError> {
        let Some(keys) = agent.kind.keys() else {
            return refuse("that provider cannot be handed to another process");
        };
        Ok(Self {
            name: agent.name.clone(),
            kind: agent.kind_name.to_owned(),
            keys,
            row_env: agent.env.clone(),
            pass_env: agent.pass_env.clone(),
            dispose_grace: agent.dispose_grace,
            setup: setup.clone(),
            env: setup.overrides.env.clone(),
            mcp_servers: setup.mcp_servers.clone(),
        })
    }

    fn open(self) -> Result<Candidate, Failure> {
        let Self {
            name,
            kind,
            keys,
            row_env,
            pass_env,
            dispose_grace,
            mut setup,
            env,
            mcp_servers,
        } = self;
        setup.mcp_servers = mcp_servers;
        let entry = KINDS.iter().find(|entry| entry.name == kind);
        let entry = entry.ok_or_else(|| format!("the owner was built without the kind {kind}"))?;
        setup.overrides.env = env;
        setup.overrides.single_run = true;
        let agent = Agent {
            name,
            kind_name: entry.name,
            kind: (entry.restore)(keys)?,
            env: row_env,
            pass_env,
            dispose_grace,
            overrides: setup.overrides.clone(),
            fallback: None,
            built: Arc::default(),
            // These fields are read only while a plan is made, and this plan is made already.
            options: Options::default(),
            capabilities: Capabilities::default(),
            task_limit: 0,
        };
        Ok(Candidate { agent, setup })
    }
}

impl Order {
    /// A provider that an embedder has built cannot be handed over. The profile's provider of the
    /// same name stands in for it, unless that may do more.
    pub(crate) fn with_an_agent_to_hand_over(mut self) -> Result<Self, HostError> {
        let Some(preset) = self.preset.as_mut().filter(|it| it.agent.kind.keys().is_none()) else {
            return Ok(self);
        };
        let profile = Profile::load(preset.setup.profile.as_deref())?;
        let stand_in = profile.agent(Some(&preset.setup.provider))?;
        let promised = Attempt::new(&preset.agent, preset.setup.clone())?.first.rights();
        let attempt = Attempt::new(stand_in, preset.setup.clone())?;
        let is_wider = |it: &Candidate| {
            it.rights().writing > promised.writing || it.rights().sandbox().is_none()
        };
        let is_confined = promised.sandbox().is_some() && promised.writing != Writing::Anywhere;
        if is_confined && attempt.candidates().any(is_wider) {
            return refuse("the profile's provider of that name may do more than this one");
        }
        preset.agent = stand_in.clone();
        Ok(self)
    }
}
