//! The JSON Schema of all that we add to the protocol.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use subagent_core::Approval;
use subagent_host::{ChangesReport, Report};

use crate::errors::ErrorData;
use crate::extensions::{
    Applied, CheckParams, Diff, ListParams, ReviewParams, Reviewed, RunList, RunParams, Verdict,
};
use crate::options::RunOptions;
use crate::prompt::EventParams;

/// Describes `_meta.subagent`, the data of errors and the extension methods. Each of its `properties`
/// is one place in the protocol.
pub fn schema() -> Value {
    let mut read = SchemaSettings::draft2020_12().into_generator();
    let mut written = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let places = json!({
        "session/new, session/load, session/resume, session/prompt: params._meta.subagent": read.subschema_for::<RunOptions>(),
        "session/prompt: result._meta.subagent": written.subschema_for::<Report>(),
        "session/request_permission: params._meta.subagent": written.subschema_for::<Approval>(),
        "any method: error.data.subagent": written.subschema_for::<ErrorData>(),
        "_subagent/event: params": written.subschema_for::<EventParams<'_>>(),
        "_subagent/list: params": read.subschema_for::<ListParams>(),
        "_subagent/list: result": written.subschema_for::<RunList>(),
        "_subagent/diff, _subagent/apply, _subagent/undo: params": read.subschema_for::<RunParams>(),
        "_subagent/diff: result": written.subschema_for::<Diff>(),
        "_subagent/apply: result": written.subschema_for::<Applied>(),
        "_subagent/undo: result": written.subschema_for::<ChangesReport>(),
        "_subagent/check: params": read.subschema_for::<CheckParams>(),
        "_subagent/check: result": written.subschema_for::<Verdict>(),
        "_subagent/review: params": read.subschema_for::<ReviewParams>(),
        "_subagent/review: result": written.subschema_for::<Reviewed>(),
    });
    let mut definitions = read.take_definitions(true);
    definitions.extend(written.take_definitions(true));
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "What subagent adds to ACP",
        "type": "object",
        "properties": places,
        "$defs": definitions,
    })
}
