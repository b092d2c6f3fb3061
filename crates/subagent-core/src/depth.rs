//! How many delegations lie above this process.

use std::sync::OnceLock;

/// Every agent that is started as a child gets its depth in this variable.
pub(crate) const VARIABLE: &str = "SUBAGENT_DEPTH";

/// 0 in a host that nobody delegated to, 1 within a delegated agent, and so on.
///
/// This reads `SUBAGENT_DEPTH` and, on Linux, also that of every ancestor: an agent may start its
/// MCP servers with next to none of its environment. It stops loops by accident, not by malice.
pub fn delegation_depth() -> u32 {
    static DEPTH: OnceLock<u32> = OnceLock::new();
    *DEPTH.get_or_init(|| {
        let own = std::env::var(VARIABLE).ok().and_then(|depth| depth.parse().ok());
        std::iter::successors(parent("self"), |pid| parent(pid))
            .filter_map(|pid| depth_of(&pid))
            .chain(own)
            .max()
            .unwrap_or(0)
    })
}

fn parent(pid: &str) -> Option<String> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
}

fn depth_of(pid: &str) -> Option<u32> {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
    String::from_utf8_lossy(&environment)
        .split('\0')
        .find_map(|entry| entry.strip_prefix(VARIABLE)?.strip_prefix('=')?.parse().ok())
}
