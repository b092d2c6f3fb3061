//! The descriptors that the host would pass on.

#![allow(unsafe_code, reason = "no safe interface reaches a descriptor that was inherited")]

use std::os::fd::RawFd;
use std::{fs, io};

/// The folder with an entry for each open descriptor.
const OPEN: &str = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };

/// Keeps every descriptor that is open now, but for stdin, stdout and stderr, from the programs
/// that this process starts. They stay open in this process.
///
/// # Errors
///
/// If the open descriptors cannot be listed.
pub fn withhold_descriptors() -> io::Result<()> {
    for entry in fs::read_dir(OPEN)? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok());
        if let Some(descriptor) = number.filter(|&number| number > libc::STDERR_FILENO) {
            // SAFETY: the call takes no pointer and closes nothing. It fails only for a descriptor
            // that was closed meanwhile, which needs no flag.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}
