//! What users have kept from a release: the ids of conversations, and patches.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use subagent_tests::real::Outcome;
use subagent_tests::repo::{sh, visible_files};
use subagent_tests::scripted::frames::{self, With};
use subagent_tests::scripted::{Rig, Script, TASK};

use crate::data::{Facts, assert_kept, read, record, released};
use crate::json::describe_value;

/// Shaped like the ids that Codex gives its threads.
const THREAD: &str = "019a4c1e-7b52-7d30-9f6e-2c8d5a41b7e3";

/// The checkout that the released patches were made in.
const CHECKOUT: &str = "
    git init -q -b main; seq 20 > modified; seq 100 > renamed; echo old > deleted; echo : > script
    git add .; git commit -qm first
";
const EDITS: &str = r"
    echo 21 >> modified; mv renamed moved; rm deleted; chmod +x script
    echo new > 'added é'; printf '\0\1\2' > binary; ln -s modified link
";

/// A server that opens the stored `thread` on `method`, and answers in it.
fn stored_thread(method: &str, thread: &str) -> Rig {
    let opened =
        frames::thread_result().with("/thread/id", thread).with("/thread/ephemeral", false);
    let script =
        Script::initialized().serve(method, opened).serve("turn/start", frames::turn_result());
    let turn = [frames::turn_started(), frames::answer("done"), frames::turn_ended("completed")];
    let turn = turn.map(|frame| frame.with("/params/threadId", thread));
    Rig::new(turn.into_iter().fold(script, Script::send))
}

#[tokio::test]
async fn a_released_conversation_id_resumes_its_thread() {
    let rig = stored_thread("thread/start", THREAD);
    let kept = Outcome::of(rig.command().args([TASK, "--json", "--keep"])).await.json();
    let id = kept["conversation"].as_str().unwrap();
    record("conversation.json", format!("{:#}\n", json!({"id": id, "thread": THREAD})));

    for file in released("conversation.json") {
        let saved: Value = read(&file).parse().unwrap();
        let [id, thread] = ["id", "thread"].map(|key| saved[key].as_str().unwrap());
        let rig = stored_thread("thread/resume", thread);
        let resumed = Outcome::of(rig.command().args([TASK, "--resume", id])).await;
        assert_eq!(resumed.success(), "done\n");
        assert_eq!(rig.params("thread/resume")["threadId"], thread);
    }
}

fn checkout() -> Rig {
    let rig = Rig::new(Script::in_turn().mark("working").await_mark("edited").finish("done"));
    sh(rig.workspace(), CHECKOUT);
    rig
}

/// Makes [`EDITS`] in the agent's copy, has them applied, and gives the result.
async fn edit(rig: &Rig) -> Value {
    let mut command = rig.command();
    let editing = async {
        sh(Path::new(&format!("/proc/{}/cwd", rig.reached("working").await)), EDITS);
        rig.mark("edited");
    };
    command.args([TASK, "--json", "--worktree", "--apply"]);
    let (outcome, ()) = tokio::join!(Outcome::of(&mut command), editing);
    outcome.success().parse().unwrap()
}

#[tokio::test]
async fn a_released_patch_stays_in_the_store_and_gives_the_files_that_a_run_does_today() {
    let rig = checkout();
    let result = edit(&rig).await;
    record("edits.patch", fs::read(result["changes"]["patch"].as_str().unwrap()).unwrap());
    let mut facts = Facts::new();
    describe_value(&mut facts, "result", &result);
    assert_kept("changes.txt", &facts);

    for file in released("edits.patch") {
        let (today, later) = (checkout(), checkout());
        let patches = today.file(".local/state/subagent/patches");
        let old = patches.join("released.patch");
        fs::create_dir_all(&patches).unwrap();
        fs::copy(&file, &old).unwrap();

        let result = edit(&today).await;
        let new = Path::new(result["changes"]["patch"].as_str().unwrap());
        assert_eq!(new.parent().unwrap().canonicalize().unwrap(), patches.canonicalize().unwrap());
        sh(later.workspace(), &format!("git apply '{}'", old.display()));
        assert_eq!(visible_files(later.workspace()), visible_files(today.workspace()));
    }
}
