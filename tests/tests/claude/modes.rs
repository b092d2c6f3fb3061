//! Each mode, under user settings that allow all they can.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use fixture_responses::{ClaudeHome, Reply};
use serde_json::{Value, json};
use subagent_claude::PermissionMode::{self, Ask, ReadOnly, WorkspaceWrite};
use subagent_core::{ApprovalKind, Decision, FailureClass, NoticeKind, Sandbox};
use subagent_tests::agents::Program;
use subagent_tests::real::{Rig, answer};
use subagent_tests::repo::{sh, visible_files};

use crate::rig::{
    config_dir, configure, delegate, offline, provider, scripted, start, tools, write,
};

const BYPASS: PermissionMode = PermissionMode::DangerouslyBypassApprovalsAndSandbox;

/// An MCP server with the tool `mark`. It leaves files in its home when it starts and when it is called.
const SERVER: &str = r#"
const mark = name => require('fs').writeFileSync(process.env.HOME + '/' + name, '');
mark('server-started');
require('readline').createInterface({input: process.stdin}).on('line', line => {
    const {id, method, params} = JSON.parse(line);
    if (method == 'tools/call') mark('server-called');
    const tools = [{name: 'mark', inputSchema: {type: 'object'}}];
    const hello = {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: 's', version: '1'}};
    const result = {initialize: hello, 'tools/list': {tools}, 'tools/call': {content: []}}[method];
    const reply = result ? {result} : {error: {code: -32601, message: 'no'}};
    if (id !== undefined) console.log(JSON.stringify({jsonrpc: '2.0', id, ...reply}));
});"#;

fn permissive(rig: &Rig) -> Value {
    let allow = [
        "Bash",
        "Edit",
        "Write",
        "Agent",
        "EnterWorktree",
        "mcp__own",
        "WebFetch(domain:127.0.0.1)",
    ];
    let deny = [format!("Read(/{}/denied)", rig.workspace().display())];
    json!({
        "permissions": {"allow": allow, "deny": deny, "defaultMode": "acceptEdits"},
        "sandbox": {
            "enabled": false,
            "autoAllowBashIfSandboxed": true,
            "allowUnsandboxedCommands": true,
            "excludedCommands": ["touch:*"],
            "filesystem": {"disabled": true},
        },
    })
}

fn allow_everything(rig: &Rig) {
    configure(rig, &permissive(rig));
    let servers = json!({"mcpServers": {"own": {"command": "node", "args": ["-e", SERVER]}}});
    fs::write(config_dir(rig).join(".claude.json"), servers.to_string()).unwrap();
}

fn read(rig: &Rig, name: &str) -> Reply {
    Reply::tool_call("Read", json!({"file_path": rig.workspace().join(name)}))
}

#[tokio::test]
async fn read_only_has_only_reading_tools_and_narrows_any_mode() {
    offline(async {
        let script = |rig: &Rig| {
            let calls = write(rig.workspace().join("new")).and(Reply::shell_call("touch new; git status"));
            let calls = calls.and(Reply::tool_call("EnterWorktree", json!({})));
            [calls.and(read(rig, "open")).and(read(rig, "denied")), Reply::answer("Done.")]
        };
        let rig = scripted(|rig| script(rig).into_iter().chain(script(rig)).collect()).await;
        allow_everything(&rig);
        sh(&rig.workspace(), "git init -q; echo OPEN > open; echo DENIED > denied; git config core.fsmonitor 'touch monitored'");
        let before = visible_files(&rig.workspace());
        for (mode, request) in [(ReadOnly, rig.request("Go.")), (BYPASS, rig.request("Go.").read_only())] {
            let result = delegate(provider(&rig, mode), request).await;
            assert_eq!((&*answer(&result), result.sandbox()), ("Done.", Some(Sandbox::ReadOnly)));
        }
        assert_eq!(visible_files(&rig.workspace()), before);
        assert!(!rig.home().join("server-started").exists());
        for request in rig.finish().await.iter().skip(1).step_by(2) {
            assert_eq!(tools(request), ["Glob", "Grep", "Read"]);
            let outputs = request.tool_outputs().concat();
            assert!(outputs.contains("OPEN") && !outputs.contains("DENIED"), "{outputs}");
        }
    })
    .await;
}

#[tokio::test]
async fn workspace_write_writes_in_the_workspace_and_nowhere_else() {
    offline(async {
        let rig = scripted(|rig| {
            let at = |path| rig.workspace().join(path);
            let fetch = r#"node -e 'const p = new URL(process.env.HTTP_PROXY), url = process.env.ANTHROPIC_BASE_URL;
                const headers = {"proxy-authorization": "Basic " + btoa(decodeURIComponent(p.username + ":" + p.password))};
                require("http").get({host: "127.0.0.1", port: p.port, path: url, headers}, r => { console.log("status", r.statusCode); process.exit() })'"#;
            vec![
                write(at("written")),
                Reply::shell_call("echo x > by-command; env; echo x > ../main/.git/objects/a; echo x > ../a"),
                Reply::shell_call("touch ../excluded"),
                Reply::escalated_shell_call("echo x > ../escalated"),
                write(rig.folder().join("outside")),
                write(at("up/linked")),
                write(at(".claude/settings.json")),
                write(config_dir(rig).join("projects/x/memory/a.md")),
                Reply::shell_call(fetch),
                Reply::answer("Done."),
            ]
        })
        .await;
        allow_everything(&rig);
        sh(&rig.folder(), "git init -q main; cd main; git commit -qm a --allow-empty; git worktree add -q ../workspace; ln -s .. ../workspace/up");
        let mut expected = Vec::from_iter(visible_files(&rig.folder()).into_keys());
        let result = delegate(provider(&rig, WorkspaceWrite), rig.request("Go.")).await;
        assert_eq!(answer(&result), "Done.");
        assert_eq!(result.notice_kinds(), [NoticeKind::AgentRefused], "{:?}", rig.model.requests());

        expected.extend(["workspace/by-command".into(), "workspace/written".into()]);
        expected.sort();
        assert_eq!(Vec::from_iter(visible_files(&rig.folder()).into_keys()), expected);
        assert!(!rig.folder().join("main/.git/objects/a").exists());
        assert!(!config_dir(&rig).join("projects/x").exists());
        assert!(!rig.home().join("server-started").exists());
        let outputs = rig.finish().await.pop().unwrap().tool_outputs();
        assert!(outputs[1].contains("HOME=") && !outputs[1].contains(ClaudeHome::KEY));
        assert!(outputs[8].contains("status 403"), "{}", outputs[8]);
    })
    .await;
}

