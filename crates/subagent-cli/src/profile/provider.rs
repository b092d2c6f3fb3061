//! From a row of the profile to a provider.

use std::ffi::OsString;
use std::sync::Arc;

use subagent_codex::{CodexProvider, PermissionMode, StderrSink};
use subagent_core::{Provider, Request};

use super::Overrides;
use super::rows::{Kind, ProviderRow};
use crate::install::InstallFirst;
use crate::maybe::Maybe;
use crate::terminal::tell;

impl ProviderRow {
    pub(crate) fn name(&self) -> &str {
        self.provider_name.as_deref().unwrap_or(match self.kind {
            Kind::Codex => "codex",
        })
    }

    /// Whether it may become a tool without the user listing one.
    pub(crate) fn is_in_mode_never(&self) -> bool {
        self.permission_mode.is_none_or(|mode| mode.0 == PermissionMode::Never)
    }

    pub(crate) fn uses_pinned_runtime(&self) -> bool {
        self.codex_path.is_none()
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if self.pass_env.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            anyhow::bail!("passEnv takes names alone; give a value under env");
        }
        self.build(&Overrides::default()).map(drop)
    }

    /// The provider, after a word on each variable that it will have to do without.
    pub(crate) fn provider(&self, overrides: &Overrides) -> anyhow::Result<Arc<dyn Provider>> {
        for name in self.unset_variables() {
            tell(format_args!("{name} is not set, so {} does not get it", self.name()));
        }
        self.build(overrides)
    }

    fn build(&self, overrides: &Overrides) -> anyhow::Result<Arc<dyn Provider>> {
        let codex = self.codex(overrides)?;
        Ok(if self.uses_pinned_runtime() { Arc::new(InstallFirst(codex)) } else { Arc::new(codex) })
    }

    pub(crate) fn codex(&self, overrides: &Overrides) -> anyhow::Result<CodexProvider> {
        let builder = CodexProvider::builder()
            .name(self.name())
            .envs(self.variables(overrides))
            .stderr(if overrides.verbose { StderrSink::host() } else { StderrSink::discard() })
            .maybe(self.dispose_grace_ms, |builder, grace| builder.dispose_grace(grace.0))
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
