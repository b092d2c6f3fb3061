//! The guardian's executable, as a file that exists only in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

const EXECUTABLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guardian"));

pub(super) struct Image(File);

impl Image {
    pub(super) fn new() -> io::Result<Self> {
        let create = |flags| {
            memfd_create("tree-guardian", flags | MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
        };
        let memory = match create(MemfdFlags::EXEC) {
            // Before Linux 6.3 the flag is unknown, and every memfd is executable.
            Err(Errno::INVAL) => create(MemfdFlags::empty()),
            created => created,
        }?;
        // If the host has closed a standard stream, the child's pipe would replace this number.
        let mut file = File::from(fcntl_dupfd_cloexec(memory, 3)?);
        file.write_all(EXECUTABLE)?;
        fcntl_add_seals(
            &file,
            SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE,
        )?;
        Ok(Self(file))
    }

    /// Valid in the host, and in its child until that executes it.
    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}
