//! From a request to Claude Code's command line.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use subagent_core::child::Command;
use subagent_core::{
    Capability, ConversationId, Diagnostic, Image, McpServer, Origin, Request, RequestError,
    ToolKind, Workspace,
};

use crate::config::Config;
use crate::rules::Narrowing;
use crate::{PermissionMode, id, instructions, sandbox};

/// Claude Code passes over any other effort without a word.
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
/// The most bytes of all images. In base64 they must fit what may wait for a child to read.
pub(crate) const MAX_IMAGE_BYTES: u64 = 8 << 20;
/// Its own default of ten takes three minutes to report a wrong key or a spent quota.
const RETRIES: (&str, &str) = ("CLAUDE_CODE_MAX_RETRIES", "4");

/// Linux takes 128 KiB in one argument, and Windows 32 KiB in all.
const MAX_ARGUMENT_BYTES: usize = if cfg!(windows) { 8 << 10 } else { 100 << 10 };

/// What becomes of the conversation, with Claude Code's id for it.
enum Storage {
    Unsaved,
    New(String),
    Resumed(String),
}

/// All that decides how one run's Claude Code is started.
pub(crate) struct Plan {
    pub(crate) config: Arc<Config>,
    pub(crate) mode: PermissionMode,
    pub(crate) workspace: Workspace,
    pub(crate) images: Vec<Image>,
    pub(crate) lent_servers: Vec<McpServer>,
    /// What the agent is told before its first task.
    pub(crate) note: Option<String>,
    pub(crate) origin: Option<Origin>,
    pub(crate) forbidden_folder: Option<PathBuf>,
    /// It is read when Claude Code is started.
    pub(crate) narrowing: Narrowing,
    tools: Vec<&'static str>,
    persona: Option<String>,
    model: Option<String>,
    effort: Option<&'static str>,
    schema: Option<Value>,
    storage: Storage,
}

impl Plan {
    pub(crate) fn new(mut config: Arc<Config>, request: &Request) -> Result<Self, RequestError> {
        let mode = if request.needs(Capability::ReadOnly) {
            PermissionMode::ReadOnly
        } else {
            config.mode
        };
        let sizes = request.images().iter().filter_map(|image| image.path().metadata().ok());
        if sizes.map(|file| file.len()).sum::<u64>() > MAX_IMAGE_BYTES {
            return Err(RequestError::Invalid("Claude Code takes at most 8 MiB of images"));
        }
        if !request.mcp_servers().is_empty() {
            Arc::make_mut(&mut config).child.add_secrets_of(request);
        }
        if let Some(origin) = request.origin() {
            Arc::make_mut(&mut config).added_dirs = origin.folders_for_the_copy(&config.added_dirs);
        }
        Ok(Self {
            config,
            mode,
            workspace: request.workspace().clone(),
            images: request.images().to_vec(),
            lent_servers: request.mcp_servers().to_vec(),
            note: request.origin().map(Origin::note),
            origin: request.origin().cloned(),
            forbidden_folder: request.forbidden_folder().map(Into::into),
            narrowing: Narrowing::default(),
            tools: tools(mode, request.disabled_tools())?,
            persona: request.persona().map(str::to_owned),
            model: request.model().map(str::to_owned),
            effort: request.effort().map(effort).transpose()?,
            schema: request.output_schema().map(schema).transpose()?,
            storage: storage(request)?,
        })
    }

    pub(crate) fn conversation(&self) -> Option<ConversationId> {
        match &self.storage {
            Storage::Unsaved => None,
            Storage::New(session) | Storage::Resumed(session) => Some(id::conversation(session)),
        }
    }

    /// Whether it has a shell that must be in a sandbox.
    pub(crate) fn needs_sandbox(&self) -> bool {
        self.mode == PermissionMode::WorkspaceWrite && self.tools.contains(&"Bash")
    }

    pub(crate) fn remove_shell(&mut self) {
        self.tools.retain(|&tool| tool != "Bash");
    }

    pub(crate) fn tools(&self) -> &[&'static str] {
        &self.tools
    }

