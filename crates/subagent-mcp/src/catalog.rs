//! How the server and its tools describe themselves to the parent model.

use rmcp::model::{JsonObject, Tool as Listing, ToolAnnotations};
use serde_json::json;
use subagent_core::{Capability, Sandbox};

use crate::Tool;
use crate::arguments::{Delegate, JobDiff, JobList, JobOutput, JobSteer, OneJob, schema};

pub(crate) const JOB_OUTPUT: &str = "job_output";
pub(crate) const JOB_KILL: &str = "job_kill";
pub(crate) const JOB_LIST: &str = "job_list";
pub(crate) const JOB_STEER: &str = "job_steer";
pub(crate) const JOB_DIFF: &str = "job_diff";
pub(crate) const JOB_APPLY: &str = "job_apply";

/// What the server says of itself. Some hosts show the model only this and the tools' names at first.
pub(crate) fn instructions(tools: &[Tool]) -> String {
    let mut text = "These tools hand a self-contained task to a separate coding agent in this \
        project: for a second opinion, or for work that can go on beside yours. The agent sees \
        nothing of this conversation, and its answer is its own word, so check what matters. For \
        long tasks, or several edits at once, use run_in_background and then job_output."
        .to_owned();
    for tool in tools {
        let what = if tool.is_review() { "Reviews a change." } else { "Takes a prompt." };
        text += &format!("\n- {}: {what} {}", tool.name, powers(tool));
    }
    text
}

pub(crate) fn listings(tools: &[Tool]) -> Vec<Listing> {
    let reading = || ToolAnnotations::new().read_only(true).open_world(false);
    let changing = || ToolAnnotations::new().read_only(false).destructive(true).open_world(false);
    let mut listings: Vec<_> = tools.iter().map(listing).collect();
    listings.extend([
        Listing::new(JOB_OUTPUT, "Get the answer of a job, or its status.", schema::<JobOutput>())
            .with_annotations(reading()),
        Listing::new(
            JOB_KILL,
            "Stop a background job and all that it started.",
            schema::<OneJob>(),
        )
        .with_annotations(changing().idempotent(true)),
        Listing::new(JOB_LIST, "List the background jobs and their status.", schema::<JobList>())
            .with_annotations(reading()),
    ]);
    // A tool of the operator's may have had this name first.
    if tools.iter().all(|tool| tool.name != JOB_STEER) {
        let steer = "Add to the task of a job while it works. Returns once its agent has the text.";
        listings.push(
            Listing::new(JOB_STEER, steer, schema::<JobSteer>()).with_annotations(changing()),
        );
    }
    if tools.iter().any(Tool::proposes) {
        let apply = "Merge the edits that a job has proposed into the project, all or nothing.";
        listings.extend([
            Listing::new(JOB_DIFF, "Read a job's edits as a patch.", schema::<JobDiff>())
                .with_annotations(reading()),
            Listing::new(JOB_APPLY, apply, schema::<OneJob>()).with_annotations(changing()),
        ]);
    }
    listings
}

/// Whether `tool` offers that argument of [`Delegate`].
pub(crate) fn offers(tool: &Tool, argument: &str) -> bool {
    let keeps = tool.setup().keep;
    match argument {
        "prompt" => !tool.is_review() || keeps,
        "continue_job" => keeps,
        "images" => !tool.is_review() && tool.capabilities().contains(Capability::Images),
        "focus" | "base" | "commit" => tool.is_review(),
        _ => true,
    }
}

fn listing(tool: &Tool) -> Listing {
    let mut schema: JsonObject = schema::<Delegate>();
    if let Some(properties) = schema.get_mut("properties").and_then(|all| all.as_object_mut()) {
        properties.retain(|name, _| offers(tool, name));
    }
    if !tool.is_review() {
        schema.insert("required".to_owned(), json!(["prompt"]));
    }
    let (sandbox, options) = (tool.sandbox(), &tool.setup().options);
    let runs_commands = options.check.is_some() || options.setup.is_some();
    let is_read_only = sandbox == Some(Sandbox::ReadOnly) && !runs_commands;
    let annotations = ToolAnnotations::new().read_only(is_read_only).destructive(!is_read_only);
    let description = tool.description.clone().unwrap_or_else(|| description(tool));
    Listing::new(tool.name.clone(), description, schema)
        .with_annotations(annotations.open_world(true))
}

fn description(tool: &Tool) -> String {
    let what = if tool.is_review() {
        "Have a separate coding agent review the uncommitted changes, a branch or a commit, and get \
         back its verdict and its findings, each with a priority, a path and lines."
    } else {
        "Delegate a self-contained task to a separate coding agent that works in this project's \
         directory, and get back its final answer. The agent sees nothing of this conversation, so \
         put all that it needs in the prompt."
    };
    let mut text = format!("{what} {}", powers(tool));
    let setup = tool.setup();
    let more = [
        (setup.options.has_a_check(), " Its edits must pass the user's check."),
        (setup.options.output_schema.is_some(), " The answer is JSON."),
        (setup.keep, " The reply names its job, which continue_job takes for a follow-up."),
        (true, " Calls may overlap."),
    ];
    text.extend(more.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence));
    text
}

/// Whether the tool can write, and where.
fn powers(tool: &Tool) -> String {
    let sandbox = tool.sandbox();
    let place = match sandbox {
        Some(Sandbox::ReadOnly) => return "It can read files, and cannot change any.".to_owned(),
        _ if tool.proposes() => {
            "It edits a copy of the project, and only proposes its edits: read them with job_diff, \
             and take them with job_apply."
        }
        _ if tool.setup().worktree => {
            "It edits a copy of the project, and its edits are applied if it completes."
        }
        Some(_) => "It can change this project's files directly.",
        None => "Depending on the user's settings, it may change this project's files directly.",
    };
    let beyond = match sandbox {
        Some(Sandbox::WorkspaceWrite) => "",
        _ => " It may also be able to write elsewhere.",
    };
    format!("{place}{beyond}")
}
