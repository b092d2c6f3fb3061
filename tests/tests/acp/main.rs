//! The `acp` tier: real ACP agents against a scripted model, and scripted ones for the rest.

mod auth;
mod checks;
mod real;
mod rig;
mod scripted;
