#![doc = include_str!("../README.md")]

mod checkup;
mod config;
mod connection;
mod failure;
mod id;
mod instructions;
mod mode;
mod outgoing;
mod plan;
mod policy;
mod provider;
mod rules;
mod runtime;
mod sandbox;
mod session;
mod turn;
mod variables;
mod wire;

pub use checkup::Checkup;
pub use mode::{PermissionMode, UnknownMode};
pub use provider::{Builder, ClaudeProvider, ConfigError};
pub use runtime::{InstallError, Runtime};
pub use subagent_core::child::StderrSink;
