//! `subagent doctor` and `subagent login`. The model has no replies, so any call of it fails a test.

use std::fs;
use std::process::Stdio;

use fixture_responses::CodexHome;
use subagent_tests::real::{Outcome, Rig};

async fn doctor(rig: &Rig, variables: &[(&str, &str)]) -> Outcome {
    Outcome::of(rig.subagent().arg("doctor").envs(variables.iter().copied())).await
}

#[track_caller]
fn assert_finds(outcome: &Outcome, check: &str, fix: &str) {
    let from_there = outcome.stdout.split_once(&format!("FAIL  {check}")).map(|(_, rest)| rest);
    assert!(
        outcome.code == Some(1) && from_there.is_some_and(|rest| rest.contains(fix)),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_sound_set_up_passes_every_check() {
    let rig = Rig::start([]).await;
    rig.save_profile(rig.provider_row());
    let outcome = doctor(&rig, &[]).await;
    let version = format!("Codex {}", rig.codex.version);
    for line in
        [&*version, "guardian", "default model", "needs no login", "is passed", "runs a command"]
    {
        assert!(outcome.success().contains(line), "{line}: {outcome:?}");
    }
    rig.finish().await;
}

#[tokio::test]
async fn each_fault_comes_with_its_fix() {
    let rig = Rig::start([]).await;
    assert_finds(&doctor(&rig, &[]).await, "key", &format!("--env {}", CodexHome::KEY_NAME));
    fs::write(rig.home().join(".codex/.env"), format!("export {}=x\r\n", CodexHome::KEY_NAME))
        .unwrap();
    assert!(doctor(&rig, &[]).await.success().contains("is in Codex's .env"));

    let other = rig.folder().display().to_string();
    assert_finds(
        &doctor(&rig, &[("SUBAGENT_CACHE_DIR", &other)]).await,
        "runtime",
        "subagent install",
    );
    rig.save_profile("novel = 1");
    assert_finds(&doctor(&rig, &[]).await, "profile", "config.toml:1: unknown field");
    rig.finish().await;
}

#[tokio::test]
async fn logging_in_mends_a_missing_account() {
    let rig = Rig::start([]).await.configure("model_providers.fixture.requires_openai_auth = true");
    rig.save_profile(rig.provider_row());
    assert_finds(&doctor(&rig, &[]).await, "account", "subagent login");

    fs::write(rig.folder().join("key"), CodexHome::KEY).unwrap();
    let key = Stdio::from(fs::File::open(rig.folder().join("key")).unwrap());
    Outcome::of(rig.subagent().args(["login", "--with-api-key"]).stdin(key)).await.success();
    assert!(doctor(&rig, &[]).await.success().contains("logged in (apiKey)"));
    rig.finish().await;
}
