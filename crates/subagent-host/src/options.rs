//! The options of a run: one type behind flags and profile keys.
//!
//! Each function here destructures it whole, so that a new option cannot be passed over.

use std::num::{NonZeroU8, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::{Capability, Request, ToolKind, Workspace};

use crate::{Attachment, ImageFile, Limit, Schema};

const MAX_ATTEMPTS: u8 = 16;

/// What shapes and limits a run, whatever its provider. `None` leaves an option to the next layer.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Options {
    /// The limit of a whole run. The default is none, or 1h for a tool.
    pub timeout: Option<Limit>,
    /// How long a run may make no progress. The default is no limit.
    pub idle_timeout: Option<Limit>,
    /// How long the agent may take to get ready. The default is 60s.
    pub startup_timeout: Option<Limit>,
    /// How long a request for approval waits before it is denied. The default is 5m.
    pub approval_timeout: Option<Limit>,
    /// The most input plus output tokens of a run.
    pub token_budget: Option<NonZeroU64>,
    /// A JSON Schema that the answer must match: a table, or a file beside the profile.
    pub output_schema: Option<Schema>,
    /// Standing instructions beside the task.
    pub persona: Option<String>,
    /// The model, in place of the one in the agent's own settings.
    pub model: Option<String>,
    /// The reasoning effort, such as low, medium or high.
    pub effort: Option<String>,
    /// With false, the agent's shell is switched off.
    pub shell: Option<bool>,
    /// With false, the agent's web search is switched off.
    pub web_search: Option<bool>,
    /// With false, the agent's own subagents are switched off.
    pub subagents: Option<bool>,
    /// Images to show with the task.
    pub images: Option<Vec<ImageFile>>,
    /// Text files to add to the task.
    pub attachments: Option<Vec<Attachment>>,
    /// A shell command that prepares a new copy, with the network.
    pub setup: Option<String>,
    /// A shell command that the edits in a copy must pass.
    pub check: Option<String>,
    /// How often the agent may repair edits that fail the check. The default is 2.
    pub repairs: Option<u8>,
    /// The limit of each check, and of the set-up. The default is 10m.
    pub check_timeout: Option<Limit>,
    /// With true, the check may use the network.
    pub check_network: Option<bool>,
    /// With true, the check and the set-up run the agent's code with all of your rights.
    pub dangerously_check_without_sandbox: Option<bool>,
    /// How many copies work on the task at once, up to 16. The default is 1.
    pub attempts: Option<NonZeroU8>,
}

impl Options {
    /// These options, with those of `lower` wherever they set none.
    #[must_use]
    pub fn over(self, lower: &Self) -> Self {
        let lower = lower.clone();
        Self {
            timeout: self.timeout.or(lower.timeout),
            idle_timeout: self.idle_timeout.or(lower.idle_timeout),
            startup_timeout: self.startup_timeout.or(lower.startup_timeout),
            approval_timeout: self.approval_timeout.or(lower.approval_timeout),
            token_budget: self.token_budget.or(lower.token_budget),
            output_schema: self.output_schema.or(lower.output_schema),
            persona: self.persona.or(lower.persona),
            model: self.model.or(lower.model),
            effort: self.effort.or(lower.effort),
            shell: self.shell.or(lower.shell),
            web_search: self.web_search.or(lower.web_search),
            subagents: self.subagents.or(lower.subagents),
            images: self.images.or(lower.images),
            attachments: self.attachments.or(lower.attachments),
            setup: self.setup.or(lower.setup),
            check: self.check.or(lower.check),
            repairs: self.repairs.or(lower.repairs),
            check_timeout: self.check_timeout.or(lower.check_timeout),
            check_network: self.check_network.or(lower.check_network),
            dangerously_check_without_sandbox: self
                .dangerously_check_without_sandbox
                .or(lower.dangerously_check_without_sandbox),
            attempts: self.attempts.or(lower.attempts),
        }
    }

    /// A request for `task` with these options.
    pub fn request(&self, task: impl Into<String>, workspace: Workspace) -> Request {
        self.apply_to(Request::new(task, workspace))
    }

