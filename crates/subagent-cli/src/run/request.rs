//! The request that the flags describe.

use std::path::Path;

use anyhow::Context;
use subagent_core::{ConversationId, OutputSchema, Request, ToolKind};

use crate::args::RunArgs;
use crate::input;
use crate::maybe::Maybe;
use crate::profile::ProviderRow;

pub(super) fn from_args(
    args: &RunArgs,
    row: &ProviderRow,
    task_limit: usize,
) -> anyhow::Result<Request> {
    let RunArgs { limits, shape, .. } = args;
    // Mistakes in the flags are reported before stdin is used up.
    let workspace = args.place.workspace()?;
    let schema = shape.output_schema.as_deref().map(output_schema).transpose()?;
    let task = match args.task.as_deref() {
        None | Some("-") => input::task_from_stdin(task_limit)?,
        Some(task) => task.to_owned(),
    };
    Ok(row
        .limit(Request::new(task, workspace))
        .maybe(limits.timeout, Request::with_timeout)
        .maybe(limits.idle_timeout, Request::with_idle_timeout)
        .maybe(limits.startup_timeout, Request::with_startup_timeout)
        .maybe(limits.approval_timeout, Request::with_approval_timeout)
        .maybe(limits.token_budget, Request::with_token_budget)
        .maybe(schema, Request::with_output_schema)
        .maybe(shape.persona.clone(), Request::with_persona)
        .maybe(shape.model.clone(), Request::with_model)
        .maybe(shape.effort.clone(), Request::with_effort)
        .maybe(shape.no_shell.then_some(ToolKind::Shell), Request::without_tool)
        .maybe(shape.no_web_search.then_some(ToolKind::WebSearch), Request::without_tool)
        .maybe(shape.no_subagents.then_some(ToolKind::Subagents), Request::without_tool)
        .maybe(shape.keep.then_some(()), |request, ()| request.keep())
        .maybe(shape.resume.clone().map(ConversationId::new), Request::resume))
}

fn output_schema(path: &Path) -> anyhow::Result<OutputSchema> {
    let json = serde_json::from_str(&input::text_file(path)?);
    let json = json.with_context(|| format!("{} is not JSON", path.display()))?;
    OutputSchema::new(json).with_context(|| path.display().to_string())
}
