//! A second provider for when the first is out of reach. Both are Codex here, on two models.

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, copies, sh};

const WRITE: &str = "permissionMode = 'workspace-write'";

fn spent_quota() -> Reply {
    Reply::http_error(429, json!({"error": {"type": "usage_limit_reached"}}).to_string())
}

fn profile(rig: &Rig, first: &str, second: &str) -> String {
    let row = rig.provider_row();
    format!(
        "defaultProvider = 'first'\n{row}providerName = 'first'\nfallback = 'second'\n{first}\n\
         {row}providerName = 'second'\nmodel = 'spare'\n{second}\n"
    )
}

async fn run(rig: &Rig, args: &[&str]) -> Value {
    Outcome::of(rig.subagent().args(["run", "--json", "Go."]).args(args)).await.json()
}

#[tokio::test]
async fn the_second_answers_with_its_own_model_and_is_replied_to() {
    let look = Reply::shell_call("ls").usage(5, 0, 0, 0);
    let answers =
        [Reply::answer("Spare.").usage(7, 0, 0, 0), Reply::answer("More."), Reply::answer("Own.")];
    let rig = Rig::start([look, spent_quota()].into_iter().chain(answers)).await;
    rig.save_profile(profile(&rig, "permissionMode = 'read-only'", ""));
    let result = run(&rig, &["--keep", "--model=dear"]).await;
    let facts = json!([
        result["provider"],
        result["output"][0]["text"],
        result["notices"],
        result["usage"]["inputTokens"]
    ]);
    assert_eq!(facts, json!(["second", "Spare.", ["fell-back"], 12]));
    assert_eq!(Outcome::of(rig.subagent().args(["reply", "1", "And?"])).await.success(), "More.\n");
    let result = run(&rig, &["--model=dear"]).await;
    assert_eq!((&result["provider"], result.get("notices")), (&json!("first"), None));
    let requests = rig.finish().await;
    assert_eq!(
        requests.iter().map(|request| request.model()).collect::<Vec<_>>(),
        ["dear", "dear", "spare", "spare", "dear"]
    );
}

#[tokio::test]
async fn it_falls_back_only_if_nothing_can_have_changed() {
    let script =
        [Reply::shell_call("touch half"), spent_quota(), spent_quota(), Reply::answer("Spare.")];
    let rig = Rig::start(script).await;
    rig.save_profile(profile(&rig, WRITE, WRITE));
    let outcome = Outcome::of(rig.subagent().args(["run", "Go."])).await;
    outcome.assert_exit(1, "second was not used: the first agent may have changed files");
    assert_eq!(run(&rig, &[]).await["provider"], "second");
    rig.finish().await;
}

#[tokio::test]
async fn a_second_that_cannot_write_as_the_first_could_says_so() {
    let rig = Rig::start([spent_quota(), Reply::answer("Fixed.")]).await;
    rig.save_profile(profile(&rig, WRITE, "permissionMode = 'read-only'"));
    assert_eq!(run(&rig, &[]).await["notices"], json!(["setting-overridden", "fell-back"]));
    rig.finish().await;
}

#[tokio::test]
async fn the_second_makes_no_edits_in_a_copy_without_its_own_guards() {
    let rig = Rig::respond(|_| spent_quota()).await;
    sh(&rig.workspace(), DIRTY);
    for guard in ["check = 'false'", "protect = ['long']"] {
        rig.save_profile(profile(&rig, WRITE, &format!("{WRITE}\n{guard}")));
        let flags = ["run", "--worktree", "--protect", "other", "Go."];
        let outcome = Outcome::of(rig.subagent().args(flags)).await;
        outcome.assert_exit(1, "second was not used: it has a check or protected files");
    }
    assert_eq!(rig.finish().await.len(), 2);
}

#[tokio::test]
async fn a_fix_has_the_check_of_the_provider_that_was_asked_for_the_review() {
    let place = json!({"absolute_file_path": "long", "line_range": {"start": 1, "end": 1}});
    let finding =
        json!({"title": "Wrong", "body": "It is.", "priority": 1, "code_location": place});
    let review = json!({
        "findings": [finding], "overall_correctness": "patch is incorrect", "overall_explanation": "",
    });
    let fix = [Reply::shell_call("echo fixed > long"), Reply::answer("Done.")];
    let rig =
        Rig::start([spent_quota(), Reply::answer(review.to_string())].into_iter().chain(fix)).await;
    sh(&rig.workspace(), DIRTY);
    rig.save_profile(profile(&rig, "check = 'false'\nrepairs = 0", ""));
    Outcome::of(rig.subagent().arg("review")).await.assert_exit(0, "second took over");
    Outcome::of(rig.subagent().args(["fix", "1", "--apply"])).await.assert_exit(1, "check-failed");
    rig.finish().await;
}

