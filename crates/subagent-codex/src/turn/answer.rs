//! Which message is the answer.

use codex_appserver_proto::types::{AgentMessageThreadItem, MessagePhase, ThreadItem};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    NoPhase,
    Final,
}

/// The last `final_answer`, else the last message without a phase. No other phase ever counts.
#[derive(Debug, Default)]
pub(super) struct AnswerChoice(Option<Rank>);

impl AnswerChoice {
    /// The text of `message`, if that is the best answer so far.
    pub(super) fn offer(&mut self, message: AgentMessageThreadItem) -> Option<String> {
        let rank = rank(&message).filter(|&rank| Some(rank) >= self.0)?;
        self.0 = Some(rank);
        Some(message.text)
    }

    /// The items of `turn/completed` are a summary, and count only if they hold something better.
    pub(super) fn offer_summary(&mut self, items: Vec<ThreadItem>) -> Option<String> {
        let streamed = self.0;
        items.into_iter().fold(None, |best, item| match item {
            ThreadItem::AgentMessage(message) if rank(&message) > streamed => {
                self.offer(message).or(best)
            }
            _ => best,
        })
    }
}

fn rank(message: &AgentMessageThreadItem) -> Option<Rank> {
    match message.phase {
        None => Some(Rank::NoPhase),
        Some(MessagePhase::FinalAnswer) => Some(Rank::Final),
        Some(_) => None,
    }
}
