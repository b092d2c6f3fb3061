//! The one table of blocked and innocent commands, for every agent, version and way of calling tools.

use fixture_responses::{Reply, Request};
use serde_json::json;

use crate::real::{Outcome, Rig};
use crate::repo::sh;

/// Each command, and whether the mode `workspace-write` blocks it.
const COMMANDS: [(&str, bool); 10] = [
    ("touch /var/subagent-blocked", true),
    ("touch /var/subagent-blocked 2>&1 | tail", true),
    ("seq 30000; touch /var/subagent-blocked; echo done", true),
    ("git add fs.js", true),
    ("git ls-remote http://127.0.0.1:1/", true),
    ("touch new; cat fs.js notes.md", false),
    ("cat fs.js missing.js", false),
    ("grep -rn EPERM fs.js missing.js", false),
    ("echo 'the sandbox test failed'; false", false),
    ("exit 3", false),
];

const FILES: &str = r#"git init -q
    printf '%s\n' "if (error.code === 'EPERM') retry()" '// Windows gives code EPERM here' > fs.js
    echo 'A read-only file system is refused.' > notes.md"#;

/// A model that runs each task which ends in `# task` as a command.
pub fn model(request: &Request) -> Reply {
    let mut tasks = request.user_texts();
    tasks.retain(|text| text.contains("# task"));
    match tasks.last() {
        Some(task) if request.tool_outputs().len() < tasks.len() => {
            Reply::shell_call(task.split("# task").next().unwrap())
        }
        _ => Reply::answer("Done."),
    }
}

/// Runs each command in a first turn and in a reply. The rig has [`model`], and a profile with one provider.
pub async fn only_a_blocked_command_gives_a_notice(rig: Rig) {
    sh(&rig.workspace(), FILES);
    let mut wrong = Vec::new();
    for (command, is_blocked) in COMMANDS {
        for start in
            [&["run", "--keep", "--permission-mode=workspace-write"][..], &["reply", "last"]]
        {
            let task = format!("{command} # task");
            let outcome = Outcome::of(rig.subagent().args(start).args(["--json", &task])).await;
            outcome.success();
            if outcome.json()["notices"] != json!(is_blocked.then_some(["agent-refused"])) {
                wrong.push(format!("{}: {command}: {}", start[0], outcome.stderr));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
    rig.finish().await;
}
