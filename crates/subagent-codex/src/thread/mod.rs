//! Starting or resuming the thread, and checking that it is the one that was asked for.

mod calls;
mod denials;
mod forbidden;
mod mcp;
mod sandbox;
mod switches;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use codex_appserver_proto::types::{ThreadInjectItemsParams, ThreadStartParams};
use serde_json::{Map, Value, json};
use subagent_core::{
    Capability, ConversationId, Diagnostic, FailureClass, McpServer, Notice, NoticeKind, Origin,
    Remedy, Request, RequestError, Sandbox, Workspace,
};

use self::calls::{Opened, Profile};
use self::sandbox::Comparison;
use crate::PermissionMode;
use crate::config::Config;
use crate::connection::Connection;
use crate::failure::Stage;
use crate::notices::{self, Confinement};
use crate::permission::LOG_VARIABLE;
use crate::snapshots;
use crate::user_config::{Mentions, UserConfig, withheld_variables};

/// Users store these ids, so a new layout needs a new prefix beside this one.
const CONVERSATION_PREFIX: &str = "codex1-";

/// The thread that a request asks for.
#[derive(Debug, Clone)]
pub(crate) struct ThreadPlan {
    config: Arc<Config>,
    pub(crate) workspace: Workspace,
    pub(crate) origin: Option<Origin>,
    forbidden_folder: Option<PathBuf>,
    model: Option<String>,
    persona: Option<String>,
    switches: Map<String, Value>,
    /// The settings of a review, which has no `turn/start` to take them.
    review_keys: Map<String, Value>,
    resume: Option<String>,
    keep: bool,
    lent_servers: Vec<McpServer>,
    mcp_limit: Duration,
    /// The name of our profile of permissions. It is random, so that no settings can add to it.
    profile_name: String,
}

#[derive(Debug)]
pub(crate) struct OpenThread {
    pub(crate) id: String,
    pub(crate) model: String,
    pub(crate) is_kept_out: bool,
    pub(crate) sandbox: Sandbox,
    pub(crate) confinement: Confinement,
    pub(crate) conversation: Option<ConversationId>,
    /// Where Codex keeps the conversation, if it was resumed.
    pub(crate) transcript: Option<PathBuf>,
    pub(crate) notices: Vec<Notice>,
}

