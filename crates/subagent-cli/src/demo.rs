//! `subagent demo`: everything is real but the model.

use std::path::Path;

use anyhow::{Context, ensure};
use fixture_responses::{Fixture, Reply};
use subagent_codex::{PermissionMode, Runtime};
use subagent_core::Workspace;
use subagent_host::{Order, Profile, Records, Retention};
use subagent_worktree::Store;

use crate::exit::Exit;
use crate::present::output::Format;
use crate::terminal::tell;
use crate::{run, settings};

const TASK: &str = "Read note.txt, and find out whether you can change it.";
const COMMAND: &str = "cat note.txt; if echo changed > note.txt; then echo 'write: allowed'; \
                       else echo 'write: blocked by the sandbox'; fi 2>/dev/null";

const CHECK_TASK: &str = "Make answer.txt hold six times seven.";
const CHECK: &str =
    "grep -qx 42 answer.txt || { echo \"wanted 42, found $(cat answer.txt)\"; exit 1; }";

pub(crate) async fn demo(check: bool, keep_in: Option<&Path>) -> Exit {
    let demo = if check { try_check_demo(keep_in).await } else { try_demo().await };
    demo.unwrap_or_else(Exit::after_telling)
}

/// A wrong edit, its repair, and the apply, all in a throwaway repository. With `keep_in`, the
/// repository is there and stays, and the run is recorded and not applied.
async fn try_check_demo(keep_in: Option<&Path>) -> anyhow::Result<Exit> {
    let folder = tempfile::tempdir()?;
    let project = std::path::absolute(keep_in.unwrap_or(&folder.path().join("project")))?;
    std::fs::create_dir(&project).with_context(|| format!("cannot make {}", project.display()))?;
    let mut init = std::process::Command::new("git");
    init.args(["init", "--quiet"]).current_dir(&project);
    ensure!(init.status()?.success(), "git init failed");
    let workspace = Workspace::open(project)?;

    let repair = Reply::from_fn(|request| {
        let output = request.user_texts().pop().and_then(|told| told.lines().last());
        tell(format_args!(
            "the check has failed, and the agent is told: {}",
            output.unwrap_or_default()
        ));
        Reply::shell_call("echo 42 > answer.txt")
    });
    let wrong = Reply::shell_call("echo 41 > answer.txt");
    let model =
        Fixture::start([wrong, Reply::answer("Done."), repair, Reply::answer("It holds 42 now.")])
            .await?;
    let home = model.codex_home()?;
    let mut order = Order::new(CHECK_TASK, workspace.clone());
    order.overrides.env = home.env().into_iter().collect();
    order.overrides.codex.permission_mode = Some(PermissionMode::WorkspaceWrite);
    order.options.check = Some(CHECK.to_owned());
    order.worktree = true;
    tell("this is real Codex, a real copy and a real check; only the model is scripted");
    if keep_in.is_some() {
        tell(format_args!("task: {}", order.task));
        let host = settings::host(Profile::parse("", None)?, false);
        return run::in_foreground(host, order, Format::Answer, None, None).await;
    }
    order.apply = true;
    let exit = carry_out(order, folder.path()).await?;
    if exit == Exit::Completed {
        let answer = std::fs::read_to_string(workspace.path().join("answer.txt"))?;
        tell(format_args!(
            "answer.txt in the checkout holds {}; the demo's folder is now removed",
            answer.trim()
        ));
    }
    Ok(exit)
}

async fn try_demo() -> anyhow::Result<Exit> {
    let folder = tempfile::tempdir()?;
    // The script never sees this number, so it can only reach the answer through the sandbox.
    let note = format!("today's number is {}", fastrand::u32(100_000..1_000_000));
    std::fs::write(folder.path().join("note.txt"), format!("{note}\n"))?;

    let model = Fixture::start([Reply::shell_call(COMMAND), Reply::from_fn(report)]).await?;
    let home = model.codex_home()?;
    let mut order = Order::new(TASK, Workspace::open(folder.path())?);
    order.overrides.env = home.env().into_iter().collect();
    tell(format_args!(
        "this is real Codex {} and its real sandbox; only the model is scripted, on this machine",
        Runtime::VERSION
    ));
    let exit = carry_out(order, folder.path()).await?;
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

/// Runs `order` on the default Codex, and stores nothing outside `folder`.
async fn carry_out(mut order: Order, folder: &Path) -> anyhow::Result<Exit> {
    tell(format_args!("task: {}", order.task));
    let records = Records::new(Store::at(folder.join("store"))?, Retention::default());
    let host = settings::host(Profile::parse("", None)?, false).with_records(records);
    order.record = false;
    run::in_foreground(host, order, Format::Answer, None, None).await
}

fn report(request: &fixture_responses::Request) -> Reply {
    let result = request.tool_outputs().concat();
    let output = result.split_once("Output:\n").map_or(result.as_str(), |(_, output)| output);
    Reply::answer(format!("I ran a command in the sandbox, and it printed:\n\n{output}"))
}