    /// What is added to the system prompt. It goes over stdin, where no other user can read it.
    pub(crate) fn system_prompt(&self) -> Option<String> {
        let parts = [self.persona.clone(), instructions::read(&self.workspace)];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    /// The schema, if it is too long for a command line.
    pub(crate) fn large_schema(&self) -> Option<Value> {
        self.schema.clone().filter(|schema| schema.to_string().len() > MAX_ARGUMENT_BYTES)
    }

    /// The folders in which the mode `workspace-write` lets it write.
    pub(crate) fn writable_folders(&self) -> Vec<PathBuf> {
        [self.workspace.path().to_owned()]
            .into_iter()
            .chain(self.config.added_dirs.clone())
            .collect()
    }

    /// Every value is joined to its flag, so that none can be read as a flag itself.
    pub(crate) fn command(&self) -> Result<Command, Diagnostic> {
        let mut command = Command::new(self.config.program()?);
        command.args(["--print", "--verbose", "--include-partial-messages"]);
        command.args(["--input-format=stream-json", "--output-format=stream-json"]);
        // A project's settings could run hooks, servers and helpers, and redirect the key.
        command.args(["--setting-sources=user", "--permission-prompt-tool=stdio"]);
        command.arg(format!("--permission-mode={}", self.mode.native()));
        command.arg(format!("--tools={}", self.tools.join(",")));
        command.arg(format!("--settings={}", self.settings()));
        if self.mode.is_confined() {
            // `--tools` leaves the tools of MCP servers alone.
            command.arg("--strict-mcp-config");
        }
        if let Some(model) = &self.model {
            command.arg(format!("--model={model}"));
        }
        if let Some(schema) = self.schema.as_ref().filter(|_| self.large_schema().is_none()) {
            // As a flag, a schema that it cannot use fails the start. In `initialize` it is dropped.
            command.arg(format!("--json-schema={schema}"));
        }
        match &self.storage {
            Storage::Unsaved => command.arg("--no-session-persistence"),
            Storage::New(session) => command.arg(format!("--session-id={session}")),
            Storage::Resumed(session) => command.arg(format!("--resume={session}")),
        };
        if matches!(self.storage, Storage::Resumed(_)) && self.persona.is_some() {
            // Otherwise the first persona stays, and this one is passed over.
            command.arg("--system-prompt-snapshot=off");
        }
        command.envs(self.variables());
        if self.config.child.var(RETRIES.0).is_none() {
            command.env(RETRIES.0, RETRIES.1);
        }
        Ok(command)
    }

    fn variables(&self) -> Vec<(&'static str, &'static str)> {
        // Work in the background would give an early result, and another one later.
        let mut variables = vec![("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")];
        if let Some(effort) = self.effort {
            // This outranks `--effort`.
            variables.push(("CLAUDE_CODE_EFFORT_LEVEL", effort));
        }
        variables
    }

    /// The settings that are laid over the user's. Those can set variables too, so ours are repeated.
    fn settings(&self) -> Value {
        let Narrowing { deny, ask, .. } = &self.narrowing;
        let ask: Vec<_> =
            self.mode.ask_rules().into_iter().chain(ask.iter().map(String::as_str)).collect();
        let mut settings = json!({
            "env": Value::from_iter(self.variables()),
            "permissions": {"ask": ask, "deny": deny},
        });
        if self.mode == PermissionMode::WorkspaceWrite {
            settings["permissions"]["additionalDirectories"] = json!(self.config.added_dirs);
        }
        if self.needs_sandbox() {
            settings["sandbox"] = sandbox::settings(&self.config, &self.workspace, &self.narrowing);
        } else if self.mode == PermissionMode::Ask {
            settings["sandbox"] = json!({"autoAllowBashIfSandboxed": false});
        }
        if self.mode != PermissionMode::DangerouslyBypassApprovalsAndSandbox {
            // Its memory is outside the workspace, and is written unasked.
            settings["autoMemoryEnabled"] = false.into();
        }
        settings
    }
}

fn tools(mode: PermissionMode, disabled: &[ToolKind]) -> Result<Vec<&'static str>, RequestError> {
    let mut tools = mode.tools();
    for kind in disabled {
        // A skill can run commands, and can run as a subagent.
        let names: &[&str] = match kind {
            ToolKind::Shell => &["Bash", "Skill"],
            ToolKind::WebSearch => &["WebSearch", "WebFetch"],
            ToolKind::Subagents => &["Agent", "Skill"],
            _ => return Err(RequestError::Invalid("Claude Code cannot switch that tool off")),
        };
        tools.retain(|tool| !names.contains(tool));
    }
    Ok(tools)
}

fn effort(name: &str) -> Result<&'static str, RequestError> {
    let unknown =
        RequestError::Invalid("Claude Code's efforts are low, medium, high, xhigh and max");
    EFFORTS.into_iter().find(|&effort| effort == name).ok_or(unknown)
}

/// The schema as the input of a tool, which is how Claude Code asks for it.
fn schema(schema: &Value) -> Result<Value, RequestError> {
    let Some(mut schema) = schema.as_object().filter(|_| schema["type"] == "object").cloned()
    else {
        return Err(RequestError::Invalid("Claude Code needs an output schema of the type object"));
    };
    // It fails to start on the dialect 2020-12.
    schema.remove("$schema");
    Ok(schema.into())
}

fn storage(request: &Request) -> Result<Storage, RequestError> {
    match request.resumes().map(id::session) {
        Some(Some(session)) => Ok(Storage::Resumed(session.to_owned())),
        Some(None) => Err(RequestError::Invalid("that is no conversation of Claude Code's")),
        None if request.needs(Capability::Resume) => Ok(Storage::New(id::uuid())),
        None => Ok(Storage::Unsaved),
    }
}
