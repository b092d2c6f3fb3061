//! The table of processes on macOS, from the system's `libproc`.

#![allow(unsafe_code, reason = "the standard library cannot list processes")]

use std::mem::MaybeUninit;
use std::{io, ptr};

use libc::{c_int, c_uint};
use rustix::process::Pid;

use super::{Identity, Process};

/// macOS has no process id above 99,999.
const MAX_PROCESSES: usize = 100_000;
/// `ARG_MAX`. The system refuses a larger buffer.
const MAX_ENVIRONMENT_BYTES: usize = 1 << 20;

pub(crate) fn is_readable() -> bool {
    static READABLE: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // A sandbox can forbid it.
    *READABLE.get_or_init(|| list().is_ok())
}

pub(super) fn list() -> io::Result<Vec<Pid>> {
    let mut pids: Vec<c_int> = vec![0; MAX_PROCESSES];
    let size = size_of_val(pids.as_slice()) as c_int;
    // SAFETY: the buffer is writable, and is passed with its size in bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    if count <= 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(pids.into_iter().take(count as usize).filter_map(|id| to_pid(id.cast_unsigned())).collect())
}

/// `None` if it is gone, a zombie, or another user's.
pub(crate) fn process(pid: Pid) -> io::Result<Option<Process>> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of_val(&info) as c_int;
    // SAFETY: `info` has the type that the flavour names, and is passed with its size.
    let written = unsafe {
        let buffer = info.as_mut_ptr().cast();
        libc::proc_pidinfo(pid.as_raw_pid(), libc::PROC_PIDTBSDINFO, 0, buffer, size)
    };
    if written != size {
        return Ok(None);
    }
    // SAFETY: it holds only integers, for which any bytes are valid.
    let info = unsafe { info.assume_init() };
    let started =
        info.pbi_start_tvsec.saturating_mul(1_000_000).saturating_add(info.pbi_start_tvusec);
    Ok(Some(Process {
        identity: Identity { pid, started },
        parent: to_pid(info.pbi_ppid),
        group: to_pid(info.pbi_pgid),
        is_zombie: info.pbi_status == libc::SZOMB,
    }))
}

/// Its arguments and variables, each ended by NUL, or `None` in the middle of an `exec`. The system
/// leaves out the variables of its own restricted programs.
pub(crate) fn environment(pid: Pid) -> io::Result<Option<Vec<u8>>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw_pid()];
    let mut bytes = vec![0_u8; MAX_ENVIRONMENT_BYTES];
    let mut length = bytes.len();
    // SAFETY: `name` and `bytes` are passed with their lengths, and no new value is given.
    let status = unsafe {
        let (count, buffer) = (name.len() as c_uint, bytes.as_mut_ptr().cast());
        libc::sysctl(name.as_mut_ptr(), count, buffer, &raw mut length, ptr::null_mut(), 0)
    };
    if status != 0 {
        let is_hidden = io::Error::last_os_error().kind() == io::ErrorKind::PermissionDenied;
        return Ok((is_hidden || process(pid)?.is_none()).then(Vec::new));
    }
    bytes.truncate(length);
    Ok(Some(bytes))
}

fn to_pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
