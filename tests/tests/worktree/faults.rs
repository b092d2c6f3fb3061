//! A failure, and then a SIGKILL, at every step of collecting, applying and undoing.

use std::fs;
use std::process::Output;

use subagent_tests::repo::{copies, sh};
use subagent_worktree::Store;

use crate::place::Place;
use crate::state::State;

const CHECKOUT: &str = "
    git init -q; mkdir conf; seq 20 > merged; seq 30 > moved; echo old > conf/a; echo old > gone
    chmod 640 merged; chmod 700 conf
";
/// A merge, a rename into a new folder, a folder that becomes a symlink, and a deletion.
const EDIT: &str = "sed -i 1d merged; mkdir new; mv moved new/; rm -r conf gone; ln -s new conf";

fn was_injected(output: &Output) -> bool {
    String::from_utf8_lossy(&output.stderr).contains("injected a fault")
}

#[track_caller]
fn succeed(place: &Place, step: &[&str]) -> String {
    let output = place.drive(step, "");
    assert!(output.status.success(), "{step:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A place with saved edits, their id, and its states before and after they are applied.
fn prepared() -> (Place, String, State, State) {
    let place = Place::in_memory(CHECKOUT);
    let id = succeed(&place, &["edit", EDIT]);
    sh(&place.checkout(), "echo mine >> merged");
    let before = place.state();
    succeed(&place, &["apply", &id]);
    let after = place.state();
    assert_eq!(
        sh(&place.checkout(), "cat merged conf/moved"),
        sh(&place.checkout(), "seq 2 20; echo mine; seq 30")
    );
    succeed(&place, &["undo", &id]);
    assert_eq!(place.state(), before);
    (place, id, before, after)
}

/// Injects `action` at each point of `step` in turn, and has `back` return to the start.
fn sweep(action: &str, step: &str, back: &str) {
    let (place, id, mut from, mut to) = prepared();
    if step == "undo" {
        succeed(&place, &["apply", &id]);
        std::mem::swap(&mut from, &mut to);
    }
    let mut done = 0;
    for point in 1.. {
        let output = place.drive(&[step, &id], &format!("{action}:{point}"));
        if !was_injected(&output) {
            assert!(output.status.success() && done > 0 && point > 100, "{point}: {output:?}");
            return;
        }
        if action == "kill" {
            // Recovery is killed too, now and then at each of its own points.
            if point % 40 == 0 {
                (1..).find(|n| !was_injected(&place.drive(&["recover"], &format!("kill:{n}"))));
            }
            succeed(&place, &["recover"]);
        }
        let is_done = place.state() == to;
        if !is_done {
            assert_eq!(place.state(), from, "{action}:{point} in {step}: {output:?}");
        }
        assert!(action == "kill" || output.status.success() == is_done, "{point}: {output:?}");
        let is_applied = Store::at(place.store()).unwrap().open(&id).unwrap().is_applied();
        assert_eq!(is_applied, is_done == (step == "apply"), "{action}:{point} in {step}");
        if is_done {
            done += 1;
            succeed(&place, &[back, &id]);
        }
    }
}

#[test]
fn a_failed_apply_is_all_or_nothing() {
    sweep("fail", "apply", "undo");
}

#[test]
fn a_killed_apply_is_completed_or_reverted() {
    sweep("kill", "apply", "undo");
}

#[test]
fn a_failed_undo_is_all_or_nothing() {
    sweep("fail", "undo", "apply");
}

#[test]
fn a_killed_undo_is_completed_or_reverted() {
    sweep("kill", "undo", "apply");
}

#[test]
fn the_agents_work_survives_a_failure_or_a_kill_at_every_step_of_collecting() {
    let edit = format!("{EDIT}; echo work > 'git~1'; git init -q made; echo x > made/file");
    let place = Place::in_memory(CHECKOUT);
    let (store, before) = (Store::at(place.store()).unwrap(), place.state());
    let whole = store.open(&succeed(&place, &["edit", &edit])).unwrap();
    let (files, patch) = (whole.files().to_vec(), fs::read(whole.patch().unwrap()).unwrap());
    whole.discard().unwrap();

    let mut survived = 0;
    for (point, action) in (1..).flat_map(|point| [(point, "fail"), (point, "kill")]) {
        let output = place.drive(&["edit", &edit], &format!("{action}:{point}"));
        if !was_injected(&output) {
            break;
        }
        if !copies(&place.store()).is_empty() {
            succeed(&place, &["edit", "true"]);
        }
        assert_eq!((place.state(), copies(&place.store())), (before.clone(), Vec::new()));
        let was_edited = String::from_utf8_lossy(&output.stderr).contains("edited");
        assert_eq!(store.ids().len(), usize::from(was_edited), "{action}:{point}: {output:?}");
        for id in store.ids() {
            let changes = store.open(&id).unwrap();
            assert_eq!(changes.files(), files, "{action}:{point}");
            assert_eq!(fs::read(changes.patch().unwrap()).unwrap(), patch, "{action}:{point}");
            sh(&changes.leftovers().unwrap(), "grep -q work 'git~1'; test -f made/.git/HEAD");
            changes.discard().unwrap();
            survived += 1;
        }
    }
    assert!(survived > 50, "{survived}");
}

/// Kills an apply at the first point at which `is_there` holds of the checkout.
fn killed_when(is_there: &str) -> (Place, String, State) {
    let (place, id, before, _) = prepared();
    for point in 1.. {
        assert!(was_injected(&place.drive(&["apply", &id], &format!("kill:{point}"))));
        if sh(&place.checkout(), &format!("if {is_there}; then echo yes; fi")) == "yes\n" {
            break;
        }
        succeed(&place, &["recover"]);
    }
    (place, id, before)
}

#[test]
fn recovery_leaves_alone_what_the_user_changed_since_and_keeps_what_was_there() {
    let (place, _, mut expected) = killed_when("test \"$(head -1 merged)\" = 2");
    sh(&place.checkout(), "echo newest > merged");
    let told = succeed(&place, &["recover"]);
    let folder = told.split_once("what was there before is in ").unwrap().1;
    assert_eq!(sh(folder.as_ref(), "cat merged"), sh(&place.checkout(), "seq 20; echo mine"));

    let merged = expected.get_mut(std::path::Path::new("merged")).unwrap();
    merged.content = crate::state::Content::File("newest\n".to_owned());
    assert_eq!(place.state(), expected);
}

#[test]
fn cleaning_the_checkout_after_a_crash_loses_no_file() {
    let (place, _, _) = killed_when("test ! -e gone && test -L conf");
    sh(&place.checkout(), "rm -r .subagent-*");
    let told = succeed(&place, &["recover"]);
    let folder = told.rsplit_once("what was there before is in ").unwrap().1;
    assert_eq!(sh(folder.as_ref(), "cat gone conf/a"), "old\nold\n");
}

#[test]
fn the_next_copy_sees_no_half_of_an_apply() {
    let (place, _, before) = killed_when("test ! -e gone");
    succeed(&place, &["edit", "test -e gone; test -d conf; ! ls .subagent-* 2>/dev/null"]);
    assert_eq!(place.state(), before);
}
