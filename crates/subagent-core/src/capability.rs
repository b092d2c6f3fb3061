//! What a provider can do beyond one unattended turn.

use std::fmt;

/// An optional feature of a provider. A request that needs one that is missing is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// The agent sees its parent's conversation. Out-of-process agents never do.
    InheritsContext,
    /// [`Request::subscribe`](crate::Request::subscribe).
    Events,
    /// [`RunResult::usage`](crate::RunResult::usage) and token budgets.
    Usage,
    /// An answer in the shape of a JSON Schema.
    StructuredOutput,
    /// [`Request::with_persona`](crate::Request::with_persona).
    Persona,
    /// [`Request::with_model`](crate::Request::with_model).
    Model,
    /// [`Request::with_effort`](crate::Request::with_effort).
    Effort,
    /// [`Request::without_tool`](crate::Request::without_tool).
    ToolSwitches,
    /// [`Run::follow_up`](crate::Run::follow_up).
    FollowUp,
    /// [`Run::steer`](crate::Run::steer).
    Steer,
    /// [`Run::interrupt`](crate::Run::interrupt).
    Interrupt,
    /// Keeping a conversation, and resuming it from another process.
    Resume,
    /// [`Request::with_approvals`](crate::Request::with_approvals).
    Approvals,
    /// [`Request::with_image`](crate::Request::with_image).
    Images,
    /// [`Request::read_only`](crate::Request::read_only).
    ReadOnly,
    /// [`Request::as_review`](crate::Request::as_review).
    Review,
    /// [`Request::with_mcp_server`](crate::Request::with_mcp_server). It depends on the mode.
    McpServers,
}

impl Capability {
    pub(crate) const ALL: [Self; 17] = [
        Self::InheritsContext,
        Self::Events,
        Self::Usage,
        Self::StructuredOutput,
        Self::Persona,
        Self::Model,
        Self::Effort,
        Self::ToolSwitches,
        Self::FollowUp,
        Self::Steer,
        Self::Interrupt,
        Self::Resume,
        Self::Approvals,
        Self::Images,
        Self::ReadOnly,
        Self::Review,
        Self::McpServers,
    ];
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Capability {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::InheritsContext => "the parent's context",
            Self::Events => "events",
            Self::Usage => "token usage and budgets",
            Self::StructuredOutput => "structured output",
            Self::Persona => "a persona",
            Self::Model => "choosing the model",
            Self::Effort => "choosing the effort",
            Self::ToolSwitches => "switching tools off",
            Self::FollowUp => "follow-up turns",
            Self::Steer => "steering",
            Self::Interrupt => "interrupting",
            Self::Resume => "keeping and resuming conversations",
            Self::Approvals => "approvals",
            Self::Images => "images",
            Self::ReadOnly => "a run that is certain to be read-only",
            Self::Review => "a reviewer of its own",
            Self::McpServers => "a host's MCP servers in its mode",
        }
    }
}

/// A set of [`Capability`] values. The default is empty.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Capabilities(u32);

impl Capabilities {
    /// Whether `capability` is in the set.
    pub fn contains(self, capability: Capability) -> bool {
        self.0 & 1 << capability as u32 != 0
    }

    /// The members of the set.
    pub fn iter(self) -> impl Iterator<Item = Capability> {
        Capability::ALL.into_iter().filter(move |&capability| self.contains(capability))
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(capabilities: I) -> Self {
        Self(capabilities.into_iter().fold(0, |bits, capability| bits | 1 << capability as u32))
    }
}

/// A group of an agent's own tools that a request can switch off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolKind {
    /// Running commands.
    Shell,
    /// Searching the web.
    WebSearch,
    /// Starting agents of its own.
    Subagents,
}
