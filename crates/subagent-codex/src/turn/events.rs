//! Codex's items and plans as provider-neutral events.

use codex_appserver_proto::types::{FileUpdateChange, PatchChangeKind, ThreadItem, TurnPlanStep};
use subagent_core::{Event, PlanStep, Status};

/// The event for an item that has started or, if `finished`, ended.
pub(super) fn of_item(item: ThreadItem, finished: bool) -> Option<Event> {
    let tool_call = |id, name, tag| {
        let status = if finished { status(tag) } else { Status::Running };
        Event::tool_call(id, name, status)
    };
    Some(match item {
        ThreadItem::CommandExecution(command) if finished => {
            Event::command_finished(command.id, status(command.status.tag()), command.exit_code)
                .with_detail(command.aggregated_output.unwrap_or_default())
        }
        ThreadItem::CommandExecution(command) => {
            Event::command_started(command.id, command.command)
        }
        ThreadItem::FileChange(change) if finished => {
            Event::file_change(paths(&change.changes), status(change.status.tag()))
        }
        ThreadItem::McpToolCall(call) => {
            tool_call(call.id, format!("{}/{}", call.server, call.tool), call.status.tag())
        }
        ThreadItem::DynamicToolCall(call) => tool_call(call.id, call.tool, call.status.tag()),
        ThreadItem::CollabAgentToolCall(call) => {
            tool_call(call.id, call.tool.tag().unwrap_or("subagent").to_owned(), call.status.tag())
        }
        ThreadItem::WebSearch(search) => {
            tool_call(search.id, "webSearch".to_owned(), Some("completed"))
        }
        ThreadItem::ContextCompaction(_) if finished => Event::compacted(),
        _ => return None,
    })
}

pub(super) fn of_plan(steps: Vec<TurnPlanStep>) -> Event {
    let step = |step: TurnPlanStep| PlanStep::new(step.step, status(step.status.tag()));
    Event::plan(steps.into_iter().map(step).collect())
}

/// Every path that `changes` touch, the targets of moves included.
pub(super) fn paths(changes: &[FileUpdateChange]) -> Vec<String> {
    let touched = changes.iter().flat_map(|change| match &change.kind {
        PatchChangeKind::Update(update) => [Some(&change.path), update.move_path.as_ref()],
        _ => [Some(&change.path), None],
    });
    touched.flatten().cloned().collect()
}

/// Each kind of item has a status type of its own, and they all use the same words.
fn status(tag: Option<&str>) -> Status {
    match tag {
        Some("pending") => Status::Pending,
        Some("inProgress") => Status::Running,
        Some("completed") => Status::Completed,
        Some("declined") => Status::Declined,
        _ => Status::Failed,
    }
}
