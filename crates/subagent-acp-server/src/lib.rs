#![doc = include_str!("../README.md")]

mod client;
mod errors;
mod extensions;
mod options;
mod prompt;
mod schema;
mod server;
mod session;
mod task;
mod updates;

pub use schema::schema;
pub use server::Server;
