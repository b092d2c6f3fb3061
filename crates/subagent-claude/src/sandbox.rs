//! Claude Code's sandbox for commands, as the mode `workspace-write` needs it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use subagent_core::Workspace;

use crate::config::Config;
use crate::policy::PROTECTED;
use crate::rules::Narrowing;
use crate::variables;
use crate::wire::Rule;

/// The most bytes of a file that names a git directory.
const MAX_POINTER_BYTES: u64 = 4096;

/// The `sandbox` of our settings.
///
/// With our rule that `Bash` asks, a command either runs in the sandbox or comes to us and is
/// denied. That covers those that the user's settings exclude from it, and also those that Claude
/// Code cannot analyse, such as `eval`.
pub(crate) fn settings(config: &Config, workspace: &Workspace, narrowing: &Narrowing) -> Value {
    let added = config.added_dirs.iter().flat_map(|folder| PROTECTED.map(|name| folder.join(name)));
    let protected = git_folders(workspace).into_iter().chain(added.filter(|path| path.exists()));
    let protected = protected.map(|path| path.to_string_lossy().into_owned());
    let unwritable: Vec<_> = protected.chain(narrowing.deny_write.iter().cloned()).collect();
    let credentials = variables::credentials(variables::cloud(&config.child));
    let credentials: Vec<_> =
        credentials.map(|name| json!({"name": name, "mode": "deny"})).collect();
    // A rule that allows `WebFetch` for a domain opens it to commands too, so all are denied by name.
    let domains = if config.network { "allowedDomains" } else { "deniedDomains" };
    json!({
        "enabled": true,
        // Otherwise it warns, and runs commands without one.
        "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": true,
        "allowUnsandboxedCommands": false,
        "filesystem": {"disabled": false, "denyRead": narrowing.deny_read, "denyWrite": unwritable},
        "network": {domains: ["*"], "allowAllUnixSockets": false},
        "credentials": {"envVars": credentials},
    })
}

/// Why the sandbox cannot hold in `workspace`, as far as that is known before a start.
pub(crate) fn obstacle(workspace: &Workspace) -> Option<String> {
    if cfg!(windows) {
        return Some("its sandbox is not relied on under Windows".to_owned());
    }
    let pattern = git_folders(workspace).into_iter().find(|path| is_pattern(path))?;
    Some(format!("its sandbox would read {} as a pattern, and not protect it", pattern.display()))
}

pub(crate) fn is_pattern(path: &Path) -> bool {
    path.to_str().is_none_or(|path| path.contains(['*', '?', '[', ']']))
}

/// An allow rule that the sandbox would take as leave to write outside the workspace.
pub(crate) fn widening_rule<'a>(rules: &'a [Rule], workspace: &Path) -> Option<&'a str> {
    let allowing = rules.iter().filter(|rule| rule.behavior == "allow");
    allowing.map(|rule| rule.rule.as_str()).find(|rule| {
        let Some(("Edit" | "Write", path)) = rule.split_once('(') else { return false };
        // `//` begins an absolute path, and `/` one from the folder of the settings.
        let is_inside = match path.trim_end_matches(')').trim() {
            path if path.starts_with("//") => Path::new(&path[1..]).starts_with(workspace),
            path => !path.starts_with(['/', '~']),
        };
        !is_inside || path.contains("..")
    })
}

/// The checkout's `.git` and, for a linked worktree, the folders that it points to. The sandbox
/// would let commands write in all of them.
fn git_folders(workspace: &Workspace) -> Vec<PathBuf> {
    let Some(root) = workspace.checkout() else { return Vec::new() };
    let dot_git = root.join(".git");
    let own = pointed_to(&dot_git, "gitdir:");
    let common = own.as_ref().and_then(|own| pointed_to(&own.join("commondir"), ""));
    [Some(dot_git), own, common].into_iter().flatten().collect()
}

fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    if !file.is_file() {
        return None;
    }
    let mut text = String::new();
    File::open(file).ok()?.take(MAX_POINTER_BYTES).read_to_string(&mut text).ok()?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_for_paths_outside_widen_it() {
        let widens = |behavior: &str, rule: &str| {
            let rules = [Rule { behavior: behavior.to_owned(), rule: rule.to_owned() }];
            widening_rule(&rules, Path::new("/w")).is_some()
        };
        for rule in ["Edit", "Edit(src/**)", "Edit(//w/a)", "Read(//**)", "Bash(/bin/ls)"] {
            assert!(!widens("allow", rule), "{rule}");
        }
        for rule in ["Edit(//**)", "Edit(//wx)", "Write(~/a)", "Edit(/a)", "Edit(//w/../a)"] {
            assert!(widens("allow", rule) && !widens("deny", rule), "{rule}");
        }
    }
}
