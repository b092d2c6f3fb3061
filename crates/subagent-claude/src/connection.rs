//! One Claude Code process, and getting it ready.

use serde::de::DeserializeOwned;
use serde_json::json;
use subagent_core::child::{Child, FirstStep, error_chain};
use subagent_core::{
    CancellationToken, Diagnostic, FailureClass, McpServer, Notice, NoticeKind, Remedy, Sandbox,
    category,
};

use crate::failure::Stage;
use crate::outgoing::{self, Call};
use crate::plan::Plan;
use crate::rules::Narrowing;
use crate::wire::{self, Hello, Line, Message, RuleList};
use crate::{Runtime, id, sandbox, variables};

/// A program that writes this many other lines before a reply at start-up is no Claude Code.
const MAX_STRAY_LINES: usize = 1000;
/// How Claude Code says that it will not start without its sandbox.
const NO_SANDBOX: &str = "required but unavailable";

pub(crate) struct Connection {
    pub(crate) child: Child,
}

/// A Claude Code that is ready, and is known to keep its mode.
pub(crate) struct Opened {
    pub(crate) hello: Hello,
    pub(crate) notices: Vec<Notice>,
}

enum StartFailure {
    /// It could run, but not with a shell, for this reason.
    NoSandbox(String),
    Other(Diagnostic),
}

impl From<Diagnostic> for StartFailure {
    fn from(failure: Diagnostic) -> Self {
        Self::Other(failure)
    }
}

impl Connection {
    pub(crate) fn new(plan: &Plan) -> Self {
        let mut child = Child::new(plan.config.anchored_child());
        child.set_origin(plan.origin.clone());
        Self { child }
    }

    /// Starts Claude Code, and sees to it that it has the right credential.
    pub(crate) async fn open(&mut self, plan: &mut Plan) -> Result<Opened, Diagnostic> {
        plan.narrowing =
            Narrowing::read(self.child.settings(), &plan.workspace, plan.origin.as_ref());
        if let Some(folder) =
            plan.forbidden_folder.as_ref().filter(|_| plan.mode.sandbox() != Sandbox::FullAccess)
        {
            plan.narrowing.forbid(folder);
        }
        let Opened { hello, mut notices } = self.start_safely(plan).await?;
        let (settings, account) = (self.child.settings(), &hello.account);
        let has_a_gateway = settings.var("ANTHROPIC_BASE_URL").is_some_and(|url| !url.is_empty());
        if let Some(name) = variables::KEYS.into_iter().find(|name| settings.withholds(name))
            && has_a_gateway
            && account.is_a_stored_login()
        {
            let cause = format!(
                "{name} does not reach Claude Code, which would send your own login to ANTHROPIC_BASE_URL"
            );
            return Err(self
                .misconfigured(&cause)
                .with_remedy(Some(Remedy::PassEnv(name.to_owned()))));
        }
        notices.extend(variables::withheld(settings, account.api_provider.as_deref()));
        self.lend(&plan.lent_servers).await?;
        notices.append(&mut plan.narrowing.notices);
        Ok(Opened { hello, notices })
    }

    /// Starts the host's servers. One that fails is named at the start of each turn, like the user's own.
    async fn lend(&mut self, lent: &[McpServer]) -> Result<(), Diagnostic> {
        if lent.is_empty() {
            return Ok(());
        }
        let setting = |McpServer { name, command, args, env, .. }: &McpServer| {
            (name.clone(), json!({"type": "stdio", "command": command, "args": args, "env": env}))
        };
        let servers = lent.iter().map(setting).collect();
        self.call::<serde::de::IgnoredAny>(&Call::McpSetServers { servers }).await.map(drop)
    }

    /// If its sandbox would not hold, this starts it again without a shell.
    async fn start_safely(&mut self, plan: &mut Plan) -> Result<Opened, Diagnostic> {
        let why = match self.start(plan).await {
            Ok(hello) => return Ok(Opened { hello, notices: Vec::new() }),
            Err(StartFailure::Other(failure)) => return Err(failure),
            Err(StartFailure::NoSandbox(why)) => why,
        };
        self.close(FirstStep::None, &CancellationToken::new()).await?;
        plan.remove_shell();
        let detail = format!("Claude Code can edit files but has no shell, because {why}");
        let notices = vec![Notice::new(NoticeKind::SettingOverridden, self.mask(&detail))];
        match self.start(plan).await {
            Ok(hello) => Ok(Opened { hello, notices }),
            Err(StartFailure::Other(failure)) => Err(failure),
            Err(StartFailure::NoSandbox(why)) => Err(self.misconfigured(&why)),
        }
    }

