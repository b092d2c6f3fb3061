//! A run's edits as a commit on a new branch.

use std::path::Path;

use subagent_tests::repo::{files, sh};
use subagent_worktree::ErrorKind;

use crate::place::Place;

const PROJECT: &str =
    "git init -q -b main; git config user.name Ann; git config user.email ann@example.com
    seq 30 | tee long > other; git add .; git commit -qm first";

#[tokio::test]
async fn a_commit_has_the_edits_and_none_of_the_users_work() {
    let place =
        Place::new(&format!("{PROJECT}; sed -i 1d long other; echo mine > notes; git add notes"));
    let changes =
        place.edit("sed -i s/^30$/end/ long; mv other moved; echo x > run; chmod +x run").await;
    sh(&place.checkout(), "git commit -qm later");
    let outside_of_refs = || {
        let mut files = files(&place.checkout());
        files.retain(|path, _| {
            !["objects", "refs", "logs"]
                .iter()
                .any(|it| path.starts_with(Path::new(".git").join(it)))
        });
        files
    };
    let before = outside_of_refs();

    let commit = changes.commit("topic/fix", "Fix it").await.unwrap();
    assert_eq!(commit.lacks, ["long", "notes", "other"].map(Path::new));
    assert_eq!(
        sh(
            &place.checkout(),
            "git log --format='%an: %s' topic/fix; git show --format= --numstat --summary topic/fix"
        ),
        "Ann: Fix it\nTest: first\n1\t1\tlong\n0\t0\tother => moved\n1\t0\trun\n rename other => moved (100%)\n create mode 100755 run\n"
    );
    assert!(outside_of_refs() == before && !changes.is_applied());
    for name in ["topic/fix", "main", "a..b", "-x"] {
        assert!(changes.commit(name, "Again").await.is_err(), "{name}");
    }
    assert_eq!(sh(&place.checkout(), "git rev-parse topic/fix").trim(), commit.id);
}

#[tokio::test]
async fn a_commit_names_work_that_git_is_told_not_to_look_at() {
    for flag in ["skip-worktree", "assume-unchanged"] {
        let hide = format!("git update-index --{flag} long other; echo mine > other");
        let place = Place::new(&format!("{PROJECT}; {hide}"));
        let commit = place.edit("touch new").await.commit("fix", "Fix it").await.unwrap();
        assert_eq!(commit.lacks, [Path::new("other")], "{flag}");
    }
}

#[tokio::test]
async fn edits_that_build_on_uncommitted_work_are_refused_by_name() {
    let place = Place::new(&format!("{PROJECT}; sed -i s/^9$/mine/ long; echo mine > notes"));
    let changes = place.edit("sed -i s/mine/theirs/ long notes; echo fine >> other").await;
    let refusal = changes.commit("fix", "Fix it").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Conflict);
    assert!(refusal.to_string().ends_with(":\n\"long\"\n\"notes\""), "{refusal}");
    assert_eq!(sh(&place.checkout(), "git branch"), "* main\n");
}

#[tokio::test]
async fn the_commit_of_a_reply_has_all_of_its_conversation_that_is_not_committed() {
    for (between, expected) in [
        (None, "one\ntwo\n"),
        (Some("true"), "one\ntwo\n"),
        (Some("git add .; git commit -qm one"), "two\n"),
    ] {
        let (place, mut kept) = (Place::new(PROJECT), None);
        let first = place.edit_kept(&mut kept, "echo 1 > one").await;
        if let Some(script) = between {
            first.apply().await.unwrap();
            sh(&place.checkout(), script);
        }
        let commit =
            place.edit_kept(&mut kept, "echo 2 > two").await.commit("fix", "Both").await.unwrap();
        assert_eq!(sh(&place.checkout(), "git show --format= --name-only fix"), expected);
        assert_eq!(commit.lacks, [] as [&Path; 0], "{between:?}");
    }
}

#[tokio::test]
async fn the_users_changes_to_applied_edits_stay_out_of_a_replys_commit() {
    let (place, mut kept) = (Place::new(PROJECT), None);
    place
        .edit_kept(&mut kept, "sed -i s/^5$/theirs/ long; echo 1 > new")
        .await
        .apply()
        .await
        .unwrap();
    sh(&place.checkout(), "sed -i s/theirs/mine/ long; echo mine >> new");
    let refusal =
        place.edit_kept(&mut kept, "touch more").await.commit("fix", "All").await.unwrap_err();
    assert!(refusal.to_string().ends_with(":\n\"long\"\n\"new\""), "{refusal}");
}

#[tokio::test]
async fn the_users_deletion_of_an_edited_file_is_not_committed_for_a_reply() {
    for (deletion, is_refused) in
        [("rm long", true), ("git rm -qf long; git commit -qm gone", false)]
    {
        let (place, mut kept) = (Place::new(PROJECT), None);
        place.edit_kept(&mut kept, "sed -i s/^5$/theirs/ long").await.apply().await.unwrap();
        sh(&place.checkout(), deletion);
        let commit = place.edit_kept(&mut kept, "touch more").await.commit("fix", "All").await;
        assert_eq!(
            commit.is_err_and(|refusal| refusal.to_string().ends_with("\"long\"")),
            is_refused
        );
        assert_eq!(sh(&place.checkout(), "git branch").contains("fix"), !is_refused);
    }
}

#[tokio::test]
async fn a_commit_has_the_agents_modes_also_if_git_ignores_those_of_the_checkout() {
    let start = "git init -q; touch run odd; git add .; git commit -qm first";
    let identity = "git config user.name T; git config user.email t@example.com";
    let place =
        Place::new(&format!("{start}; {identity}; git config core.fileMode false; chmod +x odd"));
    place.edit("chmod +x run; echo more > odd").await.commit("fix", "Fix it").await.unwrap();
    let modes = sh(&place.checkout(), "git ls-tree fix | cut -c1-6 | xargs");
    assert_eq!(modes, "100644 100755\n");
}
