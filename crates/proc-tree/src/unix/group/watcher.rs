//! The process that kills the host's groups once the host is gone: the host's side.
//!
//! It is a fixed script for `/bin/sh`, so it needs nothing installed and nothing from `main`. All
//! that it is ever given is numbers and the prefix of the markers.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::{marker, table};

const SCRIPT: &str = include_str!("watcher.sh");
/// Only the system's own folders, the last of them for NixOS.
const PATH: &str = "/bin:/usr/bin:/run/current-system/sw/bin";
/// Has `ps` list every process, with all its variables.
const PS_FLAGS: &str = if cfg!(target_os = "macos") { "-axwwE" } else { "axwwe" };

pub(super) struct Watcher {
    process: Child,
    /// Its end tells the watcher that the host is gone. No child inherits it.
    reports: PipeWriter,
    /// Kept open, so that writing to a dead watcher raises no SIGPIPE.
    _reader: PipeReader,
}

impl Watcher {
    pub(super) fn start() -> io::Result<Self> {
        let (reader, reports) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reports, true)?;
        let flags = if table::is_readable() { PS_FLAGS } else { "" };
        let mut command = Command::new("/bin/sh");
        // The script is in a variable so that a listing of processes shows one short line.
        command.args(["-c", r#"eval "$SCRIPT""#, "tree-watcher", marker::host_prefix(), flags]);
        command.env_clear().envs([("SCRIPT", SCRIPT), ("PATH", PATH), ("LC_ALL", "C")]);
        command.stdin(reader.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it survives a signal to the host's.
        let process = command.current_dir("/").process_group(0).spawn()?;
        Ok(Self { process, reports, _reader: reader })
    }

    pub(super) fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Replaces the last report. It never blocks: one that does not fit lacks its full stop, and so
    /// is ignored, and another soon follows.
    pub(super) fn tell(&mut self, words: &str) {
        _ = self.reports.write(format!("\n{words}.\n").as_bytes());
    }
}
