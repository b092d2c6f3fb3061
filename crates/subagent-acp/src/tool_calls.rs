//! Tool calls as provider-neutral events. An update holds only what has changed.

use std::collections::VecDeque;

use agent_client_protocol::v1::schema::{
    ContentBlock, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use subagent_core::{Event, Status};

/// How many unfinished calls are remembered. The end of an older one has no name.
const MAX_OPEN: usize = 32;
/// How much of the end of a call's output is remembered, which is what an event holds.
const MAX_OUTPUT_BYTES: usize = 4096;

#[derive(Default)]
pub(crate) struct ToolCalls(VecDeque<(ToolCallId, Call)>);

#[derive(Default)]
struct Call {
    kind: ToolKind,
    title: String,
    paths: Vec<String>,
    /// Its latest text, which for a command is its output.
    output: String,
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

        if let Some(text) = fields.content.into_iter().flatten().filter_map(text_of).next_back() {
            call.output = text
                [text.ceil_char_boundary(text.len().saturating_sub(MAX_OUTPUT_BYTES))..]
                .to_owned();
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

    pub(crate) fn complete(&self, update: &mut ToolCallUpdate) {
        if let Some((_, call)) = self.0.iter().find(|(id, _)| *id == update.tool_call_id) {
            update.fields.kind.get_or_insert(call.kind);
            update.fields.title.get_or_insert_with(|| call.title.clone());
        }
    }
}

fn text_of(content: ToolCallContent) -> Option<String> {
    let ToolCallContent::Content(content) = content else { return None };
    let ContentBlock::Text(block) = content.content else { return None };
    Some(block.text)
}

impl Call {
    fn event(&self, id: &ToolCallId, status: Status) -> Option<Event> {
        let (id, title) = (id.to_string(), self.title.clone());
        Some(match (self.kind, status) {
            (ToolKind::Execute, Status::Running) => Event::command_started(id, title),
            (ToolKind::Execute, _) => {
                Event::command_finished(id, status, None).with_detail(&self.output)
            }
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, Status::Running) => return None,
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, _) => {
                Event::file_change(self.paths.clone(), status)
            }
            _ => Event::tool_call(id, title, status),
        })
    }
}
