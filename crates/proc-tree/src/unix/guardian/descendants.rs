//! Finding a tree's processes in `/proc`, to ask them to end. One that is missed is killed after
//! the grace by the guardians, which do not rely on this.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, getpgid};

/// The process groups of the descendants of `root`.
///
/// A signal to a group also reaches a child that is forked at that moment. It reaches nobody
/// outside the tree, because a group cannot span sessions and the tree's sessions are its own.
pub(super) fn process_groups(root: Pid) -> HashSet<Pid> {
    let mut groups = HashSet::new();
    // Walk twice: a process that exits during a walk hands its children to one already visited.
    let mut pending = children(root).repeat(2);
    while let Some(pid) = pending.pop() {
        groups.extend(getpgid(Some(pid)));
        pending.extend(children(pid));
    }
    groups
}

/// Each thread lists the children that it started. A process that is gone has none.
pub(super) fn children(pid: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}
