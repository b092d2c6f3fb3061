#![doc = include_str!("../README.md")]

mod auth;
mod config;
mod connection;
mod decode;
mod models;
mod permission;
mod provider;
mod session;
mod tool_calls;
mod transcript;
mod usage;

pub use permission::Permission;
pub use provider::{AcpProvider, Builder, ConfigError};
pub use subagent_core::child::{SettingsError, StderrSink};
