//! A state directory that a release wrote, with its checkout, still opens whole.

mod archive;
mod write;

use std::fs;

use serde_json::{Value, json};
use subagent_tests::mcp::Host;
use subagent_tests::real::Outcome;
use subagent_tests::repo::sh;
use subagent_tests::scripted::{Rig, Script, Step, TASK, frames};

use crate::data::{read, released};
use crate::project::{Project, editing_in, resuming_with_persona};

const ARCHIVE: &str = "state.jsonl";

/// A question, in the checkout itself.
const PLAIN: &str = "1";
/// It changed `file`, with `--apply`.
const APPLIED: &str = "2";
const UNAPPLIED: &str = "3";
/// It has a check, [`VARIABLE`], [`PERSONA`], and a wider mode than its provider's.
const KEPT: &str = "4";
const REPLY: &str = "5";
const ATTEMPTS: [&str; 2] = ["6", "7"];
/// It was kept with `--env NODE_ENV`, whose value `production` is in its check too.
const VALUE_IN_CHECK: &str = "8";
/// A call of the MCP tool `edit`.
const PROPOSAL: &str = "job-9";
/// Its apply was killed between the files `first` and `second`.
const CUT_SHORT: &str = "10";
/// It was killed during its check, which had changed the copy.
const KILLED: &str = "11";

const PROPOSAL_THREAD: &str = "proposal-thread";
const VARIABLE: &str = "FLAVOUR";
const PERSONA: &str = "Be brief.";

/// The home of each release, newly unpacked.
fn released_projects() -> impl Iterator<Item = Project> {
    released(ARCHIVE).into_iter().map(|file| archive::unpack(&read(&file)))
}

/// The lines that the patch of `run` adds.
async fn added_by(project: &Project, run: &str) -> Vec<String> {
    let diff = project.run(&["diff", run]).await;
    let lines = diff.success().lines().filter(|line| !line.starts_with("+++"));
    lines.filter_map(|line| Some(line.strip_prefix('+')?.to_owned())).collect()
}

#[tokio::test]
async fn every_run_is_listed_with_its_state_and_its_edits() {
    for project in released_projects() {
        let list = project.run(&["list", "--json"]).await;
        list.assert_exit(0, "an apply was cut short, and is now reverted");
        let row = |run: &Value| json!([run["run"], run["state"], run["changes"]["applied"]]);
        let rows: Value = list.json().as_array().unwrap().iter().map(row).collect();
        let expected = json!([
            [11, "lost", null],
            [10, "completed", false],
            [9, "completed", false],
            [8, "completed", false],
            [7, "completed", false],
            [6, "completed", false],
            [5, "completed", false],
            [4, "completed", false],
            [3, "completed", false],
            [2, "completed", true],
            [1, "completed", null],
        ]);
        assert_eq!(rows, expected);
    }
}

#[tokio::test]
async fn every_run_that_ended_is_shown_and_gives_its_answer() {
    for project in released_projects() {
        let others = [PLAIN, APPLIED, UNAPPLIED, KEPT, VALUE_IN_CHECK, PROPOSAL, CUT_SHORT];
        for run in others.into_iter().chain(ATTEMPTS) {
            assert!(project.run(&["show", run]).await.success().contains(TASK), "{run}");
            assert_eq!(project.run(&["wait", run]).await.success(), "done\n", "{run}");
        }

        let shown = project.run(&["show", REPLY, "--json"]).await.json();
        assert_eq!((&shown["task"], &shown["replyTo"]), (&json!("Go on"), &json!(4)));
        let result = project.run(&["wait", REPLY, "--json"]).await.json();
        assert_eq!(result["checks"][0]["passed"], true);
        assert_eq!(result["changes"]["files"], json!([{"path": "kept", "change": "added"}]));
        let events = project.run(&["show", REPLY, "--events"]).await;
        let events = events.success().lines().map(|line| line.parse::<Value>().unwrap());
        let types: Value = events.map(|event| event["type"].clone()).collect();
        let expected = ["file-change", "turn-ended", "check-started", "check-finished", "result"];
        assert_eq!(types, json!(expected));
    }
}

#[tokio::test]
async fn saved_edits_are_shown_applied_and_undone() {
    for project in released_projects() {
        assert_eq!(project.read("file"), "applied\n");
        project.run(&["undo", APPLIED]).await.success();
        assert_eq!(project.read("file"), "old\n");

        for (run, file, lines) in [
            (APPLIED, "file", &["applied"][..]),
            (UNAPPLIED, "unapplied", &["unapplied"]),
            (KEPT, "kept", &["one"]),
            (REPLY, "kept", &["one", "two"]),
            (ATTEMPTS[0], "attempt", &["attempt"]),
            (ATTEMPTS[1], "attempt", &["attempt"]),
            (VALUE_IN_CHECK, "masked", &["masked"]),
        ] {
            assert_eq!(added_by(&project, run).await, lines);
            project.run(&["apply", run]).await.success();
            assert_eq!(project.read(file), lines.join("\n") + "\n");
            project.run(&["undo", run]).await.success();
            assert_eq!(sh(&project.checkout(), "git status --porcelain"), "", "{run}");
        }
    }
}

