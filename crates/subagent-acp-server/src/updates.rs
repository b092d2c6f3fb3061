//! A job's activity in the protocol's own terms, for a client that knows nothing of us.
//!
//! Only the agent's own text is ever a message, and the last message is the answer. All that we have
//! to say is a notice or, for a client that takes none, a thought.

use agent_client_protocol::v1::schema::{
    ContentChunk, MessageId, Notice, NoticeSeverity, PermissionOption, PermissionOptionKind, Plan,
    PlanEntry, PlanEntryPriority, PlanEntryStatus, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SessionId, SessionUpdate, ToolCall,
    ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use serde_json::json;
use subagent_core::{Approval, ApprovalKind, Decision, Event, PlanStep, Status, StopReason};
use subagent_host::{Ending, Summary};

use crate::client::Client;
use crate::errors::{explanation, of_ending};

const ALLOW: &str = "allow";

pub(crate) struct Updates<'a> {
    client: &'a Client,
    session: &'a SessionId,
    /// Tells the ids of this prompt's calls from those of any other.
    prompt: i64,
    /// The id and the text of the latest message, and whether more may be added to it.
    message: i64,
    said: String,
    is_saying: bool,
}

impl<'a> Updates<'a> {
    pub(crate) fn new(client: &'a Client, session: &'a SessionId) -> Self {
        Self {
            client,
            session,
            prompt: client.next_id(),
            message: 0,
            said: String::new(),
            is_saying: false,
        }
    }

    pub(crate) async fn event(&mut self, attempt: Option<usize>, event: &Event) {
        let whose = attempt.map(|attempt| format!("attempt {attempt}: ")).unwrap_or_default();
        let id = |own: &str| format!("{}-{}-{own}", self.prompt, attempt.unwrap_or(0));
        let call = |own: &str, title: &str, kind, status| {
            ToolCall::new(id(own), format!("{whose}{title}")).kind(kind).status(call_status(status))
        };
        let update = match event {
            // Of several attempts, only the chosen one's answer is a message.
            Event::MessageDelta { text, .. } if attempt.is_none() => return self.say(text).await,
            Event::MessageEnded { .. } => return self.is_saying = false,
            Event::Retry { message, .. } | Event::Warning { message, .. } => {
                return self.notice(NoticeSeverity::Warning, &format!("{whose}{message}")).await;
            }
            Event::CommandStarted { id, command, .. } => {
                let call = call(id, command, ToolKind::Execute, Status::Running);
                SessionUpdate::ToolCall(call.raw_input(json!({"command": command})))
            }
            Event::CommandFinished { id: own, status, output, .. } => {
                ended(id(own), *status, output.clone())
            }
            Event::FileChange { paths, status, .. } => {
                let own = format!("edit-{}", self.client.next_id());
                let call =
                    call(&own, &format!("Edit {}", paths.join(", ")), ToolKind::Edit, *status);
                SessionUpdate::ToolCall(
                    call.locations(paths.iter().map(ToolCallLocation::new).collect()),
                )
            }
            Event::ToolCall { id, name, status: Status::Running, .. } => {
                SessionUpdate::ToolCall(call(id, name, ToolKind::Other, Status::Running))
            }
            Event::ToolCall { id: own, status, .. } => ended(id(own), *status, None),
            Event::CheckStarted { round, .. } => {
                let title = format!("Check, round {round}");
                SessionUpdate::ToolCall(call(
                    &format!("check-{round}"),
                    &title,
                    ToolKind::Other,
                    Status::Running,
                ))
            }
            Event::CheckFinished { round, passed, .. } => ended(
                id(&format!("check-{round}")),
                if *passed { Status::Completed } else { Status::Failed },
                None,
            ),
            Event::Plan { steps, .. } => {
                SessionUpdate::Plan(Plan::new(steps.iter().map(entry).collect()))
            }
            _ => return,
        };
        self.is_saying &= !matches!(update, SessionUpdate::ToolCall(_));
        self.client.update(self.session, update).await;
    }

    async fn say(&mut self, text: &str) {
        if !self.is_saying {
            self.message = self.client.next_id();
            self.said.clear();
            self.is_saying = true;
        }
        self.said += text;
        let chunk = ContentChunk::new(text.into())
            .message_id(MessageId::new(format!("message-{}", self.message)));
        self.client.update(self.session, SessionUpdate::AgentMessageChunk(chunk)).await;
    }

    async fn notice(&self, severity: NoticeSeverity, text: &str) {
        let update = if self.client.takes_notices() {
            SessionUpdate::Notice(Notice::new(severity, text))
        } else {
            SessionUpdate::AgentThoughtChunk(ContentChunk::new(
                format!("subagent: {text}\n").into(),
            ))
        };
        self.client.update(self.session, update).await;
    }

