//! What the tools take. The doc comments are what the parent model reads.

use std::time::Duration;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;

pub(crate) const JOB_OUTPUT: &str = "job_output";
pub(crate) const JOB_KILL: &str = "job_kill";
pub(crate) const JOB_LIST: &str = "job_list";

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// Hosts commonly give up on a call after 60 s.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(50);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delegate {
    /// The whole task, with all the context that it needs and what the answer should hold.
    pub(crate) prompt: String,
    /// A few words that name the task in the list of jobs.
    pub(crate) description: Option<String>,
    /// Return a job id at once; job_output then gives the answer. The default is false.
    pub(crate) run_in_background: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobOutput {
    /// Such as job-1.
    pub(crate) job_id: String,
    /// Wait for the job to finish. The default is false, unless timeout_ms is given.
    wait: Option<bool>,
    /// How long to wait: 30000 by default, and at most 50000.
    timeout_ms: Option<u64>,
}

impl JobOutput {
    pub(crate) fn patience(&self) -> Duration {
        if self.wait.unwrap_or(self.timeout_ms.is_some()) {
            self.timeout_ms.map_or(DEFAULT_WAIT, Duration::from_millis).min(MAX_WAIT)
        } else {
            Duration::ZERO
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobKill {
    /// Such as job-1.
    pub(crate) job_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JobList {}

pub(crate) fn job_tools() -> [Tool; 3] {
    let read_only = || ToolAnnotations::new().read_only(true).open_world(false);
    [
        describe::<JobOutput>(JOB_OUTPUT, "Get the answer of a background job, or its status.")
            .with_annotations(read_only()),
        describe::<JobKill>(JOB_KILL, "Stop a background job and all that it started."),
        describe::<JobList>(JOB_LIST, "List the background jobs and their status.")
            .with_annotations(read_only()),
    ]
}

pub(crate) fn describe<T: JsonSchema>(name: &str, description: &str) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let mut schema: JsonObject = std::mem::take(schema.ensure_object());
    schema.remove("title");
    // Some model endpoints refuse an object without this.
    schema.entry("properties").or_insert_with(|| JsonObject::new().into());
    Tool::new(name.to_owned(), description.to_owned(), schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_before_a_host_gives_up() {
        let seconds = |wait, timeout_ms| {
            JobOutput { job_id: String::new(), wait, timeout_ms }.patience().as_secs()
        };
        assert_eq!([seconds(None, None), seconds(Some(false), Some(9000))], [0, 0]);
        assert_eq!([seconds(Some(true), None), seconds(None, Some(9000))], [30, 9]);
        assert_eq!(seconds(Some(true), Some(u64::MAX)), 50);
    }
}
