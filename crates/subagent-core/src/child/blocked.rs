//! Telling from a command's output that its sandbox stopped it, which no agent reports.

/// The system's words for a write or another call that the sandbox stopped.
const BLOCKED: [&str; 2] = ["read-only file system", "operation not permitted"];
/// The same errors by name, which is all that Node prints.
const BLOCKED_CODES: [&str; 2] = ["EROFS", "EPERM"];
/// How pnpm says that it cannot make its store. Node reports a folder that is read-only as missing.
const NO_STORE: &str = "pnpm: enoent: no such file or directory, mkdir";
/// Common programs' words for a network that is not there.
const NO_NETWORK: [&str; 6] = [
    "could not resolve host",
    "couldn't connect to server",
    "could not connect to server",
    "failed to lookup address",
    "network is unreachable",
    "temporary failure in name resolution",
];
const NO_NETWORK_CODES: [&str; 2] = ["EAI_AGAIN", "ENETUNREACH"];

/// Whether this line of a sandboxed command's output shows the sandbox at work. A command that has
/// not `failed` may only be quoting such words, so there they count only as the end of a message.
pub fn shows_a_block(line: &str, failed: bool, lacks_network: bool) -> bool {
    let lowered = line.trim_end().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
    // A code must be a whole run of capitals: `filePermissions` and `numberOfSteps` each hold its
    // letters, and the `m` of a colour may stand right before it.
    let names = |codes: &[&str]| {
        line.split(|c: char| !c.is_ascii_uppercase() && c != '_').any(|word| codes.contains(&word))
    };
    lowered.ends_with(": read-only file system")
        || lowered.starts_with(NO_STORE)
        || (failed && (says(&BLOCKED) || names(&BLOCKED_CODES)))
        || (failed && lacks_network && (says(&NO_NETWORK) || names(&NO_NETWORK_CODES)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_code_counts_only_as_a_whole_word() {
        for line in [
            "spawnSync /bin/sh EPERM",
            "  code: 'EROFS',",
            "getaddrinfo EAI_AGAIN host",
            "code \x1b[1mEPERM\x1b[0m",
        ] {
            assert!(shows_a_block(line, true, true), "{line}");
            assert!(!shows_a_block(line, false, true), "{line}");
        }
        for line in ["numberOfSteps is not defined", "test FILEPERMISSIONS failed"] {
            assert!(!shows_a_block(line, true, true), "{line}");
        }
    }
}
