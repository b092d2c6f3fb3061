//! `subagent demo`: everything is real but the model.

use anyhow::ensure;
use fixture_responses::{Fixture, Reply};
use subagent_codex::Runtime;
use subagent_core::{Request, Workspace};
use subagent_host::{Delegation, Profile};

use crate::exit::Exit;
use crate::run::{self, Screen};
use crate::settings;
use crate::signals::Signals;
use crate::terminal::tell;

const TASK: &str = "Read note.txt, and find out whether you can change it.";
const COMMAND: &str = "cat note.txt; if echo changed > note.txt; then echo 'write: allowed'; \
                       else echo 'write: blocked by the sandbox'; fi 2>/dev/null";

pub(crate) async fn demo() -> Exit {
    try_demo().await.unwrap_or_else(Exit::after_telling)
}

async fn try_demo() -> anyhow::Result<Exit> {
    let signals = Signals::listen()?;
    let folder = tempfile::tempdir()?;
    // The script never sees this number, so it can only reach the answer through the sandbox.
    let note = format!("today's number is {}", fastrand::u32(100_000..1_000_000));
    std::fs::write(folder.path().join("note.txt"), format!("{note}\n"))?;

    let model = Fixture::start([Reply::shell_call(COMMAND), Reply::from_fn(report)]).await?;
    let home = model.codex_home()?;
    let mut overrides = settings::terminal_overrides(false);
    overrides.env = home.env().into_iter().collect();
    let codex = Profile::parse("", None)?.agent(None)?.with_overrides(overrides)?.provider()?;
    tell(format_args!(
        "this is real Codex {} and its real sandbox; only the model is scripted, on this machine",
        Runtime::VERSION
    ));
    tell(format_args!("task: {TASK}"));

    let request = Request::new(TASK, Workspace::open(folder.path())?);
    let delegation = Delegation::new(codex, request.with_cancel(signals.first.clone()));
    let delegation = delegation.with_force_kill(signals.second.clone());
    let exit = run::run_and_report(delegation, Screen::default(), &signals).await?;
    if exit == Exit::Completed {
        let requests = model.finish().await?;
        let mut outputs = requests.iter().flat_map(fixture_responses::Request::tool_outputs);
        ensure!(
            outputs.any(|output| output.contains(&note)),
            "Codex's sandbox could not run the command on this machine"
        );
    }
    Ok(exit)
}

fn report(request: &fixture_responses::Request) -> Reply {
    let result = request.tool_outputs().concat();
    let output = result.split_once("Output:\n").map_or(result.as_str(), |(_, output)| output);
    Reply::answer(format!("I ran a command in the sandbox, and it printed:\n\n{output}"))
}
