#![doc = include_str!("../README.md")]

mod command;
mod containment;
#[cfg(unix)]
mod descriptors;
mod environment;
mod error;
#[cfg(any(windows, test))]
mod shims;
#[cfg(unix)]
mod signal;
mod sink;
mod stderr;
mod tree;

#[cfg(unix)]
#[path = "unix/mod.rs"]
mod platform;
#[cfg(windows)]
#[path = "windows.rs"]
mod platform;

pub use command::Command;
pub use containment::Containment;
#[cfg(unix)]
pub use descriptors::withhold_descriptors;
pub use environment::is_credential;
pub use error::{SpawnError, StopError};
#[cfg(unix)]
pub use signal::is_signal_ignored;
pub use sink::StderrSink;
pub use tree::{Exit, Pipes, ProcessTree};
