//! The lines that Claude Code writes, as far as they are read. Unknown types and fields are passed over.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use subagent_core::json;

/// One line of stdout.
pub(crate) enum Line {
    Message(Box<Message>),
    /// Meant as a message, and not one, for this reason.
    Malformed(String),
    /// No JSON object, such as a wrapper's greeting.
    Noise,
}

pub(crate) fn decode(line: &[u8]) -> Line {
    if !line.trim_ascii_start().starts_with(b"{") {
        tracing::warn!(bytes = line.len(), "skipped a line that is no message");
        return Line::Noise;
    }
    let mut line = json::shortened(line);
    let decoded = serde_json::from_slice(&line).or_else(|_| {
        json::replace_lone_surrogates(line.to_mut());
        serde_json::from_slice(&line)
    });
    decoded
        .map_or_else(|why| Line::Malformed(format!("a message is malformed: {why}")), Line::Message)
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Message {
    Assistant(Assistant),
    User {
        message: UserBody,
        #[serde(default)]
        tool_result_meta: Vec<ToolFate>,
        /// Whether Claude Code has written it itself.
        #[serde(default, rename = "isSynthetic")]
        is_synthetic: bool,
        /// The tool's own account of its result, in a shape of its own.
        #[serde(default)]
        tool_use_result: Value,
    },
    StreamEvent {
        event: StreamEvent,
        parent_tool_use_id: Option<String>,
    },
    Result(Outcome),
    System(System),
    CommandLifecycle {
        command_uuid: String,
        state: String,
    },
    RateLimitEvent {
        rate_limit_info: RateLimit,
    },
    ControlRequest {
        request_id: String,
        request: Question,
    },
    ControlCancelRequest {
        request_id: String,
    },
    ControlResponse {
        response: Reply,
    },
    #[serde(other)]
    Other,
}

/// One block of a model's message, or a failure that is made to look like one.
#[derive(Deserialize)]
pub(crate) struct Assistant {
    pub(crate) message: ModelMessage,
    /// Set in a subagent's messages.
    pub(crate) parent_tool_use_id: Option<String>,
    pub(crate) error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelMessage {
    pub(crate) id: String,
    pub(crate) content: Vec<Block>,
    pub(crate) stop_reason: Option<String>,
    pub(crate) usage: Option<Tokens>,
}

#[derive(Deserialize)]
pub(crate) struct UserBody {
    pub(crate) content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Blocks(Vec<Block>),
    Text(String),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Block {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        #[serde(default)]
        input: Value,
    },
    ToolResult {
        tool_use_id: String,
        is_error: Option<bool>,
        content: Option<Content>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum StreamEvent {
    MessageStart {
        message: ModelMessage,
    },
    ContentBlockDelta {
        delta: Delta,
    },
    MessageDelta {
        delta: Delta,
        usage: Option<Tokens>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(crate) struct Delta {
    pub(crate) text: Option<String>,
    /// A piece of a tool's input.
    pub(crate) partial_json: Option<String>,
    pub(crate) stop_reason: Option<String>,
}

/// Token counts, spelt as by the API or as in a result. The input leaves out what is cached.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Tokens {
    #[serde(alias = "inputTokens")]
    pub(crate) input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    pub(crate) cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    pub(crate) cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    pub(crate) output_tokens: Option<u64>,
    #[serde(rename = "thinkingTokens")]
    pub(crate) thinking_tokens: Option<u64>,
    /// Only a result has it.
    #[serde(rename = "costUSD")]
    pub(crate) cost: Option<f64>,
}

/// A `result`. Its `subtype` says `success` for most failures, so it is not read.
#[derive(Deserialize)]
pub(crate) struct Outcome {
    pub(crate) is_error: bool,
    pub(crate) result: Option<String>,
    pub(crate) structured_output: Option<Value>,
    pub(crate) stop_reason: Option<String>,
    pub(crate) terminal_reason: Option<String>,
    pub(crate) api_error_status: Option<u16>,
    /// Why the task was not put to the model, if it was not.
    pub(crate) prompt_ending: Option<PromptEnding>,
    pub(crate) num_turns: Option<u64>,
    #[serde(default)]
    pub(crate) errors: Vec<String>,
    /// The messages of ours that it answers.
    #[serde(default)]
    pub(crate) user_message_uuids: Vec<String>,
    /// Set if something other than a message of ours began the turn.
    pub(crate) origin: Option<Value>,
    /// Unlike `usage` it covers subagents, and unlike `modelUsage` no earlier turn.
    #[serde(default)]
    pub(crate) model_usage_since_last_result: BTreeMap<String, Tokens>,
}

#[derive(Deserialize)]
pub(crate) struct PromptEnding {
    kind: Option<String>,
}

/// What became of one call of a tool.
#[derive(Deserialize)]
pub(crate) struct ToolFate {
    pub(crate) id: Option<String>,
    /// Set if a rule or a hook kept it from running.
    pub(crate) refused_by: Option<String>,
}

impl Outcome {
    /// Whether one of the user's hooks kept the task from the model.
    pub(crate) fn is_stopped_by_hook(&self) -> bool {
        let kind = self.prompt_ending.as_ref().and_then(|ending| ending.kind.as_deref());
        kind.is_some_and(|kind| kind.ends_with("_by_hook"))
    }

    /// Claude Code's words for a failure.
    pub(crate) fn words(&self) -> String {
        let parts: Vec<_> = self.result.iter().chain(&self.errors).map(String::as_str).collect();
        parts.join("; ")
    }
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum System {
    Init {
        #[serde(default)]
        mcp_servers: Vec<McpServer>,
        model: Option<String>,
    },
    ApiRetry {
        error: Option<String>,
        error_status: Option<u16>,
        attempt: Option<u32>,
    },
    #[serde(alias = "model_refusal_fallback")]
    ModelFallback {
        #[serde(default)]
        content: String,
    },
    PermissionDenied {
        tool_name: String,
        tool_use_id: Option<String>,
    },
    TaskProgress,
    CompactBoundary,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(crate) struct McpServer {
    pub(crate) name: String,
    pub(crate) status: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RateLimit {
    pub(crate) status: String,
    /// In seconds since 1970.
    pub(crate) resets_at: Option<f64>,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum Question {
    CanUseTool(ToolQuestion),
    Elicitation,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(crate) struct ToolQuestion {
    pub(crate) tool_name: String,
    #[serde(default)]
    pub(crate) input: Value,
    pub(crate) tool_use_id: Option<String>,
    pub(crate) decision_reason_type: Option<String>,
}

/// The answer to a control request of ours.
#[derive(Deserialize)]
pub(crate) struct Reply {
    pub(crate) request_id: String,
    #[serde(default)]
    pub(crate) response: Value,
    pub(crate) error: Option<String>,
}

/// The reply to `initialize`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Hello {
    pub(crate) claude_code_version: String,
    pub(crate) current_permission_mode: String,
    pub(crate) sandbox_enabled: bool,
    pub(crate) account: Account,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Account {
    pub(crate) token_source: Option<String>,
    pub(crate) api_key_source: Option<String>,
    pub(crate) subscription_type: Option<String>,
    pub(crate) api_provider: Option<String>,
}

impl Account {
    /// Whether its credential is that of `claude auth login`.
    pub(crate) fn is_a_stored_login(&self) -> bool {
        let is_from_login = |source: &String| source == "claude.ai" || source.starts_with("/login");
        let mut sources = self
            .token_source
            .iter()
            .chain(&self.api_key_source)
            .filter(|it| *it != "none")
            .peekable();
        (self.subscription_type.is_some() || sources.peek().is_some()) && sources.all(is_from_login)
    }
}

/// The reply to `list_permission_rules`.
#[derive(Deserialize)]
pub(crate) struct RuleList {
    pub(crate) state: Rules,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rules {
    pub(crate) rules: Vec<Rule>,
    /// Whether an administrator has all rules but their own ignored.
    #[serde(default)]
    pub(crate) managed_only: bool,
}

#[derive(Deserialize)]
pub(crate) struct Rule {
    pub(crate) behavior: String,
    pub(crate) rule: String,
}
