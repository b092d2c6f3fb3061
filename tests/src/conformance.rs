//! The conformance suite for real agents on the fixture.

use fixture_responses::{Reply, Request};
use subagent_core::conformance::{self, Cue};
use subagent_core::{Provider, Workspace};

use crate::processes::working_in;
use crate::real::Rig;

/// A model that does what the suite's task says.
pub fn obey(request: &Request) -> Reply {
    match Cue::find(&request.user_texts().concat()).unwrap() {
        Cue::Answer(text) => Reply::answer(text),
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
