//! Generated types for the Codex app-server protocol.
