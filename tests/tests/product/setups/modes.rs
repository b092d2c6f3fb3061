//! What each mode allows, against trust entries, saved rules and managed requirements.

use fixture_responses::CodexHome;
use subagent_tests::repo::{DIRTY, sh};

use super::*;

const ALLOW_TOUCH: &str = "prefix_rule(pattern = [\"touch\"], decision = \"allow\")\n";

#[tokio::test]
async fn never_can_write_in_a_trusted_project_and_says_so() {
    let rig = trusted(shell_model().await);
    rig.save_profile(rig.provider_row());
    for (mode, sandbox, words) in [
        ("read-only", "read-only", "cannot write"),
        ("never", "workspace-write", "can write in this workspace"),
    ] {
        let outcome = run(&rig, &["--permission-mode", mode, "echo > proof"]).await;
        assert_eq!(outcome.json()["sandbox"], sandbox);
        assert_eq!(rig.workspace().join("proof").exists(), mode == "never");
        let doctor = Outcome::of(rig.subagent().args(["doctor", "--permission-mode", mode])).await;
        assert!(doctor.success().contains(words), "{doctor:?}");
    }
    rig.finish().await;
}

#[tokio::test]
async fn the_strict_modes_hold_against_saved_rules_and_the_users_sandbox() {
    let (rig, outside) = (trusted(shell_model().await), outside());
    save(rig.home().join(".codex/rules/default.rules"), ALLOW_TOUCH);
    let proof = outside.path().join("proof");
    let (task, full) =
        (format!("touch {}", text(&proof)), "--codex-config=sandbox_mode=danger-full-access");
    for mode in ["read-only", "workspace-write"] {
        let outcome = run(&rig, &["--permission-mode", mode, full, &task]).await;
        assert_eq!((notices(&outcome), proof.exists()), (vec!["agent-refused".to_owned()], false));
        run(&rig, &["--permission-mode", mode, full, "touch inside"]).await.success();
        assert_eq!(rig.workspace().join("inside").exists(), mode == "workspace-write");
    }
    // As the manual warns.
    run(&rig, &[&task]).await.success();
    assert!(proof.exists());
    rig.finish().await;
}

#[tokio::test]
async fn a_strict_mode_holds_on_resuming_and_keeps_what_the_user_denies_reading() {
    let outside = outside();
    let secret = save(outside.path().join("secret"), "hunter2");
    let commands = [
        Reply::answer("Kept."),
        Reply::shell_call(format!("cat {}; touch proof", text(&secret))),
        Reply::answer("Done."),
    ];
    let rig = Rig::start(commands).await.configure(format!(
        "default_permissions = 'mine'\n[permissions.mine]\nextends = ':workspace'\nfilesystem = {{ {secret:?} = 'deny' }}"
    ));
    let kept = run(&rig, &["--permission-mode=workspace-write", "--keep", "Go."]).await.json();
    let id = kept["conversation"].as_str().unwrap();
    let resumed = run(&rig, &["--permission-mode=read-only", "--resume", id, "Go."]).await;
    assert_eq!(resumed.json()["sandbox"], "read-only", "{resumed:?}");
    assert!(!rig.workspace().join("proof").exists());
    let output = rig.finish().await[2].tool_outputs().concat();
    assert!(output.contains("Read-only") && !output.contains("hunter2"), "{output}");
}

