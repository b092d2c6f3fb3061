//! The host's own signal actions.

#![allow(unsafe_code, reason = "no safe interface reads a signal's action")]

use std::mem::MaybeUninit;

/// Whether this process ignores the signal with this number, as it does SIGHUP under `nohup`.
///
/// Ask before installing a handler, which would undo that. An unknown number is not ignored.
pub fn is_signal_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action, the call changes nothing and only writes to `action`, for
    // which all zeros are a valid value too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
