//! Whole delegations to real agents, against a model that answers at once.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fixture_responses::{Fixture, Reply};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use subagent_claude::ClaudeProvider;
use subagent_codex::CodexProvider;
use subagent_core::Provider;
use subagent_tests::agents::{Program, claude_runtime};
use subagent_tests::clients::Language;
use subagent_tests::real::Rig;
use tokio::process::Command;

use crate::floor::Floor;
use crate::sdk::Sdk;
use crate::stats::{at_least, at_most, race, timed};
use crate::{ANSWER, TASK};

/// Long enough for a spare to be replaced.
const PAUSE: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 32;

pub(crate) async fn one_at_a_time(rig: &Rig, rounds: usize) -> Result<()> {
    let (cold, spare) = (rig.provider().build()?, rig.provider().warm_spares(1).build()?);
    let warm = rig.provider().warm_spares(1).warm_threads().build()?;
    // Codex sets a new home up on its first start.
    delegate(&cold, rig).await?;
    warm.warm(rig.request(TASK).workspace());
    spare.warm(rig.request(TASK).workspace());
    let (floor, typescript, python) =
        (Floor::new().await, Sdk::typescript(rig).await?, Sdk::python(rig).await?);
    let exec = || {
        let mut exec = Command::new(rig.codex.native());
        exec.args(["exec", "--ephemeral", "--skip-git-repo-check"]).current_dir(rig.workspace());
        exec
    };
    let run = || {
        let mut run = Command::new(subagent_tests::binary("subagent-under-test"));
        run.args(["run", "--env", fixture_responses::CodexHome::KEY_NAME])
            .current_dir(rig.workspace());
        run.env("SUBAGENT_CACHE_DIR", subagent_tests::cache_dir());
        run
    };

    let contenders: [crate::stats::Contender<'_>; 8] = [
        ("ours cold, start to disposed", &|| timed(delegate(&cold, rig)).boxed_local()),
        ("ours with a process ahead, call to result", &|| to_result(&spare, rig).boxed_local()),
        ("ours with a thread ahead, call to result", &|| to_result(&warm, rig).boxed_local()),
        ("a bare client (the floor)", &|| timed(floor.delegate(rig)).boxed_local()),
        ("the subagent run process", &|| timed(process(run(), rig)).boxed_local()),
        ("the native codex exec process", &|| timed(process(exec(), rig)).boxed_local()),
        ("the TypeScript SDK", &|| typescript.delegate().boxed_local()),
        ("the Python SDK, on one shared process", &|| python.delegate().boxed_local()),
    ];
    let [ours, _, ours_warm, bare, command, native, ts, py] =
        race("One delegation", rounds, PAUSE, contenders).await?;
    at_most("cold / floor", ours / bare, 1.05);
    at_most("subagent run / codex exec", command / native, 1.1);
    at_most("warm / TypeScript SDK", ours_warm / ts, 0.3);
    at_most("warm / Python SDK", ours_warm / py, 0.8);
    tokio::join!(warm.shutdown(), spare.shutdown());
    typescript.stop().await.and(python.stop().await)
}

/// Our Python and TypeScript clients, whose calls are recorded, as by default.
pub(crate) async fn from_other_languages(rig: &Rig, rounds: usize) -> Result<()> {
    rig.save_profile(rig.provider_row() + "warmThreads = true");
    delegate(&rig.provider().build()?, rig).await?;
    let warm = rig.provider().warm_spares(1).warm_threads().build()?;
    warm.warm(rig.request(TASK).workspace());
    let hosts = [
        Sdk::ours(rig, Language::Python).await?,
        Sdk::python(rig).await?,
        Sdk::ours(rig, Language::TypeScript).await?,
        Sdk::typescript(rig).await?,
    ];
    let contenders: [crate::stats::Contender<'_>; 5] = [
        ("the library, call to result", &|| to_result(&warm, rig).boxed_local()),
        ("our Python client", &|| hosts[0].delegate().boxed_local()),
        ("the Python SDK", &|| hosts[1].delegate().boxed_local()),
        ("our TypeScript client", &|| hosts[2].delegate().boxed_local()),
        ("the TypeScript SDK", &|| hosts[3].delegate().boxed_local()),
    ];
    let [library, python, python_sdk, typescript, typescript_sdk] =
        race("A warm call from another language", rounds, PAUSE, contenders).await?;
    at_most("Python, ms over the library", python - library, 25.0);
    at_most("TypeScript, ms over the library", typescript - library, 25.0);
    at_most("Python / its SDK", python / python_sdk, 1.0);
    at_most("TypeScript / its SDK", typescript / typescript_sdk, 1.0);
    warm.shutdown().await;
    rig.save_profile("");
    try_join_all(hosts.map(Sdk::stop)).await.map(drop)
}