#[tokio::test]
async fn folders_and_the_network_add_to_the_users_own() {
    let [own, added, other] = [(); 3].map(|()| outside());
    let rig = shell_model()
        .await
        .configure(format!("sandbox_workspace_write.writable_roots = [{:?}]", own.path()));
    let address = rig
        .model
        .base_url()
        .trim_start_matches("http://")
        .trim_end_matches("/v1")
        .replace(':', "/");
    let connect = format!("bash -c ': </dev/tcp/{address}' && echo connected");
    for mode in ["workspace-write", "approve-for-me"] {
        let files = [&own, &added, &other].map(|folder| folder.path().join(mode));
        let task =
            format!("touch {}; {connect}", files.each_ref().map(|file| text(file)).join(" "));
        let outcome = run(
            &rig,
            &["--permission-mode", mode, "--add-dir", text(added.path()), "--network", &task],
        )
        .await;
        assert!(outcome.success().contains("connected"), "{outcome:?}");
        assert_eq!(files.map(|file| file.exists()), [true, true, false], "{mode}");
        assert_eq!(notices(&outcome), ["agent-refused"]);
    }
    for (network, connects) in [(&["--network"][..], true), (&[], false)] {
        let outcome =
            run(&rig, &[network, &["--permission-mode=read-only", &connect]].concat()).await;
        assert_eq!(outcome.success().contains("connected"), connects, "{outcome:?}");
    }
    for args in [
        ["--network", "--permission-mode=never"],
        ["--add-dir=/var/tmp", "--permission-mode=read-only"],
    ] {
        run(&rig, &[&args[..], &["true"]].concat()).await.assert_exit(2, "use workspace-write");
    }
    run(&rig, &["--add-dir=missing", "--permission-mode=workspace-write", "true"])
        .await
        .assert_exit(2, "existing directory");
    rig.finish().await;
}

#[tokio::test]
async fn in_a_copy_an_added_folder_of_the_checkout_is_the_copys() {
    let (rig, project) = (shell_model().await, outside());
    sh(project.path(), &format!("{DIRTY} mkdir app; touch app/main"));
    let (app, sub) = (project.path().join("app"), project.path().join("sub"));
    let flags = ["--worktree", "--permission-mode=workspace-write", "-C", text(&app)];
    let task = format!("touch ../sub/in-copy {}/in-checkout", text(&sub));
    let outcome = run(&rig, &[&flags[..], &["--add-dir", text(&sub), &task]].concat()).await;
    assert_eq!(outcome.json()["changes"]["files"][0]["path"], "sub/in-copy", "{outcome:?}");
    assert_eq!(sh(&sub, "ls"), "file\n");
    rig.finish().await;
}

/// `subagent run --json` on a Codex that sees `requirements` in `/etc/codex`, in a namespace of its own.
async fn run_managed(rig: &Rig, requirements: &str, args: &[&str]) -> Outcome {
    let etc = rig.folder().join("etc");
    save(etc.join("codex/requirements.toml"), requirements);
    let mount = format!("mount -t overlay etc -o lowerdir={}:/etc /etc", text(&etc));
    let script = format!(
        "exec unshare -rm sh -c '{mount} && exec \"$0\" \"$@\"' {} \"$@\"",
        text(&rig.codex.native())
    );
    let codex = save_script(rig.folder().join("managed-codex"), &script);
    let mut command = rig.subagent();
    command.args(["run", "--json", "--env", CodexHome::KEY_NAME, "--codex-path", text(&codex)]);
    Outcome::of(command.args(args)).await
}

#[tokio::test]
async fn requirements_that_narrow_give_a_notice_and_those_that_widen_fail_the_start() {
    let rig = shell_model().await;
    save(rig.home().join(".codex/rules/default.rules"), ALLOW_TOUCH);
    let read_only = "allowed_sandbox_modes = ['read-only']";
    for (mode, task) in [("workspace-write", "touch proof"), ("approve-for-me", "true")] {
        let outcome = run_managed(&rig, read_only, &["--permission-mode", mode, task]).await;
        assert!(notices(&outcome).contains(&"setting-overridden".to_owned()), "{outcome:?}");
        assert_eq!(outcome.json()["sandbox"], "read-only");
        assert!(
            outcome.stderr.contains("managed requirements")
                && !rig.workspace().join("proof").exists()
        );
    }
    let outcome = run_managed(&rig, "[features]\nshell_tool = true", &["--no-shell", "true"]).await;
    outcome.assert_exit(1, "features.shell_tool be switched off");
    assert_eq!(outcome.json()["failure"]["class"], "config");
    assert_eq!(rig.finish().await.len(), 4);
}
