//! What a client can give under `_meta.subagent`. The doc comments go into the schema.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::Meta;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use subagent_core::ConversationId;
use subagent_host::{Grace, Limit, Options, Order, Setup};

use crate::errors::{parse, refused};

/// The options of `subagent run`. Those of a prompt beat those of its session.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RunOptions {
    /// A provider of the profile, or codex or claude.
    provider: Option<String>,
    /// Several providers, which work as attempts.
    providers: Vec<String>,
    /// A tool of the profile to take as a preset.
    tool: Option<String>,
    /// What the agent may do, such as read-only, workspace-write or ask.
    permission_mode: Option<String>,
    /// More folders that it may write in.
    add_dirs: Vec<PathBuf>,
    /// Whether its commands may use the network.
    network: bool,
    /// Variables for the agent.
    env: BTreeMap<String, String>,
    /// Overrides of Codex's own settings, each KEY=VALUE.
    codex_config: Vec<String>,
    /// A profile of Codex's own.
    codex_profile: Option<String>,
    /// Another pinned version of Codex.
    codex_version: Option<String>,
    /// A codex in place of the pinned one.
    codex_path: Option<PathBuf>,
    /// How long to wait for Codex's MCP servers.
    mcp_startup_timeout: Option<Limit>,
    /// The wait between SIGTERM and SIGKILL.
    #[schemars(with = "Option<u32>")]
    dispose_grace_ms: Option<Grace>,
    /// Whether the agent works in a copy of the checkout.
    worktree: bool,
    /// Whether the edits of that copy are applied if the run completes.
    apply: bool,
    /// Where their patch is saved.
    patch: Option<PathBuf>,
    /// With false, the conversation is not kept, and the session takes no second prompt.
    pub(crate) keep: Option<bool>,
    /// With false, the run is not recorded.
    record: Option<bool>,
    /// A kept conversation to continue.
    resume: Option<String>,
    /// A few words that name the run.
    label: Option<String>,
    /// Whether the run goes on if the client leaves. It then cannot ask the client for approval.
    pub(crate) detach: bool,
    /// With true, the run's events come as `_subagent/event`, in place of `session/update`.
    pub(crate) events: bool,
    #[serde(flatten)]
    options: Options,
}

/// The options of a session that begin its conversation. Each later prompt has all the others again.
const FOR_THE_FIRST_PROMPT: [&str; 7] =
    ["attachments", "attempts", "images", "provider", "providers", "resume", "tool"];

static KEYS: LazyLock<Value> =
    LazyLock::new(|| schemars::schema_for!(RunOptions).to_value()["properties"].take());

/// The options as they were written, so that one set can be laid over another.
#[derive(Clone, Default)]
pub(crate) struct Written(pub(crate) Meta);

impl Written {
    pub(crate) fn in_meta(meta: Option<&Meta>) -> Result<Self, Error> {
        Self::new(meta.and_then(|meta| meta.get("subagent")).cloned().unwrap_or_default())
    }

    /// A mistyped key is refused, since passing over it could leave a run with more rights than was meant.
    pub(crate) fn new(written: Value) -> Result<Self, Error> {
        let mut keys = parse::<Option<Meta>>(written)?.unwrap_or_default();
        keys.retain(|_, value| !value.is_null());
        match keys.keys().find(|key| KEYS.get(key).is_none()) {
            Some(key) => Err(refused(format_args!(
                "there is no option {key:?}; `subagent schema acp` has them all"
            ))),
            None => Ok(Self(keys)),
        }
    }

    pub(crate) fn over(mut self, mut lower: Self) -> Self {
        // As everywhere, protected files add up.
        if let (Some(Value::Array(more)), Some(Value::Array(patterns))) =
            (self.0.get_mut("protect"), lower.0.get("protect"))
        {
            *more = [patterns.as_slice(), more.as_slice()].concat();
        }
        if self.0.contains_key("provider") || self.0.contains_key("providers") {
            lower.0.retain(|key, _| !key.starts_with("provider"));
        }
        lower.0.extend(self.0);
        lower
    }

