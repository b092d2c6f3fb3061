//! What to delegate, where, and within which limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::approval::Approver;
use crate::event::EventSink;
use crate::jobs::JobLink;
use crate::session::Spending;
use crate::{
    Approval, CancellationToken, Capabilities, Capability, ConversationId, Decision, Emitter,
    Events, Image, McpServer, Origin, RequestError, ToolKind, Workspace,
};

const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_APPROVAL_TIMEOUT: Duration = Duration::from_secs(300);

/// A task for one run. Without any `with_` call, that is one unattended turn.
///
/// Clone it to send it again. Clones share the token, the approval handler and any subscribers,
/// whose events end once the last clone's run is over or that clone is dropped.
#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    pub(crate) task: Vec<String>,
    images: Vec<Image>,
    mcp_servers: Vec<McpServer>,
    workspace: Workspace,
    origin: Option<Origin>,
    pub(crate) cancel: CancellationToken,
    pub(crate) job: Option<JobLink>,
    startup_timeout: Duration,
    pub(crate) timeout: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) token_budget: Option<u64>,
    /// The count that this request and its clones share, if they do.
    pub(crate) shared_spending: Option<Arc<Spending>>,
    pub(crate) events: Option<EventSink>,
    /// Stays set once the run has taken `events`.
    subscribed: bool,
    pub(crate) approver: Option<Approver>,
    pub(crate) approval_timeout: Duration,
    #[cfg(feature = "structured")]
    pub(crate) output_schema: Option<crate::OutputSchema>,
    persona: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    disabled_tools: Vec<ToolKind>,
    pub(crate) follow_ups: bool,
    read_only: bool,
    review: bool,
    forbidden_folder: Option<PathBuf>,
    pub(crate) must_be_kept_out: bool,
    keep: bool,
    resume: Option<ConversationId>,
}

/// Building.
impl Request {
    /// A task of one text block. Starting a blank one is refused.
    pub fn new(task: impl Into<String>, workspace: Workspace) -> Self {
        Self::from_blocks([task], workspace)
    }

    /// A task of several text blocks, which reach the agent unchanged.
    pub fn from_blocks(
        blocks: impl IntoIterator<Item = impl Into<String>>,
        workspace: Workspace,
    ) -> Self {
        Self {
            task: blocks.into_iter().map(Into::into).collect(),
            workspace,
            images: Vec::new(),
            mcp_servers: Vec::new(),
            origin: None,
            cancel: CancellationToken::new(),
            job: None,
            startup_timeout: DEFAULT_STARTUP_TIMEOUT,
            timeout: None,
            idle_timeout: None,
            token_budget: None,
            shared_spending: None,
            events: None,
            subscribed: false,
            approver: None,
            approval_timeout: DEFAULT_APPROVAL_TIMEOUT,
            #[cfg(feature = "structured")]
            output_schema: None,
            persona: None,
            model: None,
            effort: None,
            disabled_tools: Vec::new(),
            follow_ups: false,
            read_only: false,
            review: false,
            forbidden_folder: None,
            must_be_kept_out: false,
            keep: false,
            resume: None,
        }
    }

