//! Installing the runtime, with a stand-in for `npm` that can be held half way.

use std::fs;
use std::path::PathBuf;

use fixture_responses::{CodexHome, Reply};
use rustix::process::Signal;
use subagent_codex::Runtime;
use subagent_tests::real::{Outcome, Rig, until};
use subagent_tests::{processes, promptly};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/product/stand-in");
const RUN: [&str; 4] = ["run", "--env", CodexHome::KEY_NAME, "Go."];

fn cache(rig: &Rig) -> PathBuf {
    rig.folder().join("cache")
}

fn runtime(rig: &Rig) -> Runtime {
    Runtime::in_cache(cache(rig)).unwrap()
}

fn subagent(rig: &Rig) -> Command {
    let mut command = rig.subagent();
    command.env("PATH", format!("{STAND_IN}:{}", std::env::var("PATH").unwrap()));
    command.env("SUBAGENT_CACHE_DIR", cache(rig));
    command.env("PAYLOAD", rig.codex.native_in_prefix()).env("CODEX", rig.codex.native());
    command
}

fn npm_calls(rig: &Rig) -> usize {
    fs::read_to_string(rig.home().join("npm-calls")).unwrap_or_default().lines().count()
}

/// Holds `npm` until the returned file is removed.
fn hold_npm(rig: &Rig) -> PathBuf {
    let hold = rig.home().join("hold");
    fs::write(&hold, "").unwrap();
    hold
}

#[tokio::test]
async fn run_installs_on_first_use_and_after_damage_and_says_so() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let says_it_installs = async || {
        let run = Outcome::of(subagent(&rig).args(RUN)).await;
        assert_eq!(run.success(), "Done.\n");
        run.stderr.contains(&format!("installing Codex {}", Runtime::VERSION))
    };
    assert!(says_it_installs().await);
    assert!(!says_it_installs().await);
    fs::remove_file(runtime(&rig).executable()).unwrap();
    assert!(says_it_installs().await);
    assert_eq!(npm_calls(&rig), 2);
    rig.finish().await;
}

#[tokio::test]
async fn an_interrupted_install_leaves_nothing_usable_and_the_next_succeeds() {
    for signal in [Signal::TERM, Signal::KILL] {
        let rig = Rig::start([]).await;
        let hold = hold_npm(&rig);
        let mut install = subagent(&rig).arg("install").spawn().unwrap();
        until(|| npm_calls(&rig) == 1).await;
        processes::signal(install.id().unwrap(), signal);
        assert!(!promptly(install.wait()).await.unwrap().success());
        processes::wait_for_none_in(&rig.folder()).await;
        assert!(!runtime(&rig).is_installed() && !runtime(&rig).executable().exists());

        fs::remove_file(hold).unwrap();
        let install = Outcome::of(subagent(&rig).arg("install")).await;
        assert_eq!(install.success().trim_end(), runtime(&rig).executable().as_os_str());
        assert!(runtime(&rig).is_installed());
        rig.finish().await;
    }
}

#[tokio::test]
async fn installs_at_once_download_once() {
    let rig = Rig::start([]).await;
    let hold = hold_npm(&rig);
    let mut installs = [(); 4].map(|()| subagent(&rig).arg("install").spawn().unwrap());
    for install in &mut installs {
        let mut stderr = BufReader::new(install.stderr.as_mut().unwrap()).lines();
        assert!(promptly(stderr.next_line()).await.unwrap().unwrap().contains("installing"));
    }
    fs::remove_file(hold).unwrap();
    for install in &mut installs {
        assert!(promptly(install.wait()).await.unwrap().success());
    }
    assert!(runtime(&rig).is_installed());
    assert_eq!(npm_calls(&rig), 1);
    rig.finish().await;
}

#[tokio::test]
async fn a_failed_install_names_its_cause_and_leaves_no_folder() {
    let rig = Rig::start([]).await;
    let cases = [
        ("PATH", "/nonexistent", "npm is needed once"),
        ("FAILURE", "npm error code EINTEGRITY", "npm error code EINTEGRITY"),
        ("PAYLOAD", "elsewhere/codex", "no Codex binary for this platform"),
    ];
    for (name, value, message) in cases {
        let install = Outcome::of(subagent(&rig).env(name, value).arg("install")).await;
        install.assert_exit(1, message);
        let mut left = fs::read_dir(cache(&rig)).unwrap().flatten();
        assert!(left.all(|entry| entry.path().is_file()), "{message}");
    }
    rig.finish().await;
}
