//! `subagent doctor`: everything that a run needs, checked without a model.

use std::fmt::Display;
use std::io::Write;

use subagent_core::CancellationToken;
use subagent_host::{Check, Footprint, Profile, Verdict};

use crate::args::DoctorArgs;
use crate::exit::Exit;
use crate::terminal::{next_step, plain};
use crate::{history, lookup, mcp, recovery, settings};

pub(crate) async fn doctor(args: DoctorArgs) -> anyhow::Result<Exit> {
    let workspace = args.place.workspace()?;
    recovery::finish_applies(&workspace, &CancellationToken::new()).await;
    let overrides = settings::overrides(&args.agent)?;
    let profile = match Profile::load(args.place.config.as_deref()) {
        Ok(profile) => profile,
        Err(error) => {
            row(Verdict::Failure, "profile", error, "correct it; see `subagent schema`");
            return Ok(Exit::Failed);
        }
    };
    match profile.path() {
        Some(path) => row(Verdict::Ok, "profile", path.display(), ""),
        None => row(Verdict::Ok, "profile", "none, so the defaults apply", ""),
    }
    if let Err(error) = mcp::server(settings::host(profile.clone(), false), workspace.clone()) {
        row(Verdict::Warning, "MCP tools", error, "this matters only to `subagent mcp`");
    }
    if let Ok(records) = lookup::records() {
        let Footprint { runs, bytes, edit_bytes, .. } = records.footprint();
        let (size, edits) = (history::size_in_words(bytes), history::size_in_words(edit_bytes));
        row(
            Verdict::Ok,
            "records",
            format_args!("{runs} runs take {size}, and edits and copies {edits}"),
            "",
        );
    }
    let Check { subject, verdict, found, advice, .. } =
        settings::host(profile.clone(), false).checkup(&workspace).await;
    row(verdict, subject, found, &advice);

    let named = args.agent.provider.iter().map(|name| profile.agent(Some(name)));
    let mut agents = named.collect::<Result<Vec<_>, _>>()?;
    if agents.is_empty() {
        agents.extend(profile.agents());
    }
    let agents = agents.iter().map(|agent| agent.with_overrides(overrides.clone()));
    let mut exit = Exit::Completed;
    for agent in agents.collect::<Result<Vec<_>, _>>()? {
        print(format_args!("\nprovider {}", agent.name()));
        for Check { subject, verdict, found, advice, remedy, .. } in
            agent.checkup(&workspace).await?
        {
            row(verdict, subject, found, &remedy.as_ref().map(next_step).unwrap_or(advice));
            if verdict == Verdict::Failure {
                exit.mark_failed();
            }
        }
    }
    Ok(exit)
}

fn row(verdict: Verdict, subject: &str, found: impl Display, advice: &str) {
    match verdict {
        Verdict::Ok => print(format_args!("ok    {subject:<13} {found}")),
        Verdict::Warning => print(format_args!("warn  {subject:<13} {found}\n{:19} {advice}", "")),
        Verdict::Failure => {
            print(format_args!("FAIL  {subject:<13} {found}\n{:19} fix: {advice}", ""));
        }
    }
}

/// Prints one line. A reader that left early, like `head`, is no reason to stop.
fn print(line: impl Display) {
    _ = writeln!(std::io::stdout(), "{}", plain(&line.to_string()));
}
