//! Why a run failed, for two audiences: fixed labels for the parent model, the cause for the operator.

use std::fmt::{self, Write};
use std::process::ExitStatus;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{FailureClass, RequestError};

/// The most bytes of a diagnostic's text, and of its cause.
const MAX_BYTES: usize = 4096;

/// The categories that mean the same for every provider. Providers add their own.
pub mod category {
    /// Anything unrecognised or malformed.
    pub const UNKNOWN: &str = "unknown";
    /// The agent's process ended during a turn.
    pub const PROCESS_EXIT: &str = "process-exit";
    /// The start-up or overall limit passed.
    pub const TIMEOUT: &str = "timeout";
    /// The agent made no progress within the idle limit.
    pub const IDLE_TIMEOUT: &str = "idle-timeout";
    /// The run used more tokens than its budget.
    pub const TOKEN_BUDGET: &str = "token-budget";
    /// The answer does not match the requested schema.
    pub const INVALID_OUTPUT: &str = "invalid-output";
    /// The request was refused when it could only be told as a result, such as after it was queued.
    pub const REFUSED: &str = "refused";
}

/// The typed facts of a failure.
///
/// `Display`, `Debug` and the `source` chain are safe to show to a parent model: they hold numbers
/// and `&'static str` labels, so no upstream wording, path or secret can get in. What the operator
/// needs is behind [`operator_cause`](Self::operator_cause) and [`remedy`](Self::remedy) alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic(Box<Facts>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Facts {
    agent: &'static str,
    stage: &'static str,
    category: &'static str,
    class: FailureClass,
    retry_at: Option<SystemTime>,
    refusal: Option<RequestError>,
    http_status: Option<u16>,
    exit_code: Option<i32>,
    signal: Option<i32>,
    rounds: Option<u32>,
    permission: Option<PermissionFact>,
    rollback: Option<Diagnostic>,
    operator: OperatorOnly,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct OperatorOnly {
    cause: Option<String>,
    remedy: Option<Remedy>,
}

impl fmt::Debug for OperatorOnly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The operator's next step after a failure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    /// The agent needs this environment variable, which was scrubbed or is not set.
    PassEnv(String),
    /// The agent has no account to use.
    LogIn,
    /// The agent's runtime is missing or damaged.
    Install,
    /// The agent's settings may be meant for a later version than this one, which ran.
    UseLaterVersion(String),
    /// The agent's settings pick a profile, which has to be picked through the provider.
    PickProfile,
    /// The agent needs a mode, a folder or the network that it did not have.
    AllowMore,
    /// The agent's sandbox does not work on this machine.
    RepairSandbox,
    /// One of the agent's MCP servers is broken or slow.
    CheckMcpServer,
    /// An administrator's requirements outrank what was asked for.
    SeeRequirements,
    /// What the agent tried works only in a conversation that is kept.
    Keep,
    /// This version of the agent, which can be selected, does not have the problem.
    UseVersion(String),
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PassEnv(name) => write!(f, "pass the variable {name} to the agent"),
            Self::LogIn => f.write_str("log the agent in, or check its key"),
            Self::Install => f.write_str("install the agent's runtime"),
            Self::UseLaterVersion(ran) => {
                write!(f, "version {ran} ran; use a later one, or correct the settings")
            }
            Self::PickProfile => f.write_str(
                "take `profile` out of the agent's settings, and give it to the provider",
            ),
            Self::AllowMore => {
                f.write_str("give the agent a mode that allows it, if the task needs that")
            }
            Self::RepairSandbox => f.write_str(
                "on Linux, the sandbox needs unprivileged user namespaces; allow them in the \
                 kernel, AppArmor or container settings",
            ),
            Self::CheckMcpServer => {
                f.write_str("check that server in the agent's own settings, or wait longer for it")
            }
            Self::SeeRequirements => {
                f.write_str("see the agent's managed requirements, which outrank its settings")
            }
            Self::UseVersion(version) => write!(f, "select version {version} of the agent"),
            Self::Keep => f.write_str("keep the conversation, or switch the agent's subagents off"),
        }
    }
}

/// The latest thing that the agent was not permitted to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PermissionFact {
    /// The provider's permission mode.
    pub mode: &'static str,
    /// What was asked for, such as `command execution`.
    pub request: &'static str,
    /// What became of it, such as `denied`.
    pub decision: &'static str,
    /// Why.
    pub reason: &'static str,
}

impl PermissionFact {
    /// A fact from its four fixed labels.
    pub const fn new(
        mode: &'static str,
        request: &'static str,
        decision: &'static str,
        reason: &'static str,
    ) -> Self {
        Self { mode, request, decision, reason }
    }
}

