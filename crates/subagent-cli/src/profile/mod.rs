//! The user's providers and tools. A workspace may be untrusted, so none is ever read from there.

mod flags;
mod provider;
mod rows;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use etcetera::BaseStrategy;
use toml::Spanned;

pub(crate) use self::flags::Overrides;
pub(crate) use self::rows::{Document, Grace, Isolation, Kind, ProviderRow, ToolRow};
use crate::input;

pub(crate) struct Profile {
    /// `None` for the defaults.
    pub(crate) path: Option<PathBuf>,
    text: String,
    pub(crate) document: Document,
}

impl Profile {
    /// The profile in `path`, else in the user's config directory, else the defaults.
    pub(crate) fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let users = || {
            let path = etcetera::choose_base_strategy().ok()?.config_dir();
            // A file that is there but cannot be read must not quietly become the defaults.
            Some(path.join("subagent/config.toml")).filter(|path| path.symlink_metadata().is_ok())
        };
        let path = path.map(Path::to_owned).or_else(users);
        let text = path.as_deref().map(input::text_file).transpose()?;
        Self::parse(path, &text.unwrap_or_default())
    }

    fn parse(path: Option<PathBuf>, text: &str) -> anyhow::Result<Self> {
        // The parser would keep a CR in a string of several lines.
        let text = text.replace("\r\n", "\n");
        let mut profile = Self { path, text, document: Document::default() };
        // Only the message: the library's own rendering quotes the line, which may hold a key.
        profile.document = toml::from_str(&profile.text).map_err(|error| {
            profile.error(error.span().unwrap_or_default(), reworded(error.message()))
        })?;
        if profile.document.provider.is_empty() {
            profile.document.provider.push(Spanned::new(0..0, ProviderRow::default()));
        }
        profile.check()?;
        Ok(profile)
    }

    fn check(&self) -> anyhow::Result<()> {
        let Document { provider: providers, tool: tools, .. } = &self.document;
        for (index, row) in providers.iter().enumerate() {
            row.get_ref().check().map_err(|error| self.error(row.span(), error))?;
            let name = row.get_ref().name();
            if self.providers().take(index).any(|earlier| earlier.name() == name) {
                let problem =
                    format!("there is already a provider named {name:?}; set providerName");
                return Err(self.error(row.span(), problem));
            }
        }
        for (index, row) in tools.iter().enumerate() {
            let ToolRow { provider, tool_name, .. } = row.get_ref();
            self.provider(Some(provider.get_ref())).map_err(|e| self.error(provider.span(), e))?;
            if tools[..index].iter().any(|earlier| earlier.get_ref().tool_name == *tool_name) {
                let problem = format!("there is already a tool named {:?}", tool_name.get_ref());
                return Err(self.error(tool_name.span(), problem));
            }
        }
        Ok(())
    }

    pub(crate) fn providers(&self) -> impl Iterator<Item = &ProviderRow> {
        self.document.provider.iter().map(Spanned::get_ref)
    }

    /// The provider of that name, or the only one. Among several, none is picked by a guess.
    pub(crate) fn provider(&self, name: Option<&str>) -> anyhow::Result<&ProviderRow> {
        let names = || self.providers().map(ProviderRow::name).collect::<Vec<_>>().join(", ");
        match (name, &self.document.provider[..]) {
            (None, [only]) => Ok(only.get_ref()),
            (None, _) => bail!("the profile has several providers; give --provider: {}", names()),
            (Some(name), _) => (self.providers().find(|row| row.name() == name))
                .ok_or_else(|| anyhow!("unknown provider {name:?}, expected one of: {}", names())),
        }
    }

    /// An error at a place in the file.
    pub(crate) fn error(&self, span: Range<usize>, problem: impl Display) -> anyhow::Error {
        let Some(path) = &self.path else { return anyhow!("{problem}") };
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        anyhow!("{}:{line}: {problem}", path.display())
    }
}

/// serde quotes a string that stands in the wrong place, and it may hold a key. Nor does it say
/// what to write.
fn reworded(message: &str) -> String {
    let mismatch = message.strip_prefix("invalid type: ");
    match mismatch.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) if found.starts_with("string ") => {
            format!("invalid type: string, expected {expected}")
        }
        Some(("map", "a sequence")) => format!("{message}; a row is written like [[provider]]"),
        Some((_, "a string")) => format!("{message}, in quotes; a time is written like \"60s\""),
        _ => message.to_owned(),
    }
}
