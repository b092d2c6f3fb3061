//! The rules that Claude Code would miss, since it gets no project's settings and may work in a copy.
//!
//! Only rules that narrow are taken: a project's own, and those of the user that name the checkout.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use subagent_core::child::Settings;
use subagent_core::{Notice, NoticeKind, Origin, Workspace};

const PROJECT_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED_FILE: &str = cfg_select! {
    target_os = "macos" => "/Library/Application Support/ClaudeCode/managed-settings.json",
    windows => r"C:\Program Files\ClaudeCode\managed-settings.json",
    _ => "/etc/claude-code/managed-settings.json",
};
/// The most bytes of a file of settings.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What is added to our settings.
#[derive(Default)]
pub(crate) struct Narrowing {
    pub(crate) deny: Vec<String>,
    pub(crate) ask: Vec<String>,
    /// The paths that sandboxed commands may not read, and may not write.
    pub(crate) deny_read: Vec<String>,
    pub(crate) deny_write: Vec<String>,
    /// One for each file whose rules could not be taken.
    pub(crate) notices: Vec<Notice>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    permissions: Permissions,
    sandbox: Sandbox,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
    ask: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sandbox {
    filesystem: Filesystem,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filesystem {
    deny_read: Vec<String>,
    deny_write: Vec<String>,
}

/// What the paths in one file of settings count from.
struct Source<'a> {
    folder: &'a Path,
    home: &'a Path,
    origin: Option<&'a Origin>,
    /// Whether Claude Code reads the file itself, so that only its meaning for a copy is missing.
    is_loaded: bool,
}

impl Narrowing {
    pub(crate) fn read(
        settings: &Settings,
        workspace: &Workspace,
        origin: Option<&Origin>,
    ) -> Self {
        let mut narrowing = Self::default();
        let home =
            settings.var("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default();
        // A copy lacks the files that git ignores, as it does the local settings.
        let in_checkout = |path: &Path| match origin {
            Some(origin) => origin.checkout.join(path.strip_prefix(&origin.copy).unwrap_or(path)),
            None => path.to_owned(),
        };
        let root = in_checkout(workspace.checkout().unwrap_or(workspace.path()));
        let mut folders = vec![root.clone(), in_checkout(workspace.path())];
        folders.dedup();
        for folder in &folders {
            let files =
                PROJECT_FILES.iter().filter_map(|name| folder.join(name).canonicalize().ok());
            for file in
                files.filter(|file| root.canonicalize().is_ok_and(|root| file.starts_with(root)))
            {
                narrowing.take(&file, &Source { folder, home: &home, origin, is_loaded: false });
            }
        }
        if origin.is_some() {
            let own = settings
                .var("CLAUDE_CONFIG_DIR")
                .map_or_else(|| home.join(".claude"), PathBuf::from);
            for file in
                [own.join("settings.json"), MANAGED_FILE.into()].iter().filter(|it| it.exists())
            {
                let folder = &file.with_file_name("");
                narrowing.take(file, &Source { folder, home: &home, origin, is_loaded: true });
            }
        }
        narrowing
    }

    /// Keeps its tools and its sandboxed commands out of `folder`.
    pub(crate) fn forbid(&mut self, folder: &Path) {
        let folder = folder.to_string_lossy();
        self.deny.extend(["Read", "Edit"].map(|tool| format!("{tool}(/{folder}/**)")));
        self.deny_write.push(folder.into_owned());
    }

    fn take(&mut self, file: &Path, source: &Source<'_>) {
        let Document { permissions, sandbox: Sandbox { filesystem } } = match parse(file) {
            Ok(document) => document,
            Err(error) => {
                let detail = format!("the rules in {} are not in force: {error}", file.display());
                return self.notices.push(Notice::new(NoticeKind::SettingOverridden, detail));
            }
        };
        self.deny.extend(permissions.deny.iter().flat_map(|rule| source.rules_for(rule)));
        self.ask.extend(permissions.ask.iter().flat_map(|rule| source.rules_for(rule)));
        self.deny_read.extend(filesystem.deny_read.iter().flat_map(|path| source.paths_for(path)));
        self.deny_write
            .extend(filesystem.deny_write.iter().flat_map(|path| source.paths_for(path)));
    }
}

fn parse(file: &Path) -> io::Result<Document> {
    if !file.is_file() {
        return Err(io::Error::other("it is no plain file"));
    }
    let text = io::read_to_string(File::open(file)?.take(MAX_FILE_BYTES))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Document::default()),
        text => Ok(serde_json::from_str(text)?),
    }
}

impl Source<'_> {
    /// What `rule` comes to in our settings. In a rule, `//` begins an absolute path and `/` one from
    /// the folder of the settings. Any other counts from the workspace, wherever that is.
    fn rules_for(&self, rule: &str) -> Vec<String> {
        let parts = rule.strip_suffix(')').and_then(|rule| rule.split_once('('));
        let anchored = parts.filter(|(tool, _)| ["Read", "Edit", "Write"].contains(tool));
        let anchored = anchored.filter(|(_, path)| path.starts_with('/') || path.starts_with("~/"));
        let Some((tool, path)) = anchored else {
            return Vec::from_iter((!self.is_loaded).then(|| rule.to_owned()));
        };
        let paths = self.paths_for(path.strip_prefix('/').unwrap_or(path));
        paths.into_iter().map(|path| format!("{tool}(/{path})")).collect()
    }

    /// The absolute patterns that are missing for `path`.
    fn paths_for(&self, path: &str) -> Vec<String> {
        let path = path
            .strip_prefix("~/")
            .map_or_else(|| self.folder.join(path), |rest| self.home.join(rest));
        let path: PathBuf = path.components().collect();
        let in_copy = self.origin.and_then(|origin| origin.pattern_in_copy(&path));
        let paths = (!self.is_loaded).then_some(path).into_iter().chain(in_copy);
        paths.map(|path| path.to_string_lossy().into_owned()).collect()
    }
}
