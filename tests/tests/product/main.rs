//! The `product` tier: real Codex and its real sandbox, a scripted model, and no key.

mod answers;
mod audit;
mod checks;
mod classes;
mod command;
mod containment;
mod copies;
mod doctor;
mod endings;
mod environment;
mod features;
mod first_start;
mod host;
mod indexing;
mod install;
mod launch;
mod mcp;
mod npm;
mod permissions;
mod records;
mod review;
mod setups;
mod spares;
mod stopping;
mod workspace;
mod worktree;
