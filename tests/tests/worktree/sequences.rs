//! Random conversations, with a user who edits, discards, commits, applies and undoes meanwhile.
//!
//! Each edit puts a mark of its own on a line of its own. The model then only has to know of each of
//! the agent's marks whether it is still waiting to be applied.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use subagent_core::CancellationToken;
use subagent_tests::repo::{sh, visible_files};
use subagent_worktree::{Changes, Error, ErrorKind};

use crate::place::Place;

const CASES: u64 = 20;
const STEPS: usize = 14;

type Marks = BTreeSet<String>;
type Files = BTreeMap<PathBuf, (bool, Vec<u8>)>;

fn marks(files: &Files) -> Marks {
    let lines = files.values().flat_map(|(_, text)| str::from_utf8(text).unwrap().lines());
    lines.filter(|line| line.starts_with("mark")).map(str::to_owned).collect()
}

struct Run {
    changes: Changes,
    /// The marks that it has, and that the checkout lacked when it began.
    marks: Marks,
}

struct Model {
    place: Place,
    rng: Rng,
    kept: Option<String>,
    runs: Vec<Run>,
    /// The agent's marks that are not applied.
    waiting: Marks,
    /// The applies that are not undone: the index of the run, and the marks that each has brought.
    applies: Vec<(usize, Marks)>,
    /// How many marks and names have been given.
    count: usize,
}

/// What came of a step.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Nothing,
    Refusal,
    /// A reply could not merge the earlier edits, which the model cannot follow.
    Conflict,
    Reply,
    ReplyAfterADiscard,
    Apply,
    PartialApply,
    Undo,
}

impl Model {
    fn new(seed: u64) -> Self {
        let start = "git init -q; for name in a b c; do seq -f \"$name %g\" 200 > $name; done";
        Self {
            place: Place::in_memory(&format!("{start}; git add .; git commit -qm first")),
            rng: Rng::with_seed(seed),
            kept: None,
            runs: Vec::new(),
            waiting: Marks::new(),
            applies: Vec::new(),
            count: 0,
        }
    }

    fn checkout(&self) -> Files {
        visible_files(&self.place.checkout())
    }

    /// Marks a line of some file under `root`, which may be a new one or be renamed too.
    fn edit(&mut self, root: &Path, may_move: bool) -> String {
        self.count += 1;
        let (mark, new) = (format!("mark {}", self.count), root.join(format!("f{}", self.count)));
        let mut path = root.join(self.rng.choice(visible_files(root).into_keys()).unwrap());
        match self.rng.u8(..6) {
            0 => {
                let lines = (0..200).map(|line| format!("f{} {line}\n", self.count));
                fs::write(&new, lines.collect::<String>()).unwrap();
                path = new;
            }
            1 if may_move => {
                fs::rename(&path, &new).unwrap();
                path = new;
            }
            _ => {}
        }
        let text = fs::read_to_string(&path).unwrap();
        let mut lines: Vec<_> = text.lines().collect();
        lines[self.count * 4] = &mark;
        fs::write(path, lines.join("\n") + "\n").unwrap();
        mark
    }

    async fn run(&mut self) -> Seen {
        let in_checkout = marks(&self.checkout());
        let (copy, _) = self.place.kept_copy(&mut self.kept).await;
        let root = copy.workspace().path().to_owned();
        if !copy.warnings().is_empty() || !sh(&root, "grep -l '^<<<<<<<' * || true").is_empty() {
            return Seen::Conflict;
        }
        assert_eq!(marks(&visible_files(&root)), &in_checkout | &self.waiting, "a reply's start");
        for _ in 0..self.rng.usize(1..=2) {
            let mark = self.edit(&root, true);
            self.waiting.insert(mark);
        }
        let marks = &marks(&visible_files(&root)) - &in_checkout;
        self.runs.push(Run { changes: copy.finish().await.unwrap(), marks });
        if self.applies.iter().any(|(_, brought)| !brought.is_subset(&in_checkout)) {
            Seen::ReplyAfterADiscard
        } else {
            Seen::Reply
        }
    }

    async fn apply(&mut self, is_partial: bool) -> Seen {
        let (before, run) = (self.checkout(), self.runs.last().unwrap());
        if run.changes.is_applied() {
            return Seen::Nothing;
        }
        let one = self.rng.choice(run.changes.files()).map(|file| file.path.clone());
        let paths = Vec::from_iter(one.filter(|_| is_partial));
        let cancel = CancellationToken::new();
        let written = run.changes.apply_some(&paths, &self.place.checkout(), &cancel).await;
        let after = self.checkout();
        let written = match written {
            Ok(written) => written,
            Err(error) => return refusal(&error, &before, &after),
        };

        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let changed = names.into_iter().filter(|name| before.get(*name) != after.get(*name));
        assert_eq!(written.iter().collect::<Vec<_>>(), changed.collect::<Vec<_>>());
        assert!(written.iter().all(|path| run.changes.written().contains(path)));
        let (had, has) = (marks(&before), marks(&after));
        assert!(had.is_subset(&has) && (&has - &had).is_subset(&run.marks), "{had:?} {has:?}");
        assert!(is_partial || (&run.marks & &self.waiting).is_subset(&has), "{has:?}");

        let brought = &has - &had;
        self.waiting = &self.waiting - &brought;
        self.applies.push((self.runs.len() - 1, brought));
        if is_partial { Seen::PartialApply } else { Seen::Apply }
    }

    /// Undoes the latest apply, if the checkout still has all that it brought.
    async fn undo(&mut self) -> Seen {
        let before = self.checkout();
        let is_whole = |(_, brought): &&(usize, Marks)| {
            !brought.is_empty() && brought.is_subset(&marks(&before))
        };
        let Some((run, brought)) = self.applies.last().filter(is_whole) else {
            return Seen::Nothing;
        };
        if let Err(error) = self.runs[*run].changes.undo(&CancellationToken::new()).await {
            return refusal(&error, &before, &self.checkout());
        }
        assert_eq!(marks(&self.checkout()), &marks(&before) - brought);
        self.waiting = &self.waiting | brought;
        self.applies.pop();
        Seen::Undo
    }

    async fn step(&mut self) -> Seen {
        let kind = self.rng.u8(..15);
        println!("step {kind}");
        let script = match kind {
            0..=3 => return self.run().await,
            4..=6 => return self.apply(false).await,
            7 => return self.apply(true).await,
            8 | 9 => return self.undo().await,
            10 | 11 => {
                self.edit(&self.place.checkout(), false);
                return Seen::Nothing;
            }
            12 => "git restore .; git clean -qf",
            13 => "git stash -qu",
            _ => "git add .; git commit -qm more --allow-empty",
        };
        sh(&self.place.checkout(), script);
        Seen::Nothing
    }
}

fn refusal(error: &Error, before: &Files, after: &Files) -> Seen {
    assert!(error.kind() == ErrorKind::Conflict && before == after, "{error}");
    Seen::Refusal
}

#[tokio::test]
async fn what_is_reported_as_applied_is_exactly_what_changed() {
    let mut tally = BTreeMap::new();
    for seed in 0..CASES {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        model.run().await;
        for _ in 0..STEPS {
            let seen = model.step().await;
            let is_over = seen == Seen::Conflict;
            *tally.entry(seen).or_insert(0) += 1;
            if is_over {
                break;
            }
        }
    }
    for seen in [Seen::Reply, Seen::ReplyAfterADiscard, Seen::Apply, Seen::PartialApply, Seen::Undo]
    {
        assert!(tally.get(&seen).is_some_and(|&count| count >= 10), "{tally:?}");
    }
}
