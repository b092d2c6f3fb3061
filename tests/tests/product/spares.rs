//! A warm run sees what a cold one would.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use fixture_responses::Reply;
use rustix::process::Signal;
use subagent_codex::CodexProvider;
use subagent_core::{Provider, Request, Workspace};
use subagent_tests::processes::{assert_none_in, signal, wait_for_none_in, working_in};
use subagent_tests::promptly;
use subagent_tests::real::{Rig, answer, conclude, frames, until};

struct Warm {
    rig: Rig,
    codex: CodexProvider,
    used: Mutex<Vec<u32>>,
}

impl Warm {
    fn new(rig: Rig) -> Self {
        let codex = rig.provider().warm_spares(1).build().unwrap();
        codex.warm(rig.request("").workspace());
        Self { rig, codex, used: Mutex::default() }
    }

    async fn answering() -> Self {
        Self::new(Rig::respond(|_| Reply::answer("Done.")).await)
    }

    /// Waits for a spare that no earlier call gave.
    async fn spare(&self) -> u32 {
        let find = || {
            let mut processes = working_in(&self.rig.workspace()).into_iter();
            processes.find(|pid| {
                frames::is_ready_spare(*pid) && !self.used.lock().unwrap().contains(pid)
            })
        };
        until(|| find().is_some()).await;
        let spare = find().unwrap();
        self.used.lock().unwrap().push(spare);
        spare
    }

    /// The process that a run in `workspace` got.
    async fn run_in(&self, workspace: &Path) -> u32 {
        let request = Request::new("Go.", Workspace::open(workspace).unwrap());
        let run = promptly(self.codex.start(request)).await.unwrap();
        let process = run.ready().process_id.unwrap();
        self.used.lock().unwrap().push(process);
        assert_eq!(answer(&conclude(run).await), "Done.");
        process
    }

    async fn run(&self) -> u32 {
        self.run_in(&self.rig.workspace()).await
    }

    async fn finish(self) -> Vec<fixture_responses::Request> {
        promptly(self.codex.shutdown()).await;
        self.rig.finish().await
    }
}

#[tokio::test]
async fn each_spare_serves_one_run_and_sees_new_instructions_and_skills() {
    let warm = Warm::answering().await;
    assert_eq!(warm.spare().await, warm.run().await);

    let spare = warm.spare().await;
    let skill = warm.rig.workspace().join(".agents/skills/novel");
    fs::create_dir_all(&skill).unwrap();
    fs::write(skill.join("SKILL.md"), "---\nname: novel\ndescription: A new skill.\n---\n")
        .unwrap();
    fs::write(warm.rig.workspace().join("AGENTS.md"), "New instructions.").unwrap();
    assert_eq!(warm.run().await, spare);
    let sent = warm.finish().await[1].body().to_string();
    assert!(sent.contains("New instructions.") && sent.contains("novel/SKILL.md"));
}

#[tokio::test]
async fn a_changed_config_and_a_changed_login_are_seen() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let provider =
        format!("name = 'own'\nrequires_openai_auth = true\nbase_url = '{}'", rig.model.base_url());
    let rig = rig.configure(format!("model_provider = 'own'\n[model_providers.own]\n{provider}"));
    let login = rig.home().join(".codex/auth.json");
    fs::write(&login, r#"{"OPENAI_API_KEY": "dummy-old"}"#).unwrap();
    let mut warm = Warm::new(rig);

    warm.spare().await;
    fs::write(&login, r#"{"OPENAI_API_KEY": "dummy-new"}"#).unwrap();
    warm.run().await;
    warm.spare().await;
    warm.rig = warm.rig.configure("model = 'new-model'");
    warm.run().await;
    let requests = warm.finish().await;
    assert_eq!((requests[0].bearer(), requests[1].model()), (Some("dummy-new"), "new-model"));
}

#[tokio::test]
async fn another_workspace_gets_another_process_also_under_the_same_name() {
    let warm = Warm::answering().await;
    let spare = warm.spare().await;
    assert_ne!(warm.run_in(&warm.rig.folder()).await, spare);
    assert_eq!(warm.run().await, spare);

    let spare = warm.spare().await;
    fs::rename(warm.rig.workspace(), warm.rig.folder().join("moved")).unwrap();
    fs::create_dir(warm.rig.workspace()).unwrap();
    assert_ne!(warm.run().await, spare);
    warm.finish().await;
}

#[tokio::test]
async fn dead_and_old_spares_are_replaced_unnoticed_and_all_end_with_the_provider() {
    let warm = Warm::answering().await;
    signal(warm.spare().await, Signal::KILL);
    warm.run().await;
    signal(warm.spare().await, Signal::KILL);
    warm.spare().await;

    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(300)).await;
    tokio::time::resume();
    assert_eq!(warm.spare().await, warm.run().await);

    warm.spare().await;
    drop(warm.codex);
    wait_for_none_in(&warm.rig.folder()).await;
}

#[tokio::test]
async fn a_shutdown_is_for_good_and_every_call_of_it_waits() {
    let warm = Warm::answering().await;
    warm.spare().await;
    let shut_down = async || {
        warm.codex.shutdown().await;
        assert_none_in(&warm.rig.folder());
    };
    tokio::join!(shut_down(), shut_down());
    warm.codex.warm(warm.rig.request("").workspace());
    warm.run().await;
    warm.rig.finish().await;
}

#[tokio::test]
async fn the_server_warms_at_its_start_and_leaves_nothing_at_its_end() {
    let rig = Rig::start([Reply::answer("Done.")]).await;
    let mut host = rig.serve(&(rig.provider_row() + "warmSpares = 2")).await;
    let is_codex = |pid: &u32| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.ends_with("codex"))
    };
    until(|| working_in(&rig.workspace()).into_iter().filter(is_codex).count() >= 2).await;
    assert_eq!(
        host.call("subagent_codex", serde_json::json!({"prompt": "Go."})).await.success(),
        "Done."
    );
    host.disconnect().await.success();
    assert_none_in(&rig.folder());
    rig.finish().await;
}
