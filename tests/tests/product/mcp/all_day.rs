//! Follow-ups, proposals, reviews and jobs that outlast a server, mostly with the starter profile.

use std::fs;

use fixture_responses::{CodexHome, Reply};
use serde_json::{Value, json};
use subagent_tests::mcp::Host;
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, sh, visible_files};

use super::{in_background, job, prompt, waiting_for};

/// A model that runs each task as a command, and answers with its output. The starter profile is
/// returned with the key, and with `more` among the keys of `edit`.
async fn starter(more: &str) -> (Rig, String) {
    let rig = Rig::respond(|request| {
        let task = *request.user_texts().last().unwrap();
        if task.starts_with("Review") {
            let place = json!({"absolute_file_path": "long", "line_range": {"start": 2, "end": 2}});
            let finding =
                json!({"title": "Leak", "body": "Why.", "priority": 1, "code_location": place});
            Reply::answer(
                json!({"findings": [finding], "overall_correctness": "patch is incorrect"})
                    .to_string(),
            )
        } else if !request.follows_a_tool_call() {
            Reply::shell_call(task)
        } else if task.ends_with("# hang") {
            Reply::hold()
        } else {
            let outputs = request.tool_outputs();
            let outputs = outputs.iter().map(|output| output.split_once("Output:\n").unwrap().1);
            Reply::answer(outputs.collect::<String>() + "Done.").usage(7, 0, 3, 0)
        }
    });
    let rig = rig.await;
    sh(&rig.workspace(), DIRTY);
    Outcome::of(rig.subagent().arg("init")).await.assert_exit(0, "wrote");
    let profile = fs::read_to_string(rig.home().join(".config/subagent/config.toml")).unwrap();
    let keys = rig.provider_row().split_once("'codex'\n").unwrap().1.to_owned();
    // The Codex under test takes the place of the newest.
    (rig, profile.replace("codexVersion", "# codexVersion").replace("passEnv = []", &keys) + more)
}

fn follow_up(job: &str, text: &str) -> Value {
    json!({"prompt": text, "continue_job": job})
}

