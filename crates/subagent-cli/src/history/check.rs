//! `subagent check`: a run's check once more, on today's checkout.

use serde_json::json;
use subagent_core::{Notice, StoredResult, Workspace};
use subagent_host::{CheckRound, HostError, Options, Recheck};
use subagent_worktree::ErrorKind;

use crate::args::RecheckArgs;
use crate::exit::Exit;
use crate::present::ending::{list, pass_in_words};
use crate::signals::Signals;
use crate::terminal::{explain_failure, explain_notice, tell};
use crate::{describe, recovery, settings};

pub(crate) async fn check(args: RecheckArgs) -> anyhow::Result<Exit> {
    let host = args.run.host()?;
    let job = args.run.job_in(&host)?;
    let options = args.commands.added_to(Options::default());

    let (workspace, here) =
        (Workspace::open(&job.summary().workspace)?, args.run.place.workspace()?);
    if let Some(own) = workspace.checkout().filter(|own| here.checkout() != Some(own)) {
        // In another worktree of the repository, a verdict would be taken for one on that.
        let is_a_sibling = match job.edits().await? {
            Some(changes) => changes.for_workspace(&here).await.is_ok(),
            None => false,
        };
        anyhow::ensure!(
            !is_a_sibling && !args.run.place.is_named(),
            "a run is checked only in its own checkout, {}",
            own.display()
        );
    }

    let cancel = Signals::listen()?.first;
    recovery::finish_applies(&workspace, &cancel).await;
    let is_applied = job.edits().await?.is_some_and(|changes| changes.is_applied());
    let recheck = match host.check(&job, options, &cancel).await {
        Ok(recheck) => recheck,
        Err(_) if cancel.is_cancelled() => return Ok(Exit::Cancelled),
        Err(HostError::Checkout(error)) if is_applied && error.kind() == ErrorKind::Conflict => {
            return Ok(Exit::after_telling(
                "no check was run: these edits were applied, and their lines have changed since; \
                 run the command in your checkout",
            ));
        }
        Err(error @ HostError::Checkout(_)) => return Ok(Exit::after_telling(error)),
        Err(refusal) => return Err(settings::in_terms_of_flags(refusal)),
    };
    let Recheck { verdict, round, put_back, notices, .. } = recheck;
    let failed = verdict.err().map(|failure| StoredResult::for_operator(&failure.into()));
    match failed.as_ref().and_then(explain_failure) {
        Some(explanation) => tell(explanation),
        None => tell(format_args!(
            "{}, in {} with the edits merged in",
            round.as_ref().map_or("the check passed", pass_in_words),
            workspace.path().display()
        )),
    }
    round.iter().filter_map(CheckRound::caveat).for_each(tell);
    notices.iter().map(explain_notice).for_each(tell);
    if !put_back.is_empty() {
        let files = list(put_back.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "warning: your checkout has lost edits that were applied, and the check has run with \
             them put back:{files}"
        ));
    }
    let exit = if failed.is_some() { Exit::Failed } else { Exit::Completed };
    if !args.json {
        return Ok(exit);
    }
    let failure = failed.and_then(|result| result.for_parent().failure);
    let put_back: Vec<_> = put_back.iter().map(|path| path.to_string_lossy()).collect();
    let report = json!({
        "passed": failure.is_none(), "failure": failure, "check": round, "putBack": put_back,
        "notices": notices.iter().map(Notice::kind).collect::<Vec<_>>(),
    });
    Ok(exit.or(describe::print(format!("{report}\n").as_bytes())))
}
