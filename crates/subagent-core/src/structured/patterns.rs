//! A bound on the memory that a schema's regular expressions take once compiled.

use std::collections::HashSet;

use jsonschema::PatternOptions;
use serde_json::{Value, json};

use super::SchemaError;
use super::walk::each_schema;

const MIB: usize = 1 << 20;
/// For all of a schema's patterns. `^\p{L}{1,150}!$` alone takes several MiB.
const BUDGET: usize = 64 * MIB;
/// The engine does not tell a pattern's size, so it counts as the first of these limits that it
/// compiles under. The last is the engine's own.
const SIZES: [usize; 5] = [MIB / 32, MIB / 4, MIB, 4 * MIB, 10 * MIB];

/// Refuses a schema whose patterns are over the budget, compiling only one of them at a time.
pub(super) fn check_size(schema: &Value) -> Result<(), SchemaError> {
    let mut seen = HashSet::new();
    let mut left = BUDGET;
    let mut over_at = None;
    each_schema(schema, &mut |place, keywords| {
        let for_names = keywords.get("patternProperties").and_then(Value::as_object);
        let for_names = for_names.into_iter().flat_map(|all| all.keys().map(String::as_str));
        for pattern in for_names.chain(keywords.get("pattern").and_then(Value::as_str)) {
            if over_at.is_none() && seen.insert(pattern.to_owned()) {
                match size_within(left, pattern) {
                    Some(size) => left -= size,
                    None => over_at = Some(place.to_owned()),
                }
            }
        }
    });
    match over_at {
        None => Ok(()),
        Some(place) => Err(SchemaError(format!(
            "at #{place}: the patterns up to here need over {} MiB; use minLength and maxLength in \
             place of long repetitions such as {{1,150}}",
            BUDGET / MIB
        ))),
    }
}

/// The size of `pattern`, unless that is over `left`. A pattern that never compiles counts as the
/// largest, and is reported when the whole schema is compiled.
fn size_within(left: usize, pattern: &str) -> Option<usize> {
    // The validator compiles look-arounds apart, some without the limit. As groups, they all count.
    let mut plain = pattern.to_owned();
    for look_around in ["(?=", "(?!", "(?<=", "(?<!"] {
        plain = plain.replace(look_around, "(?:");
    }
    let probe = json!({"pattern": plain});
    let mut size = 0;
    for limit in SIZES {
        size = limit.checked_mul(parts(pattern)).filter(|size| *size <= left)?;
        let options = PatternOptions::fancy_regex().size_limit(limit);
        if jsonschema::options().with_pattern_options(options).build(&probe).is_ok() {
            break;
        }
    }
    Some(size)
}

/// The engine splits a pattern at word boundaries and back-references, and applies its limit to each
/// part.
fn parts(pattern: &str) -> usize {
    let is_split = |bytes: &&[u8]| matches!(bytes, [b'\\', b'1'..=b'9' | b'b' | b'B' | b'k']);
    1 + pattern.as_bytes().windows(2).filter(is_split).count()
}
