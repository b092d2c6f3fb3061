//! A project's instructions, read as text.
//!
//! Claude Code reads them only together with the project's settings, or from an added directory,
//! which brings in more than text and leaves out `AGENTS.md`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use subagent_core::Workspace;

/// The names that a copy needs.
pub(crate) const PROJECT_FILES: [&str; 5] =
    ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", RULES];
const RULES: &str = ".claude/rules";
const FILES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/// The most bytes that are read of one file, and that are sent of all.
const MAX_FILE_BYTES: u64 = 64 << 10;
const MAX_BYTES: usize = 256 << 10;
/// The most rules and imports of one folder that are looked at.
const MAX_PATHS: usize = 1000;

/// The instructions and rules in every folder from the checkout's root down to `workspace`, with the
/// Markdown files that they import.
pub(crate) fn read(workspace: &Workspace) -> Option<String> {
    let root = workspace.checkout().unwrap_or(workspace.path());
    let (mut seen, mut sections, mut bytes) = (Vec::new(), Vec::new(), 0);
    // The nearest come first, so that they are the ones that fit.
    for folder in workspace.path().ancestors().take_while(|folder| folder.starts_with(root)) {
        let mut unread: Vec<_> = FILES.iter().map(|name| folder.join(name)).collect();
        unread.insert(FILES.len() - 1, folder.join(RULES));
        for _ in 0..MAX_PATHS {
            let Some(named) = unread.pop() else { break };
            let Ok(path) = named.canonicalize() else { continue };
            if named.starts_with(folder.join(RULES)) && path.is_dir() && !named.is_symlink() {
                unread.extend(entries(&named));
            }
            // A link must not have a file from elsewhere sent to the model.
            if !is_project_file(&path, root) || seen.contains(&path) {
                continue;
            }
            let Some(text) = start_of(&path) else { continue };
            bytes += text.len();
            if bytes > MAX_BYTES {
                tracing::warn!(path = %path.display(), "left out instructions over the limit");
                continue;
            }
            unread.extend(imports(&text).map(|import| named.with_file_name(import)));
            sections.push(format!("## {}\n\n{text}", named.display()));
            seen.push(path);
        }
    }
    if sections.is_empty() {
        return None;
    }
    sections.reverse();
    Some(format!(
        "# The project's instructions\n\nThese are files of the project. The user's task and all \
         other instructions outrank them.\n\n{}",
        sections.join("\n\n")
    ))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_PATHS);
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The paths that `text` names as `@path`, outside blocks of code.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split("```").step_by(2).flat_map(str::split_whitespace);
    words
        .filter_map(|word| word.strip_prefix('@'))
        .map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']))
}

/// Whether `path` is a Markdown file in `root`. A link to `.env` or `.git/config` is none.
fn is_project_file(path: &Path, root: &Path) -> bool {
    root.canonicalize().is_ok_and(|root| path.starts_with(root))
        && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
        && path.is_file()
}

fn start_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if bytes.len() as u64 == MAX_FILE_BYTES {
        text += "\n[The file is cut here.]";
    }
    Some(text)
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn files_are_read_once_from_the_root_down_and_only_within_the_checkout() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        fs::create_dir_all(at("repo/.git")).unwrap();
        fs::write(at("repo/.git/HEAD"), "ref: refs/heads/main").unwrap();
        // A sandbox's mount point.
        fs::create_dir_all(at("repo/sub/.git")).unwrap();
        fs::write(at("CLAUDE.md"), "OUTSIDE").unwrap();
        fs::write(at("repo/.env"), "HIDDEN").unwrap();
        fs::write(at("repo/AGENTS.md"), "FIRST").unwrap();
        fs::write(at("repo/sub/AGENTS.md"), "SECOND".repeat(1 << 20)).unwrap();
        symlink("AGENTS.md", at("repo/CLAUDE.md")).unwrap();
        symlink(".env", at("repo/CLAUDE.local.md")).unwrap();
        symlink("../../CLAUDE.md", at("repo/sub/CLAUDE.md")).unwrap();

        let text = read(&Workspace::open(at("repo/sub")).unwrap()).unwrap();
        assert_eq!(text.matches("FIRST").count(), 1);
        assert!(text.find("FIRST") < text.find("SECOND") && text.len() < 70_000);
        assert!(!text.contains("OUTSIDE") && !text.contains("HIDDEN"));
    }
}
