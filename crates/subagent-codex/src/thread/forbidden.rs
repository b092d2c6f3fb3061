//! Keeping a thread out of the request's forbidden folder, where the user's settings choose the sandbox.
//!
//! A strict mode denies the folder in its own profile. Any other mode learns its sandbox only from
//! Codex, and then asks again for the same one with that folder read-only. A denial would not do
//! there, since Codex then keeps approved commands in the sandbox too.

use codex_appserver_proto::types::{SandboxPolicy, ThreadStartParams};
use serde_json::{Map, json};

use super::calls::{Opened, Profile};
use super::{ThreadPlan, sandbox};

impl ThreadPlan {
    /// Whether the commands of `opened` can write in the forbidden folder.
    pub(super) fn is_exposed(&self, opened: &Opened) -> bool {
        let is_ours = matches!(&opened.profile, Profile::Named(name) if *name == self.profile_name);
        let can_write = |folder| opened.grant.can_write_in(folder, self.workspace.path());
        !is_ours && self.forbidden_folder.as_deref().is_some_and(can_write)
    }

    /// Whether that folder lies where a sandbox that we do not choose commonly lets commands write.
    pub(super) fn may_be_exposed(&self) -> bool {
        let Some(folder) = &self.forbidden_folder else { return false };
        let mut writable =
            self.config.added_dirs.iter().map(|dir| &**dir).chain([self.workspace.path()]);
        let is_in_reach = writable.any(|root| folder.starts_with(root))
            || folder.starts_with("/tmp")
            || sandbox::is_temporary(folder);
        is_in_reach && !self.config.mode.is_strict()
    }

    /// Has `params` ask for the sandbox of `opened` without that folder, and says whether it did. A
    /// profile of the user's own is left alone, since Codex does not tell us all that it holds.
    pub(super) fn keep_out(&self, opened: &Opened, params: &mut ThreadStartParams) -> bool {
        let is_plain = match &opened.profile {
            Profile::Named(name) => name.starts_with(':'),
            Profile::Unnamed => true,
            Profile::Untold => false,
        };
        let (SandboxPolicy::WorkspaceWrite(policy), Some(folder)) =
            (&opened.grant.policy, &self.forbidden_folder)
        else {
            return false;
        };
        if !is_plain || self.config.mode.is_strict() || !self.is_exposed(opened) {
            return false;
        }
        let roots = policy.writable_roots.iter().flatten();
        let mut paths: Map<_, _> = roots.map(|root| (root.clone(), json!("write"))).collect();
        for (path, is_read_only) in [
            (":slash_tmp", policy.exclude_slash_tmp),
            (":tmpdir", policy.exclude_tmpdir_env_var),
            (&folder.to_string_lossy(), Some(true)),
        ] {
            if is_read_only == Some(true) {
                paths.insert(path.to_owned(), json!("read"));
            }
        }
        let network = json!({"enabled": policy.network_access == Some(true)});
        let profile = json!({"extends": ":workspace", "filesystem": paths, "network": network});
        params.sandbox = None;
        let keys = params.config.get_or_insert_default();
        keys.remove("sandbox_mode");
        keys.insert("default_permissions".to_owned(), json!(self.profile_name));
        keys.insert(format!("permissions.{}", self.profile_name), profile);
        true
    }
}