/// A user whose Codex has an MCP server that needs 0.8 s to start.
pub(crate) async fn with_a_slow_server(plain: &Rig, rounds: usize) -> Result<()> {
    let server = subagent_tests::binary("subagent-under-test").display().to_string();
    let slow = Rig::unaudited(Fixture::respond(|_| Reply::answer(ANSWER)).await?).await;
    let slow = slow.configure(toml::toml! {
        [mcp_servers.slow]
        command = "sh"
        args = ["-c", "sleep 0.8; exec \"$0\" mcp", server]
        env = { SUBAGENT_DEPTH = "1" }
    });
    let warm = |rig: &Rig| rig.provider().warm_spares(1).warm_threads().build();
    let (without, with, spare) =
        (warm(plain)?, warm(&slow)?, slow.provider().warm_spares(1).build()?);
    delegate(&spare, &slow).await?;
    without.warm(plain.request(TASK).workspace());
    with.warm(slow.request(TASK).workspace());
    let contenders: [crate::stats::Contender<'_>; 3] = [
        ("a thread ahead, without it", &|| to_result(&without, plain).boxed_local()),
        ("a thread ahead, with it", &|| to_result(&with, &slow).boxed_local()),
        ("only a process ahead, with it", &|| to_result(&spare, &slow).boxed_local()),
    ];
    let pause = PAUSE + Duration::from_secs(1);
    let [plain_time, slow_time, _] =
        race("A slow MCP server", rounds.div_ceil(2), pause, contenders).await?;
    at_most("with / without", slow_time / plain_time, 1.2);
    tokio::join!(without.shutdown(), with.shutdown(), spare.shutdown());
    Ok(())
}

pub(crate) async fn claude(rig: &Rig, rounds: usize) -> Result<()> {
    Program::ClaudeCode.install().await;
    let home = rig.model.claude_home()?;
    let ours = ClaudeProvider::builder().runtime(claude_runtime()).envs(home.env()).build()?;
    let sdk = Sdk::claude(rig, &home).await?;
    let contenders: [crate::stats::Contender<'_>; 2] = [
        ("ours, call to result", &|| to_result(&ours, rig).boxed_local()),
        ("its TypeScript SDK", &|| sdk.delegate().boxed_local()),
    ];
    let [ours, official] = race("Claude Code", rounds, PAUSE, contenders).await?;
    at_most("ours / its SDK", ours / official, 1.0);
    sdk.stop().await
}

pub(crate) async fn many_at_once(rig: &Rig) -> Result<()> {
    let (codex, floor) = (rig.provider().build()?, Floor::new().await);
    let ours = || timed(try_join_all((0..AT_ONCE).map(|_| delegate(&codex, rig)))).boxed_local();
    let bare = || timed(try_join_all((0..AT_ONCE).map(|_| floor.delegate(rig)))).boxed_local();
    let title = format!("{AT_ONCE} at once");
    let [ours, bare] = race(&title, 7, PAUSE, [("ours", &ours), ("the floor", &bare)]).await?;
    at_least("our throughput / the floor's", bare / ours, 0.95);
    Ok(())
}

async fn delegate(codex: &CodexProvider, rig: &Rig) -> Result<()> {
    let result = codex.run(rig.request(TASK)).await?;
    ensure!(result.to_string() == ANSWER, "{result}");
    Ok(())
}

async fn to_result(provider: &dyn Provider, rig: &Rig) -> Result<Duration> {
    let began = Instant::now();
    let run = provider.start(rig.request(TASK)).await?;
    let (result, took) = (run.result().await, began.elapsed());
    run.dispose().await?;
    ensure!(result.to_string() == ANSWER, "{result}");
    Ok(took)
}

async fn process(mut command: Command, rig: &Rig) -> Result<()> {
    let output = command.arg(TASK).envs(rig.env()).stdin(Stdio::null()).output().await?;
    ensure!(output.stdout.trim_ascii() == ANSWER.as_bytes(), "{output:?}");
    Ok(())
}
