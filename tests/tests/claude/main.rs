//! The `claude` tier: the pinned Claude Code on a scripted model, with only loopback.

mod blocked;
mod command;
mod endings;
mod features;
mod modes;
mod rig;
mod settings;
mod talk;
mod workspace;
