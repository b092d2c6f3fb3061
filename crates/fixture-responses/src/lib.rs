#![doc = include_str!("../README.md")]

mod codex_home;
mod error;
mod events;
mod fixture;
mod log;
mod reply;
mod request;
mod server;
#[cfg(test)]
mod tests;

pub use codex_home::CodexHome;
pub use error::Error;
pub use fixture::Fixture;
pub use reply::Reply;
pub use request::Request;
