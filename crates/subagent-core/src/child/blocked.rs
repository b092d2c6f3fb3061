//! Telling from a command's output that its sandbox stopped it, which no agent reports.

/// The system's words for a write that the sandbox stopped.
const BLOCKED_WRITE: [&str; 3] = ["read-only file system", "operation not permitted", "erofs"];
/// Common programs' words for a network that is not there.
const NO_NETWORK: [&str; 7] = [
    "could not resolve host",
    "couldn't connect to server",
    "could not connect to server",
    "eai_again",
    "failed to lookup address",
    "network is unreachable",
    "temporary failure in name resolution",
];

/// Whether this line of a sandboxed command's output shows the sandbox at work. A command that has
/// not `failed` may only be quoting such words, so there they count only as the end of a message.
pub fn shows_a_block(line: &str, failed: bool, lacks_network: bool) -> bool {
    let line = line.trim_end().to_lowercase();
    let has = |words: &[&str]| words.iter().any(|words| line.contains(words));
    line.ends_with(": read-only file system")
        || (failed && has(&BLOCKED_WRITE))
        || (failed && lacks_network && has(&NO_NETWORK))
}
