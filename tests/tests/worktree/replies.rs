//! Several runs in one kept copy, applied and undone in any order.

use subagent_core::CancellationToken;
use subagent_tests::repo::sh;
use subagent_worktree::{Changes, ErrorKind, Store};

use crate::place::Place;

/// The files of a checkout after `steps`, each of which is `apply N`, `undo N`, `conflict N`,
/// `refused-undo N`, `unapplied N`, `remove N`, `user SCRIPT`, or the next run's script.
async fn files_after(steps: &[&str]) -> String {
    let place = Place::new("git init -q; echo old > a");
    let (mut kept, mut runs) = (None::<String>, Vec::<Changes>::new());
    for step in steps {
        let run = |number: &str| &runs[number.parse::<usize>().unwrap() - 1];
        match step.split_once(' ') {
            Some(("apply", number)) => run(number).apply().await.unwrap(),
            Some(("undo", number)) => run(number).undo(&CancellationToken::new()).await.unwrap(),
            Some(("conflict", number)) => {
                assert_eq!(run(number).apply().await.unwrap_err().kind(), ErrorKind::Conflict);
            }
            Some(("refused-undo", number)) => {
                let refusal = run(number).undo(&CancellationToken::new()).await.unwrap_err();
                assert_eq!(refusal.kind(), ErrorKind::Conflict);
            }
            Some(("unapplied", number)) => assert!(!run(number).is_applied(), "{steps:?}"),
            Some(("remove", number)) => {
                Store::at(place.store())
                    .unwrap()
                    .open(run(number).id())
                    .unwrap()
                    .discard()
                    .unwrap();
            }
            Some(("user", script)) => _ = sh(&place.checkout(), script),
            _ => {
                let (copy, _) = place.kept_copy(&mut kept).await;
                sh(copy.workspace().path(), step);
                runs.push(copy.finish().await.unwrap());
            }
        }
    }
    sh(&place.checkout(), "grep -H . * | xargs")
}

#[tokio::test]
async fn a_reply_brings_again_what_was_undone() {
    let (first, second) = ("echo 1 > a", "echo 2 > b");
    for steps in [
        &[first, "apply 1", second, "apply 2", "undo 1", "true", "apply 3"][..],
        &[first, second, "apply 2", "apply 1", "undo 2", "apply 2"],
        &[first, "apply 1", "undo 1", second, "apply 2"],
    ] {
        assert_eq!(files_after(steps).await, "a:1 b:2\n", "{steps:?}");
    }
}

#[tokio::test]
async fn an_edit_that_a_reply_has_brought_is_not_made_twice() {
    let lines = r"user printf '%s\n' old x x x end > a";
    let steps = [lines, "sed -i 2d a", "sed -i s/old/new/ a", "apply 2", "conflict 1"];
    assert_eq!(files_after(&steps).await, "a:new a:x a:x a:end\n");
}

#[tokio::test]
async fn a_file_that_is_back_to_before_a_reply_still_has_the_first_edit() {
    let steps = [
        r"user printf '%s\n' top x x x 1 2 3 old > a",
        "sed -i 2d a",
        "apply 1",
        "user sed -i s/top/mine/ a",
        "sed -i s/old/new/ a",
        "apply 2",
        "user sed -i s/new/old/ a",
        "conflict 1",
    ];
    assert_eq!(files_after(&steps).await, "a:mine a:x a:x a:1 a:2 a:3 a:old\n");
}

#[tokio::test]
async fn a_reply_that_takes_back_a_part_of_a_lost_edit_is_a_conflict() {
    let (first, reply) = ("sed -i -e s/1/fix/ -e '$a debug' a", "sed -i /debug/d a; echo 2 > b");
    let steps = ["user seq 5 > a", first, "apply 1", reply, "undo 1", "conflict 2"];
    assert_eq!(files_after(&steps).await, "a:1 a:2 a:3 a:4 a:5\n");
}

#[tokio::test]
async fn a_reply_is_a_conflict_where_it_cannot_be_told_whether_a_file_has_the_earlier_edit() {
    let (first, reply) = ("sed -i -e s/1/fix/ -e '7a debug' a", "sed -i /debug/d a; echo 2 > b");
    for between in [
        &[reply, "apply 1", "user sed -i s/8/mine/ a"][..],
        &["apply 1", reply, "undo 1", "user sed -i s/2/mine/ a"],
        &[reply, "apply 1", "remove 1"],
        &["apply 1", reply, "undo 1", "remove 1"],
    ] {
        let steps = [&["user seq 9 > a", first], between, &["conflict 2"]].concat();
        assert!(!files_after(&steps).await.contains("b:2"), "{steps:?}");
    }
    // The user may rework an applied edit.
    let steps = ["user seq 9 > a", first, "apply 1", reply, "user sed -i s/fix/mine/ a", "apply 2"];
    assert_eq!(files_after(&steps).await, "a:mine a:2 a:3 a:4 a:5 a:6 a:7 a:8 a:9 b:2\n");
}

#[tokio::test]
async fn an_apply_of_a_reply_brings_back_nothing_that_the_user_has_discarded() {
    let steps = ["echo 1 > b", "apply 1", "echo 2 > c", "apply 2", "user rm b c", "apply 2"];
    assert_eq!(files_after(&steps).await, "a:old c:2\n");
}

#[tokio::test]
async fn a_reply_that_moves_a_file_again_fits_whether_or_not_the_first_move_is_applied() {
    for (reply, expected) in [("mv b c", "c:1\n"), ("mv b c; echo 2 >> c", "c:1 c:2\n")] {
        let steps = [
            "rm a; echo 1 > b",
            "apply 1",
            reply,
            "apply 2",
            "undo 2",
            "undo 1",
            "conflict 2",
            "true",
            "apply 3",
        ];
        for end in [4, steps.len()] {
            assert_eq!(files_after(&steps[..end]).await, expected, "{reply} {end}");
        }
    }
}

