//! Which variables the child gets.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::{fmt, io};

const CREDENTIAL_WORDS: [&str; 6] =
    ["KEY", "PASSWORD", "PASSPHRASE", "SECRET", "TOKEN", "CREDENTIAL"];

/// Whether `name` holds `KEY`, `PASSWORD`, `PASSPHRASE`, `SECRET`, `TOKEN` or `CREDENTIAL`, in any
/// case.
pub fn is_credential(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Git fails on a count without its keys, and the values can be secrets, so all three go together.
fn is_git_setting(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    name.strip_prefix("GIT_CONFIG_").is_some_and(|rest| {
        rest == "COUNT" || rest.starts_with("KEY_") || rest.starts_with("VALUE_")
    })
}

#[derive(Default)]
pub(crate) struct Environment {
    pub(crate) cleared: bool,
    pub(crate) scrubbed: bool,
    pub(crate) removed: BTreeSet<OsString>,
    pub(crate) explicit: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// The child's variables. Where a name repeats, the last one counts: the platform decides
    /// which names are the same.
    pub(crate) fn resolve(
        &self,
        host: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        if self
            .explicit
            .keys()
            .any(|name| name.is_empty() || name.as_encoded_bytes().contains(&b'='))
        {
            // The name is left out: what follows its `=` may be a secret.
            let reason = "the name of an environment variable is empty or contains `=`";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
        }
        let withheld = |name: &OsStr| {
            self.cleared
                || self.removed.contains(name)
                || self.scrubbed && (is_credential(name) || is_git_setting(name))
        };
        Ok(host
            .into_iter()
            .filter(|(name, _)| !withheld(name))
            .chain(self.explicit.clone())
            .collect())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("cleared", &self.cleared)
            .field("scrubbed", &self.scrubbed)
            .field("removed", &self.removed)
            .field("explicit", &self.explicit.keys())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scrubbed() -> Environment {
        Environment { scrubbed: true, ..Environment::default() }
    }

    fn resolve(environment: Environment, host: &[&str]) -> BTreeMap<OsString, OsString> {
        let host = host.iter().map(|name| (name.into(), "host".into()));
        environment.resolve(host).unwrap().into_iter().collect()
    }

    const CREDENTIAL: &str =
        "[^=]{0,6}(?i-u:key|password|passphrase|secret|token|credential)[^=]{0,6}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_credentials_are_scrubbed(secret in CREDENTIAL, plain in "[A-DF-NP-Z_0-9é]{1,12}") {
            // Each credential word has an E or an O.
            let child = resolve(scrubbed(), &[&secret, &plain]);
            prop_assert_eq!(child, BTreeMap::from([(plain.into(), "host".into())]));
        }

        #[test]
        fn explicit_values_always_win(name in CREDENTIAL, cleared: bool, scrubbed: bool) {
            let explicit = BTreeMap::from([(name.clone().into(), "explicit".into())]);
            let removed = BTreeSet::from([name.clone().into()]);
            let environment = Environment { cleared, scrubbed, removed, explicit: explicit.clone() };
            prop_assert_eq!(resolve(environment, &[&name]), explicit);
        }
    }

    #[test]
    fn git_settings_go_as_a_family() {
        let host =
            ["GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0", "GIT_CONFIG_GLOBAL"];
        assert_eq!(Vec::from_iter(resolve(scrubbed(), &host).into_keys()), ["GIT_CONFIG_GLOBAL"]);
        assert_eq!(resolve(Environment::default(), &host).len(), host.len());
    }

    #[test]
    fn a_malformed_name_is_refused_without_being_shown() {
        let mut environment = Environment::default();
        environment.explicit.insert("TOKEN=hunter2".into(), "".into());
        let error = environment.resolve([]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        assert!(!error.to_string().contains("hunter2"));
    }

    #[test]
    fn debug_shows_names_but_no_values() {
        let shown = format!("{:?}", crate::Command::new("sh").env("API_KEY", "hunter2"));
        assert!(shown.contains("API_KEY") && !shown.contains("hunter2"), "{shown}");
    }
}
