//! Frames, methods and types, as they are on the wire.

#![allow(clippy::unwrap_used, reason = "a helper that panics fails its test")]

mod envelope;
mod methods;
mod types;
