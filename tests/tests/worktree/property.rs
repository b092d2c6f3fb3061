//! Random trees, random edits, and a user who edits meanwhile, against a model of merging.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use subagent_core::CancellationToken;
use subagent_worktree::{ChangeKind, Error};

use crate::place::Place;
use crate::state::{Content, State, state};

const CASES: u64 = 150;
const IGNORED: &str = "ignored";

/// Files and symlinks as git sees them: their content, and whether they are executable.
type Leaves = BTreeMap<PathBuf, (Content, bool)>;

fn leaves(state: &State) -> Leaves {
    let leaves = state.iter().filter(|(_, entry)| entry.content != Content::Folder);
    leaves
        .map(|(path, entry)| (path.clone(), (entry.content.clone(), entry.mode & 0o100 != 0)))
        .collect()
}

fn visible(mut leaves: Leaves) -> Leaves {
    leaves.retain(|path, _| !path.iter().any(|name| name == IGNORED));
    leaves
}

/// Makes random changes under `root`. An edit goes to `line`, so that two editors can be merged.
fn scramble(rng: &mut Rng, root: &Path, changes: usize, line: usize) {
    for _ in 0..changes {
        let now = state(root);
        let folders = now.iter().filter(|(_, entry)| entry.content == Content::Folder);
        let folders: Vec<_> =
            folders.map(|(path, _)| root.join(path)).chain([root.to_owned()]).collect();
        let target =
            rng.choice(folders).unwrap().join(rng.choice(["a", "b", "c", "d e", IGNORED]).unwrap());
        let existing =
            rng.choice(&now).map(|(path, entry)| (root.join(path), entry.content.clone()));
        let clear = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        let chmod = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
        // Whatever a read-only folder forbids is simply not done.
        _ = match (rng.u8(..12), existing) {
            (0, Some((path, _))) => clear(&path),
            (1, Some((path, _))) => fs::rename(path, target),
            (2..=4, Some((path, Content::File(text)))) => {
                let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
                lines[line] = format!("edit {}", rng.u32(..));
                fs::write(path, lines.join("\n"))
            }
            (5, Some((path, Content::File(_)))) => {
                chmod(&path, rng.choice([0o600, 0o640, 0o444, 0o755, 0o2710]).unwrap())
            }
            (2..=5, Some((path, Content::Folder))) => {
                chmod(&path, rng.choice([0o700, 0o555, 0o2775, 0o750]).unwrap())
            }
            (6, _) => {
                _ = clear(&target);
                symlink(rng.choice(["a", "b/a", "..", "nowhere"]).unwrap(), target)
            }
            (kind, _) => {
                _ = clear(&target);
                let id = rng.u32(..);
                let text: Vec<_> = (0..12).map(|number| format!("line {number} of {id}")).collect();
                let file = if kind < 9 && fs::create_dir(&target).is_ok() {
                    target.join("a")
                } else {
                    target
                };
                fs::File::create_new(&file).and_then(|_| fs::write(file, text.join("\n")))
            }
        };
    }
}

fn pick<T: PartialEq + Clone>(base: &T, ours: &T, theirs: &T) -> Option<T> {
    match (ours == base || ours == theirs, theirs == base) {
        (true, _) => Some(theirs.clone()),
        (_, true) => Some(ours.clone()),
        _ => None,
    }
}

