//! Real Codex in copies of a checkout, from the library, the command and the MCP server.

use std::fs;
use std::path::PathBuf;

use fixture_responses::Reply;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use subagent_codex::PermissionMode;
use subagent_tests::processes::{signal, wait_for_none_in};
use subagent_tests::promptly;
use subagent_tests::real::{Outcome, Rig, answer};
use subagent_tests::repo::{DIRTY, copies, files, sh};
use subagent_worktree::Store;
use tokio::process::Command;

/// A model that runs its task as a command, and then ends as the task's comment says.
async fn shell_model(repository: &str) -> Rig {
    let rig = Rig::respond(|request| {
        let task = *request.user_texts().last().unwrap();
        match (request.tool_outputs().len(), task.rsplit_once("# ")) {
            (0, _) => Reply::shell_call(task),
            (_, Some((_, "fail"))) => Reply::http_error(500, ""),
            (_, Some((_, "hang"))) => Reply::hold(),
            _ => Reply::answer("Done."),
        }
    });
    let rig = rig.await;
    sh(&rig.workspace(), repository);
    rig
}

fn store(rig: &Rig) -> PathBuf {
    rig.folder().join("subagent")
}

fn run(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.command();
    command.env("XDG_STATE_HOME", rig.folder());
    command.args(["--worktree", "--permission-mode=approve-for-me"]).args(args);
    command
}

async fn finish(rig: Rig) {
    assert_eq!(copies(&store(&rig)), [] as [PathBuf; 0]);
    rig.finish().await;
}

#[tokio::test]
async fn eight_parallel_runs_give_eight_patches_and_leave_the_checkout_alone() {
    let rig = shell_model(DIRTY).await;
    let before = files(&rig.workspace());
    let codex = rig.provider().permission_mode(PermissionMode::ApproveForMe).build().unwrap();
    let shared = Store::at(store(&rig)).unwrap();
    let runs =
        (0..8).map(|n| shared.run(&codex, rig.request(format!("echo run {n} >> untracked"))));
    for (n, outcome) in promptly(join_all(runs)).await.into_iter().enumerate() {
        let outcome = outcome.unwrap();
        answer(&outcome.result);
        let patch = fs::read_to_string(outcome.changes.unwrap().patch().unwrap()).unwrap();
        assert!(patch.ends_with(&format!("@@ -1 +1,2 @@\n new\n+run {n}\n")), "{patch}");
    }
    assert_eq!(files(&rig.workspace()), before);
    finish(rig).await;
}

#[tokio::test]
async fn a_failed_or_cancelled_run_changes_nothing_and_its_patch_is_saved() {
    let rig = shell_model(DIRTY).await;
    let before = files(&rig.workspace());
    let failed = Outcome::of(&mut run(&rig, &["--apply", "touch failed # fail"])).await;
    failed.assert_exit(1, "added    \"failed\"");
    assert_eq!(files(&store(&rig).join("patches")).len(), 1);

    let host =
        run(&rig, &["--apply", "--patch=../kept", "touch cancelled # hang"]).spawn().unwrap();
    rig.model.wait_for_requests(4).await.unwrap();
    signal(host.id().unwrap(), Signal::INT);
    assert_eq!(promptly(host.wait_with_output()).await.unwrap().status.code(), Some(130));
    assert_eq!(files(&rig.workspace()), before);
    sh(&rig.workspace(), "git apply ../kept; test -e cancelled");
    let applied =
        Outcome::of(rig.subagent().env("XDG_STATE_HOME", rig.folder()).args(["apply", "1"])).await;
    applied.assert_exit(0, "that run did not complete, so these edits may be half of a change");
    finish(rig).await;
}

#[tokio::test]
async fn a_killed_hosts_copy_is_collected_and_a_live_one_is_not() {
    let rig = shell_model(DIRTY).await;
    let mut host = run(&rig, &["echo work > unfinished # hang"]).spawn().unwrap();
    rig.model.wait_for_requests(2).await.unwrap();
    let live = copies(&store(&rig));
    Outcome::of(&mut run(&rig, &["true"])).await.success();
    assert_eq!((live.len(), copies(&store(&rig))), (1, live));

    host.kill().await.unwrap();
    wait_for_none_in(&rig.folder()).await;
    Outcome::of(&mut run(&rig, &["true"])).await.assert_exit(0, "did not end; its edits are now");
    let id = Store::at(store(&rig)).unwrap().ids().remove(0);
    for (command, check) in [("apply", "grep -q work unfinished"), ("undo", "test ! -e unfinished")]
    {
        Outcome::of(rig.subagent().env("XDG_STATE_HOME", rig.folder()).args([command, &id]))
            .await
            .success();
        sh(&rig.workspace(), check);
    }
    finish(rig).await;
}

