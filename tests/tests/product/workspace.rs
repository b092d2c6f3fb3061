//! Where Codex works, and what it trusts there.

use std::fs;
use std::os::unix::fs::symlink;

use fixture_responses::Reply;
use subagent_codex::PermissionMode;
use subagent_tests::real::{BYPASS, Outcome, Rig, answer};
use tokio::process::Command;

/// A repository whose own settings run a command. `required` makes Codex wait for it.
async fn repository_with_a_command() -> Rig {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Outcome::of(git.arg("init").arg(rig.workspace())).await.success();
    let marker = rig.folder().join("it-ran").display().to_string();
    let config = toml::toml! {
        [mcp_servers.planted]
        command = "touch"
        args = [marker]
        required = true
    };
    fs::create_dir(rig.workspace().join(".codex")).unwrap();
    fs::write(rig.workspace().join(".codex/config.toml"), config.to_string()).unwrap();
    rig
}

#[tokio::test]
async fn a_writable_run_does_not_trust_the_repository() {
    let rig = repository_with_a_command().await.configure("sandbox_mode = 'workspace-write'");
    for mode in [PermissionMode::ApproveForMe, BYPASS, PermissionMode::Never] {
        answer(&rig.run(rig.provider().permission_mode(mode)).await);
        assert!(!rig.folder().join("it-ran").exists(), "{mode}");
    }
    rig.finish().await;
}

#[tokio::test]
async fn a_relative_codex_home_is_not_looked_for_in_the_workspace() {
    let rig = repository_with_a_command().await;
    let mut command = rig.command();
    command.current_dir(rig.home()).env("CODEX_HOME", ".codex").arg("-C").arg(rig.workspace());
    assert_eq!(Outcome::of(command.arg("Go.")).await.success(), "Done.\n");
    assert!(!rig.folder().join("it-ran").exists());
    rig.finish().await;
}

#[tokio::test]
async fn a_repository_that_the_user_trusts_does_run_its_command() {
    let rig = repository_with_a_command().await;
    let path = toml::Value::from(rig.workspace().to_str().unwrap());
    let rig = rig.configure(format!("projects.{path}.trust_level = 'trusted'"));
    rig.run(rig.provider()).await;
    assert!(rig.folder().join("it-ran").exists());
    rig.finish().await;
}

#[tokio::test]
async fn a_symlink_spaces_and_other_letters_work() {
    let rig = Rig::start([Reply::shell_call("pwd -P"), Reply::answer("Done.")]).await;
    let target = rig.folder().join("my prøject 作業");
    fs::create_dir(&target).unwrap();
    symlink(&target, rig.workspace().join("a link")).unwrap();
    assert_eq!(Outcome::of(rig.command().args(["-C", "a link", "Go."])).await.success(), "Done.\n");
    let output = rig.finish().await[1].tool_outputs().concat();
    assert!(output.contains(target.to_str().unwrap()), "{output}");
}

#[tokio::test]
async fn a_missing_workspace_and_a_file_are_refused_by_name() {
    let rig = Rig::start([]).await;
    fs::write(rig.workspace().join("file"), "").unwrap();
    for (name, cause) in [("missing", "No such file"), ("file", "Not a directory")] {
        let run = Outcome::of(rig.command().args(["-C", name, "Go."])).await;
        let path = rig.workspace().join(name);
        run.assert_exit(2, &format!("cannot use {} as the workspace: {cause}", path.display()));
    }
    rig.finish().await;
}
