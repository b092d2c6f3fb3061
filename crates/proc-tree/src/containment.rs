use std::fmt;

/// What holds a tree together, and so what can escape it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Containment {
    /// Linux: two nested subreapers adopt every orphan. No descendant escapes, and the tree dies
    /// with the host.
    Guardian,
    /// Unix: a process group. A descendant that leaves the group escapes, and the tree outlives
    /// a host that ends without dropping it.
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