#[tokio::test]
async fn under_a_named_mode_the_seconds_own_settings_add_no_folder() {
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let write = || Reply::shell_call(format!("touch '{}/written'", outside.path().display()));
    let script = [spent_quota(), write(), Reply::answer("Tried.")];
    let rig =
        Rig::start(script.into_iter().chain([spent_quota(), write(), Reply::answer("Done.")]))
            .await;
    let roots =
        format!("codexConfig.'sandbox_workspace_write.writable_roots' = [{:?}]", outside.path());
    rig.save_profile(profile(&rig, WRITE, &format!("{WRITE}\n{roots}")));
    for (flags, is_written) in [(&["--permission-mode=workspace-write"][..], false), (&[], true)] {
        assert_eq!(run(&rig, flags).await["provider"], "second");
        assert_eq!(outside.path().join("written").exists(), is_written);
    }
    rig.finish().await;
}

#[tokio::test]
async fn in_a_copy_the_second_starts_afresh_and_the_firsts_edits_are_kept() {
    let script = [
        Reply::shell_call("touch half"),
        spent_quota(),
        Reply::shell_call("touch whole"),
        Reply::answer("Done."),
    ];
    let rig = Rig::start(script).await;
    sh(&rig.workspace(), DIRTY);
    rig.save_profile(profile(&rig, WRITE, WRITE));
    let outcome =
        Outcome::of(rig.subagent().args(["run", "--worktree", "--apply", "--keep", "Go."])).await;
    outcome.assert_exit(0, "notice (fell-back): second took over");
    let has = |name| rig.workspace().join(name).exists();
    assert!(has("whole") && !has("half"), "{outcome:?}");
    let id = outcome.stderr.split_once("are kept as ").unwrap().1.lines().next().unwrap();
    assert!(Outcome::of(rig.subagent().args(["diff", id])).await.success().contains("half"));
    assert_eq!(copies(&rig.home().join(".local/state/subagent")).len(), 1);
    rig.finish().await;
}

#[tokio::test]
async fn a_kept_copy_of_the_first_stays_if_it_holds_more_than_edits() {
    let large = Reply::shell_call("head -c 6000000 /dev/zero > ignored");
    let rig = Rig::start([large, spent_quota(), Reply::answer("Done.")]).await;
    sh(&rig.workspace(), DIRTY);
    rig.save_profile(profile(&rig, WRITE, WRITE));
    let outcome = Outcome::of(rig.subagent().args(["run", "--worktree", "--keep", "Go."])).await;
    let (_, rest) =
        outcome.stderr.split_once("made is in ").unwrap_or_else(|| panic!("{outcome:?}"));
    let folder = std::path::Path::new(rest.lines().next().unwrap());
    assert_eq!(folder.join("ignored").metadata().unwrap().len(), 6_000_000);
    rig.finish().await;
}

#[tokio::test]
async fn one_budget_one_deadline_and_a_read_only_flag_cover_both() {
    let spend = || Reply::shell_call("touch written").usage(6, 0, 0, 0);
    let late =
        spent_quota().after(async { tokio::time::sleep(std::time::Duration::from_secs(2)).await });
    let script = [
        vec![spend(), spent_quota(), Reply::answer("Dear.").usage(6, 0, 0, 0)],
        vec![spent_quota(), spend(), Reply::answer("Done.")],
        vec![late, Reply::hold()],
    ];
    let rig = Rig::start(script.into_iter().flatten()).await;
    rig.save_profile(profile(&rig, "permissionMode = 'read-only'", WRITE));
    assert_eq!(run(&rig, &["--token-budget=10"]).await["failure"]["category"], "token-budget");
    assert_eq!(run(&rig, &["--permission-mode=read-only"]).await["sandbox"], "read-only");
    assert!(!rig.workspace().join("written").exists());

    let late = Outcome::of(rig.subagent().args(["run", "--timeout=12s", "Go."])).await;
    let left = late.stderr.split_once("no result within ").unwrap_or_else(|| panic!("{late:?}")).1;
    assert!(left.split(['.', 's']).next().unwrap().parse::<u64>().unwrap() < 10, "{late:?}");
    rig.finish().await;
}

#[tokio::test]
async fn a_tool_is_described_by_both_and_a_follow_up_goes_to_whoever_answered() {
    let rig = Rig::start([spent_quota(), Reply::answer("Spare."), Reply::answer("More.")]).await;
    let tool = "[[tool]]\nprovider = 'first'\ntoolName = 'ask'\nkeep = true";
    let mut host = rig.serve(&(profile(&rig, "permissionMode = 'read-only'", WRITE) + tool)).await;
    let listing = host.request("tools/list", json!({})).await["result"]["tools"][0].take();
    assert_eq!(listing["annotations"]["readOnlyHint"], false);
    assert!(listing["description"].as_str().unwrap().contains("can change this project's files"));
    let reply = host.call("ask", json!({"prompt": "Go."})).await;
    assert!(
        reply.texts[0] == "Spare." && reply.texts[1].starts_with("Notice (fell-back)"),
        "{reply:?}"
    );
    assert_eq!(
        host.call("ask", json!({"prompt": "And?", "continue_job": "job-1"})).await.texts[0],
        "More."
    );
    host.disconnect().await.success();
    assert_eq!(rig.finish().await[2].model(), "spare");
}
