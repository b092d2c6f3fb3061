//! Many notifications, and long texts.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use fixture_responses::{Fixture, Reply};
use futures_util::FutureExt;
use serde_json::Value;
use subagent_core::Provider;
use subagent_tests::processes::memory_kib;
use subagent_tests::real;
use subagent_tests::scripted::{Rig, Script, frames};

use crate::ANSWER;
use crate::stats::{at_least, at_most, race, timed};

const DELTAS: u64 = 1_000_000;

/// From the scripted app-server, which ignores that we opt out of them.
pub(crate) async fn deltas() -> Result<()> {
    let delta = frames::delta("a few words ");
    let flood = async |count, watched: bool| {
        let rig = Rig::new(Script::in_turn().repeat(delta.clone(), count).finish(ANSWER));
        let mut request = rig.request();
        let events = watched.then(|| request.subscribe());
        let watching = async {
            let Some(mut events) = events else { return };
            while events.next().await.is_some() {}
        };
        let provider = rig.provider();
        let (result, ()) = tokio::join!(provider.run(request), watching);
        ensure!(result?.to_string() == ANSWER, "the flood drowned the answer");
        Ok(())
    };
    let line = delta.to_string();
    let parse = async || {
        (0..DELTAS).try_for_each(|_| {
            black_box(&line).parse::<Value>().map(|value| drop(black_box(value)))
        })?;
        Ok(())
    };

    flood(DELTAS / 100, true).await?;
    let peak = || memory_kib(std::process::id(), "VmHWM") as f64;
    let before = peak();
    let [unwatched, watched, parsing] = race(
        "A million deltas",
        5,
        Duration::ZERO,
        [
            ("ours, nobody listening", &|| timed(flood(DELTAS, false)).boxed_local()),
            ("ours, each one an event", &|| timed(flood(DELTAS, true)).boxed_local()),
            ("only parsing them to a serde_json::Value", &|| timed(parse()).boxed_local()),
        ],
    )
    .await?;
    at_least("speed, nobody listening / parsing", parsing / unwatched, 0.5);
    at_least("speed, each one an event / parsing", parsing / watched, 0.5);
    at_most("KiB of peak memory over 10,000 deltas", peak() - before, 1024.0);
    Ok(())
}

/// With real Codex. The task says how long the answer is to be.
pub(crate) async fn long_texts() -> Result<()> {
    let model = Fixture::respond(|request| {
        let length =
            request.user_texts().last().and_then(|task| task.split(' ').next()?.parse().ok());
        Reply::answer("word ".repeat(length.unwrap_or(5) / 5))
    });
    let rig = real::Rig::unaudited(model.await?).await;
    let codex = rig.provider().build()?;
    let delegate = async |task: usize, answer: usize| {
        let result =
            codex.run(rig.request(format!("{answer} {}", "word ".repeat(task / 5)))).await?;
        ensure!(result.text().len() == answer, "{result:.200}");
        Ok(())
    };
    let [task, long_task, answer, long_answer] = race(
        "Long texts",
        7,
        Duration::ZERO,
        [
            ("a task of 100 KB", &|| timed(delegate(100_000, 5)).boxed_local()),
            ("a task of 1 MB", &|| timed(delegate(1_000_000, 5)).boxed_local()),
            ("an answer of 100 KB", &|| timed(delegate(5, 100_000)).boxed_local()),
            ("an answer of 1 MB", &|| timed(delegate(5, 1_000_000)).boxed_local()),
        ],
    )
    .await?;
    at_most("ten times the task", long_task / task, 10.0);
    at_most("ten times the answer", long_answer / answer, 10.0);
    Ok(())
}
