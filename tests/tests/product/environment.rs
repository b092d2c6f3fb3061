//! What Codex and its commands get of the host's environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fixture_responses::{CodexHome, Reply};
use subagent_tests::real::{Outcome, Rig};

#[tokio::test]
async fn a_scrubbed_key_is_named_with_the_way_to_pass_it() {
    let rig = Rig::start([]).await;
    let run = Outcome::of(rig.keyless_command().args(["--json", "Go."])).await;
    run.assert_exit(1, &format!("`--env {}`", CodexHome::KEY_NAME));
    assert!(!run.stdout.contains(CodexHome::KEY_NAME), "{run:?}");
    rig.finish().await;
}

#[tokio::test]
async fn git_works_and_credentials_are_gone_in_an_awkward_environment() {
    let probe = "git config --list && echo \"git works, [$PLAIN] [$my_password]\"";
    let rig = Rig::start([Reply::shell_call(probe), Reply::answer("Done.")]).await;
    let mut command = rig.command();
    command.envs([
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "user.name"),
        ("GIT_CONFIG_VALUE_0", "Host"),
        ("PLAIN", "kept"),
        ("my_password", "hunter2"),
    ]);
    assert_eq!(Outcome::of(command.arg("Go.")).await.success(), "Done.\n");
    let output = rig.finish().await[1].tool_outputs().concat();
    assert!(output.contains("git works, [kept] []"), "{output}");
}

#[tokio::test]
async fn variables_that_are_not_utf8_do_no_harm() {
    let rig = Rig::start([Reply::shell_call("echo it $((6 * 7))"), Reply::answer("Done.")]).await;
    let latin1 = OsStr::from_bytes(b"caf\xe9");
    let mut command = rig.command();
    command.env("PLACE", latin1).env(latin1, "open").args(["--timeout", "60s", "Go."]);
    assert_eq!(Outcome::of(&mut command).await.success(), "Done.\n");
    let output = rig.finish().await[1].tool_outputs().concat();
    assert!(output.contains("it 42"), "{output}");
}
