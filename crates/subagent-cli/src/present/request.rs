//! A request for approval, shown so that none of it can hide.

use subagent_core::{Approval, ApprovalKind};

use crate::terminal::spelt_out;

pub(crate) fn in_words(approval: &Approval) -> String {
    let wish = match approval.kind {
        ApprovalKind::Command => "run this command",
        ApprovalKind::FileChange => "change these files",
        ApprovalKind::Tool => "call a tool",
        _ => "have these permissions",
    };
    let quote = |text: &str| spelt_out(text).replace('\n', "\n  | ");
    let mut text = format!("The agent asks to {wish}:\n  | {}\n", quote(&approval.subject));
    if let Some(diff) = &approval.diff {
        text += &format!("  like this:\n  | {}\n", quote(diff.trim_end()));
    }
    for (label, value) in [("in", &approval.directory), ("its reason", &approval.reason)] {
        if let Some(value) = value {
            text += &format!("  {label}: {}\n", spelt_out(value).replace('\n', " "));
        }
    }
    text
}
