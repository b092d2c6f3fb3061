//! The options of a run: one type behind flags and profile keys.
//!
//! `apply_to` and `needs` destructure it whole, so that a new option cannot be passed over. Everywhere
//! else an option is carried along without being named: to a fallback, a record, a reply and an owner.

use std::num::{NonZeroU8, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::{Capability, Request, ToolKind, Workspace};

use crate::{Attachment, ImageFile, Limit, Schema};

pub(crate) const MAX_ATTEMPTS: u8 = 16;

/// Makes the types that hold the options, and the laying of one set over another, from one list.
macro_rules! options {
    ($($(#[doc = $doc:literal])* $name:ident: $value:ty,)*) => {
        /// What shapes and limits a run, whatever its provider. `None` leaves an option to the next layer.
        #[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct Options {
            $($(#[doc = $doc])* pub $name: Option<$value>,)*
        }

        /// [`Options`] with no field that can be left out, so that the `subagent` command does not
        /// compile while an option lacks its flag. It is no part of the API, and gains fields.
        #[doc(hidden)]
        #[derive(Debug)]
        pub struct EveryOption {
            $(pub $name: Option<$value>,)*
        }

        impl From<EveryOption> for Options {
            fn from(every: EveryOption) -> Self {
                Self { $($name: every.$name,)* }
            }
        }

        impl Options {
            /// These options, with those of `lower` wherever they set none. The patterns of `protect`
            /// add up, since protecting one more file must not expose the others.
            #[must_use]
            pub fn over(self, lower: &Self) -> Self {
                let protect = joined(lower.protect.clone(), self.protect.clone());
                Self { protect, ..Self { $($name: self.$name.or_else(|| lower.$name.clone()),)* } }
            }
        }
    };
}

/// The patterns of both. Those of `upper` come last, and so have the last word.
fn joined(lower: Option<Vec<String>>, upper: Option<Vec<String>>) -> Option<Vec<String>> {
    let Some(upper) = upper else { return lower };
    let mut patterns = lower.unwrap_or_default();
    patterns.retain(|pattern| !upper.contains(pattern));
    patterns.extend(upper);
    Some(patterns)
}

options! {
    /// The limit of a whole run. The default is none, or 1h for a tool.
    timeout: Limit,
    /// How long a run may make no progress. The default is no limit.
    idle_timeout: Limit,
    /// How long the agent may take to get ready. The default is 60s.
    startup_timeout: Limit,
    /// How long a request for approval waits before it is denied. The default is 5m.
    approval_timeout: Limit,
    /// With true, a request for approval that has no terminal waits for `subagent approve` or `deny`.
    wait_for_approval: bool,
    /// The most input plus output tokens of a run.
    token_budget: NonZeroU64,
    /// A JSON Schema that the answer must match: a table, or a file beside the profile.
    output_schema: Schema,
    /// Standing instructions beside the task.
    persona: String,
    /// The model, in place of the one in the agent's own settings.
    model: String,
    /// The reasoning effort, such as low, medium or high.
    effort: String,
    /// With false, the agent's shell is switched off.
    shell: bool,
    /// With false, the agent's web search is switched off.
    web_search: bool,
    /// With false, the agent's own subagents are switched off.
    subagents: bool,
    /// Images to show with the task.
    images: Vec<ImageFile>,
    /// Text files to add to the task.
    attachments: Vec<Attachment>,
    /// A shell command, with the network, that prepares a new copy and the place of the check.
    setup: String,
    /// A shell command that the checkout must pass with the edits of a copy merged in.
    check: String,
    /// Files that the agent may not change, as lines of a .gitignore. Those of a provider, a tool and flags add up.
    protect: Vec<String>,
    /// How often the agent may repair edits that fail the check. The default is 2.
    repairs: u8,
    /// The limit of each check, and of the set-up. The default is 10m.
    check_timeout: Limit,
    /// With true, the check may use the network.
    check_network: bool,
    /// With true, the check and the set-up run the agent's code with all of your rights.
    dangerously_check_without_sandbox: bool,
    /// How many copies work on the task at once, up to 16. The default is 1.
    attempts: NonZeroU8,
}

impl Options {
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
            // These are steps of the delegation: see `Checks` and `plan::resolve`.
            wait_for_approval: _,
            setup: _,
            check: _,
            protect: _,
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
            wait_for_approval: _,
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
            protect: _,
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

    /// Whether edits have a command to pass, or files to leave alone.
    pub fn has_a_check(&self) -> bool {
        self.check.is_some() || self.protect.as_ref().is_some_and(|patterns| !patterns.is_empty())
    }

    /// The keys that are set and that only a check or a set-up gives a meaning.
    pub(crate) fn idle_keys(&self) -> Vec<&'static str> {
        let has_check = self.check.is_some();
        let has_command = has_check || self.setup.is_some();
        let keys = [
            ("repairs", self.repairs.is_some() && !self.has_a_check()),
            ("checkNetwork", self.check_network.is_some() && !has_check),
            ("checkTimeout", self.check_timeout.is_some() && !has_command),
            (
                "dangerouslyCheckWithoutSandbox",
                self.dangerously_check_without_sandbox.is_some() && !has_command,
            ),
        ];
        keys.into_iter().filter(|(_, is_idle)| *is_idle).map(|(key, _)| key).collect()
    }

    /// Whether the shell, the web search and the subagents are switched off.
    pub(crate) fn tools_off(&self) -> [bool; 3] {
        [self.shell, self.web_search, self.subagents].map(|switch| switch == Some(false))
    }

    /// The part of a provider's own options that it keeps when it takes over from another: its
    /// model and its effort, and the tools that it switches off.
    pub(crate) fn kept_by_a_fallback(&self) -> Self {
        let only_off = |switch: Option<bool>| switch.filter(|is_on| !is_on);
        Self {
            model: self.model.clone(),
            effort: self.effort.clone(),
            shell: only_off(self.shell),
            web_search: only_off(self.web_search),
            subagents: only_off(self.subagents),
            ..Self::default()
        }
    }

    /// The part of a tool's options that holds whichever provider works for it: what the edits must pass.
    pub(crate) fn guards(&self) -> Self {
        Self {
            setup: self.setup.clone(),
            check: self.check.clone(),
            protect: self.protect.clone(),
            ..Self::default()
        }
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
        } else if self
            .protect
            .iter()
            .flatten()
            .any(|it| it.trim().is_empty() || it.contains(['\n', '\r']))
        {
            Some("a pattern to protect must be one line, and not empty")
        } else if !in_copy
            && (self.has_a_check() || self.setup.is_some() || self.several_attempts().is_some())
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
