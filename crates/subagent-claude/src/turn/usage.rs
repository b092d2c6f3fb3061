//! Counting each token once, and as early as it is known, so that a budget can stop a turn.

use std::collections::VecDeque;

use subagent_core::Usage;

use crate::wire::Tokens;

/// How many messages are remembered as counted. Only those of parallel subagents interleave.
const MAX_REMEMBERED: usize = 256;
/// Message ids are short; a longer one is remembered by its start.
const MAX_ID_BYTES: usize = 128;

/// Each method gives the tokens that have not been reported yet.
#[derive(Default)]
pub(super) struct Meter {
    /// The counts of the message that is being streamed.
    streaming: Tokens,
    counted: VecDeque<String>,
    /// What has been reported since the last result.
    reported: Usage,
}

impl Meter {
    /// A message begins to stream.
    pub(super) fn start(&mut self, id: &str, tokens: Tokens) -> Usage {
        self.remember(id);
        self.streaming = Tokens::default();
        self.update(tokens)
    }

    /// The streaming message has new totals. Those that are left out stay as they were.
    pub(super) fn update(&mut self, tokens: Tokens) -> Usage {
        let old = self.streaming;
        self.streaming = Tokens {
            input_tokens: tokens.input_tokens.max(old.input_tokens),
            cache_read_input_tokens: tokens
                .cache_read_input_tokens
                .max(old.cache_read_input_tokens),
            cache_creation_input_tokens: tokens
                .cache_creation_input_tokens
                .max(old.cache_creation_input_tokens),
            output_tokens: tokens.output_tokens.max(old.output_tokens),
            thinking_tokens: None,
            cost: None,
        };
        self.report(excess(usage(self.streaming), usage(old)))
    }

    /// A block of a message, each of which repeats its counts. A subagent's are never streamed.
    pub(super) fn unstreamed(&mut self, id: &str, tokens: Tokens) -> Usage {
        if self.remember(id) { self.report(usage(tokens)) } else { Usage::default() }
    }

    /// A result has the true totals for each model.
    pub(super) fn settle<'a>(&mut self, totals: impl Iterator<Item = &'a Tokens>) -> Usage {
        let mut total = Usage::default();
        for &tokens in totals {
            total += usage(tokens);
        }
        excess(total, std::mem::take(&mut self.reported))
    }

    fn report(&mut self, usage: Usage) -> Usage {
        self.reported += usage;
        usage
    }

    /// Says whether the message is new.
    fn remember(&mut self, id: &str) -> bool {
        let id = &id[..id.floor_char_boundary(MAX_ID_BYTES)];
        if self.counted.iter().any(|counted| counted == id) {
            return false;
        }
        self.counted.truncate(MAX_REMEMBERED - 1);
        self.counted.push_front(id.to_owned());
        true
    }
}

fn usage(tokens: Tokens) -> Usage {
    let inputs =
        [tokens.input_tokens, tokens.cache_read_input_tokens, tokens.cache_creation_input_tokens];
    let input = inputs.into_iter().flatten().fold(0, u64::saturating_add);
    let mut usage = Usage::new(input, tokens.output_tokens.unwrap_or(0));
    usage.cached_input_tokens = tokens.cache_read_input_tokens.unwrap_or(0);
    usage.reasoning_tokens = tokens.thinking_tokens.unwrap_or(0);
    usage.cost = tokens.cost.map(Into::into);
    usage
}

fn excess(mut total: Usage, known: Usage) -> Usage {
    total.input_tokens = total.input_tokens.saturating_sub(known.input_tokens);
    total.cached_input_tokens = total.cached_input_tokens.saturating_sub(known.cached_input_tokens);
    total.output_tokens = total.output_tokens.saturating_sub(known.output_tokens);
    total.reasoning_tokens = total.reasoning_tokens.saturating_sub(known.reasoning_tokens);
    total
}