#[tokio::test]
async fn a_reply_goes_on_in_the_kept_copy_with_the_options_of_its_run() {
    for project in released_projects() {
        project.run(&["reply", KEPT, TASK]).await.assert_exit(2, VARIABLE);

        let snapshot = Step::Snapshot("environ".into());
        let agent = Rig::new(
            Script::new().step(snapshot).then(resuming_with_persona("echo three >> kept")),
        );
        let mut reply = project.command_with(&agent, &["reply", KEPT, TASK, "--json", "--apply"]);
        let reply = Outcome::of(reply.env(VARIABLE, "another value")).await;
        reply.success();
        assert_eq!(project.read("kept"), "one\ntwo\nthree\n");
        assert_eq!(
            (&reply.json()["run"], &reply.json()["checks"][0]["passed"]),
            (&json!(12), &json!(true))
        );

        let thread = agent.params("thread/resume");
        assert_eq!(thread["threadId"], frames::THREAD);
        assert_eq!(reply.json()["sandbox"], "workspace-write");
        assert_eq!(agent.params("thread/inject_items")["items"][0]["content"][0]["text"], PERSONA);
        let environment = fs::read_to_string(agent.file("environ")).unwrap();
        assert!(environment.contains(&format!("{VARIABLE}=another value\0")));
    }
}

#[tokio::test]
async fn options_that_were_masked_for_good_are_never_replayed() {
    for project in released_projects() {
        let mut reply =
            project.command_with(&Rig::new(Script::new()), &["reply", VALUE_IN_CHECK, TASK]);
        let reply = Outcome::of(reply.env("NODE_ENV", "production")).await;
        reply.assert_exit(2, "a part of its options was masked");
    }
}

#[tokio::test]
async fn a_reply_is_held_to_the_check_of_its_run() {
    for project in released_projects() {
        let repairs = Script::new().take_turn().finish("done").take_turn().finish("done");
        let script = resuming_with_persona("echo wrong > kept").then(repairs);
        let variable = format!("--env={VARIABLE}=another value");
        let reply = project.delegate(script, &["reply", REPLY, TASK, "--json", &variable]).await;
        assert_eq!(reply.json()["failure"]["category"], "check-failed", "{reply:?}");
    }
}

#[tokio::test]
async fn a_proposal_is_read_applied_and_continued_over_mcp() {
    for project in released_projects() {
        let agent = Rig::new(editing_in(PROPOSAL_THREAD, "thread/resume", "echo two >> proposed"));
        let mut host = Host::connect(&mut project.command_with(&agent, &["mcp"])).await;
        let job = json!({"job_id": PROPOSAL});
        assert!(host.call("job_diff", job.clone()).await.success().ends_with("+one\n"));
        host.call("job_apply", job).await.success();
        assert_eq!(project.read("proposed"), "one\n");

        let continued = host.call("edit", json!({"prompt": TASK, "continue_job": PROPOSAL})).await;
        assert!(!continued.is_error, "{continued:?}");
        host.call("job_apply", json!({"job_id": "job-12"})).await.success();
        assert_eq!(project.read("proposed"), "one\ntwo\n");
        host.disconnect().await.success();
    }
}

#[tokio::test]
async fn the_next_run_reverts_an_apply_that_was_cut_short() {
    for project in released_projects() {
        assert_eq!(project.read("first"), "new\n");
        project.delegate(Script::answering("done"), &["run", TASK]).await.success();
        assert_eq!(sh(&project.checkout(), "git status --porcelain --ignored"), " M file\n");

        project.run(&["apply", CUT_SHORT]).await.success();
        assert_eq!([project.read("first"), project.read("second")], ["new\n", "new\n"]);
    }
}

#[tokio::test]
async fn a_run_that_was_killed_during_its_check_has_the_agents_edits_alone() {
    for project in released_projects() {
        assert_eq!(added_by(&project, KILLED).await, ["agent"]);
        assert!(project.run(&["show", KILLED]).await.success().contains("lost"));
        assert_eq!(project.run(&["wait", KILLED]).await.code, Some(1));
        project.run(&["apply", KILLED]).await.success();
        assert_eq!(project.read("checked"), "agent\n");
        assert!(!project.checkout().join("litter").exists());
    }
}
