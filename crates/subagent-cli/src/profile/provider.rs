//! From a row of the profile to a provider.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, bail};
use subagent_acp::{AcpProvider, Permission};
use subagent_codex::{CodexProvider, PermissionMode, StderrSink};
use subagent_core::{Provider, Request};

use super::Overrides;
use super::rows::{AcpPermission, Kind, ProviderRow};
use crate::install::InstallFirst;
use crate::maybe::Maybe;
use crate::terminal::tell;

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Acp => "acp",
        }
    }
}

impl Overrides {
    fn stderr(&self) -> StderrSink {
        if self.verbose { StderrSink::host() } else { StderrSink::discard() }
    }
}

impl ProviderRow {
    pub(crate) fn name(&self) -> &str {
        self.provider_name.as_deref().unwrap_or(self.kind.name())
    }

    /// Whether it may become a tool without the user listing one.
    pub(crate) fn is_in_mode_never(&self) -> bool {
        self.kind == Kind::Codex
            && self.permission_mode.is_none_or(|mode| mode.0 == PermissionMode::Never)
    }

    pub(crate) fn uses_pinned_runtime(&self) -> bool {
        self.kind == Kind::Codex && self.codex_path.is_none()
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if self.pass_env.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            bail!("passEnv takes names alone; give a value under env");
        }
        for (key, is_set, kind) in [
            ("permissionMode", self.permission_mode.is_some(), Kind::Codex),
            ("codexPath", self.codex_path.is_some(), Kind::Codex),
            ("warmSpares", self.warm_spares.is_some(), Kind::Codex),
            ("command", self.command.is_some(), Kind::Acp),
            ("args", self.args.is_some(), Kind::Acp),
            ("permission", self.permission.is_some(), Kind::Acp),
        ] {
            if is_set && kind != self.kind {
                bail!(
                    "{key} is for a provider of the kind {}, not {}",
                    kind.name(),
                    self.kind.name()
                );
            }
        }
        self.provider(&Overrides::default()).map(drop)
    }

    pub(crate) fn tell_of_unset_variables(&self) {
        for name in self.unset_variables() {
            tell(format_args!("{name} is not set, so {} does not get it", self.name()));
        }
    }

    pub(crate) fn provider(&self, overrides: &Overrides) -> anyhow::Result<Arc<dyn Provider>> {
        Ok(match self.kind {
            Kind::Acp => Arc::new(self.acp(overrides)?),
            Kind::Codex if self.uses_pinned_runtime() => {
                Arc::new(InstallFirst(self.codex(overrides)?))
            }
            Kind::Codex => Arc::new(self.codex(overrides)?),
        })
    }

    pub(crate) fn acp(&self, overrides: &Overrides) -> anyhow::Result<AcpProvider> {
        let builder =
            AcpProvider::builder(self.command.clone().context("missing field `command`")?)
                .name(self.name())
                .args(self.args.iter().flatten())
                .envs(self.variables(overrides))
                .stderr(overrides.stderr())
                .maybe(self.dispose_grace_ms, |builder, grace| builder.dispose_grace(grace.0))
                .permission(match self.permission {
                    Some(AcpPermission::Allow) => Permission::Allow,
                    Some(AcpPermission::Reject) | None => Permission::Reject,
                });
        Ok(builder.build()?)
    }

    pub(crate) fn codex(&self, overrides: &Overrides) -> anyhow::Result<CodexProvider> {
        let builder = CodexProvider::builder()
            .name(self.name())
            .envs(self.variables(overrides))
            .stderr(overrides.stderr())
            .maybe(self.dispose_grace_ms, |builder, grace| builder.dispose_grace(grace.0))
            .maybe(self.warm_spares, subagent_codex::Builder::warm_spares)
            .maybe(self.permission_mode, |builder, mode| builder.permission_mode(mode.0))
            .maybe(self.codex_path.clone(), |builder, path| builder.codex_path(path.0));
        Ok(builder.build()?)
    }

    /// What is laid over the host's environment. A later entry wins.
    pub(crate) fn variables(&self, overrides: &Overrides) -> Vec<(String, OsString)> {
        let passed = self.pass_env.iter();
        let passed = passed.filter_map(|name| Some((name.clone(), std::env::var_os(name)?)));
        let given = self.env.iter().map(|(name, value)| (name.clone(), value.into()));
        passed.chain(given).chain(overrides.env.iter().cloned()).collect()
    }

    pub(crate) fn unset_variables(&self) -> impl Iterator<Item = &String> {
        self.pass_env.iter().filter(|name| std::env::var_os(name).is_none())
    }

    /// Gives `request` the row's deadlines.
    pub(crate) fn limit(&self, request: Request) -> Request {
        request
            .maybe(self.timeout, |request, limit| request.with_timeout(limit.0))
            .maybe(self.idle_timeout, |request, limit| request.with_idle_timeout(limit.0))
            .maybe(self.startup_timeout, |request, limit| request.with_startup_timeout(limit.0))
    }
}
