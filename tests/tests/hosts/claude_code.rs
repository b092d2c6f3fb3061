//! A day's work in Claude Code, with the starter profile.

use std::fs;

use fixture_responses::Reply;
use rustix::process::Signal;
use serde_json::json;
use subagent_tests::real::Outcome;
use subagent_tests::repo::{sh, visible_files};

use crate::project::{Host, Project, offline};
use crate::session::{Session, assert_has, job_in, prompt};

#[tokio::test]
async fn a_follow_up_remembers_the_first_answer_also_after_a_restart() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let mut session = Session::start(&mut project).await;
        let [first, second] = session.call_all("ask", ["Say plum", "Say fig"].map(prompt)).await;
        let recall = |answer| json!({"prompt": "Recall it", "continue_job": job_in(answer)});
        assert_has(&session.call("ask", recall(&first)).await, "Earlier: I say plum.\n");
        session.finish().await;

        let mut session = Session::start(&mut project).await;
        assert_has(&session.call("ask", recall(&second)).await, "Earlier: I say fig.\n");
        session.finish().await;
        project.finish().await;
    })
    .await;
}

#[tokio::test]
async fn three_edits_are_proposed_and_one_is_read_and_applied() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let workspace = project.rig.workspace();
        let mut files = visible_files(&workspace);
        let mut session = Session::start(&mut project).await;
        let edits =
            ["red", "green", "blue"].map(|word| prompt(format!("Run echo {word} > sub/file")));
        let proposals = session.call_all("edit", edits).await;
        for proposal in &proposals {
            assert_has(proposal, "Proposed 1 changed file.");
            assert_has(proposal, "sub/file");
        }
        assert_eq!(visible_files(&workspace), files);

        let [red, green, _] = proposals.map(|proposal| json!({"job_id": job_in(&proposal)}));
        assert_has(&session.call("job_diff", green.clone()).await, "-old\n+green");
        assert_has(&session.call("job_apply", green).await, "Applied 1 changed file.");
        assert_has(&session.call("job_apply", red).await, "conflict");
        files.insert("sub/file".into(), (false, b"green\n".into()));
        assert_eq!(visible_files(&workspace), files);
        session.finish().await;
        project.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_review_returns_findings() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let mut session = Session::start(&mut project).await;
        let review = session.call("review", json!({"focus": "Lost values"})).await;
        for part in ["P1", "The old value is lost", "unstaged:1"] {
            assert_has(&review, part);
        }
        session.finish().await;
        assert_has(&project.rig.model.requests()[0].user_texts().concat(), "Lost values");
        project.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_review_follows_claude_code_into_a_worktree() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let workspace = project.rig.workspace();
        let mut session = Session::start(&mut project).await;
        session.reply(Reply::tool_call("EnterWorktree", json!({"name": "side"})));
        session.next_request().await;
        sh(&workspace.join(".claude/worktrees/side"), "echo only-there > long");
        session.call("review", json!({})).await;
        session.finish().await;
        let given = project.rig.model.requests()[0].user_texts().concat();
        assert!(given.contains("+only-there") && !given.contains("b/unstaged"), "{given}");
        project.finish().await;
    })
    .await;
}

/// Started there, the server asks its host for a root.
#[tokio::test]
async fn a_question_is_answered_in_the_home_directory() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        let mut claude = project.host_command();
        claude.current_dir(project.rig.home());
        let mut session = Session::start_with(&mut project, claude).await;
        assert_has(&session.call("ask", prompt("Say plum")).await, "I say plum.");
        session.finish().await;
        project.finish().await;
    })
    .await;
}

/// How Claude Code comes to quit while an edit is under way.
enum Quit {
    /// The user presses Ctrl-C during the call.
    Interrupted,
    /// Its task ends, with the job in the background.
    Finished,
}

/// Quits after one answer, one proposal and half an edit, and looks for all three after a restart.
async fn quit_in_mid_job(quit: Quit, files: usize) {
    let mut project = Project::new(Host::ClaudeCode).await;
    let workspace = project.rig.workspace();
    let fill = "mkdir many; for n in $(seq $files); do echo $n > many/$n; done";
    sh(&workspace, &format!("files={files}; {fill}; git add many; git commit -qm many"));

    let mut session = Session::start(&mut project).await;
    session.call("ask", prompt("Say plum")).await;
    session.call("edit", prompt("Run echo whole > done")).await;
    let in_background = matches!(quit, Quit::Finished);
    let edit = json!({"prompt": "Begin echo half > begun", "run_in_background": in_background});
    session.reply(session.tool_call("edit", edit));
    // The fifth request comes after the file has been written, and is never answered.
    session.project.rig.model.wait_for_requests(5).await.unwrap();
    match quit {
        Quit::Interrupted => session.quit(Signal::INT).await,
        Quit::Finished => {
            session.next_request().await;
            session.finish().await;
        }
    }

    let mut session = Session::start(&mut project).await;
    let list = session.call("job_list", json!({"all": true})).await;
    let [answered, proposed, begun] = ["Say plum", "echo whole", "echo half"].map(|task| {
        let line = list.lines().find(|line| line.contains(task));
        job_in(line.unwrap_or_else(|| panic!("no {task:?} in: {list}")))
    });
    assert_has(&session.call("job_output", json!({"job_id": answered})).await, "I say plum.");
    assert_has(&session.call("job_apply", json!({"job_id": proposed})).await, "Applied 1");
    assert_has(&session.call("job_diff", json!({"job_id": begun})).await, "+half");
    // Unfinished edits are for the user to take.
    assert_has(&session.call("job_apply", json!({"job_id": begun})).await, "Refused");
    session.finish().await;
    assert!(!workspace.join("begun").exists());
    let mut apply = project.rig.subagent();
    Outcome::of(apply.args(["apply", &begun])).await.success();
    let read = |name| fs::read_to_string(workspace.join(name)).unwrap();
    assert_eq!(["done", "begun"].map(read), ["whole\n", "half\n"]);
    project.finish().await;
}

#[tokio::test]
async fn work_survives_an_interrupt_in_mid_call() {
    offline(Host::ClaudeCode, quit_in_mid_job(Quit::Interrupted, 1)).await;
}

/// Claude Code kills a server half a second after asking it to stop, so the edits of a large copy
/// must not depend on being saved in that time.
#[tokio::test]
async fn work_survives_quitting_in_mid_job_on_3000_files() {
    offline(Host::ClaudeCode, quit_in_mid_job(Quit::Finished, 3000)).await;
}
