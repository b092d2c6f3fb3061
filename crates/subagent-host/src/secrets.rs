//! The values that an agent is given and that must not be stored or shown.

use std::ffi::OsStr;
use std::fmt;
use std::ops::Range;

use subagent_core::child::{Settings, is_credential};

/// The ends of Codex's keys that are named like credentials, and hold the name of a variable or a place.
const NO_CREDENTIALS: [&str; 5] =
    ["env_key", "env_key_instructions", "_env_var", "env_vars", "_store"];

/// Secrets, each with the variable that it came from, if any. `Debug` shows none.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<Secret>);

#[derive(Clone)]
struct Secret {
    variable: Option<String>,
    value: String,
}

/// Where a text holds a secret.
pub(crate) struct Found<'a> {
    pub(crate) range: Range<usize>,
    pub(crate) variable: Option<&'a str>,
}

impl Secrets {
    /// Adds the value of a variable, if the providers would mask it too.
    pub(crate) fn add_variable(&mut self, name: &str, value: &OsStr) {
        let mut alone = Settings::default();
        alone.set_env(name, value);
        let value = value.to_string_lossy();
        if alone.hide(&value) != value {
            self.add(Some(name), &value);
        }
    }

    /// Adds the credentials among a program's arguments, such as `--token X` or `a.key="X"`.
    pub(crate) fn add_arguments(&mut self, arguments: &[String]) {
        let mut flag = "";
        for argument in arguments {
            self.add_bare(flag, argument);
            flag = "";
            match argument.split_once('=') {
                Some((name, value)) => match value.trim().parse() {
                    Ok(value) => self.add_toml(name, &value),
                    Err(_) => self.add_bare(name, value.trim_matches(['"', '\''])),
                },
                None if argument.starts_with('-') => flag = argument,
                None => {}
            }
        }
    }

    fn add_toml(&mut self, name: &str, value: &toml::Value) {
        match value {
            toml::Value::String(text) => self.add_setting(name, text),
            toml::Value::Table(table) => {
                for (key, value) in table {
                    self.add_toml(&format!("{name}.{key}"), value);
                }
            }
            toml::Value::Array(list) => {
                let texts = list.iter().filter_map(toml::Value::as_str);
                self.add_arguments(&texts.map(str::to_owned).collect::<Vec<_>>());
                for value in list {
                    self.add_toml(name, value);
                }
            }
            _ => {}
        }
    }

    /// A value without quotes. A number there is a limit, such as that of `--max-tokens`.
    fn add_bare(&mut self, name: &str, value: &str) {
        if value.parse::<u32>().is_err() {
            self.add_setting(name, value);
        }
    }

    fn add_setting(&mut self, name: &str, value: &str) {
        if holds_a_credential(name) {
            self.add(None, value);
        }
        let bearer =
            value.split_once("Bearer ").and_then(|(_, rest)| rest.split(['"', ' ']).next());
        for secret in bearer.into_iter().chain(credentials_in_url(value)) {
            self.add(None, secret);
        }
    }

    pub(crate) fn add(&mut self, variable: Option<&str>, value: &str) {
        let value = value.trim();
        if !value.is_empty() {
            self.0.push(Secret { variable: variable.map(str::to_owned), value: value.to_owned() });
        }
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Each secret as it is and as JSON escapes it, with its variable.
    pub(crate) fn forms(&self) -> impl Iterator<Item = (String, Option<&str>)> {
        self.0.iter().flat_map(|Secret { variable, value }| {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            let escaped = Some(&quoted[1..quoted.len() - 1]).filter(|escaped| escaped != value);
            let forms = std::iter::once(value.clone()).chain(escaped.map(str::to_owned));
            forms.map(|form| (form, variable.as_deref()))
        })
    }

    /// The secrets in `text`, in order. Those that overlap are one.
    pub(crate) fn find(&self, text: &str) -> Vec<Found<'_>> {
        let mut all = Vec::new();
        for (form, variable) in self.forms() {
            let mut from = 0;
            while let Some(start) = text[from..].find(&form).map(|offset| from + offset) {
                all.push(Found { range: start..start + form.len(), variable });
                from = text.ceil_char_boundary(start + 1);
            }
        }
        // The longest comes first, and of equals one whose variable is named like a credential.
        all.sort_by_key(|Found { range, variable }| {
            let is_plain = variable.is_some_and(|name| !is_credential(name.as_ref()));
            (range.start, std::cmp::Reverse(range.end), is_plain)
        });
        let mut joined: Vec<Found<'_>> = Vec::new();
        for found in all {
            match joined.last_mut() {
                Some(last) if found.range.start < last.range.end => {
                    last.range.end = last.range.end.max(found.range.end);
                }
                _ => joined.push(found),
            }
        }
        joined
    }

