//! Systems whose table of processes this crate cannot read.

use std::io;

use rustix::process::Pid;

use super::Process;

pub(crate) fn is_readable() -> bool {
    false
}

pub(super) fn list() -> io::Result<Vec<Pid>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn process(_: Pid) -> io::Result<Option<Process>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn environment(_: Pid) -> io::Result<Option<Vec<u8>>> {
    Err(io::ErrorKind::Unsupported.into())
}
