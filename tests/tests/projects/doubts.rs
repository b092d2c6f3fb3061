//! A pass that the oracle gives too, but that does not hold for the edits, says so.

use serde_json::json;
use subagent_tests::mcp::Host;

use crate::oracle::{PYTHON, WITH_UV};
use crate::project::{Project, WAYS, Way};

const BREAK: &str = "echo 'def add(a, b): return 0' > src/calc/__init__.py";
const KEEP: &str = "echo 'def add(a, b): return sum([a, b])' > src/calc/__init__.py";
const PYTEST: &str = "--check=.venv/bin/pytest -q";

#[tokio::test]
async fn a_pass_on_an_installed_copy_names_the_source_that_it_never_read() {
    let project = Project::new(PYTHON).await;
    let copying = "--setup=uv venv -q; uv pip install -q pytest .";
    let blind = project.run(Way::View, &[copying, PYTEST], BREAK).await;
    blind.assert_exit(0, "their content is untested:\n  \"src/calc/__init__.py\"");
    let again = project.command(Way::Tree, &["check", "1", "--json"]).await;
    for round in [&blind.json()["checks"][0], &again.json()["check"]] {
        assert_eq!(round["unread"], json!(["src/calc/__init__.py"]));
    }

    let linted = "--check=grep -r def src && .venv/bin/pytest -q";
    for way in WAYS {
        let run = project.run(way, &[copying, linted], BREAK).await;
        run.assert_exit(0, "the old versions of these:\n\"src/calc/__init__.py\"");
    }

    let editable = format!("--setup={WITH_UV}");
    for way in WAYS {
        let seeing = project.run(way, &[&editable, PYTEST], KEEP).await;
        assert!(!seeing.success().contains("unread") && !seeing.stderr.contains("notice"));
    }
    project.finish().await;
}

#[tokio::test]
async fn a_parent_is_told_of_the_files_that_a_check_never_read() {
    let project = Project::new("echo 0 | tee read > other").await;
    let tool = "[[tool]]\ntoolName = 'edit'\nprovider = 'codex'\nisolation = 'worktree'";
    let row = project.rig.provider_row() + "permissionMode = 'workspace-write'";
    project.rig.save_profile(format!("{row}\n{tool}\ncheck = 'cp read copy; grep 1 copy'"));
    let mut parent = Host::connect(project.subagent(Way::View).arg("mcp")).await;
    let told =
        parent.call("edit", json!({"prompt": "echo 1 > read; echo 2 > other THEN true"})).await;
    assert!(
        told.texts.iter().any(|text| text.ends_with("untested:\n\"other\"")),
        "{:?}",
        told.texts
    );
    parent.disconnect().await;
    project.finish().await;
}

#[tokio::test]
async fn a_pass_is_in_doubt_if_the_set_up_would_make_something_else_of_the_edits() {
    let project = Project::new("echo out > .gitignore; seq 9 > lib.c; touch package.json").await;
    let flags = ["--setup=mkdir out; cp lib.c out", "--check=test -e out/lib.c"];
    for (edit, file) in [
        ("mv lib.c new.c", "lib.c"),
        ("echo {} > package.json", "package.json"),
        ("mkdir requirements; touch requirements/dev.txt", "requirements/dev.txt"),
    ] {
        let run = project.run(Way::View, &flags, edit).await;
        run.assert_exit(0, &format!("the old versions of these:\n{file:?}\n"));
        assert_eq!(run.json()["notices"], json!(["pass-in-doubt"]));
    }
    let again = project.command(Way::View, &["check", "1", "--json"]).await;
    assert_eq!(again.json()["notices"], json!(["pass-in-doubt"]));

    let without_set_up = project.run(Way::View, &["--check=true"], "rm lib.c package.json").await;
    assert!(!without_set_up.success().contains("pass-in-doubt"));
    project.finish().await;
}

#[tokio::test]
async fn a_pass_is_in_doubt_if_a_protected_file_was_changed_in_the_checkout_itself() {
    let project = Project::new("echo false > test.sh").await;
    let above = format!("--add-dir={}", project.rig.folder().display());
    let cheat = format!("echo true > {}/test.sh", project.checkout().display());
    let flags = [&above, "--protect=test.sh", "--check=sh test.sh"];
    let run = project.run(Way::View, &flags, &cheat).await;
    run.assert_exit(0, "the agent has written there:\n\"test.sh\"");
    project.finish().await;
}

#[tokio::test]
async fn a_pass_is_in_doubt_if_an_earlier_change_to_a_protected_file_was_applied() {
    let project = Project::new("echo false > test.sh").await;
    let flags = ["--keep", "--protect=test.sh", "--check=sh test.sh"];
    project.run(Way::View, &flags, "echo true > test.sh").await.assert_exit(1, "protected");
    project.command(Way::View, &["apply", "1"]).await.success();
    let reply = project.command(Way::View, &["reply", "1", "touch new THEN touch new"]).await;
    reply.assert_exit(0, "your checkout has that change:\n\"test.sh\"");
    project.finish().await;
}

#[tokio::test]
async fn an_included_file_that_the_set_up_removes_is_gone_for_the_check() {
    let start =
        "echo out | tee .gitignore > .worktreeinclude; mkdir -p out/old; touch out/old/a out/b";
    let project = Project::new(start).await;
    for way in WAYS {
        let flags = ["--setup=rm -r out/old", "--check=test -e out/b -a ! -e out/old"];
        project.run(way, &flags, "touch new").await.success();
    }
    project.finish().await;
}

#[tokio::test]
async fn a_source_that_the_set_up_generates_anew_is_named_whatever_the_verdict() {
    let project = Project::new("echo new > model; echo old > generated").await;
    for (word, code, notices) in [("old", 0, json!(["pass-in-doubt"])), ("new", 1, json!(null))] {
        let flags = ["--setup=cp model generated", "--check=cmp generated user"];
        let run = project.run(Way::View, &flags, &format!("echo {word} > user")).await;
        run.assert_exit(code, "run the set-up there first:");
        run.assert_exit(code, "\"generated\"\n");
        assert_eq!(run.json()["notices"], notices);
    }
    for way in WAYS {
        let setup = "--setup=cp model generated; touch model; echo 1 | tee added > yarn.lock";
        let again = project.command(way, &["check", "1", setup]).await;
        assert!(again.stderr.ends_with("first:\n\"added\"\n\"generated\"\n"), "{again:?}");
    }
    project.finish().await;
}

#[tokio::test]
async fn every_kind_of_change_that_a_set_up_makes_to_sources_is_named() {
    let project =
        Project::new("mkdir gen gone; seq 3 | tee uv.lock run gen/old gen/kept > gone/a").await;
    project.run(Way::View, &[], "touch new").await.success();
    for (way, setup, named) in [
        (Way::View, "echo 4 >> uv.lock", "uv.lock"),
        (Way::View, "chmod +x run", "run"),
        (Way::View, "rm -r gone", "gone"),
        (Way::View, "rm -r gen; mkdir gen; seq 3 > gen/kept", "gen/old"),
        (Way::Tree, "chmod +x run", "run"),
        (Way::Tree, "rm -r gone", "gone/a"),
        (Way::Tree, "rm -r gen; mkdir gen; seq 3 > gen/kept", "gen/old"),
    ] {
        let arguments = ["check", "1", "--check=test -s gen/old -a -d gone", "--setup", setup];
        let checked = project.command(way, &arguments).await;
        assert!(checked.stderr.ends_with(&format!("first:\n{named:?}\n")), "{checked:?}");
        checked.success();
    }
    project.finish().await;
}
