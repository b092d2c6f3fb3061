//! What guardians tell the host. Both sides compile this file.
//!
//! A report is one packet on the lifeline: a kind and a value, each a native-endian `i32`.

/// Guardians cannot work here, and nothing was started. The value is an errno.
pub(crate) const UNAVAILABLE: i32 = 1;
/// The leader could not be started. The value is an errno.
pub(crate) const FAILED: i32 = 2;
/// The leader runs, unless `FAILED` came first. The value is its process id.
pub(crate) const STARTED: i32 = 3;
/// The leader has ended. The value is its wait status.
pub(crate) const EXITED: i32 = 4;
/// The sender has no descendant left.
pub(crate) const EMPTY: i32 = 5;
