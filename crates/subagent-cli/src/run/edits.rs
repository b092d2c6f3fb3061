//! `subagent run --worktree`.

use std::path::Path;

use anyhow::ensure;
use subagent_host::{Edits, Fate, Hold, Isolation};
use subagent_worktree::{Changes, Error, Store};

use crate::args::EditArgs;
use crate::edits::failed;
use crate::exit::Exit;
use crate::terminal::tell;

/// How many files a list on stderr names.
const LISTED_FILES: usize = 100;

/// The copy that the flags ask for, if any.
pub(super) fn isolation(args: &EditArgs) -> anyhow::Result<Option<Isolation>> {
    if !args.worktree {
        return Ok(None);
    }
    if let Some(patch) = &args.patch {
        check_destination(patch)?;
    }
    let mut isolation = Isolation::new(Store::in_user_state()?);
    isolation.apply = args.apply;
    isolation.patch = args.patch.clone();
    Ok(Some(isolation))
}

/// Tells the operator what changed and what became of it.
pub(super) fn tell_of(edits: &Result<Edits, Error>, read_only: bool) -> Exit {
    let Edits { changes, saved, fate, .. } = match edits {
        Ok(edits) => edits,
        Err(error) => return failed(error),
    };
    summarise(changes, read_only);
    let exit = match saved {
        Ok(()) => Exit::Completed,
        Err(error) => failed(error),
    };
    let id = changes.id();
    match fate {
        Fate::Applied => {
            tell(format_args!("applied the patch; `subagent undo {id}` takes it back"))
        }
        Fate::Kept => tell(format_args!("`subagent apply {id}` applies it")),
        Fate::Held(Hold::Incomplete) => {
            tell(format_args!(
                "the patch was not applied, since the run did not complete; `subagent apply {id}` does"
            ));
        }
        Fate::Held(Hold::Stash) => {
            return Exit::after_telling(format_args!(
                "the patch was not applied: the agent left a stash or a branch, so it may delete uncommitted \
                 work of yours. Read it, then `subagent apply {id}`"
            ));
        }
        Fate::Held(_) => tell("the patch was not applied, because of the error above"),
        Fate::Failed(error) => return failed(error),
        _ => {}
    }
    exit
}

/// Checks `--patch` before the run, which a mistyped path should not cost.
fn check_destination(patch: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(patch)?.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(())
}

fn summarise(changes: &Changes, read_only: bool) {
    let (files, skipped) = (changes.files(), changes.skipped());
    match changes.patch() {
        Some(patch) => tell(format_args!(
            "files changed: {}; the patch is {}{}",
            files.len(),
            patch.display(),
            list(files.iter().map(ToString::to_string))
        )),
        None if read_only => tell(
            "no file changed: the sandbox was read-only; `--permission-mode approve-for-me` and `workspace-write` can write",
        ),
        None => tell("no file changed"),
    }
    if !skipped.is_empty() {
        let names = list(skipped.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "left out, since they are in a submodule or git cannot take them:{names}"
        ));
    }
    if let Some(folder) = changes.leftovers() {
        tell(format_args!("what the agent made that is no edit is kept in {}", folder.display()));
    }
}

fn list(mut lines: impl Iterator<Item = String>) -> String {
    let listed = lines.by_ref().take(LISTED_FILES).map(|line| format!("\n  {line}"));
    listed.collect::<String>() + lines.next().map_or("", |_| "\n  ...")
}
