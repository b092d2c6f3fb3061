//! The versions of Codex that are on offer, and the providers that need no profile.

use std::fs;

use fixture_responses::{CodexHome, Reply};
use serde_json::{Value, json};
use subagent_codex::Runtime;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::sh;

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

#[tokio::test]
async fn a_version_that_is_not_on_offer_is_refused() {
    let rig = Rig::start([]).await;
    subagent(&rig, &["run", "--codex-version=0.1.0", "Go."]).await.assert_exit(2, "--codex-path");
    rig.save_profile("[[provider]]\nkind = 'codex'\ncodexVersion = '0.1.0'");
    subagent(&rig, &["run", "Go."]).await.assert_exit(2, "--codex-path");
    rig.finish().await;
}

#[tokio::test]
async fn codex_needs_no_row_and_adds_no_tool() {
    let rig = Rig::start([Reply::answer("Done.")]).await;
    rig.save_profile("[[provider]]\nkind = 'acp'\nproviderName = 'other'\ncommand = 'false'");
    assert_eq!(
        Outcome::of(rig.command().args(["--provider=codex", "Go."])).await.success(),
        "Done.\n"
    );
    subagent(&rig, &["run", "Go."]).await.assert_exit(1, "initialize");
    subagent(&rig, &["mcp"]).await.assert_exit(2, "tool");
    rig.finish().await;
}

#[tokio::test]
async fn a_model_of_a_later_version_is_named_and_any_other_gives_no_alarm() {
    let newest = Runtime::versions().next_back().unwrap();
    for (model, is_too_new) in [("gpt-6.3-astra", true), ("llama", false)] {
        let rig =
            Rig::start([Reply::answer("Done.")]).await.configure(format!("model = '{model}'"));
        rig.save_profile(rig.provider_row());
        let expected = is_too_new && !rig.codex.is_at_least("0.177.0") && rig.codex.is_on_offer();
        let run = subagent(&rig, &["run", "--json", "Go."]).await;
        assert_eq!(run.json()["notices"], json!(expected.then_some(["model-unknown"])));
        for told in [run.stderr, subagent(&rig, &["doctor"]).await.stdout] {
            assert_eq!(told.contains(&format!("--codex-version {newest}")), expected, "{told}");
        }
        rig.finish().await;
    }
}

/// Where the newest Codex is not under test, it would have to be downloaded.
#[tokio::test]
async fn init_leads_to_an_edit_on_the_newest_codex_which_also_takes_over_a_conversation() {
    let patch = "*** Begin Patch\n*** Add File: new\n+made\n*** End Patch";
    let rig = Rig::respond(move |request| match request.tool_outputs().len() {
        0 if request.user_texts().last() == Some(&"Edit.") => Reply::patch(patch),
        _ => Reply::answer(format!(
            "{} {}",
            request.model(),
            request.user_texts().contains(&"First.")
        )),
    });
    let rig = rig.await;
    let newest = Runtime::versions().next_back().unwrap();
    subagent(&rig, &["init"]).await.success();
    let profile = fs::read_to_string(rig.home().join(".config/subagent/config.toml")).unwrap();
    assert_eq!(profile.matches(&format!("codexVersion = \"{newest}\"")).count(), 2);
    if rig.codex.version.to_string() != newest {
        return eprintln!("the rest is skipped; the newest tier runs it");
    }

    let run = ["run", "--env", CodexHome::KEY_NAME, "--json"];
    subagent(&rig, &[&run[..], &["--keep", "--codex-version=0.147.0", "First."]].concat())
        .await
        .success();
    let reply = subagent(&rig, &["reply", "1", "--codex-version", newest, "Second."]).await;
    assert!(reply.success().ends_with(" true\n"), "{reply:?}");

    let rig = rig.configure("model = 'gpt-6.3-astra'");
    sh(&rig.workspace(), "git init -q");
    let edit = subagent(&rig, &[&run[..], &["--tool=edit", "--apply", "Edit."]].concat()).await;
    assert_eq!(
        (&edit.json()["notices"], &*sh(&rig.workspace(), "cat new")),
        (&Value::Null, "made\n")
    );
    rig.finish().await;
}
