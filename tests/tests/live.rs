//! The `live` tier: a real model behind a Responses endpoint. It runs only on request.

use fixture_responses::CodexHome;
use subagent_tests::real::{Rig, answer, delegate};

fn setting(name: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| {
        panic!(
            "{name} is not set. The live tier needs SUBAGENT_LIVE_URL (the base URL of a \
             Responses API), SUBAGENT_LIVE_MODEL and SUBAGENT_LIVE_KEY."
        )
    })
}

#[tokio::test]
async fn a_real_model_returns_a_random_nonce() {
    let [url, model, key] =
        ["SUBAGENT_LIVE_URL", "SUBAGENT_LIVE_MODEL", "SUBAGENT_LIVE_KEY"].map(setting);
    let rig = Rig::start([]).await.configure(toml::toml! {
        model = model

        [model_providers.fixture]
        base_url = url
        request_max_retries = 2
        stream_max_retries = 2
    });
    let nonce = format!("{:032x}", fastrand::u128(..));
    let request = rig.request(format!("Use no tools. Reply with this and nothing else: {nonce}"));
    let result = delegate(rig.provider().env(CodexHome::KEY_NAME, key), request).await;
    assert_eq!(answer(&result).trim(), nonce);
    rig.finish().await;
}