/// Reading.
impl Diagnostic {
    /// Where the run was when it failed: one of the provider's fixed labels.
    pub fn stage(&self) -> &'static str {
        self.0.stage
    }

    /// What went wrong: one of [`category`], or of the provider's fixed labels.
    pub fn category(&self) -> &'static str {
        self.0.category
    }

    /// The kind of remedy that it needs, and so whether to try again.
    pub fn class(&self) -> FailureClass {
        self.0.class
    }

    /// When the limit that caused it is lifted, if the agent reported that.
    pub fn retry_at(&self) -> Option<SystemTime> {
        self.0.retry_at
    }

    /// The model endpoint's HTTP status, if the agent reported one.
    pub fn http_status(&self) -> Option<u16> {
        self.0.http_status
    }

    /// The agent's exit code, if it was seen to exit.
    pub fn exit_code(&self) -> Option<i32> {
        self.0.exit_code
    }

    /// The signal that ended the agent, if one did.
    pub fn signal(&self) -> Option<i32> {
        self.0.signal
    }

    /// The latest thing that the agent was not permitted to do.
    pub fn permission(&self) -> Option<PermissionFact> {
        self.0.permission
    }

    /// The failure of cleaning up after a failed start, if that failed too.
    pub fn rollback(&self) -> Option<&Diagnostic> {
        self.0.rollback.as_ref()
    }

    /// The real cause, in at most 4,096 bytes, with forwarded credentials masked.
    ///
    /// It can hold upstream wording and paths. **Never show it to a parent model.**
    pub fn operator_cause(&self) -> Option<&str> {
        self.0.operator.cause.as_deref()
    }

    /// The operator's next step, where there is one.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.0.operator.remedy.as_ref()
    }
}

/// Building, for providers.
impl Diagnostic {
    /// A failure whose text starts with "`agent` failed". Its class is that of a shared
    /// [`category`], and otherwise unknown.
    pub fn new(agent: &'static str, stage: &'static str, category: &'static str) -> Self {
        Self(Box::new(Facts {
            agent,
            stage,
            category,
            class: FailureClass::of_category(category),
            retry_at: None,
            refusal: None,
            http_status: None,
            exit_code: None,
            signal: None,
            rounds: None,
            permission: None,
            rollback: None,
            operator: OperatorOnly::default(),
        }))
    }

    /// A refusal that has to be told as a result. Its text ends with the reason.
    pub fn refused(refusal: RequestError) -> Self {
        let class = match refusal {
            RequestError::BlankTask | RequestError::TaskTooLong { .. } => FailureClass::Task,
            RequestError::Unsupported(_) | RequestError::Invalid(_) => FailureClass::Config,
        };
        let mut diagnostic = Self::new("The request", "check", category::REFUSED).with_class(class);
        diagnostic.0.refusal = Some(refusal);
        diagnostic
    }

    pub(crate) fn refusal(&self) -> Option<&RequestError> {
        self.0.refusal.as_ref()
    }

    /// Sets the class.
    #[must_use]
    pub fn with_class(mut self, class: FailureClass) -> Self {
        self.0.class = class;
        self
    }

    /// Sets when to try again.
    #[must_use]
    pub fn with_retry_at(mut self, time: Option<SystemTime>) -> Self {
        self.0.retry_at = time;
        self
    }

    /// Sets the model endpoint's HTTP status.
    #[must_use]
    pub fn with_http_status(mut self, status: Option<u16>) -> Self {
        self.0.http_status = status;
        self
    }

    /// Sets the exit code or signal.
    #[must_use]
    pub fn with_exit(mut self, status: ExitStatus) -> Self {
        self.0.exit_code = status.code();
        #[cfg(unix)]
        {
            self.0.signal = std::os::unix::process::ExitStatusExt::signal(&status);
        }
        self
    }

    /// Sets how often it was tried.
    #[must_use]
    pub fn with_rounds(mut self, rounds: u32) -> Self {
        self.0.rounds = Some(rounds);
        self
    }

    /// Sets the permission line.
    #[must_use]
    pub fn with_permission(mut self, fact: Option<PermissionFact>) -> Self {
        self.0.permission = fact;
        self
    }

    /// Sets the operator's cause. Mask credentials first.
    #[must_use]
    pub fn with_cause(mut self, cause: impl AsRef<str>) -> Self {
        self.0.operator.cause = Some(clip(cause.as_ref()).to_owned());
        self
    }

    /// Sets the operator's next step.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Option<Remedy>) -> Self {
        self.0.operator.remedy = remedy;
        self
    }

    pub(crate) fn with_rollback(mut self, rollback: Option<Diagnostic>) -> Self {
        self.0.rollback = rollback;
        self
    }

    pub(crate) fn log(&self) {
        tracing::warn!(
            stage = self.stage(),
            category = self.category(),
            cause = self.operator_cause(),
            remedy = self.remedy().map(tracing::field::display),
            "{} failed",
            self.0.agent
        );
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Facts { agent, stage, category, .. } = *self.0;
        let mut text = format!("{agent} failed (stage: {stage}; category: {category}");
        let numbers = [
            ("HTTP status", self.http_status().map(i32::from)),
            ("exit code", self.exit_code()),
            ("signal", self.signal()),
            ("rounds", self.0.rounds.map(u32::cast_signed)),
        ];
        for (name, number) in numbers {
            if let Some(number) = number {
                write!(text, "; {name}: {number}")?;
            }
        }
        text.push(')');
        if let Some(refusal) = &self.0.refusal {
            write!(text, "\nRefused: {refusal}.")?;
        }
        if let Some(PermissionFact { mode, request, decision, reason }) = self.permission() {
            write!(
                text,
                "\nPermission (mode: {mode}; request: {request}; decision: {decision}): {reason}"
            )?;
        }
        if let Some(rollback) = self.rollback() {
            write!(text, "\n{rollback}")?;
        }
        f.write_str(clip(&text))
    }
}

impl std::error::Error for Diagnostic {}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BYTES)]
}
