//! A checkout with a store beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use subagent_core::{FakeProvider, Request, RunResult, Workspace};
use subagent_tests::binary;
use subagent_tests::repo::{copies, files, sh, visible_files};
use subagent_worktree::{Changes, Error, Store, Worktree};
use tempfile::TempDir;

use crate::state::{State, state};

pub struct Place(pub TempDir);

impl Place {
    pub fn new(script: &str) -> Self {
        Self::within(&std::env::temp_dir(), script)
    }

    /// In memory, for the tests that wait for the disk thousands of times.
    pub fn in_memory(script: &str) -> Self {
        Self::within(Path::new("/dev/shm"), script)
    }

    fn within(folder: &Path, script: &str) -> Self {
        let place = Self(TempDir::with_prefix_in("sp ace é", folder).unwrap());
        fs::create_dir(place.checkout()).unwrap();
        sh(&place.checkout(), script);
        place
    }

    pub fn checkout(&self) -> PathBuf {
        self.0.path().join("checkout")
    }

    pub fn store(&self) -> PathBuf {
        self.0.path().join("store")
    }

    pub async fn copy_of(&self, folder: &str) -> Result<Worktree, Error> {
        let request = Request::new("", Workspace::open(self.checkout().join(folder)).unwrap());
        Ok(Store::at(self.store())?.isolate(request).await?.0)
    }

    /// The copy that is `kept`, for a reply, or else a new one that is kept from now on.
    pub async fn kept_copy(&self, kept: &mut Option<String>) -> (Worktree, Request) {
        let store = Store::at(self.store()).unwrap();
        let request = Request::new("task", Workspace::open(self.checkout()).unwrap());
        let provider = FakeProvider::always(RunResult::completed("unused"));
        let (copy, request) = match kept {
            Some(id) => store.reenter(id, request).await.unwrap(),
            None => store.isolate_for(&provider, request.keep()).await.unwrap(),
        };
        *kept = copy.kept_as();
        (copy, request)
    }

    /// The edits of `script` in the copy that is `kept`.
    pub async fn edit_kept(&self, kept: &mut Option<String>, script: &str) -> Changes {
        let (copy, _) = self.kept_copy(kept).await;
        sh(copy.workspace().path(), script);
        copy.finish().await.unwrap()
    }

    pub async fn edit(&self, script: &str) -> Changes {
        let copy = self.copy_of("").await.unwrap();
        sh(copy.workspace().path(), script);
        copy.finish().await.unwrap()
    }

    pub fn state(&self) -> State {
        state(&self.checkout())
    }

    /// Takes one step in a process of its own, with `fault` injected.
    pub fn drive(&self, step: &[&str], fault: &str) -> Output {
        let mut driver = Command::new(binary("edit-driver"));
        driver.args([self.store(), self.checkout()]).args(step).env("HOME", self.0.path());
        driver.env("RUST_BACKTRACE", "0").env("SUBAGENT_FAULT", fault).output().unwrap()
    }

    /// Checks that the checkout is untouched until the apply, and then equals the edited copy.
    pub async fn round_trip(&self, script: &str) -> Vec<String> {
        let (all, mut seen) = (files(&self.checkout()), visible_files(&self.checkout()));
        let copy = self.copy_of("").await.unwrap();
        let ignored = seen.remove_entry(Path::new("ignored"));
        assert_eq!(visible_files(copy.workspace().path()), seen);

        sh(copy.workspace().path(), script);
        let mut edited = visible_files(copy.workspace().path());
        edited.extend(ignored);
        let changes = copy.finish().await.unwrap();
        assert_eq!(files(&self.checkout()), all);
        changes.apply().await.unwrap();
        assert_eq!(visible_files(&self.checkout()), edited);
        let summary = changes.files().iter().map(ToString::to_string).collect();
        assert_eq!(changes.skipped(), [] as [PathBuf; 0]);
        drop(changes);
        assert_eq!(copies(&self.store()), [] as [PathBuf; 0]);
        summary
    }
}

impl Drop for Place {
    /// Some tests leave read-only folders.
    fn drop(&mut self) {
        _ = Command::new("chmod").arg("-R").arg("u+rwX").arg(self.0.path()).output();
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
