//! What the command line lays over a row of the profile.

use std::ffi::OsString;

use anyhow::Context;

use super::rows::{AbsolutePath, Mode, ProviderRow};
use crate::args::AgentArgs;

/// The flags that no key of a row can hold.
#[derive(Default)]
pub(crate) struct Overrides {
    pub(crate) env: Vec<(String, OsString)>,
    pub(crate) verbose: bool,
}

impl AgentArgs {
    pub(crate) fn applied_to(&self, row: &ProviderRow) -> anyhow::Result<ProviderRow> {
        let codex_path = self.codex_path.as_ref().map(std::path::absolute).transpose()?;
        let mut row = row.clone();
        row.codex_path = codex_path.map(AbsolutePath).or(row.codex_path);
        row.permission_mode = self.permission_mode.map(Mode).or(row.permission_mode);
        row.dispose_grace_ms = self.dispose_grace_ms.or(row.dispose_grace_ms);
        // One run has no use for spares.
        row.warm_spares = None;
        row.check()?;
        Ok(row)
    }

    pub(crate) fn overrides(&self) -> anyhow::Result<Overrides> {
        let variable = |flag: &String| match flag.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.into())),
            None => (std::env::var_os(flag).map(|value| (flag.clone(), value)))
                .with_context(|| unset(flag)),
        };
        let env = self.env.iter().map(variable).collect::<Result<_, _>>()?;
        Ok(Overrides { env, verbose: self.verbose })
    }
}

/// `--env $KEY` is an easy slip, so what does not look like a name is not repeated.
fn unset(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
        format!("--env {name}: it is not set")
    } else {
        "--env: there is no such variable; give its name, without a `$`".to_owned()
    }
}
