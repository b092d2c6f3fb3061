//! A repository with several worktrees, or with a sparse one.

use serde_json::json;
use subagent_tests::real::Outcome;

use crate::project::{Project, Way};

#[tokio::test]
async fn a_pass_does_not_hold_in_another_worktree_with_the_same_sources() {
    let project = Project::new("echo wanted > .gitignore; echo 42 > wanted").await;
    project
        .run(Way::View, &["--check=cmp wanted answer"], "echo 42 | tee answer > more")
        .await
        .success();
    project.sh("git worktree add -q ../other").await;
    let part = project.command(Way::View, &["apply", "1", "-C../other", "--", "more"]).await;
    part.assert_exit(0, "`subagent apply 1 -C DIR` applies the rest");
    let rest = project.command(Way::View, &["apply", "1", "-C../other"]).await;
    rest.assert_exit(0, "the check has not run on this result; run its command there");
    project.finish().await;
}

#[tokio::test]
async fn a_reply_from_another_worktree_says_where_it_works() {
    let project = Project::new("touch first").await;
    project.run(Way::View, &["--keep"], "touch new").await.success();
    project.sh("git worktree add -q ../other").await;
    let named = project.command(Way::View, &["reply", "1", "-C../other", "true THEN true"]).await;
    named.assert_exit(2, "a reply goes on in the checkout of its run");
    let mut elsewhere = project.subagent(Way::View);
    elsewhere.current_dir(project.rig.folder().join("other"));
    let replied = Outcome::of(elsewhere.args(["reply", "1", "true THEN true"])).await;
    replied.assert_exit(0, &format!("reads and changes {}", project.checkout().display()));
    project.finish().await;
}

#[tokio::test]
async fn the_edits_of_a_removed_worktree_go_to_its_repository_and_no_other() {
    let project = Project::new("touch first").await;
    project.sh("git worktree add -q ../other; git init -q ../foreign").await;
    project.run(Way::View, &["-C../other"], "touch new").await.success();
    project.sh("git worktree remove ../other").await;
    let foreign = project.command(Way::View, &["apply", "1", "-C../foreign"]).await;
    foreign.assert_exit(2, "no worktree of the same repository");
    project.command(Way::View, &["apply", "1", "-C."]).await.success();
    assert_eq!(project.sh("ls | xargs").await, "first new\n");
    project.finish().await;
}

#[tokio::test]
async fn a_tracked_file_that_a_sparse_checkout_hid_from_the_agent_is_named() {
    let project = Project::new("mkdir in out; seq 9 | tee in/notes > out/notes").await;
    project.sh("git sparse-checkout set in").await;
    let run = project.run(Way::View, &[], "mkdir out; echo 10 | tee -a in/notes out/notes out/new");
    let run = run.await;
    run.assert_exit(0, "the agent never saw their content");
    assert_eq!(run.json()["changes"]["unseen"], json!(["out/notes"]));
    project.finish().await;
}
