//! Reading a fixed label back from storage.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A provider's fixed word or phrase. Under this name, serde does not try to borrow it.
pub(super) type Label = &'static str;

/// Each label that was read is kept for the life of the process, so both of these are bounded.
const MAX_LABELS: usize = 256;
const MAX_LABEL_BYTES: usize = 128;

static KNOWN: Mutex<BTreeSet<Label>> = Mutex::new(BTreeSet::new());

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Label, D::Error> {
    let text = String::deserialize(deserializer)?;
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(label) = known.get(text.as_str()) {
        return Ok(label);
    }
    if text.len() > MAX_LABEL_BYTES || known.len() >= MAX_LABELS {
        return Err(D::Error::custom(format_args!(
            "at most {MAX_LABELS} labels of up to {MAX_LABEL_BYTES} bytes can be read"
        )));
    }
    let label = text.leak();
    known.insert(label);
    Ok(label)
}
