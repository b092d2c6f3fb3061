//! A workspace that is a copy of the user's checkout.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Workspace;

/// Where a copy came from. A provider tells its agent, and gives it the checkout's settings.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The root of the user's checkout.
    pub checkout: PathBuf,
    /// The root of the copy.
    pub copy: PathBuf,
    /// The repository's first checkout, if the user's is a linked worktree of that.
    pub main_checkout: Option<PathBuf>,
    /// A folder for the front of `PYTHONPATH`, with which Python imports the copy's code wherever an
    /// editable install names the checkout.
    pub python_path: Option<PathBuf>,
    /// What has changed in the copy since the agent's last turn, as paragraphs for the end of the note.
    pub news: Option<String>,
}

impl Origin {
    /// The folder `copy` is a copy of `checkout`.
    pub fn new(checkout: impl Into<PathBuf>, copy: impl Into<PathBuf>) -> Self {
        Self {
            checkout: checkout.into(),
            copy: copy.into(),
            main_checkout: None,
            python_path: None,
            news: None,
        }
    }

    /// What to tell the agent before its task.
    pub fn note(&self) -> String {
        let (checkout, copy) = (self.checkout.display(), self.copy.display());
        let news = self.news.as_deref().unwrap_or_default();
        format!(
            "You are working in {copy}, a copy of the user's checkout {checkout}. Wherever the task \
             names a path in the checkout, use the same path in the copy, and leave the checkout \
             alone. The files as you leave them are handed back as edits, so do not stash or reset \
             uncommitted changes: they are the user's. Ignored files are not applied.{news}"
        )
    }

    /// The place in the copy of a `path` in the checkout.
    pub fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        let rest = path.strip_prefix(&self.checkout).ok()?;
        Some(self.copy.iter().chain(rest).collect())
    }

    /// What an agent in the copy may write in, if it was given `folders`. One of the checkout becomes
    /// that of the copy, if the copy has it. One that holds the checkout brings the whole copy.
    pub fn folders_for_the_copy(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        // An earlier turn may have put a symlink in a folder's place, which must not lead out.
        let is_real = |path: &PathBuf| Workspace::open(path).is_ok_and(|it| it.path() == path);
        let mut writable = Vec::new();
        for folder in folders {
            match self.in_copy(folder) {
                Some(in_copy) => writable.extend(Some(in_copy).filter(is_real)),
                None if self.checkout.starts_with(folder) => {
                    writable.extend([folder.clone(), self.copy.clone()]);
                }
                None => writable.push(folder.clone()),
            }
        }
        writable
    }

    /// The pattern that matches in the copy what the absolute `pattern` matches in the checkout, if
    /// that is anything. It is for rules that deny, so a name that only may match counts as a match.
    pub fn pattern_in_copy(&self, pattern: &Path) -> Option<PathBuf> {
        // A rule may name the checkout through a symlink, as that of a home on another disk does.
        let resolved = pattern.ancestors().skip(1).find_map(|start| {
            Some(Workspace::open(start).ok()?.path().join(pattern.strip_prefix(start).ok()?))
        });
        [Some(pattern), resolved.as_deref()].into_iter().flatten().find_map(|pattern| {
            let mut parts = pattern.iter().peekable();
            for name in &self.checkout {
                let Some(part) = parts.next_if(|part| *part != "**") else { break };
                if !may_match(&part.to_string_lossy(), &name.to_string_lossy()) {
                    return None;
                }
            }
            Some(self.copy.iter().chain(parts).collect())
        })
    }

    /// The `PYTHONPATH` for a command in the copy that would otherwise have `own`, if it needs another.
    pub fn python_path_before(&self, own: Option<OsString>) -> Option<OsString> {
        let own = own.filter(|own| !own.is_empty());
        let paths = own.iter().flat_map(std::env::split_paths);
        std::env::join_paths(std::iter::once(self.python_path.clone()?).chain(paths)).ok()
    }

    /// `answer` with the checkout in place of the copy, which will be gone when it is read.
    pub(crate) fn for_the_user(&self, answer: &str, is_json: bool) -> String {
        let spell = |path: &Path| {
            let text = path.to_string_lossy();
            if !is_json {
                return text.into_owned();
            }
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        answer.replace(&spell(&self.copy), &spell(&self.checkout))
    }
}

/// Whether `name` has what `pattern` has before its first wildcard and after its last.
fn may_match(pattern: &str, name: &str) -> bool {
    const WILDCARDS: [char; 6] = ['*', '?', '[', ']', '{', '}'];
    match (pattern.split_once(WILDCARDS), pattern.rsplit_once(WILDCARDS)) {
        (Some((start, _)), Some((_, end))) => name.starts_with(start) && name.ends_with(end),
        _ => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_follows_the_checkout_into_the_copy() {
        for (pattern, expected) in [
            ("/no/work/app/.env", Some("/copy/.env")),
            ("/no/*/a*/secrets/**", Some("/copy/secrets/**")),
            ("/no/**/*.pem", Some("/copy/**/*.pem")),
            ("/no/work", Some("/copy")),
            ("/no/work/application/.env", None),
            ("/no/*.pem", None),
        ] {
            let found = Origin::new("/no/work/app", "/copy").pattern_in_copy(Path::new(pattern));
            assert_eq!(found.as_deref(), expected.map(Path::new), "{pattern}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_writable_folder_follows_the_checkout_into_the_copy_and_never_out_again() {
        let temporary = tempfile::tempdir().unwrap();
        let copy = temporary.path().canonicalize().unwrap();
        std::fs::create_dir(copy.join("lib")).unwrap();
        std::os::unix::fs::symlink("/", copy.join("link")).unwrap();
        let origin = Origin::new("/work/app", &copy);
        for (given, expected) in [
            ("/work/app/lib", vec![copy.join("lib")]),
            ("/work/app/link", vec![]),
            ("/work/app/ignored", vec![]),
            ("/work", vec!["/work".into(), copy.clone()]),
            ("/work/other", vec!["/work/other".into()]),
        ] {
            assert_eq!(origin.folders_for_the_copy(&[given.into()]), expected, "{given}");
        }
    }

    #[test]
    fn an_answer_names_the_checkout_and_json_stays_json() {
        let origin = Origin::new("/a \"b\"", "/store/1");
        assert_eq!(origin.for_the_user("See /store/1/x.", false), "See /a \"b\"/x.");
        assert_eq!(origin.for_the_user(r#"["/store/1/x"]"#, true), r#"["/a \"b\"/x"]"#);
    }
}
