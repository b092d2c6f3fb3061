//! However a call or the server ends, its runs do.

use std::os::unix::process::ExitStatusExt;

use fixture_responses::Reply;
use rustix::process::Signal;
use serde_json::json;
use subagent_tests::processes::{signal, wait_for_none_in, working_in};
use subagent_tests::promptly;
use subagent_tests::real::{Rig, until};

use super::{TOOL, in_background, prompt};

#[tokio::test]
async fn a_cancelled_call_ends_its_run_and_the_server_goes_on() {
    let rig = Rig::start([Reply::hold(), Reply::answer("Next.")]).await;
    let mut host = rig.serve(&rig.provider_row()).await;
    let call = host.begin(TOOL, prompt("Go.")).await;
    rig.model.wait_for_requests(1).await.unwrap();
    host.notify("notifications/cancelled", json!({"requestId": call})).await;
    until(|| working_in(&rig.workspace()) == [host.server.id().unwrap()]).await;
    assert_eq!(host.call(TOOL, prompt("Go.")).await.success(), "Next.");
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn a_disconnect_or_a_signal_ends_calls_and_jobs_alike() {
    let signals = [Signal::TERM, Signal::INT, Signal::HUP, Signal::KILL];
    for ending in [None].into_iter().chain(signals.map(Some)) {
        let rig = Rig::start([Reply::hold(), Reply::hold()]).await;
        let mut host = rig.serve(&rig.provider_row()).await;
        host.begin(TOOL, prompt("One.")).await;
        host.call(TOOL, in_background("Two.")).await.success();
        rig.model.wait_for_requests(2).await.unwrap();
        let Some(ending) = ending else {
            host.disconnect().await.success();
            rig.finish().await;
            continue;
        };
        signal(host.server.id().unwrap(), ending);
        let status = promptly(host.server.wait()).await.unwrap();
        if ending == Signal::KILL {
            assert_eq!(status.signal(), Some(ending.as_raw()), "{status}");
            // Only here may the runs outlast the server, until their guardians notice.
            wait_for_none_in(&rig.folder()).await;
        } else {
            assert_eq!(status.code(), Some(130), "{ending:?} was not handled: {status}");
        }
        rig.finish().await;
    }
}
