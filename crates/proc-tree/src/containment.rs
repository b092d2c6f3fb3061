use std::fmt;

/// What holds a tree together, and so what can escape it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Containment {
    /// Linux: two nested subreapers adopt every orphan. No descendant escapes, and the tree dies
    /// with the host.
    Guardian,
    /// Unix: a process group. On Linux and macOS, descendants that leave it are followed through
    /// the process table, by their parents and by a marker in their environment. One that has lost
    /// both can escape. A watcher kills the tree if the host dies.
    ProcessGroup,
    /// Windows: a Job Object. No descendant escapes, and the tree dies with the host.
    JobObject,
}

impl fmt::Display for Containment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Guardian => "guardian",
            Self::ProcessGroup => "process group",
            Self::JobObject => "job object",
        })
    }
}
