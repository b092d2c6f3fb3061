//! What a check does in a copy is no edit, and costs the agent nothing.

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
async fn work_in_a_submodule_is_neither_seen_by_a_check_nor_lost_to_it() {
    let checkout = format!(
        "{DIRTY}
        echo new >> .gitignore; echo made >> .git/info/exclude
        git init -q ../lib; echo old | tee ../lib/gone > ../lib/file; git -C ../lib add .; git -C ../lib commit -qm a
        git -c protocol.file.allow=always submodule -q add \"$PWD/../lib\" lib"
    );
    let agent = "echo work | tee lib/file > lib/new; rm lib/gone";
    let sees_none = "grep -q old lib/file; grep -q old lib/gone; test ! -e lib/new";
    for check in
        ["echo check | tee lib/file lib/made > lib/new", "rm -r lib", "rm -r lib; ln -s sub lib"]
    {
        let place = Place::new(&checkout);
        let changes = checked(&place, agent, &format!("{sees_none}; {check}")).await;
        let kept = sh(
            &changes.leftovers().unwrap(),
            "cat lib/file lib/new; test ! -e lib/gone; test ! -e lib/made",
        );
        assert_eq!((&*kept, changes.files()), ("work\nwork\n", &[][..]), "{check}");
    }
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
async fn a_linked_worktree_in_an_ignored_folder_outlives_a_check() {
    let agent = "git worktree add -q ignored/linked; echo work > ignored/linked/new";
    for check in ["true", "mkdir -p ignored/linked", "rm -rf ignored; : > ignored"] {
        let place = Place::new(DIRTY);
        let leftovers = checked(&place, agent, check).await.leftovers().unwrap();
        assert_eq!(sh(&leftovers, "cat ignored/linked/new"), "work\n", "{check}");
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

#[tokio::test]
async fn the_agent_and_a_check_each_keep_their_own_ignored_folder() {
    let place = Place::new("git init -q; echo built > .gitignore");
    let mut copy = place.copy_of("").await.unwrap();
    copy.start_from_here().await.unwrap();
    let add = |who| {
        sh(
            copy.workspace().path(),
            &format!("mkdir -p built; echo {who} >> built/log; xargs < built/log"),
        )
    };
    for (of_the_agent, of_the_check) in [("a\n", "c\n"), ("a a\n", "c c\n"), ("a a a\n", "c c c\n")]
    {
        assert_eq!(add("a"), of_the_agent);
        copy.checkpoint().await.unwrap();
        assert_eq!(add("c"), of_the_check);
        copy.restore().await.unwrap();
    }
}

#[tokio::test]
async fn a_checks_rule_for_ignoring_does_not_hide_a_repair() {
    let place = Place::new(DIRTY);
    let mut copy = place.copy_of("").await.unwrap();
    copy.start_from_here().await.unwrap();
    copy.checkpoint().await.unwrap();
    let check = "mkdir cache; echo '*' | tee sub/.gitignore sub/made > cache/.gitignore";
    sh(copy.workspace().path(), check);
    copy.restore().await.unwrap();
    sh(copy.workspace().path(), "test -d cache; echo work > sub/new");
    let changes = copy.finish().await.unwrap();
    assert_eq!(changes.files().iter().map(|file| &file.path).collect::<Vec<_>>(), ["sub/new"]);
}
