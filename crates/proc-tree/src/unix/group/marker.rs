//! The variable by which a tree's orphans are known: `PROC_TREE_<host>_<tree>=1`.
//!
//! Each tree has a name of its own, so a nested tree adds to the outer one's marker and replaces
//! nothing. Hexadecimal digits cannot spell a word that the credential scrub looks for.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

const PREFIX: &str = "PROC_TREE_";
const HOST_DIGITS: usize = 32;
pub(super) const VALUE: &str = "1";

/// What the names of all this host's markers begin with, and no other host's.
pub(super) fn host_prefix() -> &'static str {
    static HOST: OnceLock<String> = OnceLock::new();
    HOST.get_or_init(|| {
        let random = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        format!("{PREFIX}{:016X}{:016X}_", random(), random())
    })
}

/// The name of a new tree's marker.
pub(super) fn new_name() -> String {
    static TREES: AtomicU64 = AtomicU64::new(0);
    format!("{}{}", host_prefix(), TREES.fetch_add(1, Ordering::Relaxed))
}

/// Whether `environment`, in which each entry is ended by NUL, has the marker `name`.
pub(super) fn is_in(environment: &[u8], name: &str) -> bool {
    let mut entries = environment.split(|&byte| byte == 0);
    entries.any(|entry| entry.strip_prefix(name.as_bytes()) == Some(b"=1"))
}

/// The markers of the trees that the host itself is in.
pub(crate) fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let parts = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('_'));
        parts.is_some_and(|(host, tree)| host.len() == HOST_DIGITS && tree.parse::<u64>().is_ok())
    })
}
