//! Asking for a sandbox, and comparing what Codex granted with what was asked for.

use std::path::Path;

use codex_appserver_proto::types::{ApprovalsReviewer, AskForApproval, SandboxPolicy};
use serde_json::{Map, Value, json};
use subagent_core::Sandbox;

use crate::PermissionMode;
use crate::config::Config;
use crate::notices::Confinement;
use crate::user_config::UserConfig;

/// A path that a profile of ours denies. Codex lets a command that a saved rule allows leave its
/// sandbox, unless the sandbox denies some path, whichever that is.
const DENIED_PATH: &str =
    if cfg!(windows) { "C:\\subagent-denied" } else { "/nonexistent-subagent-denied" };

/// The sandbox that a mode asks for. `None` leaves it to the user's settings.
pub(super) fn asked(mode: PermissionMode) -> Option<Sandbox> {
    match mode {
        PermissionMode::Never | PermissionMode::Ask => None,
        PermissionMode::ReadOnly => Some(Sandbox::ReadOnly),
        PermissionMode::WorkspaceWrite | PermissionMode::ApproveForMe => {
            Some(Sandbox::WorkspaceWrite)
        }
        PermissionMode::DangerouslyBypassApprovalsAndSandbox => Some(Sandbox::FullAccess),
    }
}

/// The user's own writable folders, and the provider's.
fn writable_roots(config: &Config, user: &UserConfig) -> Vec<String> {
    let own = user.get(&["sandbox_workspace_write", "writable_roots"]).as_array();
    let own = own.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned);
    own.chain(config.added_dirs.iter().map(|dir| dir.to_string_lossy().into_owned())).collect()
}

/// The keys that add the provider's folders and network to Codex's own `workspace-write`.
pub(super) fn additions(config: &Config, user: &UserConfig) -> Map<String, Value> {
    let mut keys = Map::new();
    if !config.added_dirs.is_empty() {
        keys.insert(
            "sandbox_workspace_write.writable_roots".to_owned(),
            json!(writable_roots(config, user)),
        );
    }
    if config.network {
        keys.insert("sandbox_workspace_write.network_access".to_owned(), json!(true));
    }
    keys
}

/// The keys for a profile of permissions that no saved rule can leave. It replaces the user's own,
/// and so has their `denials`.
pub(super) fn strict_profile(
    name: &str,
    sandbox: Sandbox,
    config: &Config,
    user: &UserConfig,
    denials: Map<String, Value>,
) -> Map<String, Value> {
    let is_set = |key| user.get(&["sandbox_workspace_write", key]) == true;
    let (mut paths, mut network, mut base) = (Map::new(), config.network, ":read-only");
    if sandbox == Sandbox::WorkspaceWrite {
        (base, network) = (":workspace", network || is_set("network_access"));
        paths.extend(writable_roots(config, user).into_iter().map(|root| (root, json!("write"))));
        for (key, path) in
            [("exclude_slash_tmp", ":slash_tmp"), ("exclude_tmpdir_env_var", ":tmpdir")]
        {
            if is_set(key) {
                paths.insert(path.to_owned(), json!("read"));
            }
        }
    }
    paths.extend(denials);
    paths.insert(DENIED_PATH.to_owned(), json!("deny"));
    let profile = json!({"extends": base, "filesystem": paths, "network": {"enabled": network}});
    Map::from_iter([
        ("default_permissions".to_owned(), json!(name)),
        (format!("permissions.{name}"), profile),
    ])
}

/// Whether `folder` is in the directory that `TMPDIR` names.
pub(super) fn is_temporary(folder: &Path) -> bool {
    let named = std::env::var_os("TMPDIR").and_then(|path| Path::new(&path).canonicalize().ok());
    named.is_some_and(|temporary| folder.starts_with(temporary))
}

/// What Codex said that a thread may do.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Grant {
    pub(super) policy: SandboxPolicy,
    pub(super) approvals: AskForApproval,
    pub(super) reviewer: ApprovalsReviewer,
}

/// How a [`Grant`] compares with the provider's settings, in words for the operator.
pub(super) enum Comparison {
    AsAsked,
    Narrower(String),
    Wider(String),
}

impl Grant {
    /// A sandbox that is not known counts as none.
    pub(super) fn sandbox(&self) -> Sandbox {
        match self.policy {
            SandboxPolicy::ReadOnly(_) => Sandbox::ReadOnly,
            SandboxPolicy::WorkspaceWrite(_) => Sandbox::WorkspaceWrite,
            _ => Sandbox::FullAccess,
        }
    }

    pub(super) fn confinement(&self) -> Confinement {
        match &self.policy {
            SandboxPolicy::ReadOnly(policy) => {
                Confinement { files: true, network: policy.network_access != Some(true) }
            }
            SandboxPolicy::WorkspaceWrite(policy) => {
                Confinement { files: true, network: policy.network_access != Some(true) }
            }
            _ => Confinement::default(),
        }
    }

    pub(super) fn can_write_in(&self, folder: &Path, workspace: &Path) -> bool {
        let SandboxPolicy::WorkspaceWrite(policy) = &self.policy else {
            return self.sandbox() == Sandbox::FullAccess;
        };
        let mut roots = policy.writable_roots.iter().flatten().map(Path::new).chain([workspace]);
        roots.any(|root| folder.starts_with(root))
            || (folder.starts_with("/tmp") && policy.exclude_slash_tmp != Some(true))
            || (is_temporary(folder) && policy.exclude_tmpdir_env_var != Some(true))
    }

    pub(super) fn compare(&self, config: &Config, workspace: &Path) -> Comparison {
        let (mode, granted) = (config.mode, self.sandbox());
        let width = |sandbox| match sandbox {
            Sandbox::ReadOnly => 0,
            Sandbox::WorkspaceWrite => 1,
            _ => 2,
        };
        let wanted = asked(mode).unwrap_or(granted);
        let other_sandbox =
            format!("the mode {mode} asks for the sandbox {wanted}, and Codex gave {granted}");
        let asks = self.approvals != AskForApproval::Never;
        let reviews_itself = asks && self.reviewer != ApprovalsReviewer::User;
        let may_review_itself =
            mode == PermissionMode::ApproveForMe || wanted == Sandbox::FullAccess;

        if width(granted) > width(wanted) {
            Comparison::Wider(other_sandbox)
        } else if reviews_itself && !may_review_itself {
            Comparison::Wider(format!(
                "Codex would have its automatic reviewer approve what the mode {mode} does not"
            ))
        } else if granted != wanted {
            Comparison::Narrower(other_sandbox)
        } else if self.approvals != mode.approval_policy()
            || reviews_itself != (mode == PermissionMode::ApproveForMe)
        {
            Comparison::Narrower(format!(
                "Codex gave another policy for approvals than the mode {mode} asks for"
            ))
        } else if config.network && self.confinement().network {
            Comparison::Narrower("Codex did not give the network".to_owned())
        } else if let Some(folder) =
            config.added_dirs.iter().find(|folder| !self.can_write_in(folder, workspace))
        {
            Comparison::Narrower(format!("Codex did not make {} writable", folder.display()))
        } else {
            Comparison::AsAsked
        }
    }
}
