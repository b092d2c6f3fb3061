//! Checkouts and homes on which there can be no overlay.

use subagent_tests::real::Outcome;
use subagent_tests::repo::visible_files;
use tokio::process::Command;

use crate::oracle::{PYTHON, WITH_UV};
use crate::project::{Project, Way};

/// `subagent` with `arguments`, where bubblewrap has made `mounts` for it alone.
async fn under(project: &Project, mounts: &[&str], arguments: &[&str]) -> Outcome {
    let subagent = project.subagent(Way::View);
    let subagent = subagent.as_std();
    let bubblewrap =
        project.rig.codex.pinned.executable().with_file_name("../codex-resources/bwrap");
    let mut command = Command::new(bubblewrap);
    command.env_clear().envs(subagent.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["--unshare-user", "--die-with-parent", "--dev-bind", "/", "/"]).args(mounts);
    command.arg(subagent.get_program()).args(arguments).current_dir(project.checkout());
    Outcome::of(command.stdin(std::process::Stdio::null()).kill_on_drop(true)).await
}

#[tokio::test]
async fn the_verdict_holds_and_doctor_names_the_way() {
    let project = Project::new(&format!("{PYTHON}{WITH_UV}; mkdir ~/mounted .venv/mounted")).await;
    let (checkout, home) = (project.checkout(), project.rig.home().to_str().unwrap().to_owned());
    let check = format!("--check={}/.venv/bin/pytest -q", checkout.display());
    let in_checkout = format!("{}/.venv/mounted", checkout.display());
    let in_home = format!("{home}/mounted");
    let places: [(&[&str], &str); 4] = [
        (&[], "in a view"),
        (&["--tmpfs", &in_home], "in a view"),
        (&["--tmpfs", &in_checkout], "in a fresh tree"),
        // An overlay cannot hold the upper layer of another, as in most containers.
        (&["--overlay-src", &home, "--tmp-overlay", &home], "in a fresh tree"),
    ];
    let before = visible_files(&checkout);
    for (mounts, way) in places {
        let doctor = under(&project, mounts, &["doctor"]).await;
        assert!(doctor.stdout.contains(way), "{mounts:?}: {doctor:?}");
        for (sum, code, words) in [("0", 1, "assert 0 == 3"), ("b + a", 0, "the check passed")] {
            let task =
                format!("echo 'def add(a, b): return {sum}' > src/calc/__init__.py THEN true");
            let run = ["run", "--worktree", "--repairs=0", &check, &task];
            under(&project, mounts, &run).await.assert_exit(code, words);
        }
    }
    assert!(visible_files(&checkout) == before);
    let forced = project.command(Way::Tree, &["doctor"]).await;
    assert!(forced.stdout.contains("in a fresh tree, since SUBAGENT_CHECK"), "{forced:?}");
    project.finish().await;
}

#[tokio::test]
async fn git_in_a_view_of_a_linked_worktree_works_and_changes_nothing() {
    let project = Project::new("echo 1 > file").await;
    project.sh("git worktree add -q ../linked").await;
    let flags = ["-C", "../linked", "--check=git add -A"];
    project.run(Way::View, &flags, "echo 2 > file").await.success();
    assert_eq!(project.sh("git -C ../linked status --porcelain").await, "");
    project.finish().await;
}

#[tokio::test]
async fn a_fresh_tree_refuses_a_line_that_names_the_checkouts_sources() {
    let project = Project::new("mkdir src; echo 1 > src/file").await;
    for place in ["", "/src"] {
        let check = format!("--check=! grep -r TODO {}{place}", project.checkout().display());
        for (way, category) in [(Way::View, "check-failed"), (Way::Tree, "check-not-run")] {
            project.run(way, &[&check], "echo TODO > src/file").await.assert_exit(1, category);
        }
    }
    project.finish().await;
}
