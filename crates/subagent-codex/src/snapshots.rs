//! The copies of its environment that Codex saves in its home, one for each thread.
//!
//! They hold any key that was passed, and Codex deletes them only if it is left to end by itself.

use std::fs::{self, DirEntry};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use subagent_core::child::Settings;

use crate::home;

const MARK_VARIABLE: &str = "SUBAGENT_PROCESS";
/// How far the time on a file may lag behind the clock.
const FILE_TIME_LAG: Duration = Duration::from_secs(2);

/// Tells the snapshots of one Codex from those of the others that share its home.
#[derive(Debug)]
pub(crate) struct Snapshots {
    folder: Option<PathBuf>,
    /// A random word in its environment, and so in each copy of that. A name would not do: a thread
    /// whose start is cut short has saved its snapshot, and has not told us its id.
    mark: String,
    /// The thread that was opened for the run. Later versions leave the mark out of its snapshot
    /// if the user's settings list the variables that commands get.
    thread_id: Option<String>,
    /// No older file is read.
    since: SystemTime,
}

impl Snapshots {
    /// Puts a new mark into the environment that Codex will get.
    pub(crate) fn marking(settings: &mut Settings) -> Self {
        let mark = format!("{:032x}", fastrand::u128(..));
        settings.set_env(MARK_VARIABLE, &mark);
        let folder = home::codex_home(settings).map(|home| home.join("shell_snapshots"));
        Self { folder, mark, thread_id: None, since: SystemTime::now() - FILE_TIME_LAG }
    }

    pub(crate) fn include_thread(&mut self, id: &str) {
        self.thread_id = Some(id.to_owned());
    }

    /// Deletes them. Codex must have ended, or it may write another.
    pub(crate) fn remove(&self) {
        let files = self.folder.as_ref().and_then(|folder| folder.read_dir().ok());
        for file in files.into_iter().flatten().flatten() {
            if self.is_of_the_thread(&file) || self.has_the_mark(&file) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn is_of_the_thread(&self, file: &DirEntry) -> bool {
        let name = file.file_name();
        let thread_id = name.to_str().and_then(|name| name.split_once('.')).map(|(id, _)| id);
        thread_id.is_some() && thread_id == self.thread_id.as_deref()
    }

    fn has_the_mark(&self, file: &DirEntry) -> bool {
        let written = file.metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|written| written >= self.since)
            && fs::read(file.path())
                .is_ok_and(|text| memchr::memmem::find(&text, self.mark.as_bytes()).is_some())
    }
}

/// For a Codex that is dropped, and so killed, as the spares of a dropped provider are.
impl Drop for Snapshots {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Whether the user's login shell, which Codex takes from `/etc/passwd`, is a plain `sh`.
///
/// Any Codex that starts deletes the snapshots of ephemeral threads. If that happens just before one
/// is read, bash goes on without it, and `sh` exits before the command.
pub(crate) fn can_fail_a_command() -> bool {
    #[cfg(unix)]
    if let (Ok(own), Ok(users)) = (fs::metadata("/proc/self"), fs::read_to_string("/etc/passwd")) {
        return has_a_plain_shell(&users, std::os::unix::fs::MetadataExt::uid(&own));
    }
    false
}

#[cfg(unix)]
fn has_a_plain_shell(users: &str, id: u32) -> bool {
    let user = users.lines().find(|line| line.split(':').nth(2) == Some(&id.to_string()));
    user.is_some_and(|line| line.ends_with("/sh") || line.ends_with("/dash"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn only_the_users_own_shell_counts() {
        let users = "root:x:0:0::/root:/bin/bash\nci:x:1001:0::/home/ci:/bin/sh\n";
        assert_eq!([0, 1001, 7].map(|id| has_a_plain_shell(users, id)), [false, true, false]);
    }

    #[test]
    fn those_of_another_codex_stay() {
        let home = tempfile::tempdir().unwrap();
        let mut settings = Settings::default();
        settings.set_env("CODEX_HOME", home.path());
        let (mut ours, theirs) =
            (Snapshots::marking(&mut settings), Snapshots::marking(&mut settings));
        ours.include_thread("a");

        let folder = home.path().join("shell_snapshots");
        fs::create_dir(&folder).unwrap();
        let files = [("a.1.sh", ""), ("b.tmp-1", &*ours.mark), ("ab.1.sh", &*theirs.mark)];
        for (name, text) in files {
            fs::write(folder.join(name), text).unwrap();
        }
        drop(ours);
        let left = folder.read_dir().unwrap().map(|file| file.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["ab.1.sh"]);
    }
}
