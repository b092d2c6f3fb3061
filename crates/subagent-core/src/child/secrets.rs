//! Keeping forwarded credentials out of what the operator reads.

use std::ffi::OsStr;
use std::path::Path;

const MASK: &str = "[masked]";
/// A shorter value is masked only if its name says that it is a credential.
const MIN_SECRET_BYTES: usize = 8;

/// Whether a variable that was given to the agent may be a secret. Not every one has a telling
/// name, but masking `1` or the home directory would make a cause unreadable.
pub(super) fn may_be_secret(name: &OsStr, value: &OsStr) -> bool {
    proc_tree::is_credential(name) || (value.len() >= MIN_SECRET_BYTES && !is_path(value))
}

/// Whether `value` begins with a folder that exists. A key in base64 can begin with a slash too.
fn is_path(value: &OsStr) -> bool {
    let path = Path::new(value);
    let top = path.ancestors().filter(|folder| folder.parent().is_some()).last();
    path.is_absolute() && top.is_none_or(Path::exists)
}

/// Replaces every secret in `text`, also where secrets overlap or are escaped as in JSON.
pub(super) fn mask(text: &str, secrets: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hidden = vec![false; text.len()];
    for secret in secrets {
        let secret = secret.as_ref().trim();
        let quoted = serde_json::Value::from(secret).to_string();
        for form in [secret, &quoted[1..quoted.len() - 1]] {
            if !text.contains(form) {
                continue;
            }
            // Not `match_indices`, which skips an occurrence that overlaps the one before.
            for (start, _) in text.char_indices().filter(|&(at, _)| text[at..].starts_with(form)) {
                hidden[start..start + form.len()].fill(true);
            }
        }
    }
    if !hidden.contains(&true) {
        return text.to_owned();
    }
    let mut masked = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        if !hidden[index] {
            masked.push(character);
        } else if index == 0 || !hidden[index - 1] {
            masked.push_str(MASK);
        }
    }
    masked
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn overlapping_and_escaped_secrets_leave_nothing() {
        assert_eq!(mask("<abcdef>", ["abcd", "cdef", ""]), "<[masked]>");
        assert_eq!(mask(r#"{"key":"a\"b"}"#, ["a\"b\n"]), r#"{"key":"[masked]"}"#);
    }

    #[test]
    fn a_secret_of_several_lines_is_found_among_escapes() {
        let mut settings = crate::child::Settings::default();
        settings.set_env("KEY", "one\r\ntwo");
        assert_eq!(settings.mask("<\x1b[1mone\r\ntwo>"), "<[masked]>");
    }

    #[test]
    fn paths_and_short_settings_stay_readable() {
        let secret = |name, value| may_be_secret(OsStr::new(name), OsStr::new(value));
        assert!(secret("api_key", "x"));
        assert!(secret("AUTH", "hunter2hunter2"));
        assert!(secret("DSN", "/fakeZZ+9aB/x=="));
        assert!(!secret("RUST_LOG", "warn"));
        assert!(!may_be_secret(OsStr::new("HOME"), std::env::current_dir().unwrap().as_os_str()));
    }

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn no_secret_survives_and_other_text_does(
            secrets in prop::collection::vec("[X-Zé]{1,5}", 1..4),
            between in prop::collection::vec("[0-9 語]{0,5}", 1..6),
        ) {
            let pairs = between.iter().zip(secrets.iter().cycle());
            let text: String = pairs.map(|(plain, secret)| format!("{plain}{secret}")).collect();
            prop_assert_eq!(mask(&text, &secrets).replace(MASK, ""), between.concat());
        }
    }
}