#[tokio::test]
async fn a_follow_up_remembers_also_after_a_restart_and_only_in_its_own_tool() {
    let (rig, profile) = starter("").await;
    let mut host = rig.serve(&profile).await;
    let first = host.call("ask", prompt("echo one")).await;
    assert_eq!(first.texts, ["one\nDone.", "To follow up, give job-1 as continue_job."]);
    assert_eq!(host.call("ask", follow_up("job-1", "echo two")).await.texts[0], "one\ntwo\nDone.");
    host.call("edit", follow_up("job-1", "touch x")).await.assert_error("another tool");
    host.call("review", json!({"continue_job": "job-1"}))
        .await
        .assert_error("keeps no conversation");
    host.disconnect().await.success();

    Outcome::of(rig.subagent().args(["run", "--keep", "echo private"])).await.success();
    let mut host = rig.serve(&profile).await;
    assert_eq!(host.call("job_list", json!({})).await.success(), "There are no jobs.");
    let all = host.call("job_list", json!({"all": "true"})).await;
    assert_eq!(all.success(), "job-1: completed (ask: echo one)\njob-2: completed (ask: echo two)");
    assert_eq!(host.call("job_output", job("job-1")).await, first);
    host.call("job_output", job("job-3")).await.assert_error("no such job");
    assert_eq!(host.call("ask", follow_up("job-2", "echo 3")).await.texts[0], "one\ntwo\n3\nDone.");
    host.disconnect().await.success();

    let mut elsewhere = Host::connect(rig.subagent().args(["mcp", "-C", "sub"])).await;
    elsewhere.call("job_output", job("job-1")).await.assert_error("no such job");
    elsewhere.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn edits_are_proposed_continued_read_and_applied() {
    let (rig, profile) = starter("check = 'test ! -e bad'\nrepairs = 0").await;
    let before = visible_files(&rig.workspace());
    let mut host = rig.serve(&profile).await;
    let proposed = host.call("edit", prompt("echo a > new")).await;
    assert_eq!(
        proposed.texts[0],
        "Done.\n\nProposed 1 changed file. Nothing is applied yet.\nadded \"new\""
    );
    assert!(proposed.texts[1].starts_with("The edits are job-1: read them with job_diff"));
    host.call("edit", prompt("echo rival > new")).await;
    let failed = host.call("edit", prompt("touch bad")).await;
    failed.assert_error("check-failed");
    let hint = "The edits are kept as job-3. The user can see them with `subagent diff job-3`.";
    assert!(failed.texts[2].starts_with(hint), "{failed:?}");
    host.call("job_apply", job("job-3")).await.assert_error("only a completed proposal");
    host.disconnect().await.success();
    assert_eq!(visible_files(&rig.workspace()), before);

    // Today's profile decides what may be applied.
    let mut host = rig.serve(&profile.replace("apply = false", "")).await;
    assert_eq!(
        host.request("tools/call", json!({"name": "job_apply"})).await["error"]["code"],
        -32602
    );
    host.disconnect().await.success();

    let mut host = rig.serve(&profile).await;
    host.call("edit", follow_up("job-1", "echo b >> new")).await;
    assert!(host.call("job_diff", job("job-4")).await.success().ends_with("+a\n+b\n"));
    assert_eq!(host.call("job_apply", job("job-4")).await.success(), "Applied 1 changed file.");
    assert!(host.call("job_apply", job("job-4")).await.success().contains("applied before"));
    host.call("job_apply", job("job-2")).await.assert_error("conflict");
    assert_eq!(fs::read_to_string(rig.workspace().join("new")).unwrap(), "a\nb\n");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn without_records_the_user_is_pointed_to_the_edits_by_their_id() {
    let (rig, _) = starter("").await;
    let mut host = rig
        .serve(&format!(
            "record = false\n{}permissionMode = 'workspace-write'\n[[tool]]\nprovider = 'codex'\n\
             toolName = 'edit'\nisolation = 'worktree'\ncheck = 'false'\nrepairs = 0",
            rig.provider_row()
        ))
        .await;
    host.call("edit", in_background("touch new")).await.success();
    let told = host.call("job_output", waiting_for("job-1")).await.texts.concat();
    let (_, rest) = told.split_once("`subagent diff ").unwrap_or_else(|| panic!("{told}"));
    let diff = Outcome::of(rig.subagent().args(["diff", rest.split('`').next().unwrap()])).await;
    assert!(diff.success().contains("b/new"), "{diff:?}");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn a_parent_is_told_of_discarded_work_and_of_earlier_edits_that_are_missing() {
    let (rig, profile) = starter("").await;
    sh(&rig.workspace(), "echo mine | tee notes > draft");
    let mut host = rig.serve(&profile).await;
    host.call("edit", prompt("rm notes; git show HEAD:unstaged > unstaged; echo a > first")).await;
    let applied = host.call("job_apply", job("job-1")).await;
    assert!(applied.texts[1].ends_with("tell the user:\n\"notes\"\n\"unstaged\""), "{applied:?}");

    host.call("edit", follow_up("job-1", "echo b > second")).await;
    sh(&rig.workspace(), "rm first");
    let applied = host.call("job_apply", job("job-2")).await;
    assert!(applied.texts[1].ends_with("does not bring them back:\n\"first\""), "{applied:?}");
    Outcome::of(rig.subagent().args(["apply", "2"])).await.assert_exit(0, "lacks an earlier");
    sh(&rig.workspace(), "rm second");
    Outcome::of(rig.subagent().args(["undo", "2"])).await.assert_exit(0, "nothing was written");

    host.call("edit", prompt("echo more >> draft")).await;
    sh(&rig.workspace(), "rm draft");
    let continued = host.call("edit", follow_up("job-3", "true")).await;
    assert!(continued.texts.concat().contains("Notice (edits-left-behind)"), "{continued:?}");
    sh(&rig.workspace(), "echo mine > draft");
    let later = host.call("edit", follow_up("job-4", "true")).await;
    assert!(later.texts.concat().contains("does not bring them back:\n\"draft\""), "{later:?}");

    host.call("edit", prompt("touch taken-back")).await;
    let taken_back = host.call("edit", follow_up("job-6", "rm taken-back")).await;
    assert!(!taken_back.texts.concat().contains("lacks"), "{taken_back:?}");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn edits_that_are_held_back_are_for_the_operator() {
    let (rig, profile) = starter("").await;
    let mut host = rig
        .serve(&profile.replace("workspace-write", "dangerously-bypass-approvals-and-sandbox"))
        .await;
    let held = host.call("edit", prompt("git -c user.name=a -c user.email=a@b stash -q")).await;
    assert!(held.texts[0].ends_with("saved for the operator."), "{held:?}");
    host.call("job_apply", job("job-1")).await.assert_error("for the user to decide");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn detached_jobs_outlive_the_host_and_are_bounded() {
    let (rig, profile) = starter("outliveHost = true").await;
    let profile = format!("maxRunningJobs = 2\n{profile}");
    let mut host = rig.serve(&profile).await;
    let gate = rig.folder().join("gate");
    for task in [
        &format!("until test -e {}; do sleep 0.05; done; touch new", gate.display()),
        "touch half # hang",
    ] {
        host.call("edit", in_background(task)).await.success();
    }
    host.call("edit", in_background("true")).await.assert_error("limit of 2 running");
    rig.model.wait_for_requests(3).await.unwrap();
    host.server.kill().await.unwrap();

    let mut host = rig.serve(&profile).await;
    let listed = host.call("job_list", json!({})).await;
    assert_eq!(listed.success().matches(": running (a task), for ").count(), 2, "{listed:?}");
    assert_eq!(host.call("job_kill", job("job-2")).await.success(), "job-2: aborted (a task)");
    assert!(host.call("job_diff", job("job-2")).await.success().contains("half"));
    fs::write(gate, "").unwrap();
    assert!(host.call("job_output", waiting_for("job-1")).await.texts[0].contains("Proposed 1"));
    host.disconnect().await.success();
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_review_returns_findings() {
    let (rig, profile) = starter("").await;
    let mut host =
        rig.serve(&profile.replace("task = \"review\"", "task = 'review'\nkeep = true")).await;
    let arguments = json!({"commit": "HEAD", "focus": "Leaks", "prompt": "And races"});
    let call = json!({"name": "review", "arguments": arguments});
    let result = host.request("tools/call", call).await["result"].take();
    assert!(
        result["content"][0]["text"].as_str().unwrap().ends_with("[P1] Leak\nlong:2\nWhy."),
        "{result}"
    );
    assert_eq!(result["_meta"]["review"]["findings"][0]["location"], "found");
    host.call("review", json!({"base": "nowhere"})).await.assert_error("no such revision");
    let another = json!({"continue_job": "job-1", "commit": "HEAD", "prompt": "This too."});
    host.call("review", another).await.assert_error("leave continue_job out");
    assert!(rig.model.requests()[0].user_texts().concat().contains("Leaks\n\nAnd races"));
    sh(&rig.workspace(), "git add .; git commit -qm all");
    assert!(host.call("review", json!({})).await.success().contains("no changes"));
    let misnamed = host.call("review", json!({"branch": "main"})).await;
    assert!(misnamed.texts[1].ends_with("give base or commit."), "{:?}", misnamed.texts);
    host.disconnect().await.success();
    assert_eq!(rig.finish().await.len(), 1);
}

#[tokio::test]
async fn tools_describe_themselves_truly_and_in_plain_schemas() {
    let (rig, profile) =
        starter("[[provider]]\nkind = 'codex'\n[[tool]]\nprovider = 'codex'\ntoolName = 'plain'")
            .await;
    let mut host = rig.serve(&profile).await;
    assert!(
        host.hello["instructions"]
            .as_str()
            .unwrap()
            .contains("- ask: Takes a prompt. It can read files")
    );
    let tools = host.request("tools/list", json!({})).await["result"]["tools"].take();
    let tools = tools.as_array().unwrap();
    let reading = tools.iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true);
    let reading: Vec<_> = reading.map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(reading, ["ask", "review", "job_output", "job_list", "job_diff"]);
    assert!(tools[3]["description"].as_str().unwrap().contains("may change this project's files"));
    for property in tools
        .iter()
        .flat_map(|tool| tool["inputSchema"]["properties"].as_object().unwrap().values())
    {
        assert!(property["type"].is_string() && property.get("format").is_none(), "{property}");
    }
    host.disconnect().await.success();

    let again = Outcome::of(rig.subagent().arg("init")).await;
    again.assert_exit(0, "left as it is");
    assert!(include_str!("../../../../docs/guides/mcp-host.md").contains(&again.stdout));
    let doctor = Outcome::of(rig.subagent().arg("doctor")).await;
    assert!(
        doctor.stdout.contains("records") && !doctor.stdout.contains("MCP tools"),
        "{doctor:?}"
    );
    Outcome::of(rig.subagent().args(["mcp", "--no-record"])).await.assert_exit(2, "need records");
    rig.finish().await;
}

#[tokio::test]
async fn a_long_answer_names_its_job_and_is_read_in_pages() {
    for profile in ["", "record = false\n"] {
        let rig = Rig::start([Reply::answer("語".repeat(20_000) + "end").usage(7, 0, 3, 0)]).await;
        let mut host = rig.serve(&format!("{profile}{}", rig.provider_row())).await;
        let call =
            json!({"name": super::TOOL, "arguments": {"prompt": "Go.", "wait_for_previous": true}});
        let result = host.request("tools/call", call).await["result"].take();
        assert!(
            result["content"][1]["text"].as_str().unwrap().contains("read job-1 with job_output")
        );
        let meta = &result["_meta"];
        assert_eq!(
            json!([meta["job"], meta["stopReason"], meta["usage"]["inputTokens"]]),
            json!(["job-1", "completed", 7])
        );
        let page =
            host.call("job_output", json!({"job_id": "job-1", "offset": 19_999, "limit": 2})).await;
        assert_eq!(
            page.texts,
            ["語e", "There are 20003 characters in all. The next offset is 20001."]
        );
        host.disconnect().await.success();
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_failure_has_its_class_and_a_silent_call_its_heartbeat() {
    let (open, gate) = tokio::sync::oneshot::channel();
    let rig = Rig::start([Reply::http_error(401, CodexHome::KEY).after(gate)]).await;
    let mut host = rig.serve(&rig.provider_row()).await;
    let call = host.begin(super::TOOL, prompt("Go.")).await;
    while host.next_progress().await["progress"].as_f64() < Some(2.0) {}
    open.send(()).unwrap();
    let next = "Class: auth. Next: not logged in: ask the user to run `subagent doctor`.";
    assert_eq!(host.finish(call).await.texts[1], next);
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn images_come_only_from_the_workspace() {
    let rig = Rig::start([Reply::answer("A dot.")]).await;
    let gif =
        b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    fs::write(rig.folder().join("outside.gif"), gif).unwrap();
    sh(&rig.workspace(), "cp ../outside.gif dot.gif; ln -s ../outside.gif link.gif");
    let mut host = rig.serve(&rig.provider_row()).await;
    for path in ["../outside.gif", "link.gif", "missing.gif"] {
        host.call(super::TOOL, json!({"prompt": "Look.", "images": [path]}))
            .await
            .assert_error("within the project");
    }
    host.call(super::TOOL, json!({"prompt": "Look.", "images": "dot.gif"})).await.success();
    host.disconnect().await.success();
    assert!(rig.finish().await[0].body().to_string().contains("input_image"));
}

#[tokio::test]
async fn a_server_that_starts_at_home_takes_the_hosts_root_or_warns() {
    let (rig, profile) = starter("").await;
    rig.save_profile(profile);
    let root = rig.workspace().join("a b");
    fs::create_dir(&root).unwrap();
    let uri = format!("file://{}/a%20b", rig.workspace().display());
    let (home, workspace) = (rig.home().canonicalize().unwrap(), rig.workspace());
    let cases = [
        (&home, &["mcp"][..], Some(&uri), &root),
        (&home, &["mcp"], None, &home),
        (&home, &["mcp", "-C."], Some(&uri), &home),
        (&workspace, &["mcp"], Some(&uri), &workspace),
    ];
    for (start, args, uri, expected) in cases {
        let mut host =
            Host::offering(uri.cloned(), rig.subagent().args(args).current_dir(start)).await;
        assert_eq!(
            host.call("ask", prompt("pwd")).await.texts[0],
            format!("{}\nDone.", expected.display())
        );
        assert_eq!(host.disconnect().await.stderr.contains("-C DIR"), uri.is_none());
    }
    rig.finish().await;
}

#[tokio::test]
async fn a_follow_up_shows_and_applies_what_it_takes_back() {
    let (rig, profile) = starter("").await;
    let mut expected = visible_files(&rig.workspace());
    let mut host = rig.serve(&profile).await;
    let turns = [
        ("echo 1 > new; sed -i s/^5$/five/ long; mv staged ..x", "Applied 3"),
        ("rm new; sed -i s/five/5/ long; mv ..x staged", "Applied 3"),
        ("echo 2 > last", "Applied 1"),
    ];
    for (number, (task, applied)) in (1..).zip(turns) {
        host.call("edit", if number == 1 { prompt(task) } else { follow_up("job-1", task) }).await;
        let reply = host.call("job_apply", job(&format!("job-{number}"))).await;
        assert!(reply.success().starts_with(applied), "{reply:?}");
    }
    assert!(host.call("job_diff", job("job-2")).await.success().contains("-five\n+5\n"));
    expected.insert("last".into(), (false, b"2\n".to_vec()));
    assert_eq!(visible_files(&rig.workspace()), expected);

    let asked = rig.model.requests().len();
    host.begin("edit", follow_up("job-3", "touch half # hang")).await;
    rig.model.wait_for_requests(asked + 2).await.unwrap();
    host.server.kill().await.unwrap();
    wait_for_none_in(rig.home()).await;
    let mut host = rig.serve(&profile).await;
    assert!(host.call("job_diff", job("job-4")).await.success().contains("half"));

    Outcome::of(rig.subagent().args(["reply", "4", "echo private"])).await.success();
    Outcome::of(rig.subagent().args(["remove", "5"])).await.success();
    host.call("edit", follow_up("job-4", "true"))
        .await
        .assert_error("taken that conversation over");
    host.disconnect().await.success();
    rig.finish().await;
}
