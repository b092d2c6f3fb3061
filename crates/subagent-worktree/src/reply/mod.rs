//! Making a kept copy anew for a reply: the checkout as it is now, with the edits that it lacks.

mod carry;
pub(crate) mod old;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use subagent_core::listing;

use self::old::Left;
use crate::Store;
use crate::collect;
use crate::copy::Snapshot;
use crate::error::Error;
use crate::files::blocking;
use crate::saved::{Paths, Saved};

/// How many files of one kind the agent is told of.
const LISTED_FILES: usize = 50;

/// How a new copy differs from what the agent remembers.
#[derive(Debug, Default)]
pub(crate) struct News {
    /// Changed by the user since the last run.
    changed: Paths,
    /// The user has taken the agent's applied edits out of these again.
    discarded: Paths,
    /// These hold the markers of a conflict.
    marked: Paths,
    /// These are the user's version, since the agent's cannot be merged with it.
    pub(crate) unmerged: Paths,
}

/// Merges the earlier runs' edits into the new copy of `snapshot`, and gives it what the old one had
/// beside its sources.
pub(crate) async fn carry_on(
    store: &Store,
    folder: &Path,
    snapshot: &mut Snapshot,
) -> Result<News, Error> {
    let folders = snapshot.earlier.iter().map(|id| store.edits(id)).filter(|it| it.exists());
    let runs = folders.map(Saved::open).collect::<Result<Vec<_>, _>>()?;
    let mut news = News::default();
    carry::find_span(&runs, snapshot, &mut news).await?;
    let written = carry::bring_unapplied(&runs, snapshot, &mut news).await?;

    let left = Left::read(folder)?;
    snapshot.forget(&written).await?;
    let leaves = written.into_iter().filter(|path| collect::is_leaf(&snapshot.root, path));
    snapshot.add(&leaves.collect::<Vec<_>>()).await?;
    let now = snapshot.files().await?;
    let paths: BTreeSet<_> = now.keys().chain(left.files.keys()).collect();
    news.changed =
        paths.into_iter().filter(|it| now.get(*it) != left.files.get(*it)).cloned().collect();
    news.discarded.retain(|path| news.changed.contains(path));

    snapshot.prepared.extend(left.prepared.iter().cloned());
    snapshot.inherited = left.own_in_root();
    let (folder, root) = (folder.to_owned(), snapshot.root.to_path_buf());
    let changed = now.into_iter().filter(|(path, _)| news.changed.contains(path));
    let changed: BTreeMap<_, _> = changed.map(|(path, blob)| (root.join(path), blob)).collect();
    let hash = snapshot.hash;
    blocking(move || {
        // The agent's build output comes along, and must not look newer than these.
        for path in changed.keys().filter(|path| !path.is_symlink()) {
            _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        left.move_in(&folder, &changed, hash)
    })
    .await?;
    Ok(news)
}

impl News {
    /// What to tell the agent, unless all is as it left it.
    pub(crate) fn words(&self) -> Option<String> {
        let told = [&self.discarded, &self.marked, &self.unmerged];
        let is_untold = |path: &&_| !told.iter().any(|paths| paths.contains(*path));
        let changed = self.changed.iter().filter(is_untold).cloned().collect();
        let kinds = [
            (&changed, "The user has changed these files since your last turn:"),
            (
                &self.discarded,
                "The user has discarded your earlier edits to these files, so they are gone:",
            ),
            (
                &self.marked,
                "Your earlier edits conflict with the user's changes in these files. Resolve each \
                 conflict and remove its markers, or your edits cannot be applied:",
            ),
            (
                &self.unmerged,
                "Your earlier edits to these files cannot be merged with the user's changes, so you \
                 have the user's version. Make them again if they are still needed:",
            ),
        ];
        let mut words = String::new();
        for (paths, heading) in kinds.into_iter().filter(|(paths, _)| !paths.is_empty()) {
            let files = listing::quoted(paths.iter().map(|path| &**path), LISTED_FILES, "\n");
            words += &format!("\n\n{heading}{files}");
        }
        Some(words).filter(|words| !words.is_empty())
    }
}
