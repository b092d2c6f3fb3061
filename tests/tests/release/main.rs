//! What each release offered is still there, as seen from outside the command.
//!
//! A test describes today's command as facts, and every fact in `tests/data/release-*` must be
//! among them. So an addition passes, and a removal or a change fails.

mod checks;
mod command_line;
mod data;
mod json;
mod mcp;
mod output;
mod profile;
mod project;
mod records;
mod review;
mod saved;
mod state;
mod variables;
