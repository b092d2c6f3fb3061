//! What differs between MCP hosts.

use std::time::Duration;

/// For a host that is not known. It is below Codex's limit of 300 s, which progress does not extend.
const DEFAULT_LIMIT: Duration = Duration::from_secs(240);
/// For a host that gives up on a call after 60 s.
pub(crate) const SHORT_LIMIT: Duration = Duration::from_secs(50);
/// For a host that waits as long as it takes. The run's own limit comes first.
const LONG_LIMIT: Duration = Duration::from_hours(24);

/// An answer of more bytes than this is cut, or moved to a file, by some host.
pub(crate) const LARGE_ANSWER_BYTES: usize = 30_000;

/// How long a call may stay in the foreground on the host of that name.
pub(crate) fn foreground_limit(name: &str, takes_progress: bool) -> Duration {
    match name.to_lowercase().as_str() {
        // It moves a long call to the background itself, and would take "still at work" for the result.
        "claude-code" => LONG_LIMIT,
        // This host's limit of 60 s starts again with each progress notification.
        "opencode" if takes_progress => LONG_LIMIT,
        "opencode" | "claude-ai" | "cline" => SHORT_LIMIT,
        "gemini-cli-mcp-client" => Duration::from_mins(9),
        _ => DEFAULT_LIMIT,
    }
}