    pub(crate) fn for_a_later_prompt(mut self) -> Self {
        self.0.retain(|key, _| !FOR_THE_FIRST_PROMPT.contains(&key.as_str()));
        self
    }

    /// The keys for which these have another value than a later prompt gets from the `session`.
    pub(crate) fn replacing(&self, session: Self) -> Vec<String> {
        let is_replaced =
            |(key, value): &(String, Value)| self.0.get(key).is_some_and(|own| own != value);
        session.for_a_later_prompt().0.into_iter().filter(is_replaced).map(|(key, _)| key).collect()
    }

    /// Fails unless these have each key that the last prompt has `replaced`. A session's options are not
    /// stored, so after a load, what was meant for that one prompt would pass for the session's.
    pub(crate) fn refuse_without(&self, replaced: &[String]) -> Result<(), Error> {
        match replaced.iter().find(|key| !self.0.contains_key(*key)) {
            Some(key) => Err(refused(format_args!(
                "the last prompt replaced this session's {key}; give that option again"
            ))),
            None => Ok(()),
        }
    }

    /// Fails if a reply would have `setup`, and so more than these options say. A reply inherits from
    /// its conversation, and an order cannot switch off what it inherits.
    pub(crate) fn refuse_more_in(&self, setup: &Setup, order: &Order) -> Result<(), Error> {
        let (granted, asked) = (&setup.overrides.codex, &order.overrides.codex);
        let inherited = [
            ("apply", setup.apply && !order.apply),
            ("worktree", setup.worktree && !order.worktree),
            ("keep", !order.keep),
            ("network", granted.network && !asked.network),
            ("addDirs", granted.add_dirs.iter().any(|folder| !asked.add_dirs.contains(folder))),
        ];
        match inherited.iter().find(|(key, is_more)| *is_more && self.0.contains_key(*key)) {
            Some((key, _)) => Err(refused(format_args!(
                "this conversation has had {key}, and cannot give it up; start a new session"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn read(&self) -> Result<RunOptions, Error> {
        parse(self.0.clone().into())
    }
}

impl RunOptions {
    /// Gives `order` these options. They are taken apart whole, so that none is forgotten.
    pub(crate) fn fill(self, mut order: Order) -> Order {
        let Self {
            provider,
            providers,
            tool,
            permission_mode,
            add_dirs,
            network,
            env,
            codex_config,
            codex_profile,
            codex_version,
            codex_path,
            mcp_startup_timeout,
            dispose_grace_ms,
            worktree,
            apply,
            patch,
            keep,
            record,
            resume,
            label,
            options,
            // These are about the prompt, and not its order.
            detach: _,
            events: _,
        } = self;
        let folder = order.workspace.path().to_owned();
        order.providers = provider.into_iter().chain(providers).collect();
        order.tool = tool;
        order.options = options;
        order.worktree = worktree;
        order.apply = apply;
        order.patch = patch.map(|path| folder.join(path));
        order.keep = keep.unwrap_or(order.keep);
        order.record = record.unwrap_or(true);
        order.resume = resume.map(ConversationId::new);
        order.label = label;

        let overrides = &mut order.overrides;
        overrides.permission_mode = permission_mode;
        overrides.env = env.into_iter().map(|(name, value)| (name, value.into())).collect();
        overrides.dispose_grace = dispose_grace_ms;
        overrides.codex.add_dirs = add_dirs.into_iter().map(|path| folder.join(path)).collect();
        overrides.codex.network = network;
        overrides.codex.codex_config = codex_config;
        overrides.codex.codex_profile = codex_profile;
        overrides.codex.codex_version = codex_version;
        overrides.codex.codex_path = codex_path.map(|path| folder.join(path));
        overrides.codex.mcp_startup_timeout = mcp_startup_timeout;
        order
    }
}
