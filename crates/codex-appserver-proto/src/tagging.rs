//! Finds a value's tag before its payload is decoded.
//!
//! That order is what keeps an unknown variant apart from a malformed known one.

use serde::de::Error as _;
use serde_json::{Error, Map, Value};

/// Where a value says which variant it is.
#[derive(Clone, Copy)]
pub(crate) enum Tagging {
    /// The value is the tag, or an object with the tag as its key.
    External,
    /// The tag is in this field, beside those of the payload.
    Internal(&'static str),
    /// The tag is the kind of JSON value, such as `array`.
    Kind,
}

pub(crate) enum Split {
    /// A listed tag and its payload, if it came with one.
    Known(&'static str, Option<Value>),
    /// The whole value, untouched.
    Unknown(Value),
}

impl Tagging {
    pub(crate) fn split(self, tags: &[&'static str], mut value: Value) -> Result<Split, Error> {
        let find = |tag: &str| tags.iter().copied().find(|known| *known == tag);
        let known = match (self, &mut value) {
            (Self::External, Value::String(tag)) => find(tag).map(|tag| Split::Known(tag, None)),
            (Self::External, Value::Object(map)) => {
                tags.iter().find_map(|tag| Some(Split::Known(tag, Some(map.remove(*tag)?))))
            }
            (Self::External, _) => return Err(Error::custom("expected a string or an object")),
            (Self::Internal(field), value) => {
                let tag = value[field].as_str().ok_or_else(|| Error::missing_field(field))?;
                find(tag).map(|tag| Split::Known(tag, Some(value.take())))
            }
            (Self::Kind, value) => {
                find(kind(value)).map(|tag| Split::Known(tag, Some(value.take())))
            }
        };
        Ok(known.unwrap_or(Split::Unknown(value)))
    }

    /// The inverse of [`split`](Self::split).
    pub(crate) fn join(self, tag: &str, payload: Option<Value>) -> Value {
        match (self, payload) {
            (_, None) => tag.into(),
            (Self::External, Some(payload)) => Map::from_iter([(tag.into(), payload)]).into(),
            (Self::Internal(field), Some(mut payload)) => {
                payload[field] = tag.into();
                payload
            }
            (Self::Kind, Some(payload)) => payload,
        }
    }
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
