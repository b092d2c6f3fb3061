//! `thread/start` and `thread/resume`, with the two experimental fields that we use.
//!
//! The generated types hold only the stable protocol.

use codex_appserver_proto::ClientMethod;
use codex_appserver_proto::types::{Thread, ThreadResumeParams, ThreadStartParams};
use serde::{Deserialize, Serialize};
use subagent_core::Diagnostic;

use super::sandbox::Grant;
use crate::connection::Connection;
use crate::failure::Stage;

/// A thread as Codex has opened it.
pub(super) struct Opened {
    pub(super) thread: Thread,
    pub(super) cwd: String,
    pub(super) model: String,
    pub(super) grant: Grant,
    pub(super) profile: Profile,
}

/// The profile of permissions that a thread has.
#[derive(Default, Deserialize)]
#[serde(from = "Option<Named>")]
pub(super) enum Profile {
    /// This Codex does not say.
    #[default]
    Untold,
    /// It has none, as when requirements have replaced the one that was asked for.
    Unnamed,
    Named(String),
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

impl From<Option<Named>> for Profile {
    fn from(profile: Option<Named>) -> Self {
        profile.map_or(Self::Unnamed, |named| Self::Named(named.id))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a, M> {
    #[serde(flatten)]
    stable: &'a M,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    experimental_raw_events: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<R> {
    #[serde(flatten)]
    stable: R,
    #[serde(default)]
    active_permission_profile: Profile,
}

impl<M: ClientMethod> ClientMethod for Params<'_, M> {
    const METHOD: &'static str = M::METHOD;
    type Response = Reply<M::Response>;
}

/// Starts a thread with raw events, or without them on a Codex that refuses those.
pub(super) async fn start(
    codex: &mut Connection,
    stable: &ThreadStartParams,
) -> Result<Opened, Diagnostic> {
    let mut params = Params { stable, experimental_raw_events: codex.offers_raw_events() };
    let mut reply = codex.call(Stage::ThreadStart, &params).await;
    let is_about_them = |failure: &Diagnostic| {
        failure.operator_cause().is_some_and(|cause| cause.contains("experimental"))
    };
    if params.experimental_raw_events && reply.as_ref().is_err_and(is_about_them) {
        params.experimental_raw_events = false;
        reply = codex.call(Stage::ThreadStart, &params).await;
    }
    let Reply { stable: reply, active_permission_profile: profile } = reply?;
    let grant = Grant {
        policy: reply.sandbox,
        approvals: reply.approval_policy,
        reviewer: reply.approvals_reviewer,
    };
    Ok(Opened { thread: reply.thread, cwd: reply.cwd, model: reply.model, grant, profile })
}

/// Resumes a thread with the settings of `start`. Without them, it falls back to the user's.
pub(super) async fn resume(
    codex: &mut Connection,
    id: &str,
    start: &ThreadStartParams,
) -> Result<Opened, Diagnostic> {
    let (mut stable, start) = (ThreadResumeParams::new(id.to_owned()), start.clone());
    stable.approval_policy = start.approval_policy;
    stable.approvals_reviewer = start.approvals_reviewer;
    stable.sandbox = start.sandbox;
    stable.model = start.model;
    stable.config = start.config;
    let params = Params { stable: &stable, experimental_raw_events: false };
    let Reply { stable: reply, active_permission_profile: profile } =
        codex.call(Stage::ThreadStart, &params).await?;
    let grant = Grant {
        policy: reply.sandbox,
        approvals: reply.approval_policy,
        reviewer: reply.approvals_reviewer,
    };
    Ok(Opened { thread: reply.thread, cwd: reply.cwd, model: reply.model, grant, profile })
}
