//! Taking secrets out of what is stored, and putting them back where the exact text is needed.
//!
//! A stored text has `[masked]` in the place of each secret, and is fit to show as it is. Beside it,
//! a [`Mask`] says where that is and which variable the secret came from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::secrets::Secrets;

pub(super) const MASK: &str = "[masked]";

/// The keys whose values are our own labels, names and limits. A short secret could be found in
/// them, and they would then no longer parse.
const OUR_KEYS: [&str; 29] = [
    "approvalTimeout",
    "approvals",
    "category",
    "change",
    "checkTimeout",
    "class",
    "conversation",
    "copy",
    "hold",
    "id",
    "idleTimeout",
    "kind",
    "location",
    "mcpStartupTimeout",
    "notices",
    "permissionMode",
    "profile",
    "provider",
    "reason",
    "resume",
    "sandbox",
    "startupTimeout",
    "status",
    "stopReason",
    "timeout",
    "tool",
    "type",
    "verdict",
    "writing",
];

/// One secret that was taken out of a JSON value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Mask {
    /// The JSON pointer of its text.
    pub(super) pointer: String,
    /// Where `[masked]` begins in that text, in bytes.
    offset: usize,
    pub(super) variable: Option<String>,
    /// Tells the right value from another one of the same variable, and is too short to give it away.
    fingerprint: u32,
}

/// Masks every secret in the texts of `value`, and says where they were.
pub(super) fn mask(value: &mut Value, secrets: &Secrets) -> Vec<Mask> {
    let mut masks = Vec::new();
    mask_at(String::new(), value, secrets, &mut masks);
    masks
}

fn mask_at(pointer: String, value: &mut Value, secrets: &Secrets, masks: &mut Vec<Mask>) {
    match value {
        // The name of a variant, in the set-up of a review.
        Value::String(_) if pointer.ends_with("/review") => {}
        Value::String(text) => {
            let (mut masked, mut end) = (String::new(), 0);
            for found in secrets.find(text) {
                masked += &text[end..found.range.start];
                end = found.range.end;
                masks.push(Mask {
                    pointer: pointer.clone(),
                    offset: masked.len(),
                    variable: found.variable.map(str::to_owned),
                    fingerprint: fingerprint(&text[found.range]),
                });
                masked += MASK;
            }
            text.replace_range(..end, &masked);
        }
        Value::Array(list) => {
            for (index, value) in list.iter_mut().enumerate() {
                mask_at(format!("{pointer}/{index}"), value, secrets, masks);
            }
        }
        Value::Object(object) => {
            for (key, value) in object {
                let is_ours =
                    OUR_KEYS.contains(&key.as_str()) && !pointer.contains("/outputSchema");
                if !is_ours {
                    let key = key.replace('~', "~0").replace('/', "~1");
                    mask_at(format!("{pointer}/{key}"), value, secrets, masks);
                }
            }
        }
        _ => {}
    }
}

/// Puts back each secret that is among `known` or in this process's environment, and gives the
/// masks that are left.
pub(super) fn unmask<'a>(value: &mut Value, masks: &'a [Mask], known: &Secrets) -> Vec<&'a Mask> {
    let mut known = known.clone();
    let mut variables: Vec<_> = masks.iter().filter_map(|mask| mask.variable.as_deref()).collect();
    variables.sort_unstable();
    variables.dedup();
    for name in variables {
        known.add(Some(name), &std::env::var(name).unwrap_or_default());
    }
    let known: Vec<_> = known.forms().map(|(form, _)| (fingerprint(&form), form)).collect();

    let mut left = Vec::new();
    // From the end, so that the offsets before it stay true.
    for mask in masks.iter().rev() {
        let place = mask.offset..mask.offset.saturating_add(MASK.len());
        let secret = known.iter().find(|(fingerprint, _)| *fingerprint == mask.fingerprint);
        match (value.pointer_mut(&mask.pointer), secret) {
            (Some(Value::String(text)), Some((_, secret)))
                if text.get(place.clone()) == Some(MASK) =>
            {
                text.replace_range(place, secret);
            }
            _ => left.push(mask),
        }
    }
    left
}

fn fingerprint(secret: &str) -> u32 {
    let hash = siphasher::sip::SipHasher13::new().hash(secret.as_bytes());
    (hash >> 32) as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn secrets(values: &[String]) -> Secrets {
        let mut secrets = Secrets::default();
        for value in values {
            secrets.add(Some("SUBAGENT_TEST_UNSET"), value);
        }
        secrets
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Secrets that overlap cannot be put back, and are then reported.
        #[test]
        fn a_text_comes_back_exactly_or_is_known_not_to(
            values in prop::collection::vec("[XYé\"]{1,4}", 1..3),
            text in "([XYé\"a ]|\\[masked\\]){0,20}",
        ) {
            let (original, secrets) = (json!({"a/b": [text]}), secrets(&values));
            let mut stored = original.clone();
            let masks = mask(&mut stored, &secrets);
            let shown = stored["a/b"][0].as_str().unwrap_or_default();
            prop_assert!(values.iter().all(|value| !shown.contains(value)), "{}", shown);

            let others = self::secrets(&["another".to_owned()]);
            prop_assert_eq!(unmask(&mut stored, &masks, &others).len(), masks.len());
            let left = unmask(&mut stored, &masks, &secrets);
            prop_assert_eq!(left.is_empty(), stored == original);
        }
    }
}