    /// Gives `request` every option that is set.
    pub fn apply_to(&self, mut request: Request) -> Request {
        let Self {
            timeout,
            idle_timeout,
            startup_timeout,
            approval_timeout,
            token_budget,
            output_schema,
            persona,
            model,
            effort,
            shell,
            web_search,
            subagents,
            images,
            attachments,
            // These are steps of the delegation: see `Checks` and `run_attempts`.
            setup: _,
            check: _,
            repairs: _,
            check_timeout: _,
            check_network: _,
            dangerously_check_without_sandbox: _,
            attempts: _,
        } = self.clone();
        if let Some(Limit(limit)) = timeout {
            request = request.with_timeout(limit);
        }
        if let Some(Limit(limit)) = idle_timeout {
            request = request.with_idle_timeout(limit);
        }
        if let Some(Limit(limit)) = startup_timeout {
            request = request.with_startup_timeout(limit);
        }
        if let Some(Limit(limit)) = approval_timeout {
            request = request.with_approval_timeout(limit);
        }
        if let Some(tokens) = token_budget {
            request = request.with_token_budget(tokens.get());
        }
        if let Some(Schema(schema)) = output_schema {
            request = request.with_output_schema(schema);
        }
        if let Some(persona) = persona {
            request = request.with_persona(persona);
        }
        if let Some(model) = model {
            request = request.with_model(model);
        }
        if let Some(effort) = effort {
            request = request.with_effort(effort);
        }
        for ImageFile(image) in images.into_iter().flatten() {
            request = request.with_image(image);
        }
        for Attachment { name, text } in attachments.into_iter().flatten() {
            request = request.with_attachment(&name, &text);
        }
        for (tool, switch) in [
            (ToolKind::Shell, shell),
            (ToolKind::WebSearch, web_search),
            (ToolKind::Subagents, subagents),
        ] {
            if switch == Some(false) {
                request = request.without_tool(tool);
            }
        }
        request
    }

    /// The keys that are set and that not every provider takes, with what each one needs.
    pub(crate) fn needs(&self) -> Vec<(&'static str, Capability)> {
        let Self {
            timeout: _,
            idle_timeout: _,
            startup_timeout: _,
            approval_timeout: _,
            token_budget,
            output_schema,
            persona,
            model,
            effort,
            shell,
            web_search,
            subagents,
            images,
            attachments: _,
            setup: _,
            check: _,
            repairs: _,
            check_timeout: _,
            check_network: _,
            dangerously_check_without_sandbox: _,
            attempts: _,
        } = self;
        let keys = [
            (token_budget.is_some(), "tokenBudget", Capability::Usage),
            (output_schema.is_some(), "outputSchema", Capability::StructuredOutput),
            (persona.is_some(), "persona", Capability::Persona),
            (model.is_some(), "model", Capability::Model),
            (effort.is_some(), "effort", Capability::Effort),
            (*shell == Some(false), "shell", Capability::ToolSwitches),
            (*web_search == Some(false), "webSearch", Capability::ToolSwitches),
            (*subagents == Some(false), "subagents", Capability::ToolSwitches),
            (images.is_some(), "images", Capability::Images),
        ];
        let set = keys.into_iter().filter(|(is_set, ..)| *is_set);
        set.map(|(_, key, capability)| (key, capability)).collect()
    }

    /// How many attempts there are, if more than one.
    pub fn several_attempts(&self) -> Option<NonZeroU8> {
        self.attempts.filter(|count| count.get() > 1)
    }

    /// Why they cannot be used for a run in a copy, or in the workspace itself.
    pub fn problem(&self, in_copy: bool) -> Option<&'static str> {
        if self.attempts.is_some_and(|count| count.get() > MAX_ATTEMPTS) {
            Some("there can be at most 16 attempts")
        } else if self.blank_key().is_some_and(|key| key == "check" || key == "setup") {
            Some("a check or set-up must not be empty")
        } else if !in_copy
            && (self.check.is_some() || self.setup.is_some() || self.several_attempts().is_some())
        {
            Some("a check, a set-up and attempts need a copy")
        } else {
            None
        }
    }

    /// The first key whose text is blank.
    pub(crate) fn blank_key(&self) -> Option<&'static str> {
        let texts = [
            ("persona", &self.persona),
            ("model", &self.model),
            ("effort", &self.effort),
            ("setup", &self.setup),
            ("check", &self.check),
        ];
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|t| t.trim().is_empty());
        texts.into_iter().find(|(_, text)| is_blank(text)).map(|(key, _)| key)
    }
}