#[tokio::test]
async fn odd_names_crlf_and_unusual_settings_work_before_the_first_commit() {
    let rig = shell_model(r"git init -q; printf 'a\r\n' > 'é -x.txt'").await;
    let settings = "[diff]\nnoprefix = true\nexternal = false\n[color]\nui = always\n\
                    [core]\nautocrlf = input\n[apply]\nwhitespace = error\n";
    fs::write(rig.home().join(".gitconfig"), settings).unwrap();
    let task = r"printf 'b \r\n' >> 'é -x.txt'";
    let outcome =
        Outcome::of(&mut run(&rig, &["--json", "--apply", "--patch=../patch", task])).await;
    let result: serde_json::Value = serde_json::from_str(outcome.success()).unwrap();
    let (patch, files) =
        (rig.workspace().join("../patch"), json!([{"path": "é -x.txt", "change": "modified"}]));
    assert_eq!(result["output"][0]["text"], "Done.");
    assert_eq!(
        result["changes"],
        json!({"patch": patch, "files": files, "skipped": [], "applied": true, "written": ["é -x.txt"], "ignored": []})
    );
    assert_eq!(fs::read(rig.workspace().join("é -x.txt")).unwrap(), b"a\r\nb \r\n");
    assert!(fs::read(rig.folder().join("patch")).unwrap().starts_with(b"diff --git \"a/"));
    finish(rig).await;
}

#[tokio::test]
async fn isolation_widens_nothing_and_is_refused_where_it_cannot_work() {
    let rig = shell_model("").await;
    for (args, words) in [
        (["--json", "true"], "in a git repository"),
        (["--keep", "--no-record"], "needs a record"),
        (["--resume=id", "true"], "--resume"),
        (["--patch=missing/patch", "true"], "no directory"),
    ] {
        Outcome::of(&mut run(&rig, &args)).await.assert_exit(2, words);
    }
    sh(&rig.workspace(), DIRTY);
    let mut read_only = rig.command();
    read_only.env("XDG_STATE_HOME", rig.folder()).args(["--worktree", "touch proof"]);
    Outcome::of(&mut read_only)
        .await
        .assert_exit(0, "read-only; `--permission-mode workspace-write`");
    finish(rig).await;
}

#[tokio::test]
async fn a_tool_applies_its_edits_and_a_conflict_loses_nothing() {
    let (open, gate) = tokio::sync::oneshot::channel();
    let rig = Rig::start([
        Reply::shell_call("touch one two"),
        Reply::answer("First."),
        Reply::shell_call("echo theirs > one"),
        Reply::answer("Second.").after(gate),
    ]);
    let rig = rig.await;
    let tool = "[[tool]]\nprovider = 'codex'\ntoolName = 'edit'\nisolation = 'worktree'";
    let mut host = rig
        .serve(&format!("{}permissionMode = 'approve-for-me'\n{tool}", rig.provider_row()))
        .await;
    let task = json!({"prompt": "Go."});
    host.call("edit", task.clone()).await.assert_error("category: not-a-repository");
    sh(&rig.workspace(), DIRTY);
    assert_eq!(
        host.call("edit", task.clone()).await.success(),
        "First.\n\nApplied 2 changed files."
    );

    let call = host.begin("edit", task).await;
    rig.model.wait_for_requests(4).await.unwrap();
    sh(&rig.workspace(), "test -e two; echo mine > one");
    open.send(()).unwrap();
    let conflict =
        "Second.\n\nNo file was applied: the edits conflict with changes made meanwhile.";
    assert_eq!(host.finish(call).await.texts[0], conflict);
    assert_eq!(sh(&rig.workspace(), "cat one"), "mine\n");

    let patches = files(&rig.home().join(".local/state/subagent/patches"));
    let [(name, (_, patch))] = patches.iter().collect::<Vec<_>>()[..] else {
        panic!("{patches:?}")
    };
    assert!(patch.ends_with(b"+theirs\n"));
    host.disconnect().await.assert_exit(0, name.to_str().unwrap());
    rig.finish().await;
}
