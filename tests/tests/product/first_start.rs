//! Many runs at once on a `CODEX_HOME` that no Codex has used. `SUBAGENT_TEST_ROUNDS` repeats them.

use fixture_responses::Reply;
use futures_util::future::join_all;
use subagent_tests::real::{Outcome, Rig, answer, delegate};

const AT_ONCE: usize = 16;

async fn assert_all_complete(run: impl AsyncFn(&Rig, &str) -> String) {
    let rounds = std::env::var("SUBAGENT_TEST_ROUNDS").map_or(Ok(1), |rounds| rounds.parse());
    let tasks: Vec<_> = (0..AT_ONCE).map(|number| format!("task {number}")).collect();
    for _ in 0..rounds.expect("SUBAGENT_TEST_ROUNDS must be a number") {
        let rig = Rig::respond(|request| Reply::answer(request.user_texts().pop().unwrap())).await;
        assert_eq!(join_all(tasks.iter().map(|task| run(&rig, task))).await, tasks);
        assert_eq!(rig.finish().await.len(), AT_ONCE, "a turn was sent twice");
    }
}

#[tokio::test]
async fn sixteen_from_one_process() {
    assert_all_complete(async |rig, task| {
        answer(&delegate(rig.provider(), rig.request(task)).await)
    })
    .await;
}

#[tokio::test]
async fn sixteen_from_sixteen_processes() {
    assert_all_complete(async |rig, task| {
        Outcome::of(rig.command().arg(task)).await.success().trim_end().to_owned()
    })
    .await;
}
