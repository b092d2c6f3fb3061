//! What `--check`, `--setup` and `--attempts` must do, for any agent.
//!
//! Each scenario takes a rig whose model is [`model`], and whose profile has one provider that can
//! write in its workspace.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use fixture_responses::{CodexHome, Reply, Request};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::processes::{assert_none_in, signal};
use crate::promptly;
use crate::real::{Outcome, Rig, until};
use crate::repo::{DIRTY, copies, sh, visible_files};

const IS_42: &str = "echo junk > junk; echo junk >> long; grep -qx 42 answer || { echo not $(cat answer); exit 7; }";

/// A model for tasks of the form `FIRST THEN REPAIR`, which runs the one command for the task and the
/// other for each failed check. `{n}` counts the tasks, and `hang` never answers.
pub fn model(shell: impl Fn(&str) -> Reply) -> impl Fn(&Request) -> Reply {
    let tasks = AtomicUsize::new(0);
    move |request| {
        let texts = request.user_texts();
        let (first, repair) =
            texts.iter().rev().find_map(|text| text.split_once(" THEN ")).unwrap();
        let repairs = texts.iter().filter(|text| text.starts_with("Your edits must pass")).count();
        if request.tool_outputs().len() > repairs {
            return Reply::answer("Done.").usage(7, 0, 3, 0);
        }
        match if repairs == 0 { first } else { repair } {
            "hang" => Reply::hold(),
            command if repairs > 0 => shell(command),
            command => {
                let n = tasks.fetch_add(1, Ordering::Relaxed) + 1;
                shell(&command.replace("{n}", &n.to_string()))
            }
        }
    }
}

/// `subagent run --worktree --apply --json` with `args`.
pub async fn run(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(["run", "--worktree", "--apply", "--json"]).args(args)).await
}

fn changed(result: &Value) -> Vec<&str> {
    let files = result["changes"]["files"].as_array().unwrap();
    files.iter().map(|file| file["path"].as_str().unwrap()).collect()
}

fn exit_codes(result: &Value) -> Value {
    result["checks"].as_array().unwrap().iter().map(|round| round["exitCode"].clone()).collect()
}

async fn finish(rig: Rig) -> Vec<Request> {
    assert_none_in(rig.home());
    assert_eq!(copies(&rig.home().join(".local/state/subagent")), [] as [std::path::PathBuf; 0]);
    rig.finish().await
}

pub async fn a_wrong_edit_is_repaired_and_applied(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let mut expected = visible_files(&rig.workspace());
    let outcome = run(&rig, &["--check", IS_42, "echo 41 > answer THEN echo 42 > answer"]).await;
    outcome.assert_exit(0, "the check passed, in round 2");
    assert_eq!(exit_codes(&outcome.json()), json!([7, 0]));

    expected.insert("answer".into(), (false, b"42\n".to_vec()));
    assert_eq!(visible_files(&rig.workspace()), expected, "what the check wrote is no edit");
    let requests = finish(rig).await;
    assert!(requests.last().unwrap().user_texts().last().unwrap().ends_with("not 41\n"));
}

pub async fn a_hopeless_edit_leaves_the_checkout_untouched(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let before = visible_files(&rig.workspace());
    let outcome = run(&rig, &["--check", IS_42, "echo 40 > answer THEN echo 41 > answer"]).await;
    outcome.assert_exit(1, "not 41");
    let result = outcome.json();
    assert_eq!(
        result["diagnostic"],
        "The check failed (stage: check; category: check-failed; exit code: 7; rounds: 3)"
    );
    assert!(!outcome.stdout.contains("not 41"), "the output is for the operator");
    assert_eq!((changed(&result), exit_codes(&result)), (vec!["answer"], json!([7, 7, 7])));
    assert_eq!(visible_files(&rig.workspace()), before);
    assert!(Outcome::of(rig.subagent().args(["diff", "1"])).await.success().ends_with("+41\n"));
    finish(rig).await;
}