    async fn start(&mut self, plan: &Plan) -> Result<Hello, StartFailure> {
        let workspace = plan.workspace.path();
        if plan.needs_sandbox()
            && let Some(why) = sandbox::obstacle(&plan.workspace)
        {
            return Err(StartFailure::NoSandbox(why));
        }
        let spawned = self.child.spawn(plan.command()?, &plan.workspace).await;
        spawned.map_err(|error| self.misconfigured(&error_chain(&error)))?;

        let initialize = Call::Initialize {
            append_system_prompt: plan.system_prompt(),
            json_schema: plan.large_schema(),
        };
        let hello: Hello = self.call(&initialize).await.map_err(|failure| {
            match failure.operator_cause().and_then(|cause| cause.split_once(NO_SANDBOX)) {
                Some((_, rest)) if plan.needs_sandbox() => {
                    // What follows the dot is advice to run without a sandbox.
                    let details = rest.split(['\n', '·']).next().unwrap_or_default().trim_end();
                    StartFailure::NoSandbox(format!("its sandbox is unavailable{details}"))
                }
                _ => StartFailure::Other(failure),
            }
        })?;
        self.check_version(&hello.claude_code_version)?;
        if hello.current_permission_mode != plan.mode.native() {
            let (got, asked) = (&hello.current_permission_mode, plan.mode.native());
            return Err(self
                .overruled(&format!("it is in its mode {got:?}, not {asked:?}"))
                .into());
        }

        let needed = plan.mode.ask_rules();
        if needed.is_empty() && plan.narrowing.deny.is_empty() {
            return Ok(hello);
        }
        // Settings that it finds invalid, or that an administrator rules out, are dropped silently.
        let RuleList { state } = self.call(&Call::ListPermissionRules).await?;
        let asks =
            |name| state.rules.iter().any(|rule| rule.behavior == "ask" && rule.rule == name);
        let has_our_denials =
            plan.narrowing.deny.is_empty()
                || plan.narrowing.deny.iter().any(|ours| {
                    state.rules.iter().any(|it| it.behavior == "deny" && it.rule == *ours)
                });
        // An administrator who rules them out does so for plain Claude Code too.
        if !has_our_denials && !state.managed_only {
            return Err(self
                .misconfigured("it does not take the deny rules of this project; correct them")
                .into());
        }
        if !needed.is_empty() && (state.managed_only || !needed.into_iter().all(asks)) {
            let cause = format!("it ignores the rules that the mode {} needs", plan.mode);
            return Err(self.overruled(&cause).into());
        }
        if plan.needs_sandbox() {
            if !hello.sandbox_enabled {
                return Err(StartFailure::NoSandbox("its sandbox is switched off".to_owned()));
            }
            if let Some(rule) = sandbox::widening_rule(&state.rules, workspace) {
                let why = format!("the allow rule {rule} would let commands leave the workspace");
                return Err(StartFailure::NoSandbox(why));
            }
        }
        Ok(hello)
    }

    /// An older one may ignore what keeps a task text, and lacks replies that the modes rely on.
    fn check_version(&self, version: &str) -> Result<(), Diagnostic> {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-', '+']).take(3).map_while(|part| part.parse().ok()).collect()
        };
        if numbers(version) >= numbers(Runtime::VERSION) {
            return Ok(());
        }
        let version = if version.is_empty() { "of an unknown version" } else { version };
        Err(self.misconfigured(&format!(
            "Claude Code {version} is too old; name {} or a later one, or use the pinned one",
            Runtime::VERSION
        )))
    }

    /// A control request before the first turn, where all that can be refused is a setting.
    async fn call<R: DeserializeOwned>(&mut self, call: &Call) -> Result<R, Diagnostic> {
        let id = id::uuid();
        self.child.send(&outgoing::call(&id, call));
        for _ in 0..MAX_STRAY_LINES {
            let message = match self.child.recv().await.map(wire::decode) {
                Ok(Line::Message(message)) => *message,
                Ok(Line::Noise) => continue,
                Ok(Line::Malformed(why)) => return Err(self.misconfigured(&why)),
                Err(broken) => {
                    let failure = Stage::Initialize.diagnostic(category::UNKNOWN);
                    let failure = self.child.explain(broken, failure).await;
                    return Err(match failure.exit_code() {
                        Some(_) => failure.with_class(FailureClass::Config),
                        None => failure,
                    });
                }
            };
            match message {
                Message::ControlResponse { response } if response.request_id == id => {
                    if let Some(error) = response.error {
                        return Err(self.misconfigured(&error));
                    }
                    return serde_json::from_value(response.response).map_err(|why| {
                        self.misconfigured(&format!("a reply is malformed: {why}"))
                    });
                }
                Message::ControlRequest { request_id, .. } => {
                    self.child.send(&outgoing::unsupported(&request_id));
                }
                // This is how it reports an unknown conversation or a missing sandbox.
                Message::Result(outcome) => return Err(self.misconfigured(&outcome.words())),
                _ => {}
            }
        }
        Err(self.misconfigured(&format!("it wrote {MAX_STRAY_LINES} lines and no reply")))
    }

    pub(crate) async fn close(
        &mut self,
        step: FirstStep,
        hurry: &CancellationToken,
    ) -> Result<(), Diagnostic> {
        let stopped = self.child.stop_after(step, hurry).await;
        stopped.map_err(|error| Stage::Teardown.unknown(error_chain(&error)))
    }

    fn mask(&self, text: &str) -> String {
        self.child.settings().mask(text)
    }

    fn misconfigured(&self, cause: &str) -> Diagnostic {
        Stage::Initialize.misconfigured(self.mask(cause))
    }

    fn overruled(&self, cause: &str) -> Diagnostic {
        self.misconfigured(cause).with_remedy(Some(Remedy::SeeRequirements))
    }
}