    /// Where the end of `text` may be the start of a secret that was cut off, or else its length.
    pub(crate) fn cut_off_at(&self, text: &str) -> usize {
        let starts = self.forms().filter_map(|(form, _)| {
            let earliest = text.len().saturating_sub(form.len() - 1);
            (earliest..text.len())
                .find(|&at| text.get(at..).is_some_and(|end| form.starts_with(end)))
        });
        let start = starts.min().unwrap_or(text.len());
        // A whole secret can end as another begins, and must not be parted.
        let around = self.find(text).into_iter().find(|found| found.range.contains(&start));
        around.map_or(start, |found| found.range.start)
    }

    /// How many bytes at the start of `text` may be the end of a secret that was cut off.
    pub(crate) fn cut_off_until(&self, text: &str) -> usize {
        let ends = self.forms().filter_map(|(form, _)| {
            (1..=form.len())
                .rev()
                .find(|&at| text.get(..at).is_some_and(|start| form.ends_with(start)))
        });
        ends.max().unwrap_or(0)
    }

    /// `text` without secrets, and otherwise exactly as it is.
    pub(crate) fn hide(&self, text: &str) -> String {
        self.settings().hide(text)
    }

    /// A program's output without secrets and without terminal escapes.
    pub(crate) fn mask_output(&self, output: &str) -> String {
        self.settings().mask(output)
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        for secret in &self.0 {
            settings.add_secret(&secret.value);
        }
        settings
    }
}

/// Whether the setting of that dotted name is one for a credential.
fn holds_a_credential(name: &str) -> bool {
    let name = name.trim();
    if name.contains("env_http_headers") || NO_CREDENTIALS.iter().any(|end| name.ends_with(end)) {
        return false;
    }
    let last = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let is_a_header = name.contains("header") && last.contains("auth");
    is_credential(name.as_ref()) || is_a_header || ["authorization", "cookie"].contains(&&*last)
}

/// The credentials in a URL such as `https://user:password@host/?api_key=key`.
fn credentials_in_url(text: &str) -> Vec<&str> {
    let Some((_, rest)) = text.split_once("://") else { return Vec::new() };
    let user = rest.split('/').next().and_then(|authority| Some(authority.rsplit_once('@')?.0));
    // Without a password, the user's name is the token.
    let login = user.and_then(|user| user.rsplit(':').next());
    let query = rest.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    let keys = query.filter(|(name, _)| is_credential(name.as_ref())).map(|(_, value)| value);
    login.into_iter().chain(keys).map(|found| found.trim_end_matches(['"', '\''])).collect()
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_wherever_a_setting_can_hold_one() {
        for (arguments, shown) in [
            (
                &["x.http_headers.Authorization=\"Bearer s3\""][..],
                "x.http_headers.Authorization=\"[masked]\"",
            ),
            (&["x={ name = 'n', a_token = 's3' }"], "x={ name = 'n', a_token = '[masked]' }"),
            (&["x={ h = { Cookie = 's3' } }"], "x={ h = { Cookie = '[masked]' } }"),
            (&["x.args=['--api-key', 's3', 'y']"], "x.args=['--api-key', '[masked]', 'y']"),
            (&["x.url=https://me:s3@host/v1"], "x.url=https://me:[masked]@host/v1"),
            (
                &["set.DOTENV_KEY='s3'", "set.PASSWORD='987'"],
                "set.DOTENV_KEY='[masked]' set.PASSWORD='[masked]'",
            ),
            (&["env_prod={ a_token = 's3' }"], "env_prod={ a_token = '[masked]' }"),
            (
                &["url='http://s3@h/?a=b&api_key=s4'"],
                "url='http://[masked]@h/?a=b&api_key=[masked]'",
            ),
            (&["x.http_headers.X-Auth='s3'"], "x.http_headers.X-Auth='[masked]'"),
            (&["cli_auth_credentials_store='file'"], "cli_auth_credentials_store='file'"),
            (&["--header", "X: Bearer s3"], "--header X: Bearer [masked]"),
            (&["--token", "s3", "--password=s4"], "--token [masked] --password=[masked]"),
            (&["x.env_key='MY_KEY'", "token_limit=90"], "x.env_key='MY_KEY' token_limit=90"),
        ] {
            let mut secrets = Secrets::default();
            secrets.add_arguments(&arguments.iter().map(|&a| a.to_owned()).collect::<Vec<_>>());
            assert_eq!(secrets.hide(&arguments.join(" ")), shown);
        }
    }

    #[test]
    fn the_start_of_a_secret_is_noticed_at_a_cut() {
        let mut secrets = Secrets::default();
        secrets.add(None, "sk-é-sk");
        for (text, kept) in [("a sk-é", "a "), ("a s", "a "), ("a b", "a b"), ("a sk-é-sk", "a ")]
        {
            assert_eq!(&text[..secrets.cut_off_at(text)], kept);
        }
    }
}
