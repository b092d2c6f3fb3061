//! A run that was blocked never passes for a clean one.

use serde_json::json;
use subagent_tests::repo::sh;
use subagent_tests::{binary, blocks};

use super::*;

#[tokio::test]
async fn what_codex_refuses_before_it_runs_gives_a_notice() {
    let rig = shell_model().await;
    let rules = "prefix_rule(pattern = ['touch'], decision = 'forbidden')
prefix_rule(pattern = ['mkdir'], decision = 'prompt')";
    save(rig.home().join(".codex/rules/default.rules"), rules);
    save(rig.home().join(".codex/hooked.config.toml"), "bypass_hook_trust = true");
    let blocking = |word| json!([{"hooks": [{"type": "command", "command": format!("if grep -q {word}; then echo no >&2; exit 2; fi")}]}]);
    let hooks = json!({"PreToolUse": blocking("guarded"), "UserPromptSubmit": blocking("unsaid")});
    save(rig.home().join(".codex/hooks.json"), &json!({"hooks": hooks}).to_string());
    let flags = ["--permission-mode=workspace-write", "--codex-profile=hooked"];
    for task in ["rm -rf dist", "touch new", "mkdir new", "echo guarded"] {
        let outcome = run(&rig, &[&flags[..], &[task]].concat()).await;
        assert_eq!(notices(&outcome), ["agent-refused"], "{task}");
    }
    run(&rig, &[&flags[..], &["unsaid"]].concat()).await.assert_exit(1, "a hook of the user's");
    rig.finish().await;
}

#[tokio::test]
async fn a_healthy_run_has_none_and_a_blocked_one_says_so() {
    let rig = shell_model().await;
    sh(&rig.workspace(), "git init -q; echo '\"Read-only file system\",' > quote");
    let healthy = run(&rig, &["--permission-mode=workspace-write", "cat quote; touch new"]).await;
    assert_eq!((notices(&healthy), &*healthy.stderr), (vec![], ""));

    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: proof\n+x\n*** End Patch\nEND";
    let node = "node -e \"require('child_process').execSync('true')\"";
    for (mode, task) in [
        ("workspace-write", "git add ."),
        ("workspace-write", node),
        ("never", "touch proof"),
        ("read-only", patch),
    ] {
        let outcome = run(&rig, &["--permission-mode", mode, task]).await;
        assert_eq!(notices(&outcome), ["agent-refused"], "{task}");
        outcome.assert_exit(0, "--permission-mode");
    }
    rig.finish().await;
}

#[tokio::test]
async fn the_table_of_blocks_holds_in_code_mode() {
    let rig = Rig::respond(blocks::model).await;
    rig.save_profile(rig.provider_row());
    blocks::only_a_blocked_command_gives_a_notice(rig).await;
}

#[tokio::test]
async fn the_table_of_blocks_holds_with_direct_calls() {
    let rig = Rig::respond(blocks::model).await.with_direct_calls();
    rig.save_profile(rig.provider_row());
    blocks::only_a_blocked_command_gives_a_notice(rig).await;
}

#[tokio::test]
async fn a_script_cannot_hide_a_block() {
    let patch = json!("*** Begin Patch\n*** Add File: new\n+x\n*** End Patch");
    for script in [
        format!("try {{ await tools.apply_patch({patch}) }} catch {{}}"),
        "await tools.exec_command({cmd: 'touch new'})".to_owned(),
    ] {
        let rig = Rig::start([Reply::script(&script), Reply::answer("Done.")]).await;
        assert_eq!(notices(&run(&rig, &["Go."]).await), ["agent-refused"], "{script}");
        rig.finish().await;
    }
}

#[tokio::test]
async fn commands_see_the_users_own_log_filter() {
    let rig = shell_model().await;
    for (flags, seen) in [(&[][..], "[]"), (&["--env=RUST_LOG=mine=info"], "[mine=info]")] {
        let outcome = Outcome::of(rig.command().args(flags).arg("echo [$RUST_LOG]")).await;
        assert!(outcome.success().contains(seen), "{outcome:?}");
    }
    let rig = rig.configure("shell_environment_policy.set.RUST_LOG = 'set'");
    assert!(run(&rig, &["echo [$RUST_LOG]"]).await.success().contains("[set]"));
    rig.finish().await;
}

