//! The ids of messages and conversations.

use subagent_core::ConversationId;

/// Tells our conversations from another provider's, and this format from a later one.
const PREFIX: &str = "claude1-";

/// A random UUID. Claude Code drops a message whose id it has seen before.
pub(crate) fn uuid() -> String {
    // The keys of a `RandomState` come from the system, and differ for each one.
    let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

pub(crate) fn conversation(session: &str) -> ConversationId {
    ConversationId::new(format!("{PREFIX}{session}"))
}

/// Claude Code's id in one of ours. Anything but a UUID it would take for a name or a path.
pub(crate) fn session(conversation: &ConversationId) -> Option<&str> {
    let id = conversation.as_str().strip_prefix(PREFIX)?;
    let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_uuid.then_some(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_ids_can_be_resumed() {
        let id = uuid();
        assert_ne!(id, uuid());
        assert_eq!(session(&conversation(&id)), Some(&*id));
        for other in [&id, "claude1-", "claude1-../x.jsonl", &format!("claude2-{id}")] {
            assert_eq!(session(&ConversationId::new(other)), None);
        }
    }
}
