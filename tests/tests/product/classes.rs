//! Telling a failure that is worth another try from one that is not.

use std::time::{Duration, UNIX_EPOCH};

use fixture_responses::Reply;
use serde_json::json;
use subagent_core::FailureClass::{Auth, Config, Limit, Task, Transient};
use subagent_tests::real::{Outcome, Rig};

const RESETS_AT: u64 = 4_000_000_000;

fn spent_quota() -> Reply {
    Reply::http_error(429, json!({"error": {"type": "usage_limit_reached"}}).to_string())
        .header("x-codex-primary-used-percent", "100")
        .header("x-codex-primary-window-minutes", "300")
        .header("x-codex-primary-reset-at", RESETS_AT.to_string())
}

#[tokio::test]
async fn each_failure_of_the_model_has_its_class() {
    let invalid = json!({"error": {"type": "invalid_request_error", "message": "No such model."}});
    for (reply, class) in [
        (Reply::http_error(503, "down"), Transient),
        (Reply::http_error(500, "down"), Transient),
        (Reply::commentary("Working.").then_cut(), Transient),
        (Reply::failed("rate_limit_exceeded", "Rate limit reached for this model."), Limit),
        (Reply::http_error(429, "slow down"), Limit),
        (Reply::failed("insufficient_quota", "Check your plan."), Limit),
        (Reply::http_error(401, "who?"), Auth),
        (Reply::http_error(400, invalid.to_string()), Config),
        (Reply::http_error(404, "no such model"), Config),
        (Reply::failed("context_length_exceeded", "Too long."), Task),
    ] {
        let rig = Rig::start([reply]).await;
        let result = rig.run(rig.provider()).await;
        let failure = result.diagnostic().unwrap();
        let found = (failure.class(), failure.retry_at());
        assert_eq!(found, (class, None), "{failure}: {:?}", failure.operator_cause());
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_spent_quota_says_when_to_try_again() {
    let rig = Rig::start([spent_quota(), spent_quota()]).await;
    let result = rig.run(rig.provider()).await;
    let resets_at = UNIX_EPOCH + Duration::from_secs(RESETS_AT);
    assert_eq!(result.diagnostic().unwrap().retry_at(), Some(resets_at));

    let failure = Outcome::of(rig.command().args(["--json", "Go."])).await.json()["failure"].take();
    assert_eq!((&failure["class"], &failure["retryAt"]), (&json!("limit"), &json!(RESETS_AT)));
    rig.finish().await;
}