#[tokio::test]
async fn a_reply_takes_back_what_it_reverted_whenever_that_was_applied() {
    let (first, reply) = ("echo 1 | tee a > b", "echo old > a; rm b");
    for steps in [[first, "apply 1", reply, "apply 2"], [first, reply, "apply 1", "apply 2"]] {
        assert_eq!(files_after(&steps).await, "a:old\n", "{steps:?}");
        assert_eq!(files_after(&[&steps[..], &["undo 2"]].concat()).await, "a:1 b:1\n");
        let later = [&steps[..], &["echo 3 > b", "apply 3"]].concat();
        assert_eq!(files_after(&later).await, "a:old b:3\n");
    }
}

#[tokio::test]
async fn a_repository_of_the_agents_is_still_one_in_a_reply() {
    let first = "git init -q .own; cd .own; : > file; git add .; git commit -qm work";
    let steps = [first, "git -C .own log --format=%s > b", "apply 2"];
    assert_eq!(files_after(&steps).await, "a:old b:work\n");
}

#[tokio::test]
async fn an_edit_is_not_taken_back_twice() {
    let reverted = [r"user printf '%s\n' top x x > a", "echo x >> a", "apply 1", "sed -i 4d a"];
    let mine = "user sed -i '1a mine' a";
    for rest in [["undo 1", mine, "conflict 2"], ["apply 2", mine, "refused-undo 1"]] {
        let steps = [&reverted[..], &rest].concat();
        assert_eq!(files_after(&steps).await, "a:top a:mine a:x a:x\n", "{rest:?}");
    }
}

#[tokio::test]
async fn an_older_run_waits_until_the_reply_that_changed_its_file_is_undone() {
    let steps = ["rm a; echo 1 > b", "apply 1", "echo old > a", "apply 2", "conflict 1"];
    assert_eq!(files_after(&steps).await, "a:old b:1\n");
    let in_turn = [&steps[..], &["undo 2", "undo 1", "apply 1"]].concat();
    assert_eq!(files_after(&in_turn).await, "b:1\n");
}

#[tokio::test]
async fn an_older_run_does_not_bring_back_what_its_applied_reply_has_withdrawn() {
    let steps = ["echo 1 | tee a > b", "echo old > a; rm b; echo 2 > c", "apply 2", "conflict 1"];
    assert_eq!(files_after(&steps).await, "a:old c:2\n");
    assert_eq!(files_after(&[&steps[..], &["undo 2", "apply 1"]].concat()).await, "a:1 b:1\n");
}

#[tokio::test]
async fn an_apply_that_the_checkout_had_lost_does_not_count_after_a_second_is_undone() {
    let (first, lose) = ("echo 1 | tee a > b", "user echo old > a; rm b");
    for between in [&[lose, "apply 1", "undo 1"][..], &["user rm b", "apply 1", "undo 1", "undo 1"]]
    {
        let steps = [&[first, "apply 1"], between, &["unapplied 1"]].concat();
        assert_eq!(files_after(&steps).await, "a:old\n", "{steps:?}");
    }
    let steps = [first, "apply 1", lose, "apply 1", "undo 1", "echo 2 > c", "apply 2"];
    assert_eq!(files_after(&steps).await, "a:1 b:1 c:2\n");
}

#[tokio::test]
async fn a_move_that_the_user_made_too_is_taken_back_whole() {
    let moved = ["user seq 9 > a", "mv a b; echo 10 >> b", "user mv a b", "apply 1"];
    let steps = [&moved[..], &["rm b; seq 9 > a", "apply 2", "user sed -i 2,8d a"]].concat();
    assert_eq!(files_after(&steps).await, "a:1 a:9\n");
}

#[tokio::test]
async fn a_discarded_edit_stays_out_also_if_an_unapplied_reply_has_it() {
    let steps = ["echo 1 > b", "echo 2 > c", "apply 1", "user rm b", "true", "apply 3"];
    assert_eq!(files_after(&steps).await, "a:old c:2\n");
}

#[tokio::test]
async fn an_ignored_file_of_the_agents_never_replaces_what_the_user_now_tracks() {
    let one = "mkdir data; echo agents > data/x";
    let many = "mkdir data; for n in $(seq 250) x; do echo agents > data/$n; done";
    for (first, user, is_set_aside) in [
        (one, "mkdir data; echo mine > data/x; git add -f data", true),
        (one, "mkdir data; echo mine > data/x; : > .gitignore", true),
        (one, "echo mine > data; git add -f data", true),
        (many, "mkdir data; echo mine > data/golden; git add -f data", true),
        (one, "mkdir data; echo agents > data/x; git add -f data", false),
    ] {
        let (place, mut kept) = (Place::new("git init -q; echo data > .gitignore"), None);
        let (copy, _) = place.kept_copy(&mut kept).await;
        sh(copy.workspace().path(), first);
        copy.finish().await.unwrap();
        sh(&place.checkout(), user);

        for _reply in 0..2 {
            let (copy, _) = place.kept_copy(&mut kept).await;
            let aside = sh(copy.workspace().path(), "cat ../*-displaced/*/data/x || true");
            assert_eq!(aside, if is_set_aside { "agents\n" } else { "" }, "{user}");
            let reply = copy.finish().await.unwrap();
            assert!(reply.is_empty(), "{user}: {:?}", reply.files());
        }
    }
}
