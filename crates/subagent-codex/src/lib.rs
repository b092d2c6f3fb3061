#![doc = include_str!("../README.md")]

mod checkup;
mod config;
mod connection;
mod failure;
mod home;
mod index_lock;
mod login;
mod mode;
mod notices;
mod permission;
#[cfg(feature = "config-profile")]
mod profile;
mod provider;
mod replies;
mod runtime;
mod session;
mod snapshots;
mod spares;
mod teardown;
mod thread;
mod transcript;
mod turn;
mod user_config;

pub use checkup::{Checkup, Finding};
pub use mode::{PermissionMode, UnknownMode};
pub use provider::{Builder, CodexProvider, ConfigError};
pub use runtime::{InstallError, Runtime};
pub use subagent_core::child::{Containment, SettingsError, StderrSink};
