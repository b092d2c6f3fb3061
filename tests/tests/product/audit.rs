//! The audit of frames sees them, and can fail.

use fixture_responses::Reply;
use subagent_tests::real::frames::{self, Audit};
use subagent_tests::real::{Outcome, Rig, answer};

#[tokio::test]
async fn frames_of_the_library_and_of_the_command_are_seen() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let seen = || ["thread/start", "item/completed", "turn/completed"].map(frames::decoded);
    let grew = |before: [usize; 3]| before.into_iter().zip(seen()).all(|(old, new)| new > old);

    let before = seen();
    answer(&rig.run(rig.provider()).await);
    assert!(grew(before));
    let before = seen();
    Outcome::of(rig.command().arg("Go.")).await.success();
    assert!(grew(before));
    rig.finish().await;
}

#[test]
fn malformed_frames_are_wrong_and_unknown_ones_are_novel() {
    let mut audit = Audit::default();
    audit.sent(1, r#"{"id":1,"method":"thread/start","params":{}}"#);
    audit.received(1, r#"{"id":1,"result":{"thread":7}}"#);
    audit.received(1, r#"{"method":"turn/completed","params":{}}"#);
    audit.received(1, r#"{"method":"later/addition","params":{}}"#);
    assert_eq!((audit.wrong.len(), audit.novel.len()), (2, 1), "{audit:?}");
}