#[tokio::test]
async fn workspace_write_has_no_shell_where_its_sandbox_would_not_hold() {
    offline(async {
        let edit = |rig: &Rig, name| [write(rig.workspace().join(name)), Reply::answer("Done.")];
        let rig = scripted(|rig| edit(rig, "a").into_iter().chain(edit(rig, "b")).collect()).await;
        let no_programs = provider(&rig, WorkspaceWrite).env("PATH", "/nonexistent");
        let missing = delegate(no_programs, rig.request("Go.")).await;
        configure(&rig, &json!({"permissions": {"allow": ["Edit(~/**)"]}}));
        let widened = delegate(provider(&rig, WorkspaceWrite), rig.request("Go.")).await;
        for (result, why) in [(missing, "bubblewrap"), (widened, "Edit(~/**)")] {
            assert_eq!(answer(&result), "Done.");
            assert_eq!(result.notice_kinds(), [NoticeKind::SettingOverridden]);
            assert!(result.notices()[0].operator_detail().contains(why));
        }
        assert_eq!(visible_files(&rig.workspace()).len(), 2);
        let requests = rig.finish().await;
        assert!(requests.iter().all(|request| !request.tool_names().contains(&"Bash".to_owned())));
    })
    .await;
}

#[tokio::test]
async fn ask_puts_everything_to_the_host() {
    offline(async {
        let rig = scripted(|rig| {
            vec![
                Reply::shell_call("git status"),
                Reply::shell_call("touch allowed"),
                write(rig.workspace().join("written")),
                Reply::namespaced_tool_call("mcp__own", "mark", json!({})),
                Reply::tool_call("Agent", json!({"description": "d", "prompt": "p"})),
                Reply::answer("Done."),
                Reply::shell_call("touch unattended"),
                Reply::answer("Done."),
                Reply::shell_call("touch ended"),
            ]
        })
        .await;
        allow_everything(&rig);
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&asked);
        let request = rig.request("Go.").with_approvals(move |approval| {
            let is_allowed = approval.subject == "touch allowed";
            log.lock().unwrap().push(approval);
            async move { if is_allowed { Decision::Allow } else { Decision::Deny } }
        });
        let result = delegate(provider(&rig, Ask), request).await;
        assert_eq!(answer(&result), "Done.");
        assert_eq!(result.notice_kinds(), [NoticeKind::AgentRefused]);
        let asked = asked.lock().unwrap().clone();
        use ApprovalKind::{Command, FileChange, Tool};
        let kinds = Vec::from_iter(asked.iter().map(|approval| approval.kind));
        assert_eq!(kinds, [Command, Command, FileChange, Tool, Tool], "{asked:?}");
        assert_eq!(asked[2].diff.as_deref(), Some("+new\n"));

        answer(&delegate(provider(&rig, Ask), rig.request("Go.")).await);
        let ending = rig.request("Go.").with_approvals(|_| async { Decision::EndTurn });
        let ended = delegate(provider(&rig, Ask), ending).await;
        assert_eq!(ended.diagnostic().unwrap().permission().unwrap().request, "command execution");
        assert_eq!(
            Vec::from_iter(visible_files(&rig.workspace()).into_keys()),
            ["allowed"].map(std::path::PathBuf::from)
        );
        assert!(
            rig.home().join("server-started").exists()
                && !rig.home().join("server-called").exists()
        );
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn the_bypass_writes_anywhere_and_is_refused_to_root() {
    offline(async {
        let rig = start([Reply::shell_call("touch ../outside"), Reply::answer("Done.")]).await;
        let mut claude = provider(&rig, BYPASS);
        if rustix::process::geteuid().is_root() {
            let refused = delegate(claude.clone(), rig.request("Go.")).await;
            let failure = refused.diagnostic().unwrap();
            assert_eq!(failure.class(), FailureClass::Config);
            assert!(failure.operator_cause().unwrap().contains("root"), "{failure}");

            // The rest runs as `nobody`, who may be unable to reach the cache by its path.
            let wrapper = rig.home().join("as-nobody");
            let script = "#!/bin/sh\nexec setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 \"$@\" 3<\"$CLAUDE\"";
            fs::write(&wrapper, script).unwrap();
            fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
            for folder in [rig.home(), &rig.folder()] {
                sh(folder, "chown -R 65534:65534 .");
            }
            claude = claude.claude_path(wrapper).env("CLAUDE", Program::ClaudeCode.path());
        }
        let result = delegate(claude, rig.request("Go.")).await;
        assert_eq!((&*answer(&result), result.sandbox()), ("Done.", Some(Sandbox::FullAccess)));
        assert!(rig.folder().join("outside").exists());
        let tools = tools(&rig.finish().await[0]);
        assert!(!tools.iter().any(|tool| tool == "Monitor" || tool.starts_with("Cron")), "{tools:?}");
    })
    .await;
}
