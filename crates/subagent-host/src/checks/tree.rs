//! A check in a fresh copy of the checkout, from which the checkout's own sources cannot be read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use subagent_core::child::Command;
use subagent_core::{Origin, StartError};
use subagent_worktree::stage::{Scene, Stage, Surface};

use super::sandbox::{InCopy, find_what_is_installed};
use super::shell::{Finished, Shell};
use super::{SET_UP, no_sandbox, not_run};

/// The folders of the store that hold the agents' work and words.
const OTHERS_WORK: [&str; 4] = ["edits", "patches", "runs", "worktrees"];

pub(super) struct Tree {
    is_set_up: bool,
}

impl Tree {
    /// Makes sure that the sandbox starts.
    pub(super) async fn prepare(stage: &mut Stage, shell: &Shell) -> Result<Self, StartError> {
        refuse_a_python_that_cannot_be_led(stage, shell)?;
        refuse_a_line_that_names_the_sources(stage, shell).await?;
        let cache = stage.renew("cache", None).await?;
        stage.renew("codex", None).await?;
        let trial = Origin::new(stage.checkout(), &cache);
        shell
            .try_sandbox(command(stage, shell, "exit 0", &trial, &cache, Access::Offline(&[])))
            .await?;
        Ok(Self { is_set_up: false })
    }

    /// Runs the set-up `line` on the checkout of `scene` without edits, with its output in the place
    /// [`SET_UP`]. Gives the sources that it deleted, of which that place shows nothing.
    pub(super) async fn set_up(
        &mut self,
        stage: &mut Stage,
        shell: &Shell,
        line: &str,
        scene: &Scene,
    ) -> Result<Vec<PathBuf>, StartError> {
        let (tree, cache) = (stage.fresh_tree(None).await?, stage.path("cache"));
        let before = stage.sources_in(&tree, scene).await?;
        shell.set_up(command(stage, shell, line, &tree, &cache, Access::Online(&[]))).await?;
        let after = stage.sources_in(&tree, scene).await?;
        stage.renew(SET_UP, None).await?;
        stage.save_tree(&tree, SET_UP).await?;
        self.is_set_up = true;
        Ok(before.difference(&after).cloned().collect())
    }

    pub(super) async fn run(
        &self,
        stage: &mut Stage,
        shell: &Shell,
        line: &str,
        scene: &Scene,
    ) -> Result<Finished, StartError> {
        let tree = stage.fresh_tree(self.is_set_up.then_some(SET_UP)).await?;
        stage.write(scene, Surface::Tree(&tree.copy), Duration::ZERO).await?;
        // Its cache is in the temporary directory, so that no round finds that of the one before.
        let cache = tempfile::tempdir().map_err(|error| no_sandbox(&error.to_string()))?;
        let mut unreadable = stage.source_folders(scene);
        let others = OTHERS_WORK.iter().map(|name| stage.store().join(name));
        unreadable.extend(others.filter(|it| it.is_dir() && !stage.checkout().starts_with(it)));
        let access = if shell.checks.network {
            Access::Online(&unreadable)
        } else {
            Access::Offline(&unreadable)
        };

        let mut command = command(stage, shell, line, &tree, cache.path(), access);
        find_what_is_installed(&mut command);
        let mut finished = shell.run(command).await;
        finished.unread = stage.unread(scene, Surface::Tree(&tree.copy)).await?;
        // The tree is gone by the time that anyone reads this.
        let (tree, checkout) = (tree.copy.to_string_lossy(), tree.checkout.to_string_lossy());
        finished.output = finished.output.replace(&*tree, &checkout);
        Ok(finished)
    }
}

/// Whether a command has the network, and the folders that it may not read.
enum Access<'a> {
    Online(&'a [PathBuf]),
    Offline(&'a [PathBuf]),
}

fn command(
    stage: &Stage,
    shell: &Shell,
    line: &str,
    tree: &Origin,
    cache: &Path,
    access: Access<'_>,
) -> Command {
    let (Access::Online(unreadable) | Access::Offline(unreadable)) = access;
    // The repository is thrown away with the tree, and filters such as that of LFS write in it.
    let repository = Some(tree.copy.join(".git")).filter(|it| it.is_dir());
    let directory = tree.copy.join(stage.prefix());
    // The agent may have deleted all that was in it.
    _ = std::fs::create_dir_all(&directory);
    let place = InCopy {
        origin: tree,
        directory: &directory,
        codex_home: &stage.path("codex"),
        cache,
        network: matches!(access, Access::Online(_)),
        writable: repository.as_slice(),
        unreadable,
    };
    place.command(shell, line)
}

/// Such a line would check the original code, or pass because it can read none.
async fn refuse_a_line_that_names_the_sources(
    stage: &Stage,
    shell: &Shell,
) -> Result<(), StartError> {
    let line = shell.checks.check.as_deref().unwrap_or_default();
    let checkout = stage.checkout().to_string_lossy();
    for rest in line.split(&*checkout).skip(1) {
        let rest = rest.split(|c: char| c.is_whitespace() || "\"';&|):".contains(c)).next();
        let top = match rest.unwrap_or_default().split_once('/') {
            Some(("", below)) => below.split('/').next().unwrap_or_default(),
            None if rest == Some("") => "",
            // This path only begins like the checkout's, as `/app2` does like `/app`.
            _ => continue,
        };
        if stage.scene(None).await?.has_sources_under(top) {
            let cause = format!(
                "it names {checkout}/{top}, but runs in a fresh tree here; give a relative path"
            );
            return Err(not_run().with_cause(cause).into());
        }
    }
    Ok(())
}

/// Without a sandbox, only `PYTHONPATH` keeps an editable install from importing the checkout's code.
fn refuse_a_python_that_cannot_be_led(stage: &Stage, shell: &Shell) -> Result<(), StartError> {
    let line = shell.checks.check.as_deref().unwrap_or_default();
    if shell.checks.sandboxed || !drops_the_python_path(line) {
        return Ok(());
    }
    let Some(file) = stage.editable_install() else { return Ok(()) };
    let cause = format!(
        "{} is an editable install of the checkout, and this check drops the PYTHONPATH that would \
         point it at the edits; add to that variable in place of setting it, and leave out -I and -E",
        file.display()
    );
    Err(not_run().with_cause(cause).into())
}

fn drops_the_python_path(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    let isolates = words.array_windows().any(|[program, flag]| {
        (program.contains("python") && (flag.starts_with("-I") || flag.starts_with("-E")))
            || (*program == "env" && *flag == "-i")
    });
    let names_it = line.matches("PYTHONPATH").count();
    let reads_it = line.matches("$PYTHONPATH").count() + line.matches("${PYTHONPATH").count();
    isolates || (names_it > 0 && reads_it == 0)
}
