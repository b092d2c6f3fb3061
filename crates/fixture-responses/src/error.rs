use std::io;

/// Why a fixture could not be set up, or how a conversation departed from its script.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No loopback port could be opened.
    #[error("cannot listen on loopback")]
    Listen(#[source] io::Error),

    /// A throwaway home could not be created, read or written.
    #[error("cannot access the throwaway home")]
    Home(#[source] io::Error),

    /// A Codex configuration is not valid TOML. Holds the parser's report.
    #[error("invalid Codex configuration: {0}")]
    Config(String),

    /// Too few requests arrived in time.
    #[error("timed out waiting for {expected} request(s); {received} arrived")]
    #[non_exhaustive]
    Timeout {
        /// How many requests were awaited.
        expected: usize,
        /// How many arrived.
        received: usize,
    },

    /// Replies were left over, or something unscripted happened.
    #[error(
        "the script was not followed: {received} request(s) received, {unused} reply(s) unused{}",
        .problems.iter().map(|problem| format!("\n- {problem}")).collect::<String>()
    )]
    #[non_exhaustive]
    Script {
        /// How many requests arrived.
        received: usize,
        /// How many replies no request asked for.
        unused: usize,
        /// The first 16 surplus requests, malformed requests and panicking replies.
        problems: Vec<String>,
    },
}
