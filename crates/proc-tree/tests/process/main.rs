//! Real process trees. Descendants announce their ids, are seen alive, and are then seen gone.
//! They are watched through pidfds and `/proc`, so there are tests on Linux only.

#![allow(clippy::unwrap_used, reason = "a helper that panics fails its test")]

#[cfg(target_os = "linux")]
mod containment;
#[cfg(target_os = "linux")]
mod group;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod lifecycle;
#[cfg(target_os = "linux")]
mod stderr;
#[cfg(target_os = "linux")]
mod support;
