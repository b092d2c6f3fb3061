//! Values that read the same as a flag and as a profile key, and are checked when they are made.

use std::borrow::Cow;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use subagent_core::OutputSchema;

use crate::text;

/// Why a value is not acceptable, and what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(pub(crate) String);

/// A duration such as 90s, 10m or 1h.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Limit(pub Duration);

impl FromStr for Limit {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        match humantime::parse_duration(text) {
            Ok(Duration::ZERO) => Err(ValueError("a limit must be longer than zero".to_owned())),
            Ok(duration) => Ok(Self(duration)),
            Err(error) => Err(ValueError(format!("{error}; write it like 90s, 10m or 1h"))),
        }
    }
}

impl TryFrom<String> for Limit {
    type Error = ValueError;

    fn try_from(text: String) -> Result<Self, ValueError> {
        text.parse()
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        humantime::format_duration(limit.0).to_string()
    }
}

/// The wait between SIGTERM and SIGKILL, made from milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Grace(pub(crate) Duration);

impl TryFrom<i64> for Grace {
    type Error = ValueError;

    fn try_from(ms: i64) -> Result<Self, ValueError> {
        match i32::try_from(ms) {
            Ok(1..) => Ok(Self(Duration::from_millis(ms.unsigned_abs()))),
            _ => Err(ValueError("the dispose grace must be from 1 to 2147483647 ms".to_owned())),
        }
    }
}

impl From<Grace> for i64 {
    fn from(grace: Grace) -> Self {
        grace.0.as_millis().try_into().unwrap_or(Self::MAX)
    }
}

/// An output schema. A profile gives it as a table or as the path of a JSON file.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Schema(pub OutputSchema);

impl Schema {
    /// Reads a JSON file of up to 1 MiB.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is not JSON, or is no usable schema.
    pub fn from_file(path: &Path) -> Result<Self, ValueError> {
        let name = path.display();
        let text = text::read_file(path).map_err(|error| ValueError(error.to_string()))?;
        let json = serde_json::from_str(&text)
            .map_err(|error| ValueError(format!("{name} is not JSON: {error}")))?;
        OutputSchema::new(json).map(Self).map_err(|error| ValueError(format!("{name}: {error}")))
    }
}

impl TryFrom<Value> for Schema {
    type Error = ValueError;

    fn try_from(value: Value) -> Result<Self, ValueError> {
        match value {
            Value::String(path) => Self::from_file(path.as_ref()),
            json => OutputSchema::new(json).map(Self).map_err(|e| ValueError(e.to_string())),
        }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.0.as_json().clone()
    }
}

impl JsonSchema for Schema {
    fn schema_name() -> Cow<'static, str> {
        "OutputSchema".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({"type": ["string", "object"]})
    }
}
