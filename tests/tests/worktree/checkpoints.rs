//! What an embedder's own check does in a copy, after a checkpoint, is no edit.

use subagent_tests::repo::{DIRTY, sh};
use subagent_worktree::Changes;

use crate::place::Place;

/// The edits of `agent`, after `check` has run at a checkpoint.
async fn checked(place: &Place, agent: &str, check: &str) -> Changes {
    let mut copy = place.copy_of("").await.unwrap();
    copy.start_from_here().await.unwrap();
    sh(copy.workspace().path(), agent);
    copy.checkpoint().await.unwrap();
    sh(copy.workspace().path(), check);
    copy.finish().await.unwrap()
}

#[tokio::test]
async fn nothing_that_a_check_does_reaches_the_checkout() {
    let checkout = "git init -q; echo built > .gitignore; : > built; git add -f built";
    let agent = "rm built; mkdir -m 700 keys; echo 1 > keys/new; chmod 600 keys/new; touch -d 2020-01-01 keys/new";
    for check in [
        "mkdir gen; echo out > gen/.gitignore; : > gen/out",
        "echo check > built",
        "echo 2 > keys/new; touch -d 2020-01-01 keys/new; git hash-object keys/new",
        "rm -r keys",
        "chmod -R go+rX keys",
        "echo check | tee keys/made > keys/new; chmod a-w keys",
    ] {
        let place = Place::new(checkout);
        checked(&place, agent, check).await.apply().await.unwrap();
        let found = sh(&place.checkout(), "ls; cat keys/new; stat -c %a keys keys/new");
        assert_eq!(found, "keys\n1\n700\n600\n", "{check}");
    }
}

#[tokio::test]
async fn a_repository_of_the_agents_is_whole_again_for_a_repair() {
    let place = Place::new(DIRTY);
    let copy = place.copy_of("").await.unwrap();
    sh(
        copy.workspace().path(),
        "git init -q own; cd own; : > file; git add .; git commit -qm work",
    );
    copy.checkpoint().await.unwrap();
    copy.restore().await.unwrap();
    let log = "git -C own log --format=%s";
    assert_eq!(sh(copy.workspace().path(), log), "work\n");
    assert_eq!(sh(&copy.finish().await.unwrap().leftovers().unwrap(), log), "work\n");
}
