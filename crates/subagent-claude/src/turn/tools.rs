//! The uses of tools, as events.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde_json::Value;
use subagent_core::child::shows_a_block;
use subagent_core::{Event, Notice, NoticeKind, Remedy, Status};

use super::{Action, Machine, approvals};
use crate::PermissionMode;
use crate::policy::{self, Tool};
use crate::wire::{Block, Content, ToolFate};

/// The most calls that are followed at once, and the most bytes that are kept of each.
const MAX_CALLS: usize = 1024;
const MAX_CALL_BYTES: usize = 8192;
/// The tool through which Claude Code takes a structured answer. It is no activity to show.
pub(super) const ANSWER_TOOL: &str = "StructuredOutput";
/// What Claude Code adds to a failed command's output where it has seen the sandbox stop it.
const VIOLATIONS: &str = "<sandbox_violations>";

/// How much of the end of a long output is looked at.
const SAVED_OUTPUT_BYTES: u64 = 1 << 20;

/// A tool that is running.
pub(super) struct Call {
    name: String,
    /// The file that it edits, or the start of the command that it runs.
    pub(super) subject: String,
    pub(super) is_declined: bool,
}

impl Machine {
    pub(super) fn tool_use(&mut self, id: String, name: String, input: &Value) {
        let is_withheld = self.mode.withholds(&name);
        let subject = match Tool::named(&name) {
            _ if name == ANSWER_TOOL => return,
            Tool::Shell => {
                let command = policy::text(input, "command");
                self.act(Action::Event(Event::command_started(id.clone(), command.to_owned())));
                &command[..command.floor_char_boundary(MAX_CALL_BYTES / 2)]
            }
            Tool::Editor => policy::edited_path(&name, input),
            Tool::Other => {
                self.act(Action::Event(Event::tool_call(
                    id.clone(),
                    name.clone(),
                    Status::Running,
                )));
                ""
            }
        };
        if self.turn.calls.len() < MAX_CALLS
            && id.len() + name.len() + subject.len() <= MAX_CALL_BYTES
        {
            let call = Call { name: name.clone(), subject: subject.to_owned(), is_declined: false };
            self.turn.calls.insert(id.clone(), call);
        }
        if is_withheld {
            self.denied(&name, Some(&id), approvals::BY_MODE);
        }
    }

    /// Notes the calls that the user's rules or hooks refused, of which nothing else tells.
    pub(super) fn tool_fates(&mut self, fates: Vec<ToolFate>) {
        let refused = fates.into_iter().filter(|fate| fate.refused_by.is_some());
        for id in refused.filter_map(|fate| fate.id) {
            if let Some(call) = self.turn.calls.get(&id).filter(|call| !call.is_declined) {
                self.denied(&call.name.clone(), Some(&id), approvals::BY_RULE);
            }
        }
    }

    /// A long output is only begun in its block, and is whole in the file `saved`.
    pub(super) fn tool_results(&mut self, blocks: Vec<Block>, saved: Option<&str>) {
        for block in blocks {
            let Block::ToolResult { tool_use_id: id, is_error, content } = block else { continue };
            let Some(call) = self.turn.calls.remove(&id) else { continue };
            let status = match is_error {
                Some(true) if call.is_declined => Status::Declined,
                Some(true) => Status::Failed,
                _ => Status::Completed,
            };
            let event = match Tool::named(&call.name) {
                Tool::Shell => {
                    let output = if let Some(Content::Text(text)) = &content { text } else { "" };
                    let end = saved.and_then(|path| end_of(path).ok()).unwrap_or_default();
                    if status != Status::Declined && self.mode == PermissionMode::WorkspaceWrite {
                        self.blame_sandbox(&format!("{output}\n{end}"), status == Status::Failed);
                    }
                    Event::command_finished(id, status, exit_code(status, output))
                        .with_detail(if end.is_empty() { output } else { &end })
                }
                Tool::Editor => Event::file_change(vec![call.subject], status),
                Tool::Other => Event::tool_call(id, call.name, status),
            };
            self.act(Action::Event(event));
        }
    }

    /// Only a command's output tells that the sandbox stopped it, or could not start.
    fn blame_sandbox(&mut self, output: &str, failed: bool) {
        let is_block = |line: &&str| {
            shows_a_block(line, failed, self.lacks_network) || failed && line.contains(VIOLATIONS)
        };
        if let Some(line) =
            output.lines().take(2).find(|line| failed && line.starts_with("bwrap: "))
        {
            let notice = Notice::new(NoticeKind::SandboxBroken, self.settings.mask(line));
            self.act(Action::Notice(notice.with_remedy(Remedy::RepairSandbox)));
        } else if let Some(line) = output.lines().find(is_block) {
            self.note_denial("sandboxed operation", approvals::BY_SANDBOX, line);
        }
    }
}

fn end_of(path: &str) -> io::Result<String> {
    let (mut file, mut end) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SAVED_OUTPUT_BYTES)))?;
    file.take(SAVED_OUTPUT_BYTES).read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

fn exit_code(status: Status, output: &str) -> Option<i32> {
    match status {
        Status::Completed => Some(0),
        _ => output.lines().next()?.strip_prefix("Exit code ")?.parse().ok(),
    }
}
