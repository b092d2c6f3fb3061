//! Real full disks, and the whole tier again for a user without privileges.
//!
//! Both run in a user namespace, so they need no rights of their own.

use std::process::Command;

use subagent_tests::binary;
use subagent_tests::repo::sh;

use crate::place::Place;

/// Runs a program as an ordinary user who owns the same files.
const UNPRIVILEGED: &str = "unshare --user --map-user=1000 --map-group=1000";

/// `state` prints all about the checkout, and `fill DIR KIB` leaves that much room on a disk.
const FUNCTIONS: &str = r#"
    drive() { "$DRIVER" "$PWD/store" "$PWD/checkout" "$@"; }
    state() { (cd checkout; find . -name .git -prune -o -name filler -o -printf '%p %y %m %U %l\n' -type f -exec cksum {} + | sort); }
    fill() { rm -f $1/filler; cat /dev/zero > $1/filler 2>/dev/null || truncate -s -$2K $1/filler; }
    (cd checkout; git init -q; echo filler > .gitignore; seq 30000 > untracked; echo old > file)
    edit='head -c 3000000 /dev/urandom > big; mv untracked renamed; echo more >> renamed; echo new > file'
    before=$(state)
"#;

/// Runs `script` with an 8 MB disk at `small`, as root and as an ordinary user.
fn on_a_small_disk(small: &str, script: &str) {
    for user in ["", UNPRIVILEGED] {
        let place = Place::new("");
        std::fs::write(place.0.path().join("script"), format!("{FUNCTIONS}{script}")).unwrap();
        let outer = format!(
            "mkdir store; DRIVER='{}' HOME=$PWD unshare --map-root-user --mount sh -ec \
             'mount -t tmpfs -o size=8m small {small}; {user} sh -exu script'",
            binary("edit-driver").display()
        );
        sh(place.0.path(), &outer);
    }
}

#[test]
fn a_full_store_keeps_the_agents_work_and_touches_nothing() {
    let script = r#"
        if drive edit "$edit" 2> told; then exit 1; fi
        copy=$(sed -n 's/.*work is kept in \(.*\), and the next.*/\1/p' told)
        test -s "$copy/big"; grep -q more "$copy/renamed"; test "$(state)" = "$before"

        # With some room, the next run collects it.
        truncate -s 1000 "$copy/big"; drive edit true
        id=$(ls store/edits); echo mine >> checkout/untracked; sed -i '$d; 1d' checkout/untracked; before=$(state)
        failures=0
        for room in 0 4 100 200 300 400 2000; do
            fill store $room
            if drive apply $id; then break; fi
            failures=$((failures + 1)); test "$(state)" = "$before"
        done
        test $failures -gt 2; test "$(cat checkout/renamed)" = "$(seq 2 30000; echo more)"
        after=$(state); fill store 0
        if drive undo $id; then exit 1; fi; test "$(state)" = "$after"
        rm store/filler; drive undo $id; test "$(state)" = "$before"
    "#;
    on_a_small_disk("store", script);
}

#[test]
fn ignored_output_that_fills_the_store_costs_no_edit() {
    let script = r#"
        if drive edit 'echo new > file; cat /dev/zero > filler || :' 2> told; then exit 1; fi
        copy=$(sed -n 's/.*work is kept in \(.*\), and the next.*/\1/p' told)
        grep -q new "$copy/file"; rm "$copy/filler"
        drive edit true; drive apply $(ls store/edits); grep -q new checkout/file
    "#;
    on_a_small_disk("store", script);
}

#[test]
fn a_full_checkout_is_all_or_nothing() {
    let script = r#"
        id=$(drive edit "$edit")
        for room in 0 4 200 2900 3000; do
            fill checkout $room
            if drive apply $id; then exit 1; fi; test "$(state)" = "$before"
        done
        fill checkout 3400; drive apply $id; test -s checkout/big
        after=$(state); fill checkout 0
        if drive undo $id; then exit 1; fi; test "$(state)" = "$after"
        fill checkout 400; drive undo $id; test "$(state)" = "$before"
    "#;
    on_a_small_disk("checkout", script);
}

/// Root may write anywhere, so only this run meets the read-only folders of the other tests.
#[test]
fn the_promise_holds_for_an_ordinary_user() {
    let mut words = UNPRIVILEGED.split(' ');
    let mut again = Command::new(words.next().unwrap());
    again.args(words).arg(std::env::current_exe().unwrap());
    let output = again
        .args(["basics::", "checkpoints::", "safety::", "property::", "faults::a_killed_apply"])
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && stdout.contains("property::"), "{stdout}");
}
