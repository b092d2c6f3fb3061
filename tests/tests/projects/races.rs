//! The user, a build or a dev server goes on working in the checkout.

use std::fs;

use subagent_tests::real::{Outcome, until};

use crate::project::{Project, WAYS, Way};

/// A command that stops until the test has done something. The temporary directory is open to both.
fn pause(project: &Project) -> String {
    let folder = project.rig.folder();
    format!("touch {0}/paused; while test -e {0}/paused; do sleep 0.02; done", folder.display())
}

/// Runs `line` in the checkout at each pause of `command`. It finds the pause's number in `$n`.
async fn at_each_pause(
    project: &Project,
    mut command: tokio::process::Command,
    line: &str,
) -> Outcome {
    let paused = project.rig.folder().join("paused");
    let meddling = async {
        for n in 1.. {
            until(|| paused.exists()).await;
            project.sh(&format!("n={n}; {line}")).await;
            fs::remove_file(&paused).unwrap();
        }
    };
    tokio::select! {
        outcome = Outcome::of(&mut command) => outcome,
        () = meddling => unreachable!(),
    }
}

#[tokio::test]
async fn the_check_sees_what_the_user_changes_while_the_agent_works() {
    for way in WAYS {
        let project = Project::new("echo old | tee defined > used").await;
        let edit = format!("echo new > defined; echo new > used; {}", pause(&project));
        let flags = ["--apply", "--check=! grep -hvxf defined used*"];
        let run = project.editing(way, &flags, &edit);
        at_each_pause(&project, run, "echo old > used-too").await.assert_exit(1, "check-failed");
        assert_eq!(project.read("defined"), "old\n");
        project.finish().await;
    }
}

#[tokio::test]
async fn the_set_up_is_run_again_on_what_the_user_has_changed() {
    let tracked = "echo installed > .gitignore; echo 1 > lock";
    let ignored = format!("{tracked}; echo lock | tee .worktreeinclude >> .gitignore");
    for (way, start) in WAYS.into_iter().flat_map(|way| [(way, tracked), (way, &ignored)]) {
        let project = Project::new(start).await;
        let flags = ["--apply", "--setup=cp lock installed", "--check=cmp installed needed"];
        let run = |needed| {
            project.editing(way, &flags, &format!("echo {needed} > needed; {}", pause(&project)))
        };
        at_each_pause(&project, run(1), "echo 2 > lock").await.assert_exit(1, "check-failed");
        at_each_pause(&project, run(3), "echo 3 > lock").await.success();
        project.finish().await;
    }
}

#[tokio::test]
async fn a_pass_is_void_if_a_source_changes_during_its_round() {
    for way in WAYS {
        let project = Project::new("echo good > other").await;
        let check = format!("--check=grep -q good other && {{ {}; }}", pause(&project));
        let run = || project.editing(way, &["--apply", &check], "touch new");

        let restless = at_each_pause(&project, run(), "echo good $n > other").await;
        restless.assert_exit(1, "checkout-changed");
        at_each_pause(&project, run(), "echo bad > other").await.assert_exit(1, "check-failed");
        assert!(!project.checkout().join("new").exists());

        project.sh("echo good > other").await;
        at_each_pause(&project, run(), "echo good again > other").await.success();
        assert!(project.checkout().join("new").exists());
        project.finish().await;
    }
}

#[tokio::test]
async fn the_set_up_is_run_again_after_a_stash_during_it() {
    let project = Project::new("echo built > .gitignore; echo good > source").await;
    project.sh("echo bad > source").await;
    let setup = format!("--setup={0}; cp source built; {0}", pause(&project));
    let run = project.editing(Way::View, &[&setup, "--check=grep -q good built"], "touch new");
    // The first two pauses are in the agent's copy.
    let stash = "case $n in 3) git stash -q;; 4) git stash pop -q;; esac";
    at_each_pause(&project, run, stash).await.assert_exit(1, "check-failed");
    project.finish().await;
}

#[tokio::test]
async fn a_stash_and_its_pop_void_a_round_and_a_tool_that_only_touches_does_not() {
    let project = Project::new("echo log > .gitignore; echo good > other").await;
    project.sh("echo bad > other").await;
    let check =
        format!("--check={0}; grep -q good other; code=$?; {0}; exit $code", pause(&project));
    let run = || project.editing(Way::View, &["--apply", &check], "touch new");
    // The log has the first round repeated, and the second sees the stashed state.
    let stash = "echo $n >> log; case $n in 3) git stash -q;; 4) git stash pop -q;; esac";
    at_each_pause(&project, run(), stash).await.assert_exit(1, "check-failed");

    project.sh("git checkout other").await;
    at_each_pause(&project, run(), "touch other").await.success();
    project.finish().await;
}

#[tokio::test]
async fn a_build_in_the_checkout_causes_no_false_pass_and_prevents_no_true_one() {
    let project = Project::new(
        r"printf 'built\nlog\n' > .gitignore; echo good > source
        printf 'built: source\n\tcp source built\ntest: built\n\tgrep -q good built\n' > Makefile",
    )
    .await;
    let check = format!("--check={}; make test", pause(&project));
    // Its output is newer than the edit, whose time can be a second ahead.
    let build = "make -B built; touch -d '2 seconds' built; echo $n >> log";
    for (edit, code) in [("echo bad > source", 1), ("echo good too > source", 0)] {
        let run = project.editing(Way::View, &["--apply", &check], edit);
        assert_eq!(at_each_pause(&project, run, build).await.code, Some(code), "{edit}");
    }
    project.finish().await;
}

#[tokio::test]
async fn edits_in_conflict_are_checked_on_the_files_that_they_began_from() {
    for way in WAYS {
        let project = Project::new("echo old | tee file > other").await;
        let edit = format!("echo agent > file; {}", pause(&project));
        let flags = ["--apply", "--check=grep -q agent file && grep -q old other && test ! -e new"];
        let run = project.editing(way, &flags, &edit);
        let outcome = at_each_pause(&project, run, "echo user | tee file other > new").await;
        outcome.assert_exit(1, "checked on the files that they began from");
        let result = outcome.json();
        assert!(result["checks"][0]["passed"] == true && result["changes"]["applied"] == false);
        project.command(way, &["check", "1"]).await.assert_exit(1, "file");
        assert_eq!(project.read("file"), "user\n");
        project.finish().await;
    }
}

#[tokio::test]
async fn an_attempt_that_gives_up_wins_only_if_no_other_passes() {
    let project = Project::new("echo 1 > file").await;
    // The second goes on only once the first has been checked. It cannot read that in the records.
    let folder = tempfile::tempdir().unwrap();
    let checked = folder.path().join("checked").display().to_string();
    let check = format!("--check=test ! -e bad && touch {checked}");
    let flags = ["--attempts=2", "--apply", &check];
    let after_the_first = format!("until test -e {checked}; do sleep 0.05; done");
    let edit = format!("test {{n}} = 1 || {{ {after_the_first}; touch good; }}");
    assert_eq!(project.run(Way::View, &flags, &edit).await.json()["changes"]["applied"], true);

    let only_bad = project.run(Way::View, &flags, "test {n} = 3 || touch bad").await;
    only_bad.assert_exit(0, "no file changed");
    project.finish().await;
}
