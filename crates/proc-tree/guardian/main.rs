//! The guardian: a subreaper that starts a program and outlives all its descendants.
//!
//! ```text
//! host ── outer guardian ── inner guardian ── leader ── ...
//! ```
//!
//! It is run as `NAME EXECUTABLE ARG0 ARGS...`, with the leader's environment, directory, stdout
//! and stderr. Its stdin is the lifeline, a packet socket on which the leader's stdin is waiting.
//!
//! The inner guardian adopts the tree's orphans, and kills the tree when the host hangs up. The
//! outer one takes over if the inner one is killed. Either kills the tree when its parent dies.
//!
//! `build.rs` compiles this without `std` or libc. Cargo also knows it as a test target, so that
//! it is formatted, linted and tested like any other code.

#![cfg_attr(not(test), no_std, no_main)]
#![cfg_attr(test, allow(dead_code, reason = "only `_start` leads to most of the program"))]
#![allow(unsafe_code, reason = "there is no libc to make the system calls")]

#[cfg(guardian)]
mod guard;
#[cfg(guardian)]
mod report;
#[cfg(guardian)]
mod runtime;
#[cfg(guardian)]
mod sys;