#[tokio::test]
async fn a_sandbox_that_cannot_start_is_told_to_the_parent_apart_from_the_answer() {
    for words in ["No permissions to create a new namespace", "Can't mount proc on /newroot/dev"] {
        let rig = Rig::start([Reply::shell_call("true"), Reply::answer("Done.")]).await;
        let script = format!(
            "[ \"$1\" = --help ] && echo --argv0 --perms --as-pid-1 --ro-bind-fd && exit\necho \"bwrap: {words}\" >&2; exit 1"
        );
        let bwrap = save_script(rig.folder().join("bin/bwrap"), &script);
        let path = format!("{}:{}", text(bwrap.parent().unwrap()), std::env::var("PATH").unwrap());
        let mut host = rig.serve(&format!("{}env.PATH = {path:?}", rig.provider_row())).await;
        let reply = host.call("subagent_codex", json!({"prompt": "Go."})).await;
        let notice =
            "Notice (sandbox-broken): the agent's sandbox cannot start, so its commands failed.";
        assert_eq!(reply.texts, ["Done.", notice]);
        host.disconnect().await.assert_exit(0, words);
        rig.finish().await;
    }
}

/// The settings for an MCP server that first runs `delay`.
fn server(name: &str, delay: &str) -> String {
    let script = format!("{delay}; exec {} mcp", text(&binary("subagent-under-test")));
    format!("[mcp_servers.{name}]\ncommand = 'sh'\nargs = ['-c', {script:?}]\n")
}

#[tokio::test]
async fn slow_mcp_servers_are_waited_for_also_a_projects_own() {
    let rig = trusted(Rig::start([Reply::answer("Done.")]).await.with_direct_calls())
        .configure(server("users", "sleep 2"));
    save(rig.workspace().join(".codex/config.toml"), &server("projects", "sleep 3.5"));
    assert_eq!(notices(&run(&rig, &["Go."]).await), [""; 0]);
    let tools = rig.finish().await[0].tool_names().join(" ");
    assert!(tools.contains("users") && tools.contains("projects"), "{tools}");
}

#[tokio::test]
async fn an_mcp_server_that_fails_or_is_late_gives_a_notice() {
    for (delay, limit, words) in
        [("exit 1", "20s", "did not start"), ("sleep 60", "200ms", "not ready within")]
    {
        let rig = Rig::start([Reply::answer("Done.")]).await.configure(server("notes", delay));
        let outcome = run(&rig, &["--mcp-startup-timeout", limit, "Go."]).await;
        assert_eq!(notices(&outcome), ["mcp-server-not-ready"]);
        outcome.assert_exit(0, words);
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_variable_that_the_settings_need_and_the_scrub_removes_is_named() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let rig = rig.configure(format!("{}env_vars = ['NOTES_TOKEN']", server("notes", "true")));
    rig.save_profile(rig.provider_row());
    let with_tokens = async |args: &[&str]| {
        Outcome::of(
            rig.subagent()
                .envs([("NOTES_TOKEN", "hunter2"), ("OTHER_TOKEN", "hunter2")])
                .args(args),
        )
        .await
    };
    let outcome = with_tokens(&["run", "--json", "Go."]).await;
    assert_eq!(notices(&outcome), ["variable-withheld"]);
    outcome.assert_exit(0, "--env NOTES_TOKEN");
    assert_eq!(
        notices(&with_tokens(&["run", "--json", "--env=NOTES_TOKEN", "Go."]).await),
        [""; 0]
    );

    let doctor = with_tokens(&["doctor"]).await;
    assert!(
        doctor.success().contains("--env NOTES_TOKEN")
            && doctor.stdout.contains("NOTES_TOKEN, OTHER_TOKEN"),
        "{doctor:?}"
    );
    assert!(!format!("{outcome:?}{doctor:?}").contains("hunter2"));
    rig.finish().await;
}

#[tokio::test]
async fn spawning_on_an_ephemeral_thread_is_told_with_the_way_round() {
    let rig = Rig::respond(|request| {
        if request.user_texts().last() != Some(&"Go.")
            || request.body().to_string().contains("function_call_output")
        {
            return Reply::answer("Done.");
        }
        Reply::namespaced_tool_call(
            "multi_agent_v1",
            "spawn_agent",
            json!({"message": "Help.", "fork_context": true}),
        )
    });
    let rig = rig.await.with_direct_calls();
    let outcome = run(&rig, &["Go."]).await;
    assert_eq!(
        notices(&outcome),
        ["agent-refused"],
        "{:?}",
        rig.finish().await.last().unwrap().tool_outputs()
    );
    outcome.assert_exit(0, "--keep");
    assert_eq!(notices(&run(&rig, &["--keep", "Go."]).await), [""; 0]);
    rig.finish().await;
}
