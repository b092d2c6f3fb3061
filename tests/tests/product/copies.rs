//! What an agent in a copy knows and may do, and what is made of its answer and its stash.

use std::fs;

use fixture_responses::Reply;
use serde_json::json;
use subagent_tests::real::{BYPASS, Outcome, Rig};
use subagent_tests::repo::{DIRTY, files, sh};

const PROJECT: &str = r#"
    git init -q; mkdir .codex sub; : > sub/file; printf '.codex\nAGENTS.md\n' > .gitignore
    echo 'model = "the-projects"' > .codex/config.toml; echo 'Speak like a pirate.' > AGENTS.md
    git add .; git commit -qm first
"#;

fn tool(rig: &Rig, more: &str) -> String {
    let row = rig.provider_row();
    format!(
        "{row}permissionMode = '{BYPASS}'\n[[tool]]\nprovider = 'codex'\ntoolName = 'edit'\nisolation = 'worktree'\n{more}"
    )
}

#[tokio::test]
async fn a_copy_has_its_checkouts_settings_and_trust_and_no_more() {
    for (level, model) in [
        (Some("trusted"), "the-projects"),
        (Some("untrusted"), "fixture-model"),
        (None, "fixture-model"),
    ] {
        let mut rig = Rig::respond(|_| Reply::answer("Done.")).await.with_direct_calls();
        sh(
            &rig.workspace(),
            &format!("{PROJECT}git worktree add -q ../linked; cp -r .codex AGENTS.md ../linked"),
        );
        let trust = |path, level| format!("[projects.{path:?}]\ntrust_level = '{level}'");
        let other = trust(rig.folder().join("other"), "trusted");
        let own = level.map(|level| trust(rig.workspace(), level)).unwrap_or_default();
        rig = rig.configure(format!("{other}\n{own}"));
        for args in [
            &["-Csub"][..],
            &["-Csub", "--worktree"],
            &["-C../linked"],
            &["-C../linked", "--worktree"],
        ] {
            Outcome::of(rig.command().args(args).arg("Go.")).await.success();
        }
        let requests = rig.finish().await;
        assert_eq!(
            requests.iter().map(|request| request.model()).collect::<Vec<_>>(),
            [model; 4],
            "{level:?}"
        );
        let is_instructed = |n: usize| requests[n].body().to_string().contains("like a pirate");
        assert_eq!([is_instructed(1), is_instructed(3)], [is_instructed(0), is_instructed(2)]);
        assert!(is_instructed(0) || level == Some("untrusted"));
    }
}

#[tokio::test]
async fn the_agent_is_told_where_it_is_and_the_user_gets_paths_that_exist() {
    let rig = Rig::respond(|request| {
        let note = request
            .user_texts()
            .into_iter()
            .find_map(|text| text.strip_prefix("You are working in "));
        let copy = note.unwrap().split_once(", a copy of").unwrap().0;
        match request.tool_outputs().len() {
            0 => Reply::shell_call(format!("echo new > '{copy}/a.txt'")),
            _ => Reply::answer(format!("{copy}/a.txt")),
        }
    });
    let rig = rig.await;
    sh(&rig.workspace(), DIRTY);
    let mut command = rig.command();
    command.env("XDG_STATE_HOME", rig.folder());
    command.args(["--worktree", "--apply", "--permission-mode=approve-for-me", "Go."]);
    let outcome = Outcome::of(&mut command).await;
    assert_eq!(outcome.success().trim(), rig.workspace().join("a.txt").to_str().unwrap());
    assert_eq!(fs::read_to_string(outcome.success().trim()).unwrap(), "new\n");
    rig.finish().await;
}

#[tokio::test]
async fn edits_after_a_stash_are_held_back_for_the_operator() {
    let stash =
        Reply::shell_call("git -c user.name=a -c user.email=a@example.com stash -u && touch new");
    let rig = Rig::start([stash, Reply::answer("Done.")]).await;
    sh(&rig.workspace(), DIRTY);
    let before = files(&rig.workspace());
    let mut host = rig.serve(&tool(&rig, "")).await;
    let reply = host.call("edit", json!({"prompt": "Go."})).await;
    assert!(reply.texts[0].ends_with("the edits were saved for the operator."), "{reply:?}");
    assert_eq!(files(&rig.workspace()), before);
    host.disconnect().await.assert_exit(0, "Stash");
    rig.finish().await;
}

#[tokio::test]
async fn the_line_on_the_edits_stays_apart_from_a_structured_answer() {
    let rig = Rig::start([Reply::shell_call("touch new"), Reply::answer("{}")]).await;
    sh(&rig.workspace(), DIRTY);
    let mut host = rig.serve(&tool(&rig, "outputSchema = { type = 'object' }")).await;
    let reply = host.call("edit", json!({"prompt": "Go."})).await;
    assert_eq!(reply.texts, ["{}", "Applied 1 changed file."]);
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn what_the_users_profile_denies_in_the_checkout_is_denied_in_the_copy() {
    let rig = Rig::respond(subagent_tests::blocks::model).await;
    sh(&rig.workspace(), "git init -q; mkdir keys; echo HIDDEN > keys/a; echo SHOWN > open");
    let denied = rig.workspace().join("keys");
    let rig = rig.configure(format!(
        "default_permissions = 'mine'\npermissions.mine = {{ extends = ':workspace', filesystem = {{ {denied:?} = 'deny' }} }}"
    ));
    for mode in ["workspace-write", "never"] {
        let args = ["--worktree", "--permission-mode", mode, "cat keys/a open # task"];
        Outcome::of(rig.command().args(args)).await.success();
        let seen = rig.model.requests().pop().unwrap().tool_outputs().concat();
        assert!(seen.contains("SHOWN") && !seen.contains("HIDDEN"), "{mode}: {seen}");
    }
    rig.finish().await;
}
