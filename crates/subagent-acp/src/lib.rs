#![doc = include_str!("../README.md")]

mod auth;
mod config;
mod connection;
mod decode;
mod permission;
mod provider;
mod session;
mod tool_calls;
mod transcript;

pub use permission::Permission;
pub use provider::{AcpProvider, Builder, ConfigError};
pub use subagent_core::child::{SettingsError, StderrSink};
