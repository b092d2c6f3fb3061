//! Starting or resuming the thread, and checking that it is the one that was asked for.

use std::path::Path;

use codex_appserver_proto::types::{
    ConfigReadParams, SandboxPolicy, Thread, ThreadResumeParams, ThreadStartParams,
};
use serde_json::{Map, Value};
use subagent_core::{
    Capability, ConversationId, Diagnostic, Origin, Request, RequestError, ToolKind, Workspace,
};

use crate::connection::Connection;
use crate::failure::Stage;
use crate::{PermissionMode, home, trust};

/// Users store these ids, so a new layout needs a new prefix beside this one.
const CONVERSATION_PREFIX: &str = "codex1-";

/// The thread that a request asks for.
#[derive(Debug)]
pub(crate) struct ThreadPlan {
    pub(crate) workspace: Workspace,
    start: ThreadStartParams,
    resume: Option<String>,
    keep: bool,
    origin: Option<Origin>,
}

#[derive(Debug)]
pub(crate) struct OpenThread {
    pub(crate) id: String,
    pub(crate) read_only: bool,
    pub(crate) conversation: Option<ConversationId>,
}

impl ThreadPlan {
    pub(crate) fn new(mode: PermissionMode, request: &Request) -> Result<Self, RequestError> {
        let keep = request.needs(Capability::Resume);
        let mut switches = Map::new();
        for &tool in request.disabled_tools() {
            switches.extend(switch_off(tool)?);
        }
        let mut start = ThreadStartParams::default();
        start.ephemeral = Some(!keep);
        start.approval_policy = Some(mode.approval_policy());
        start.approvals_reviewer = mode.reviewer();
        start.sandbox = mode.sandbox();
        start.model = request.model().map(str::to_owned);
        start.developer_instructions = request.persona().map(str::to_owned);
        start.config = Some(switches).filter(|switches| !switches.is_empty());
        let resume = request.resumes().map(thread_id).transpose()?;
        Ok(Self {
            workspace: request.workspace().clone(),
            start,
            resume,
            keep,
            origin: request.origin().cloned(),
        })
    }

    pub(crate) async fn open(&self, codex: &mut Connection) -> Result<OpenThread, Diagnostic> {
        let Some(id) = &self.resume else {
            let mut start = self.start.clone();
            if let Some(origin) = &self.origin
                && home::config_mentions(codex.child.settings(), "trust")
            {
                let config =
                    codex.call(Stage::ThreadStart, &ConfigReadParams::default()).await?.config;
                start.config.get_or_insert_default().extend(trust::for_copy(&config, origin));
            }
            let reply = codex.call(Stage::ThreadStart, &start).await?;
            return self.accept(reply.thread, &reply.cwd, &reply.sandbox);
        };
        let reply = codex.call(Stage::ThreadStart, &self.resume_params(id)).await?;
        let thread = self.accept(reply.thread, &reply.cwd, &reply.sandbox)?;
        // Newer versions give a resumed thread the sandbox it had before, even none at all. A mode
        // that names no sandbox must get what a new thread would.
        if self.start.sandbox.is_none() && !thread.read_only {
            let mut fresh = self.start.clone();
            fresh.ephemeral = Some(true);
            if codex.call(Stage::ThreadStart, &fresh).await?.sandbox != reply.sandbox {
                return Err(Stage::ThreadStart.unknown(
                    "this Codex would resume the conversation with the wider sandbox that it was \
                     kept in; resume it in the permission mode that it had",
                ));
            }
        }
        Ok(thread)
    }

    /// Without the mode's fields, a resumed thread falls back to the user's approval policy.
    fn resume_params(&self, thread_id: &str) -> ThreadResumeParams {
        let start = self.start.clone();
        let mut resume = ThreadResumeParams::new(thread_id.to_owned());
        resume.approval_policy = start.approval_policy;
        resume.approvals_reviewer = start.approvals_reviewer;
        resume.sandbox = start.sandbox;
        resume.model = start.model;
        resume.developer_instructions = start.developer_instructions;
        resume.config = start.config;
        resume
    }

    fn accept(
        &self,
        thread: Thread,
        cwd: &str,
        sandbox: &SandboxPolicy,
    ) -> Result<OpenThread, Diagnostic> {
        let workspace = self.workspace.path();
        let problem = if thread.id.is_empty() {
            "the thread has no id".to_owned()
        } else if thread.ephemeral == self.keep {
            format!("the thread has `ephemeral: {}`, which was not asked for", thread.ephemeral)
        } else if !Path::new(cwd).canonicalize().is_ok_and(|cwd| cwd == workspace) {
            let hint = if self.resume.is_some() { "; resume it where it was kept" } else { "" };
            format!("the thread works in {cwd:?}, not in the workspace {workspace:?}{hint}")
        } else {
            let conversation = format!("{CONVERSATION_PREFIX}{}", thread.id);
            return Ok(OpenThread {
                read_only: matches!(sandbox, SandboxPolicy::ReadOnly(_)),
                conversation: self.keep.then(|| ConversationId::new(conversation)),
                id: thread.id,
            });
        };
        Err(Stage::ThreadStart.unknown(problem))
    }
}

fn switch_off(tool: ToolKind) -> Result<impl Iterator<Item = (String, Value)>, RequestError> {
    let (keys, off): (&[&str], Value) = match tool {
        ToolKind::Shell => (&["features.shell_tool"], false.into()),
        // The model's own entry in Codex's catalogue outranks the last of these, but not the others.
        ToolKind::Subagents => {
            (&["features.multi_agent_v2", "agents.enabled", "features.multi_agent"], false.into())
        }
        ToolKind::WebSearch => (&["web_search"], "disabled".into()),
        _ => return Err(RequestError::Unsupported(Capability::ToolSwitches)),
    };
    Ok(keys.iter().map(move |&key| (key.to_owned(), off.clone())))
}

fn thread_id(conversation: &ConversationId) -> Result<String, RequestError> {
    let id = conversation.as_str().trim().strip_prefix(CONVERSATION_PREFIX);
    id.map(str::to_owned).ok_or(RequestError::Invalid("that is not the id of a Codex conversation"))
}
