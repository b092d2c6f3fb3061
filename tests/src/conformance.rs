//! The conformance suite for real agents on the fixture.

use fixture_responses::{Reply, Request};
use subagent_core::conformance::{self, Cue};
use subagent_core::{Provider, Workspace};

use crate::processes::working_in;
use crate::real::Rig;

/// A model that does what the suite's task says.
pub fn obey(request: &Request) -> Reply {
    match Cue::find(&request.user_texts().concat()).unwrap() {
        Cue::Run(_) | Cue::Ask(_) if !request.tool_outputs().is_empty() => Reply::answer("Done."),
        Cue::Run(command) => Reply::shell_call(command),
        Cue::Ask(command) => Reply::escalated_shell_call(command),
        Cue::Answer(text) | Cue::Json(text) => Reply::answer(text).usage(5, 0, 2, 0),
        Cue::Fail(text) => Reply::http_error(400, text),
        Cue::Hang => Reply::hold(),
        other => panic!("no reply for {other:?}"),
    }
}

pub async fn check(provider: &dyn Provider, rig: &Rig) {
    let workspace = Workspace::open(rig.workspace()).unwrap();
    let is_gone = || working_in(workspace.path()).is_empty();
    if let Err(violations) = conformance::check(provider, &workspace, &is_gone).await {
        panic!("{violations}");
    }
}

pub async fn check_capabilities(provider: &dyn Provider, rig: &Rig) {
    let workspace = Workspace::open(rig.workspace()).unwrap();
    let is_gone = || working_in(workspace.path()).is_empty();
    let requests =
        || rig.model.requests().iter().map(|request| request.body().to_string()).collect();
    if let Err(violations) =
        conformance::check_capabilities(provider, &workspace, &is_gone, &requests).await
    {
        panic!("{violations}");
    }
}