/// What the change from `base` to `theirs` makes of `ours`. It panics where no merge is right.
fn merged(base: &Leaves, ours: &Leaves, theirs: &Leaves, renames: &[(PathBuf, PathBuf)]) -> Leaves {
    let (mut base, mut ours) = (base.clone(), ours.clone());
    for (from, to) in renames {
        let old = base.remove(from).unwrap();
        base.insert(to.clone(), old);
        if let Some(mine) = ours.remove(from) {
            assert!(ours.insert(to.clone(), mine).is_none(), "{to:?} was replaced");
        }
    }
    let mut result = Leaves::new();
    for path in base.keys().chain(ours.keys()).chain(theirs.keys()).collect::<BTreeSet<_>>() {
        let sides = [&base, &ours, theirs].map(|side| side.get(path).cloned());
        let leaf = pick(&sides[0], &sides[1], &sides[2]).unwrap_or_else(|| {
            let [
                Some((Content::File(b), bx)),
                Some((Content::File(o), ox)),
                Some((Content::File(t), tx)),
            ] = &sides
            else {
                panic!("{path:?} cannot be merged: {sides:?}");
            };
            let lines = b.lines().zip(o.lines()).zip(t.lines());
            let lines: Vec<_> =
                lines.map(|((b, o), t)| pick(&b, &o, &t).expect("lines overlap")).collect();
            Some((Content::File(lines.join("\n")), pick(bx, ox, tx).unwrap()))
        });
        result.extend(leaf.map(|leaf| (path.clone(), leaf)));
    }
    result
}

/// Checks the promise for one apply or undo, and says whether that succeeded.
fn holds(
    outcome: Result<(), Error>,
    before: &State,
    after: &State,
    expected: impl Fn() -> Leaves,
) -> bool {
    if let Err(error) = outcome {
        assert_eq!(after, before, "{error}");
        return false;
    }
    assert_eq!(leaves(after), expected());
    for (path, entry) in after {
        let old = before.get(path);
        let is_untouched =
            old.is_some_and(|old| old.content == entry.content && entry.content == Content::Folder);
        assert!(!is_untouched || old == Some(entry), "{path:?}");
    }
    true
}

#[tokio::test]
async fn a_checkout_is_the_merged_result_or_what_it_was() {
    let (mut applied, mut refused, mut undone_later) = (0, 0, 0);
    for seed in 0..CASES {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let place = Place::in_memory(&format!("git init -q; echo {IGNORED} > .git/info/exclude"));
        scramble(rng, &place.checkout(), 16, 6);
        let base = visible(leaves(&place.state()));
        let copy = place.copy_of("").await.unwrap();
        assert_eq!(leaves(&state(copy.workspace().path())), base);
        scramble(rng, copy.workspace().path(), 5, 0);
        let theirs = visible(leaves(&state(copy.workspace().path())));
        let changes = copy.finish().await.unwrap();
        let renames = changes.files().iter().filter_map(|file| match &file.kind {
            ChangeKind::Renamed { from, .. } => Some((from.clone(), file.path.clone())),
            _ => None,
        });
        let renames: Vec<_> = renames.collect();
        if changes.files().is_empty() {
            assert_eq!(theirs, base);
            continue;
        }

        let meanwhile = rng.usize(..4);
        scramble(rng, &place.checkout(), meanwhile, 11);
        let before = place.state();
        let outcome = changes.apply().await;
        let after = place.state();
        if !holds(outcome, &before, &after, || merged(&base, &leaves(&before), &theirs, &renames)) {
            refused += 1;
            continue;
        }
        applied += 1;
        for (path, old) in before.iter().filter(|(_, old)| matches!(old.content, Content::File(_)))
        {
            let new = after.get(path).filter(|new| matches!(new.content, Content::File(_)));
            assert!(
                new.is_none_or(|new| (new.mode ^ old.mode) & !0o111 == 0 && new.owner == old.owner),
                "{path:?}"
            );
        }

        let cancel = CancellationToken::new();
        if rng.bool() {
            changes.undo(&cancel).await.unwrap();
            assert_eq!(place.state(), before);
        } else {
            scramble(rng, &place.checkout(), 2, 4);
            let later = place.state();
            let moved = renames.iter().filter(|(from, _)| leaves(&before).contains_key(from));
            let back: Vec<_> = moved.map(|(from, to)| (to.clone(), from.clone())).collect();
            let outcome = changes.undo(&cancel).await;
            let expected = || merged(&leaves(&after), &leaves(&later), &leaves(&before), &back);
            undone_later += u64::from(holds(outcome, &later, &place.state(), expected));
        }
    }
    assert!(
        applied > CASES / 2 && refused > 5 && undone_later > 15,
        "{applied} {refused} {undone_later}"
    );
}
