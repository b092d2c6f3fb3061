//! What becomes of a request for permission in each mode.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use subagent_core::{Approval, ApprovalKind};

use crate::PermissionMode;
use crate::wire::ToolQuestion;

/// The most bytes of an approval's diff.
const MAX_DIFF_BYTES: usize = 64 << 10;
/// What git or Claude Code would later run or obey, outside any sandbox.
pub(crate) const PROTECTED: [&str; 3] = [".git", ".claude", ".mcp.json"];

pub(crate) enum Ruling {
    Allow,
    Deny,
    Ask(Approval),
}

/// The groups of tools that events and approvals tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tool {
    Shell,
    Editor,
    Other,
}

impl Tool {
    pub(crate) fn named(name: &str) -> Self {
        match name {
            "Bash" => Self::Shell,
            "Edit" | "Write" | "NotebookEdit" => Self::Editor,
            _ => Self::Other,
        }
    }

    /// What is asked for, as a fixed label.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Shell => "command execution",
            Self::Editor => "file change",
            Self::Other => "tool call",
        }
    }
}

/// The file that the editing tool `name` would change.
pub(crate) fn edited_path<'a>(name: &str, input: &'a Value) -> &'a str {
    text(input, if name == "NotebookEdit" { "notebook_path" } else { "file_path" })
}

pub(crate) fn text<'a>(input: &'a Value, key: &str) -> &'a str {
    input[key].as_str().unwrap_or_default()
}

/// The ruling on `question`, where the mode lets the agent write in `folders`.
pub(crate) fn rule(mode: PermissionMode, folders: &[PathBuf], question: &ToolQuestion) -> Ruling {
    let ToolQuestion { tool_name, input, decision_reason_type, .. } = question;
    match mode {
        PermissionMode::Ask => Ruling::Ask(approval(tool_name, input)),
        PermissionMode::WorkspaceWrite
            if Tool::named(tool_name) == Tool::Editor
                && decision_reason_type.as_deref() != Some("safetyCheck")
                && folders
                    .iter()
                    .any(|folder| may_write(folder, edited_path(tool_name, input))) =>
        {
            Ruling::Allow
        }
        _ => Ruling::Deny,
    }
}

/// Whether `path`, with its links followed, is in the workspace and is not protected.
fn may_write(workspace: &Path, path: &str) -> bool {
    // Claude Code trims and expands a path, so only one that it would leave alone can be judged.
    let is_plain = path.trim() == path && Path::new(path).is_absolute();
    let path = Path::new(path);
    if !is_plain || path.components().any(|part| part == Component::ParentDir) {
        return false;
    }
    let resolve = || {
        // A dangling link exists here, and then fails to resolve.
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
        let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
        Some(real.strip_prefix(workspace.canonicalize().ok()?).ok()?.to_owned())
    };
    let is_protected = |part: &std::ffi::OsStr| {
        // Windows ignores dots and spaces at the end of a name.
        let part = part.to_string_lossy();
        PROTECTED.iter().any(|name| part.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(name))
    };
    resolve().is_some_and(|inside| !inside.iter().any(is_protected))
}

fn approval(name: &str, input: &Value) -> Approval {
    match Tool::named(name) {
        Tool::Shell => {
            let reason = input["description"].as_str().map(str::to_owned);
            Approval::new(ApprovalKind::Command, text(input, "command").to_owned(), reason)
        }
        Tool::Editor => {
            let verb = if name == "Write" { "write" } else { "change" };
            let subject = format!("{verb} {}", edited_path(name, input));
            let mut approval = Approval::new(ApprovalKind::FileChange, subject, None);
            approval.diff = Some(diff(name, input));
            approval
        }
        Tool::Other => Approval::new(ApprovalKind::Tool, format!("{name} {input}"), None),
    }
}

fn diff(name: &str, input: &Value) -> String {
    let (old, new) = match name {
        "Write" => ("", text(input, "content")),
        "Edit" => (text(input, "old_string"), text(input, "new_string")),
        _ => ("", text(input, "new_source")),
    };
    let mut diff = String::new();
    if input["replace_all"] == true {
        diff += "@@ every occurrence @@\n";
    }
    for (sign, line) in
        old.lines().map(|line| ('-', line)).chain(new.lines().map(|line| ('+', line)))
    {
        diff += &format!("{sign}{line}\n");
        if diff.len() > MAX_DIFF_BYTES {
            diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
            return diff + "\n[cut at 64 KiB]\n";
        }
    }
    diff
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_plain_paths_that_stay_in_the_workspace_may_be_written() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = folder.path().join("w");
        std::fs::create_dir_all(workspace.join(".git")).unwrap();
        for (target, link) in [("..", "up"), ("../new", "dangling"), (".git", "git"), (".", "here")]
        {
            symlink(target, workspace.join(link)).unwrap();
        }
        let allows = |path| may_write(&workspace, &format!("{}/{path}", workspace.display()));
        for path in ["a", "new/folder/a", "here/a", ".gitignore"] {
            assert!(allows(path), "{path}");
        }
        for path in ["../a", "x/../../a", "up/a", "dangling", "dangling ", "git/a", "a/.GIT/b"] {
            assert!(!allows(path), "{path}");
        }
        assert!(!may_write(&workspace, "~/a") && !may_write(&workspace, ""));
    }
}
