#![doc = include_str!("../README.md")]

mod claude_home;
mod codex_home;
mod error;
mod fixture;
mod gemini;
mod log;
mod messages;
mod reply;
mod request;
mod responses;
mod server;
#[cfg(test)]
mod tests;
mod transcript;

pub use claude_home::ClaudeHome;
pub use codex_home::CodexHome;
pub use error::Error;
pub use fixture::Fixture;
pub use reply::Reply;
pub use request::Request;
