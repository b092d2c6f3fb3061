//! Tool calls as provider-neutral events. An update holds only what has changed.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind};
use subagent_core::{Event, Status};

/// How many unfinished calls are remembered. The end of an older one has no name.
const MAX_OPEN: usize = 32;

#[derive(Default)]
pub(crate) struct ToolCalls(VecDeque<(ToolCallId, Call)>);

#[derive(Default)]
struct Call {
    kind: ToolKind,
    title: String,
    paths: Vec<String>,
    started: bool,
}

impl ToolCalls {
    /// A call counts as started once it leaves `pending`. Before that, its input may be incomplete.
    pub(crate) fn read(&mut self, update: ToolCallUpdate) -> impl Iterator<Item = Event> + use<> {
        let (id, fields) = (update.tool_call_id, update.fields);
        let known = self.0.iter().position(|(open, _)| *open == id);
        let known = known.and_then(|index| self.0.remove(index));
        let mut call = known.map(|(_, call)| call).unwrap_or_default();
        call.kind = fields.kind.unwrap_or(call.kind);
        call.title = fields.title.unwrap_or(call.title);
        if let Some(locations) = fields.locations.filter(|locations| !locations.is_empty()) {
            call.paths = locations.iter().map(|place| place.path.display().to_string()).collect();
        }

        let starts = !call.started && fields.status.is_some_and(|s| s != ToolCallStatus::Pending);
        call.started |= starts;
        let start = starts.then(|| call.event(&id, Status::Running)).flatten();
        let end = match fields.status {
            Some(ToolCallStatus::Completed) => call.event(&id, Status::Completed),
            Some(ToolCallStatus::Failed) => call.event(&id, Status::Failed),
            _ => {
                self.0.truncate(MAX_OPEN - 1);
                self.0.push_front((id, call));
                None
            }
        };
        start.into_iter().chain(end)
    }
}

impl Call {
    fn event(&self, id: &ToolCallId, status: Status) -> Option<Event> {
        let (id, title) = (id.to_string(), self.title.clone());
        Some(match (self.kind, status) {
            (ToolKind::Execute, Status::Running) => Event::command_started(id, title),
            (ToolKind::Execute, _) => Event::command_finished(id, status, None),
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, Status::Running) => return None,
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, _) => {
                Event::file_change(self.paths.clone(), status)
            }
            _ => Event::tool_call(id, title, status),
        })
    }
}