pub async fn the_only_good_attempt_is_applied(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let task = "echo 4{n} > answer THEN hang";
    let outcome = run(&rig, &["--attempts=3", "--check", IS_42, task]).await;
    outcome.success();
    assert_eq!(fs::read_to_string(rig.workspace().join("answer")).unwrap(), "42\n");

    let result = outcome.json();
    let attempts = result["attempts"].as_array().unwrap();
    let mut endings: Vec<_> = attempts.iter().map(|each| each["stopReason"].to_string()).collect();
    endings.sort();
    assert_eq!(endings, [r#""aborted""#, r#""aborted""#, r#""completed""#]);
    let applied: Vec<_> =
        attempts.iter().filter(|each| each["changes"]["applied"] == true).collect();
    assert_eq!((applied.len(), &applied[0]["run"]), (1, &result["run"]));
    let list = Outcome::of(rig.subagent().args(["list", "--json"])).await.json();
    assert_eq!(list.as_array().unwrap().len(), 3);
    finish(rig).await;
}

/// A build back end that needs no download. Like the usual ones, it installs the path of the sources.
const BACKEND: &str = r#"
import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name, info = "calc-1-py3-none-any.whl", "calc-1.dist-info/"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("calc.pth", os.path.abspath("src"))
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\nName: calc\nVersion: 1\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "RECORD", "")
    return name
"#;

pub async fn an_editable_install_tests_the_edited_code(rig: Rig) {
    let setup = "python3 -m venv .venv && .venv/bin/pip install -q --no-index -e . && touch made";
    let project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
    fs::write(rig.workspace().join("backend.py"), BACKEND).unwrap();
    fs::write(rig.workspace().join("pyproject.toml"), project).unwrap();
    let start = "git init -q; mkdir src; echo 'N = 1' > src/calc.py; echo .venv > .gitignore";
    sh(&rig.workspace(), &format!("{start}; git add .; git commit -qm first"));

    let check = ".venv/bin/python -c 'import calc; assert calc.N == 42'";
    let task = "echo 'N = 2' > src/calc.py THEN echo 'N = 42' > src/calc.py";
    let outcome = run(&rig, &["--setup", setup, "--check", check, task]).await;
    outcome.success();
    let result = outcome.json();
    assert_eq!((changed(&result), exit_codes(&result)), (vec!["src/calc.py"], json!([1, 0])));
    finish(rig).await;
}

pub async fn git_in_a_copy_is_not_led_to_the_repository_of_a_hook(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let at_home = "git rev-parse --git-dir --git-path index | xargs | grep -qx '.git .git/index'";
    let (git, task) = (rig.workspace().join(".git"), format!("{at_home} && touch made THEN true"));
    let mut hook = rig.subagent();
    hook.env("GIT_DIR", &git).env("GIT_INDEX_FILE", git.join("index"));
    hook.args(["run", "--worktree", "--json", "--setup", at_home, "--check", at_home, &task]);
    let outcome = Outcome::of(&mut hook).await;
    outcome.success();
    assert_eq!(changed(&outcome.json()), ["made"]);
    finish(rig).await;
}

pub async fn a_wild_check_does_no_harm(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let before = visible_files(&rig.workspace());
    let task = "echo 42 > answer THEN true";

    let hung = run(&rig, &["--check=sleep 500", "--check-timeout=1s", "--repairs=0", task]).await;
    hung.assert_exit(1, "it did not end within 1s");

    let flood = run(&rig, &["--check=yes | head -c 200000000; exit 3", "--repairs=1", task]).await;
    assert!(flood.stderr.len() < 20_000 && exit_codes(&flood.json()) == json!([3, 3]));
    let told = rig.model.requests().pop().unwrap().user_texts().last().unwrap().len();
    assert!(told < 20_000, "{told}");

    let (checkout, port) =
        (rig.workspace(), rig.model.base_url().split([':', '/']).nth(4).unwrap());
    let wild = format!(
        "setsid sleep 500 & echo x > {}/escaped
        test -z \"${}\" || exit 11
        python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))' && exit 12
        exit 3",
        checkout.display(),
        CodexHome::KEY_NAME,
    );
    assert_eq!(
        exit_codes(&run(&rig, &["--repairs=0", "--check", &wild, task]).await.json()),
        json!([3])
    );
    let online = run(&rig, &["--repairs=0", "--check-network", "--check", &wild, task]).await;
    assert_eq!(exit_codes(&online.json()), json!([12]));
    assert_eq!(visible_files(&rig.workspace()), before);
    finish(rig).await;
}

pub async fn a_cancel_at_any_step_leaves_no_process(rig: Rig) {
    sh(&rig.workspace(), DIRTY);
    let before = visible_files(&rig.workspace());
    let sleeping = rig.folder().join("sleeping");
    let sleep = &*format!("touch {}; setsid sleep 500 & sleep 500", sleeping.display());
    let steps = [
        ("--setup", sleep, None),
        ("--check", sleep, None),
        ("--check", "exit 1", Some("command-started")),
        ("--check", "sleep 500", Some("check-started")),
        ("--check", "exit 1", Some("check-finished")),
    ];
    for (flag, command, event) in steps {
        let mut subagent = rig.subagent();
        subagent.args(["run", "--worktree", "--apply", "--events", flag, command]);
        let mut child = subagent.arg("echo 41 > answer THEN hang").spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        if let Some(event) = event {
            while !promptly(lines.next_line()).await.unwrap().unwrap().contains(event) {}
        } else {
            until(|| fs::remove_file(&sleeping).is_ok()).await;
        }
        signal(child.id().unwrap(), Signal::INT);
        assert_eq!(promptly(child.wait()).await.unwrap().code(), Some(130), "{flag} {event:?}");
        assert_none_in(rig.home());
        assert_none_in(&rig.folder());
    }
    assert_eq!(visible_files(&rig.workspace()), before);
    finish(rig).await;
}

/// Makes a test of each scenario here. `$run` takes a scenario, and gives it a rig.
#[macro_export]
macro_rules! check_scenarios {
    ($run:ident) => {
        $crate::check_scenarios!(
            $run: a_wrong_edit_is_repaired_and_applied,
            a_hopeless_edit_leaves_the_checkout_untouched,
            the_only_good_attempt_is_applied,
            an_editable_install_tests_the_edited_code,
            a_wild_check_does_no_harm,
            git_in_a_copy_is_not_led_to_the_repository_of_a_hook,
            a_cancel_at_any_step_leaves_no_process
        );
    };
    ($run:ident: $($scenario:ident),*) => {$(
        #[tokio::test]
        async fn $scenario() {
            $run($crate::checks::$scenario).await;
        }
    )*};
}
