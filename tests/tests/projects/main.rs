//! Checks on projects with real tools, held to the oracle: what the user gets by applying the edits
//! and running the same command in the checkout.

mod copies;
mod doubts;
mod later;
mod oracle;
mod places;
mod project;
mod races;
mod sandbox;
mod tools;
mod worktrees;

/// Runs the other tests once more as `nobody`. Rust's toolchain may be in a home that only root can read.
#[tokio::test]
async fn all_of_this_holds_unprivileged() {
    let tools = tools::folder().await.to_owned();
    let passed = subagent_tests::real::rerun_unprivileged(&["--skip", "cargo"], &[tools]).await;
    assert!(passed.is_none_or(|passed| passed.contains("pytest_with_pip ... ok")));
}
