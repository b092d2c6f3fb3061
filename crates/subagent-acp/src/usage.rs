//! The tokens of a turn, from the agents of which it is known what their figures count.
//!
//! Others put the last call of the model, or the whole session, under the same key.

use serde_json::Value;
use subagent_core::Usage;

/// The usage in the `result` of a prompt, if the agent of that name counts the turn there.
pub(crate) fn of_a_turn(program: &str, result: &Value) -> Option<Usage> {
    if program != "gemini-cli" {
        return None;
    }
    let count = |key: &str| result["usage"][key].as_u64();
    let reasoning = count("thoughtTokens").unwrap_or(0);
    let mut usage =
        Usage::new(count("inputTokens")?, count("outputTokens")?.saturating_add(reasoning));
    usage.cached_input_tokens = count("cachedReadTokens").unwrap_or(0);
    usage.reasoning_tokens = reasoning;
    Some(usage)
}