    /// Sees to it that the last message is the answer, which can differ from what was streamed, and tells
    /// of the notices and the edits.
    pub(crate) async fn conclude(&mut self, ending: &Ending) {
        let Ending { result, edits, run, .. } = ending;
        let answer = result.text();
        if result.stop_reason == StopReason::Completed && answer != self.said {
            let rest = answer.strip_prefix(&self.said).filter(|_| self.is_saying);
            self.is_saying = rest.is_some();
            self.say(rest.unwrap_or(&answer)).await;
        }
        for notice in &result.notice_details {
            let text = format!("notice ({}): {}", notice.kind(), notice.operator_detail());
            self.notice(NoticeSeverity::Warning, &text).await;
        }
        for caveat in ending.caveats() {
            self.notice(NoticeSeverity::Warning, &caveat.to_string()).await;
        }
        if let Some(edits) = edits.as_ref().filter(|edits| !edits.changes.files.is_empty()) {
            let name = run.map_or(edits.id.clone(), |run| run.to_string());
            let text = if edits.changes.applied {
                format!("the edits are applied; `subagent undo {name}` takes them back")
            } else {
                format!(
                    "the edits are not applied; `subagent diff {name}` shows them, and `subagent apply {name}` does"
                )
            };
            self.notice(NoticeSeverity::Info, &text).await;
        }
    }

    /// Tells of an earlier prompt's `ending`, for which there is no reply that could hold a failure.
    pub(crate) async fn replay(&mut self, ending: &Ending) {
        self.conclude(ending).await;
        let why = match of_ending(ending) {
            Some(error) => error.message,
            None if ending.result.stop_reason == StopReason::Completed => return,
            None => {
                explanation(&ending.result).unwrap_or_else(|| "the run was cancelled".to_owned())
            }
        };
        self.notice(NoticeSeverity::Error, &why).await;
    }

    /// Tells of an earlier prompt that cannot be replayed yet.
    pub(crate) async fn tell_of_running(&self, Summary { run, title, .. }: &Summary) {
        let text =
            format!("run {run} is not over ({title}); cancel it, or load this session later");
        self.notice(NoticeSeverity::Warning, &text).await;
    }
}

/// Puts `approval` to the client. Whatever is not its choice to allow denies.
pub(crate) async fn ask_permission(
    client: Client,
    session: SessionId,
    approval: Approval,
) -> Decision {
    let id = format!("approval-{}", client.next_id());
    let (kind, input) = match approval.kind {
        ApprovalKind::Command => (
            ToolKind::Execute,
            Some(json!({"command": approval.subject, "cwd": approval.directory})),
        ),
        ApprovalKind::FileChange => (ToolKind::Edit, None),
        _ => (ToolKind::Other, None),
    };
    let details = approval.reason.iter().chain(&approval.diff).map(|text| text.clone().into());
    let fields =
        ToolCallUpdateFields::new().kind(kind).title(approval.subject.clone()).raw_input(input);
    let call = ToolCallUpdate::new(id.clone(), fields.content(details.collect::<Vec<_>>()));
    let options = vec![
        PermissionOption::new(ALLOW, "Allow", PermissionOptionKind::AllowOnce),
        PermissionOption::new("deny", "Deny", PermissionOptionKind::RejectOnce),
    ];
    let request = RequestPermissionRequest::new(session.clone(), call, options);
    let request = request.meta(json!({"subagent": approval}).as_object().cloned());

    let reply = client.ask("session/request_permission", request).await;
    let reply =
        reply.and_then(|reply| serde_json::from_value::<RequestPermissionResponse>(reply).ok());
    let is_allowed = reply.is_some_and(|reply| {
        matches!(reply.outcome, RequestPermissionOutcome::Selected(chosen) if &*chosen.option_id.0 == ALLOW)
    });
    let (decision, status) = if is_allowed {
        (Decision::Allow, Status::Completed)
    } else {
        (Decision::Deny, Status::Declined)
    };
    client.update(&session, ended(id, status, None)).await;
    decision
}

fn ended(id: String, status: Status, output: Option<String>) -> SessionUpdate {
    let fields = ToolCallUpdateFields::new().status(call_status(status));
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(
        id,
        fields.content(output.map(|text| vec![text.into()])),
    ))
}

fn call_status(status: Status) -> ToolCallStatus {
    match status {
        Status::Pending => ToolCallStatus::Pending,
        Status::Running => ToolCallStatus::InProgress,
        Status::Completed => ToolCallStatus::Completed,
        _ => ToolCallStatus::Failed,
    }
}

fn entry(step: &PlanStep) -> PlanEntry {
    let status = match step.status {
        Status::Running => PlanEntryStatus::InProgress,
        Status::Completed => PlanEntryStatus::Completed,
        _ => PlanEntryStatus::Pending,
    };
    PlanEntry::new(&step.text, PlanEntryPriority::Medium, status)
}
