//! The `wire` tier: the Codex provider and the command line against a scripted app-server.

mod abandonment;
mod answers;
mod cancellation;
mod command_line;
mod deadlines;
mod failures;
mod framing;
mod host;
mod jobs;
mod mcp_frames;
mod owner;
mod records;
mod requests;
mod signals;
mod start;
mod support;
mod surroundings;
mod ways_in;
mod wrappers;
