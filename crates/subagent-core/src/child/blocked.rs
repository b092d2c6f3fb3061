//! Telling from a command's output that its sandbox stopped it, where the agent does not say so.
//!
//! A command can also print source code or a manual that mentions such an error. So words count only
//! where they stand as they do in a program's own message.

/// The system's words for a write or another call that the sandbox stopped.
const BLOCKED: [&str; 2] = ["read-only file system", "operation not permitted"];
/// The same errors by name, which is all that Node prints of some.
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
/// What comes right before the system's words in the messages of C, Python, curl, Java and Rust.
const LEADS: [&str; 5] = [": ", "] ", ") ", "(", "message: \""];
/// What can come right after them: Rust's number, or the path or host of Python, curl and Node.
const TRAILS: [&str; 3] = [" (os error ", ": ", ", "];
/// The calls that Node names before a bare code, and npm's word for it.
const CALLS: [&str; 7] = ["bind", "code", "connect", "getaddrinfo", "listen", "spawn", "spawnSync"];

/// Whether this line of a sandboxed command's output shows the sandbox at work. A command that has
/// not `failed` is more likely to be quoting, so there the words must be near the end of the line.
pub fn shows_a_block(line: &str, failed: bool, lacks_network: bool) -> bool {
    let plain = line.contains('\x1b').then(|| strip_ansi_escapes::strip_str(line));
    let line = plain.as_deref().unwrap_or(line).trim();
    if is_source_code(line) {
        return false;
    }
    let lowered = line.to_lowercase();
    let says = |words: &&str| {
        let Some((before, after)) = lowered.split_once(words) else { return false };
        let is_the_end = after.is_empty()
            || (TRAILS.iter().any(|trail| after.starts_with(trail))
                && after.split(' ').count() <= 4);
        LEADS.iter().any(|lead| before.ends_with(lead)) && (failed || is_the_end)
    };
    let names = |code: &&str| {
        let before = || line.split(' ').take_while(|word| word != code);
        line.split(' ').any(|word| word == *code)
            && before().any(|word| CALLS.contains(&word))
            && (failed || before().any(|word| word.eq_ignore_ascii_case("error:") || word == "npm"))
    };
    lowered.starts_with(NO_STORE)
        || BLOCKED.iter().any(says)
        || BLOCKED_CODES.iter().any(names)
        || (lacks_network && (NO_NETWORK.iter().any(says) || NO_NETWORK_CODES.iter().any(names)))
}

fn is_source_code(line: &str) -> bool {
    ["//", "/*", "* ", "# ", "+", "- "].iter().any(|start| line.starts_with(start))
        || [";", "\",", "',", "\")", "')", "`"].iter().any(|end| line.ends_with(end))
        || line.contains("// ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_counts_also_behind_a_pipe() {
        for line in [
            "touch: cannot touch 'x': Read-only file system",
            "OSError: [Errno 30] Read-only file system: 'x'",
            "PermissionError: [Errno 1] Operation not permitted",
            "Error: EROFS: read-only file system, open 'x'",
            "error: failed to open: Read-only file system (os error 30)",
            "curl: (6) Could not resolve host: example.com",
            "Error: spawnSync /bin/sh EPERM",
            "Error: getaddrinfo EAI_AGAIN host",
            "npm error code \x1b[1mEPERM\x1b[0m",
        ] {
            assert!(shows_a_block(line, true, true) && shows_a_block(line, false, true), "{line}");
        }
    }

    #[test]
    fn a_mention_does_not_count_even_if_the_command_failed() {
        for line in [
            "numberOfSteps is not defined",
            "  if (error.code === 'EPERM') retry()",
            "  // Windows gives code EPERM here",
            "fs.js:2:// Windows gives code EPERM here",
            "    case 'EROFS':",
            "src/a.rs:    bail!(\"x: Operation not permitted\");",
            "A read-only file system is refused.",
        ] {
            assert!(!shows_a_block(line, true, true), "{line}");
        }
    }
}