    /// Replaces the task, and keeps every option.
    pub fn with_task(self, blocks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { task: blocks.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds text after the task, as a block of its own under `name`. A blank task stays refused.
    pub fn with_attachment(mut self, name: &str, text: &str) -> Self {
        if self.task.iter().any(|block| !block.trim().is_empty()) {
            self.task.push(format!("Attached to the task, from {name}:\n\n{text}"));
        }
        self
    }

    /// Shows the agent an image with the task.
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Lends the agent the tools of `server`. A mode that is read-only, or that keeps the agent from all
    /// MCP servers, refuses this. Give it again to a resumed conversation.
    pub fn with_mcp_server(mut self, server: McpServer) -> Self {
        self.mcp_servers.push(server);
        self
    }

    /// Moves the task to another workspace.
    pub fn with_workspace(self, workspace: Workspace) -> Self {
        Self { workspace, ..self }
    }

    /// Says that the workspace is in a copy. Where the answer names the copy, it then names the
    /// checkout.
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Ends the run as `aborted` once `token` is cancelled. The run never cancels `token` itself.
    ///
    /// This replaces an earlier token. The request of a [job](crate::jobs) is still cancelled with
    /// its job.
    pub fn with_cancel(self, token: CancellationToken) -> Self {
        let cancel = match &self.job {
            Some(job) => job.joined_with(&token),
            None => token,
        };
        Self { cancel, ..self }
    }

    /// How long the agent may take to get ready. The default is 60 s.
    pub fn with_startup_timeout(self, limit: Duration) -> Self {
        Self { startup_timeout: limit, ..self }
    }

    /// Ends the run with the category `timeout` if it has no result by then. The limit includes
    /// start-up, and begins again with each follow-up.
    pub fn with_timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Ends the run with the category `idle-timeout` if a turn makes no progress for this long.
    /// Retries and warnings are not progress. Waiting for an approval is not idling.
    pub fn with_idle_timeout(self, limit: Duration) -> Self {
        Self { idle_timeout: Some(limit), ..self }
    }

    /// Ends the run with the category `token-budget` once input plus output tokens exceed `tokens`.
    /// Agents report usage after a model response, so the last one can overshoot.
    pub fn with_token_budget(self, tokens: u64) -> Self {
        Self { token_budget: Some(tokens), ..self }
    }

    /// Has one token budget cover the runs of this request and of all its later clones.
    pub fn with_shared_budget(self) -> Self {
        Self { shared_spending: Some(self.shared_spending.unwrap_or_default()), ..self }
    }

    /// Asks for an answer that matches `schema`. Any other has the category `invalid-output`.
    #[cfg(feature = "structured")]
    pub fn with_output_schema(self, schema: crate::OutputSchema) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// Gives the agent standing instructions beside the task.
    pub fn with_persona(self, persona: impl Into<String>) -> Self {
        Self { persona: Some(persona.into()), ..self }
    }

    /// Picks the model, in place of the agent's own setting.
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Picks the reasoning effort, such as `low` or `high`. The levels depend on the model.
    pub fn with_effort(self, effort: impl Into<String>) -> Self {
        Self { effort: Some(effort.into()), ..self }
    }

    /// Leaves the model and its effort to the agent's own settings again, as for another provider.
    pub fn with_default_model(self) -> Self {
        Self { model: None, effort: None, ..self }
    }

    /// Switches off a group of the agent's tools.
    pub fn without_tool(mut self, tool: ToolKind) -> Self {
        self.disabled_tools.push(tool);
        self
    }

    /// Lets the agent write nothing and ask for nothing, whatever its provider's mode.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Has the agent's sandbox, if it has one, keep it from writing in `folder`, also where that lies in
    /// the workspace. It is an absolute path without links, and replaces any earlier one.
    pub fn kept_out_of(self, folder: impl Into<PathBuf>) -> Self {
        Self { forbidden_folder: Some(folder.into()), ..self }
    }

    /// Refuses the start unless the agent is sure to be [kept out](Self::kept_out_of) of that folder.
    pub fn only_if_kept_out(self) -> Self {
        Self { must_be_kept_out: true, ..self }
    }

    /// Gives the task, which names a change, to the agent's own reviewer. That is
    /// [read-only](Self::read_only). The answer is the JSON of a [`Review`](crate::Review) with the
    /// reviewer's own paths or, if it gave no such thing, its text.
    pub fn as_review(self) -> Self {
        Self { review: true, ..self.read_only() }
    }

    /// Keeps the agent alive after a turn, for [`Run::follow_up`](crate::Run::follow_up).
    pub fn with_follow_ups(self) -> Self {
        Self { follow_ups: true, ..self }
    }

    /// Has the agent store the conversation, whose id is then in the result.
    pub fn keep(self) -> Self {
        Self { keep: true, ..self }
    }

    /// Continues a kept conversation, and goes on keeping it. Give any tool switches again.
    pub fn resume(self, conversation: ConversationId) -> Self {
        Self { keep: true, resume: Some(conversation), ..self }
    }

    /// Lets `handler` decide what the agent asks permission for, if the provider is in a mode that
    /// asks. No handler, a panic, a time-out and a cancel all mean denial.
    ///
    /// The run owns the handler, so one that owns the run in turn keeps it from being dropped.
    pub fn with_approvals<F>(self, handler: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        Self { approver: Some(Approver::new(handler)), ..self }
    }

    /// How long the approval handler may take for one request. The default is 5 minutes.
    pub fn with_approval_timeout(self, limit: Duration) -> Self {
        Self { approval_timeout: limit, ..self }
    }

    /// A way to send events to the subscribers, if there are any.
    pub fn emitter(&self) -> Option<Emitter> {
        self.events.clone().map(Emitter)
    }

    /// The events of the run that this request will start.
    pub fn subscribe(&mut self) -> Events {
        self.subscribed = true;
        self.events.get_or_insert_default().subscribe(false)
    }

    /// The same with the [details](crate::Event) that a user interface needs.
    pub fn subscribe_in_detail(&mut self) -> Events {
        self.subscribed = true;
        self.events.get_or_insert_default().subscribe(true)
    }
}

/// Reading, for providers.
impl Request {
    /// The task's text blocks.
    pub fn task(&self) -> &[String] {
        &self.task
    }

    /// The images that go with the task.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The MCP servers that the host lends it.
    pub fn mcp_servers(&self) -> &[McpServer] {
        &self.mcp_servers
    }

    /// Where the agent works.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// What the workspace is a copy of, if it is one.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The folder that the agent is to be [kept out of](Self::kept_out_of).
    pub fn forbidden_folder(&self) -> Option<&Path> {
        self.forbidden_folder.as_deref()
    }

    /// The token that cancels the run.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// How long the agent may take to get ready.
    pub fn startup_timeout(&self) -> Duration {
        self.startup_timeout
    }

    /// How long a turn may take, start-up included.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// The most input plus output tokens of the run.
    pub fn token_budget(&self) -> Option<u64> {
        self.token_budget
    }

    /// How long a turn may make no progress.
    pub fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout
    }

    /// The JSON Schema that the answer must match.
    pub fn output_schema(&self) -> Option<&serde_json::Value> {
        #[cfg(feature = "structured")]
        return self.output_schema.as_ref().map(crate::OutputSchema::as_json);
        #[cfg(not(feature = "structured"))]
        None
    }

    /// The schema to send to a model endpoint in strict mode: every object is closed, and every
    /// optional property is required but may be `null`.
    ///
    /// It equals [`output_schema`](Self::output_schema) if that is strict already, or holds what
    /// strict mode cannot express, such as a map.
    pub fn strict_output_schema(&self) -> Option<&serde_json::Value> {
        #[cfg(feature = "structured")]
        return self.output_schema.as_ref().map(crate::OutputSchema::for_strict_mode);
        #[cfg(not(feature = "structured"))]
        None
    }

    /// The standing instructions.
    pub fn persona(&self) -> Option<&str> {
        self.persona.as_deref()
    }

    /// The chosen model.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The chosen reasoning effort.
    pub fn effort(&self) -> Option<&str> {
        self.effort.as_deref()
    }

    /// The tools to switch off.
    pub fn disabled_tools(&self) -> &[ToolKind] {
        &self.disabled_tools
    }

    /// The conversation to continue.
    pub fn resumes(&self) -> Option<&ConversationId> {
        self.resume.as_ref()
    }

    /// Whether the request asks for `capability`.
    pub fn needs(&self, capability: Capability) -> bool {
        self.needed().any(|needed| needed == capability)
    }

    fn needed(&self) -> impl Iterator<Item = Capability> {
        [
            (Capability::Events, self.subscribed),
            (Capability::Usage, self.token_budget.is_some()),
            (Capability::StructuredOutput, self.output_schema().is_some()),
            (Capability::Persona, self.persona.is_some()),
            (Capability::Model, self.model.is_some()),
            (Capability::Effort, self.effort.is_some()),
            (Capability::ToolSwitches, !self.disabled_tools.is_empty()),
            (Capability::FollowUp, self.follow_ups),
            (Capability::Resume, self.keep),
            (Capability::Approvals, self.approver.is_some()),
            (Capability::Images, !self.images.is_empty()),
            (Capability::ReadOnly, self.read_only),
            (Capability::Review, self.review),
            (Capability::McpServers, !self.mcp_servers.is_empty()),
        ]
        .into_iter()
        .filter_map(|(capability, needed)| needed.then_some(capability))
    }

    pub(crate) fn check(&self, offered: Capabilities) -> Result<(), RequestError> {
        match self.needed().find(|&needed| !offered.contains(needed)) {
            Some(missing) => Err(RequestError::Unsupported(missing)),
            None if self.read_only && !self.mcp_servers.is_empty() => {
                Err(RequestError::Unsupported(Capability::McpServers))
            }
            None => crate::mcp_server::check(&self.mcp_servers),
        }
    }
}

/// The rule for every text sent to an agent: the task, a follow-up or a steering message.
pub(crate) fn check_text(blocks: &[String], limit: usize) -> Result<(), RequestError> {
    if blocks.iter().all(|block| block.trim().is_empty()) {
        Err(RequestError::BlankTask)
    } else if blocks.iter().map(|block| block.chars().count()).sum::<usize>() > limit {
        Err(RequestError::TaskTooLong { limit })
    } else {
        Ok(())
    }
}
