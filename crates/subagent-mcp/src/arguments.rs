//! What the tools take. The doc comments are what the parent model reads.

use std::time::Duration;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

use crate::hosts::SHORT_LIMIT;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// What a model may try to choose, and cannot. Passing over these would mislead it.
const OPERATORS_CHOICES: [&str; 5] = ["cwd", "env", "permissionMode", "provider", "target"];

/// The arguments of every tool that delegates. Each offers only some of them.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Delegate {
    /// The whole task, with all the context that it needs and what the answer should hold.
    pub(crate) prompt: Option<String>,
    /// A few words that name the task in the list of jobs.
    pub(crate) description: Option<String>,
    /// Return a job id at once; job_output then gives the answer. The default is false.
    pub(crate) run_in_background: Option<bool>,
    /// An earlier job of this tool, such as job-1. The prompt is then a follow-up to it.
    pub(crate) continue_job: Option<String>,
    /// Images to show with the task, as paths within the project.
    pub(crate) images: Option<Vec<String>>,
    /// What the review should pay attention to.
    pub(crate) focus: Option<String>,
    /// Review what has changed since HEAD parted from this branch, in place of the uncommitted changes.
    pub(crate) base: Option<String>,
    /// Review this commit, in place of the uncommitted changes.
    pub(crate) commit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JobOutput {
    /// Such as job-1.
    pub(crate) job_id: String,
    /// Wait for the job to finish. The default is false, unless timeout_ms is given.
    wait: Option<bool>,
    /// How long to wait: 30000 by default, and at most 50000.
    timeout_ms: Option<u64>,
    #[serde(flatten)]
    pub(crate) page: Page,
}

/// A part of a long text.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
pub(crate) struct Page {
    /// How many characters to skip. The default is 0.
    pub(crate) offset: Option<usize>,
    /// The most characters to return.
    pub(crate) limit: Option<usize>,
}

impl JobOutput {
    pub(crate) fn patience(&self) -> Duration {
        if self.wait.unwrap_or(self.timeout_ms.is_some()) {
            self.timeout_ms.map_or(DEFAULT_WAIT, Duration::from_millis).min(SHORT_LIMIT)
        } else {
            Duration::ZERO
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JobDiff {
    /// Such as job-1.
    pub(crate) job_id: String,
    #[serde(flatten)]
    pub(crate) page: Page,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct OneJob {
    /// Such as job-1.
    pub(crate) job_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JobSteer {
    /// Such as job-1.
    pub(crate) job_id: String,
    /// What the agent should know or do differently from now on.
    pub(crate) text: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct JobList {
    /// Also list the latest earlier calls in this project, foreground ones included.
    pub(crate) all: Option<bool>,
}

/// The schema of `T`, without the type arrays and formats that some hosts refuse.
pub(crate) fn schema<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema: JsonObject = std::mem::take(schema.ensure_object());
    schema.retain(|key, _| key != "title" && key != "description");
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in
        properties.into_iter().flat_map(JsonObject::values_mut).filter_map(Value::as_object_mut)
    {
        property.remove("format");
        if let Some(kind) = property.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            property.insert("type".to_owned(), kind);
        }
    }
    schema
}

/// Reads arguments as hosts really send them. An unknown one has no effect.
pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(
    mut input: JsonObject,
) -> serde_json::Result<T> {
    if let Some(name) = OPERATORS_CHOICES.iter().find(|name| input.contains_key(**name)) {
        return Err(Error::custom(format_args!("unknown field `{name}`")));
    }
    let properties = schema::<T>().remove("properties").unwrap_or_default();
    // Some models fill in every optional argument.
    input.retain(|name, value| !value.is_null() && (*value != "" || name == "prompt"));
    for (name, value) in &mut input {
        if let Some(meant) = as_meant(value, properties[name]["type"].as_str().unwrap_or_default())
        {
            *value = meant;
        }
    }
    serde_json::from_value(input.into())
}

/// Whether `input`, for a review, names no change but has an argument that may have been meant to.
pub(crate) fn may_mistake_its_change(input: &JsonObject) -> bool {
    let known = schema::<Delegate>().remove("properties").unwrap_or_default();
    let given = || input.iter().filter(|(_, value)| !value.is_null() && *value != "");
    let names_one = given().any(|(name, _)| ["base", "commit", "continue_job"].contains(&&**name));
    !names_one && given().any(|(name, _)| known.get(name).is_none())
}

/// `value` as the type `wanted`, if a host has loosened it.
fn as_meant(value: &Value, wanted: &str) -> Option<Value> {
    match (wanted, value) {
        ("boolean" | "integer", Value::String(text)) => text.to_lowercase().parse().ok(),
        ("integer", Value::Number(number)) => {
            number.as_f64()?.to_string().parse::<u64>().ok().map(Value::from)
        }
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("array", Value::String(text)) => {
            Some(serde_json::from_str(text).unwrap_or_else(|_| vec![text.clone()]).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job_output(arguments: Value) -> serde_json::Result<JobOutput> {
        parse(serde_json::from_value(arguments).unwrap())
    }

    #[test]
    fn a_wait_ends_before_a_host_gives_up() {
        let seconds = |wait: Option<bool>, timeout_ms: Option<u64>| {
            let arguments = json!({"job_id": "job-1", "wait": wait, "timeout_ms": timeout_ms});
            job_output(arguments).unwrap().patience().as_secs()
        };
        assert_eq!([seconds(None, None), seconds(Some(false), Some(9000))], [0, 0]);
        assert_eq!([seconds(Some(true), None), seconds(None, Some(9000))], [30, 9]);
        assert_eq!(seconds(Some(true), Some(u64::MAX)), 50);
    }

    #[test]
    fn loosened_types_are_read_where_their_meaning_is_plain() {
        let loose = json!({"job_id": 7, "wait": "True", "timeout_ms": 2000.0, "offset": "3", "limit": "", "more": [1]});
        let read = job_output(loose).unwrap();
        assert_eq!(
            (read.patience().as_secs(), read.page.offset, read.page.limit),
            (2, Some(3), None)
        );
        assert_eq!(read.job_id, "7");
        for (name, unclear) in
            [("wait", json!("maybe")), ("offset", json!(-1)), ("limit", json!(1.5))]
        {
            assert!(job_output(json!({"job_id": "job-1", name: unclear})).is_err(), "{name}");
        }
    }
}
