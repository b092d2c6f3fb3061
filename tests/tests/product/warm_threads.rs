//! A thread that was started ahead serves only a run that would have got the same one.

use std::fs;
use std::path::Path;

use fixture_responses::Reply;
use rustix::process::Signal;
use serde_json::json;
use subagent_codex::{Builder, CodexProvider};
use subagent_core::{Provider, Request};
use subagent_tests::processes::{signal, working_in};
use subagent_tests::real::{Rig, answer, conclude, frames, until};
use subagent_tests::{binary, promptly};

use crate::snapshots;

struct Warm {
    rig: Rig,
    codex: CodexProvider,
}

impl Warm {
    /// A model that runs one command, in a trusted project whose hooks are trusted too.
    async fn rig() -> Rig {
        let rig = Rig::respond(|request| match request.tool_outputs().len() {
            0 => Reply::shell_call("uname"),
            _ => Reply::answer("Done."),
        });
        let rig = rig.await;
        save(&rig.home().join(".codex/hooked.config.toml"), "bypass_hook_trust = true");
        let trust = format!("[projects.{:?}]\ntrust_level = 'trusted'", rig.workspace());
        rig.configure(format!("project_doc_fallback_filenames = ['NOTES.md']\n{trust}"))
    }

    fn new(rig: Rig, shape: impl FnOnce(Builder) -> Builder) -> Self {
        let codex = shape(rig.provider().warm_spares(1).warm_threads()).build().unwrap();
        Self { rig, codex }
    }

    /// Waits until `count` spares are ready, and gives their processes.
    async fn spares(&self, count: usize) -> Vec<u32> {
        let ready = || {
            let processes = working_in(&self.rig.workspace()).into_iter();
            processes.filter(|pid| frames::is_ready_spare(*pid)).collect::<Vec<_>>()
        };
        until(|| ready().len() == count).await;
        ready()
    }

    /// The process that the run got, and all that its model was sent.
    async fn run(&self, request: Request) -> (u32, String) {
        let run = promptly(self.codex.start(request)).await.unwrap();
        let process = run.ready().process_id.unwrap();
        assert_eq!(answer(&conclude(run).await), "Done.");
        (process, self.rig.model.requests().pop().unwrap().body().to_string())
    }

    async fn finish(self) {
        promptly(self.codex.shutdown()).await;
        snapshots::assert_none_is_left(&self.rig);
        self.rig.finish().await;
    }
}

fn save(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Makes, changes and deletes each of `files`, whose text is `template` with a mark for `MARK`.
/// `~` is the user's home.
async fn each_change_is_seen(files: &[&str], template: &str) {
    let warm = Warm::new(Warm::rig().await, |codex| codex.config_profile("hooked"));
    warm.codex.warm(warm.rig.request("").workspace());
    for file in files {
        let path = match file.strip_prefix("~/") {
            Some(path) => warm.rig.home().join(path),
            None => warm.rig.workspace().join(file),
        };
        for mark in [Some("mark-one"), Some("mark-two"), None] {
            warm.spares(1).await;
            match mark {
                Some(mark) => save(&path, &template.replace("MARK", mark)),
                None => fs::remove_file(&path).unwrap(),
            }
            let (_, sent) = warm.run(warm.rig.request("Go.")).await;
            let seen = ["mark-one", "mark-two"].into_iter().filter(|mark| sent.contains(mark));
            assert_eq!(seen.collect::<Vec<_>>(), Vec::from_iter(mark), "{file}");
        }
    }
    let spare = warm.spares(1).await[0];
    save(&warm.rig.workspace().join("source.rs"), "fn main() {}");
    for mount_point in [".git", ".agents", ".codex"] {
        fs::create_dir(warm.rig.folder().join(mount_point)).unwrap();
    }
    assert_eq!(warm.run(warm.rig.request("Go.")).await.0, spare, "other files do not count");
    warm.finish().await;
}

#[tokio::test]
async fn instructions_reach_the_next_run() {
    each_change_is_seen(
        &["AGENTS.md", "AGENTS.override.md", "NOTES.md", "~/.codex/AGENTS.md"],
        "MARK",
    )
    .await;
}

#[tokio::test]
async fn settings_reach_the_next_run() {
    each_change_is_seen(&[".codex/config.toml"], "developer_instructions = 'MARK'").await;
}

#[tokio::test]
async fn rules_reach_the_next_run() {
    let rule = "prefix_rule(pattern = ['uname'], decision = 'forbidden', justification = 'MARK')";
    each_change_is_seen(&[".codex/rules/a.rules", "~/.codex/rules/a.rules"], rule).await;
}

#[tokio::test]
async fn hooks_reach_the_next_run() {
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo MARK"}]}]}});
    each_change_is_seen(&[".codex/hooks.json", "~/.codex/hooks.json"], &hooks.to_string()).await;
}

#[tokio::test]
async fn skills_reach_the_next_run() {
    let files =
        [".agents/skills/a/SKILL.md", "~/.agents/skills/a/SKILL.md", "~/.codex/skills/a/SKILL.md"];
    // Later versions leave the description out for a model that they do not know.
    each_change_is_seen(&files, "---\nname: MARK\ndescription: MARK\n---\n").await;
}

#[tokio::test]
async fn each_kind_of_request_has_its_own_spare() {
    let warm = Warm::new(Warm::rig().await, |codex| codex);
    let plain = || warm.rig.request("Go.");
    let kinds = [plain(), plain().with_persona("a-pirate").keep(), plain().read_only()];
    for request in &kinds {
        warm.codex.warm_for(request);
    }
    let spares = warm.spares(3).await;
    assert!(!warm.rig.home().join(".codex/sessions").exists(), "an idle thread stores nothing");
    for request in kinds {
        let has_persona = request.persona().is_some();
        let (process, sent) = warm.run(request).await;
        assert_eq!((spares.contains(&process), sent.contains("a-pirate")), (true, has_persona));
    }

    let spares = warm.spares(3).await;
    let (process, sent) = warm.run(plain().with_model("another")).await;
    assert!(!spares.contains(&process) && sent.contains("\"another\""));
    let spares = warm.spares(4).await;
    assert!(spares.contains(&warm.run(plain().with_model("another")).await.0));
    warm.finish().await;
}

#[tokio::test]
async fn mcp_servers_are_started_ahead_and_a_dead_one_is_not_served() {
    let script =
        format!("echo $$ > ../server; exec {} mcp", binary("subagent-under-test").display());
    // In code mode, later versions do not name a server's tools in the request.
    let rig = Warm::rig()
        .await
        .with_direct_calls()
        .configure(format!("[mcp_servers.slow]\ncommand = 'sh'\nargs = ['-c', {script:?}]"));
    let warm = Warm::new(rig, |codex| codex);
    warm.codex.warm(warm.rig.request("").workspace());
    let spare = warm.spares(1).await[0];
    let (process, sent) = warm.run(warm.rig.request("Go.")).await;
    assert!(process == spare && sent.contains("job_output"));

    let spare = warm.spares(1).await[0];
    let server =
        fs::read_to_string(warm.rig.folder().join("server")).unwrap().trim().parse().unwrap();
    signal(server, Signal::KILL);
    until(|| !working_in(&warm.rig.workspace()).contains(&server)).await;
    let (process, sent) = warm.run(warm.rig.request("Go.")).await;
    assert_ne!(process, spare, "its server is dead");
    assert!(sent.contains("job_output"));
    warm.finish().await;
}
