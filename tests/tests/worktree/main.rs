//! The `worktree` tier: copies and edits with real git, and a shell script as the agent.

mod accounted;
mod basics;
mod branches;
mod checkpoints;
mod faults;
mod limits;
mod place;
mod project;
mod property;
mod replies;
mod safety;
mod sequences;
mod state;