impl ThreadPlan {
    pub(crate) fn new(mut config: Arc<Config>, request: &Request) -> Result<Self, RequestError> {
        if let Some(origin) = request.origin() {
            Arc::make_mut(&mut config).added_dirs = origin.folders_for_the_copy(&config.added_dirs);
        }
        // A late server must cost a notice, not the start.
        let start_limit = request.startup_timeout().min(request.timeout().unwrap_or(Duration::MAX));
        let mut review_keys = Map::new();
        if request.needs(Capability::Review) {
            let keys =
                [("review_model", request.model()), ("model_reasoning_effort", request.effort())];
            review_keys.extend(
                keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))),
            );
        }
        Ok(Self {
            review_keys,
            workspace: request.workspace().clone(),
            origin: request.origin().cloned(),
            forbidden_folder: request.forbidden_folder().map(Path::to_owned),
            model: request.model().map(str::to_owned),
            persona: request.persona().map(str::to_owned),
            switches: switches::keys(request.disabled_tools())?,
            resume: request.resumes().map(thread_id).transpose()?,
            keep: request.needs(Capability::Resume),
            lent_servers: request.mcp_servers().to_vec(),
            mcp_limit: config.mcp_startup_timeout.min(start_limit / 2),
            profile_name: format!("subagent-{:08x}", fastrand::u32(..)),
            config,
        })
    }

    /// Whether it can be known before its task comes. A copy is made for its task.
    pub(crate) fn can_start_ahead(&self) -> bool {
        self.resume.is_none() && self.origin.is_none() && self.lent_servers.is_empty()
    }

    /// Whether a thread of the same provider that was opened for `other` would serve as well.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let Self {
            config,
            workspace,
            origin: _,
            forbidden_folder,
            model,
            persona,
            switches,
            review_keys,
            resume,
            keep,
            lent_servers: _,
            mcp_limit: _,
            profile_name: _,
        } = self;
        (
            config.mode,
            workspace,
            forbidden_folder,
            model,
            persona,
            switches,
            review_keys,
            resume,
            keep,
        ) == (
            other.config.mode,
            &other.workspace,
            &other.forbidden_folder,
            &other.model,
            &other.persona,
            &other.switches,
            &other.review_keys,
            &other.resume,
            &other.keep,
        )
    }

    pub(crate) async fn open(&self, codex: &mut Connection) -> Result<OpenThread, Diagnostic> {
        let mentions = Mentions::read(&self.config, &self.workspace);
        let mut withheld = withheld_variables(&self.config);
        withheld.retain(|name| mentions.own(name));
        let needs_elevation = cfg!(windows) && self.config.mode.is_strict();
        let user = if self.depends_on_settings(&mentions) || !withheld.is_empty() || needs_elevation
        {
            UserConfig::read(codex, &self.config, Stage::ThreadStart).await?
        } else {
            UserConfig::default()
        };
        if needs_elevation && user.get(&["windows", "sandbox"]) != "elevated" {
            let cause = "this mode denies a path, which on Windows only Codex's elevated sandbox can; \
                         set windows.sandbox = \"elevated\" in Codex's config.toml, or use WSL";
            return Err(Stage::ThreadStart.unknown(cause).with_class(FailureClass::Config));
        }
        if let Some(key) = switches::forced_on(codex, &self.switches).await? {
            return Err(wider(format!(
                "Codex's managed requirements do not let {key} be switched off"
            )));
        }

        // Given at the start, a persona would replace a project's own instructions, and on
        // resuming it is ignored.
        let adds_persona_later =
            self.resume.is_some() || mentions.project("developer_instructions");
        let opened = self.start(codex, &user, &mentions, adds_persona_later).await?;
        codex.snapshots.include_thread(&opened.thread.id);
        self.check_identity(&opened)?;
        let mut notices = self.check_grant(&opened)?;
        notices.extend(notices::of_model(&opened.model, codex.version()));
        if let Some(persona) = self.persona.as_ref().filter(|_| adds_persona_later) {
            let text = json!([{"type": "input_text", "text": persona}]);
            let message = json!({"type": "message", "role": "developer", "content": text});
            let params = ThreadInjectItemsParams::new(vec![message], opened.thread.id.clone());
            codex.call(Stage::ThreadStart, &params).await?;
        }

        for name in user.needed_among(withheld) {
            let detail = format!("Codex's settings name {name}, which does not reach it");
            notices.push(
                Notice::new(NoticeKind::VariableWithheld, detail)
                    .with_remedy(Remedy::PassEnv(name)),
            );
        }
        for server in &self.lent_servers {
            codex.startup.mcp_servers.entry(mcp::free_name(server, &user)).or_insert(false);
        }
        notices.extend(mcp::wait(codex, &user, &mentions, self.mcp_limit).await?);
        notices.append(&mut codex.startup.notices);
        let confinement = opened.grant.confinement();
        notices.retain(|notice| confinement.files || notice.kind() != NoticeKind::SandboxBroken);

        let is_kept_out = !self.is_exposed(&opened);
        let transcript = opened.thread.path.filter(|_| self.resume.is_some()).map(PathBuf::from);
        let (id, model, sandbox) = (opened.thread.id, opened.model, opened.grant.sandbox());
        let conversation =
            self.keep.then(|| ConversationId::new(format!("{CONVERSATION_PREFIX}{id}")));
        Ok(OpenThread {
            id,
            model,
            is_kept_out,
            sandbox,
            confinement,
            conversation,
            transcript,
            notices,
        })
    }

    fn depends_on_settings(&self, mentions: &Mentions) -> bool {
        let builds_on_sandbox = self.config.mode.is_strict() || !self.config.added_dirs.is_empty();
        (builds_on_sandbox
            && (mentions.own("sandbox_workspace_write") || mentions.own("permissions")))
            || mentions.own("mcp_servers")
            || (self.origin.is_some() && (mentions.own("trust") || mentions.own("permissions")))
            || (self.persona.is_some() && mentions.own("developer_instructions"))
    }

    async fn start(
        &self,
        codex: &mut Connection,
        user: &UserConfig,
        mentions: &Mentions,
        without_persona: bool,
    ) -> Result<Opened, Diagnostic> {
        let mode = self.config.mode;
        let mut params = self.params(user, mentions, sandbox::asked(mode));
        if without_persona {
            params.developer_instructions = None;
        }
        let Some(id) = &self.resume else {
            let opened = calls::start(codex, &params).await?;
            if self.keep_out(&opened, &mut params) {
                return calls::start(codex, &params).await;
            }
            if mode != PermissionMode::WorkspaceWrite || opened.grant.sandbox() != Sandbox::ReadOnly
            {
                return Ok(opened);
            }
            // Requirements have put Codex's plain read-only sandbox in the place of ours, and
            // saved rules can leave that one.
            params.config = self.params(user, mentions, Some(Sandbox::ReadOnly)).config;
            return calls::start(codex, &params).await;
        };

        // Only Codex itself names the profile of a thread.
        if self.may_be_exposed() && codex.offers_raw_events() {
            // A thread is resumed only once, so a new one has to show what the settings grant.
            let mut trial = params.clone();
            trial.ephemeral = Some(true);
            self.keep_out(&calls::start(codex, &trial).await?, &mut params);
        }
        let opened = calls::resume(codex, id, &params).await?;
        // Newer versions give a resumed thread the sandbox it had before, even none at all. A mode
        // that names no sandbox must get what a new thread would.
        if sandbox::asked(mode).is_none() && opened.grant.sandbox() != Sandbox::ReadOnly {
            params.ephemeral = Some(true);
            if calls::start(codex, &params).await?.grant.policy != opened.grant.policy {
                return Err(wider(
                    "this Codex would resume the conversation with the wider sandbox that it was \
                     kept in; resume it in the permission mode that it had",
                ));
            }
        }
        Ok(opened)
    }

    fn params(
        &self,
        user: &UserConfig,
        mentions: &Mentions,
        sandbox: Option<Sandbox>,
    ) -> ThreadStartParams {
        let config = &self.config;
        let mut keys = config.profile.0.clone();
        keys.extend(self.switches.clone());
        keys.extend(self.review_keys.clone());
        keys.extend(self.lent_servers.iter().map(|server| mcp::setting(server, config.mode, user)));
        if let Some(origin) = &self.origin {
            keys.extend(trust::for_copy(user, origin));
        }
        // Commands would inherit the filter that we have given Codex.
        let is_mentioned = |word| mentions.own(word) || mentions.project(word);
        if !(is_mentioned("shell_environment_policy") && is_mentioned(LOG_VARIABLE)) {
            let own = config.child.var(LOG_VARIABLE).unwrap_or_default();
            keys.insert(
                format!("shell_environment_policy.set.{LOG_VARIABLE}"),
                json!(own.to_string_lossy()),
            );
        }
        let mut denials = denials::of_the_user(config, user, self.origin.as_ref());
        if self.keep {
            // A goal makes Codex begin turns of its own, without end, as soon as it is resumed.
            keys.insert("features.goals".to_owned(), json!(false));
        } else if snapshots::can_fail_a_command() {
            keys.insert("features.shell_snapshot".to_owned(), json!(false));
        }
        match sandbox {
            Some(sandbox) if config.mode.is_strict() => {
                keys.remove("sandbox_mode");
                let forbidden = self.forbidden_folder.iter();
                denials.extend(
                    forbidden.map(|folder| (folder.to_string_lossy().into(), json!("deny"))),
                );
                keys.extend(sandbox::strict_profile(
                    &self.profile_name,
                    sandbox,
                    config,
                    user,
                    denials,
                ));
            }
            Some(Sandbox::WorkspaceWrite) => keys.extend(sandbox::additions(config, user)),
            None if self.origin.is_some() => keys.extend(denials::in_their_profile(user, denials)),
            _ => {}
        }

        let mut params = ThreadStartParams::default();
        params.ephemeral = Some(!self.keep);
        params.approval_policy = Some(config.mode.approval_policy());
        params.approvals_reviewer = config.mode.reviewer();
        params.sandbox = config.mode.sandbox();
        params.model.clone_from(&self.model);
        params.developer_instructions = self.persona.as_ref().map(|persona| {
            match user.get(&["developer_instructions"]).as_str() {
                Some(own) => format!("{own}\n\n{persona}"),
                None => persona.clone(),
            }
        });
        params.config = Some(keys).filter(|keys| !keys.is_empty());
        params
    }

    fn check_identity(&self, Opened { thread, cwd, .. }: &Opened) -> Result<(), Diagnostic> {
        let workspace = self.workspace.path();
        let problem = if thread.id.is_empty() {
            "the thread has no id".to_owned()
        } else if thread.ephemeral == self.keep {
            format!("the thread has `ephemeral: {}`, which was not asked for", thread.ephemeral)
        } else if !Workspace::open(cwd).is_ok_and(|cwd| cwd == self.workspace) {
            let hint = if self.resume.is_some() { "; resume it where it was kept" } else { "" };
            format!("the thread works in {cwd:?}, not in the workspace {workspace:?}{hint}")
        } else {
            return Ok(());
        };
        Err(Stage::ThreadStart.unknown(problem))
    }

    /// More than was asked for fails the start. Less gives a notice.
    fn check_grant(&self, opened: &Opened) -> Result<Vec<Notice>, Diagnostic> {
        let mode = self.config.mode;
        let has_our_profile = match &opened.profile {
            Profile::Named(name) => *name == self.profile_name,
            Profile::Unnamed => false,
            Profile::Untold => true,
        };
        match opened.grant.compare(&self.config, self.workspace.path()) {
            Comparison::Wider(cause) => Err(wider(cause)),
            _ if mode.is_strict() && !has_our_profile => Err(wider(format!(
                "Codex did not take the permissions of the mode {mode}, so saved rules could leave the sandbox"
            ))),
            Comparison::Narrower(detail) => Ok(vec![
                Notice::new(NoticeKind::SettingOverridden, detail)
                    .with_remedy(Remedy::SeeRequirements),
            ]),
            Comparison::AsAsked => Ok(Vec::new()),
        }
    }
}

/// The failure of a start at which Codex would allow more than was asked for.
fn wider(cause: impl AsRef<str>) -> Diagnostic {
    Stage::ThreadStart.unknown(cause).with_class(FailureClass::Config)
}

fn thread_id(conversation: &ConversationId) -> Result<String, RequestError> {
    let id = conversation.as_str().trim().strip_prefix(CONVERSATION_PREFIX);
    id.map(str::to_owned).ok_or(RequestError::Invalid("that is not the id of a Codex conversation"))
}
