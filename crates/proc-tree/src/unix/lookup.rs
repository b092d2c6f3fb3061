//! Finding a bare program name. Left to the standard library, a search of the child's `PATH`
//! would `fork` the host, which is slow when the host is large.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, io};

use rustix::fs::{Access, access};

use crate::command::Launch;

/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The file to execute, as seen from the child's directory.
pub(super) fn executable(launch: &Launch) -> io::Result<PathBuf> {
    if launch.program.as_encoded_bytes().contains(&b'/') {
        return Ok(launch.program.clone().into());
    }
    let path = launch.variables.iter().rfind(|(name, _)| name == "PATH");
    env::split_paths(path.map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value))
        // A relative entry would let the child's directory, which may be untrusted, pick the program.
        .filter(|entry| entry.is_absolute())
        .map(|entry| entry.join(&launch.program))
        .find(|candidate| is_executable(candidate))
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such program in PATH"))
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}
