#![doc = include_str!("../README.md")]

mod decode;
mod input;
mod outline;
mod output;
mod peer;

#[doc(hidden)]
pub use peer::{Peer, Received};
