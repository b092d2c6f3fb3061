//! Ways in which edits could cost the user or the agent a file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use subagent_core::CancellationToken;
use subagent_tests::processes;
use subagent_tests::promptly;
use subagent_tests::repo::{DIRTY, copies, sh};
use subagent_worktree::{ErrorKind, Store};

use crate::place::{Place, is_root};

#[tokio::test]
async fn nothing_is_written_through_a_symlink() {
    let checkout =
        "git init -q; mkdir conf shared out; echo conf > conf/a.txt; echo shared > shared/a.txt
        echo out/ > .gitignore; echo mine > out/file";
    for (edit, meanwhile) in [
        ("rm -r conf; ln -s shared conf; echo x > out", ""),
        ("echo x > conf/new", "rm -r conf; ln -s shared conf"),
        ("echo x > conf/a.txt", "cp conf/a.txt shared; rm -r conf; ln -s shared conf"),
    ] {
        let place = Place::new(checkout);
        let changes = place.edit(edit).await;
        sh(&place.checkout(), meanwhile);
        let before = place.state();
        assert_eq!(changes.apply().await.unwrap_err().kind(), ErrorKind::Conflict, "{edit}");
        assert_eq!(place.state(), before);
    }
}

#[tokio::test]
async fn a_stash_is_noticed_and_kept_and_its_apply_can_be_undone_by_another_handle() {
    let place = Place::new(DIRTY);
    let before = place.state();
    let changes = place.edit("git stash -qu; echo x > new").await;
    assert!(changes.has_stash() && !place.edit("git stash -q; git stash pop -q").await.has_stash());
    assert_eq!(sh(&changes.leftovers().unwrap(), "git show stash^3:untracked"), "new\n");
    changes.apply().await.unwrap();
    assert!(!place.checkout().join("untracked").exists());

    let reopened = Store::at(place.store()).unwrap().open(changes.id()).unwrap();
    reopened.undo(&CancellationToken::new()).await.unwrap();
    assert_eq!(place.state(), before);
    let again = reopened.undo(&CancellationToken::new()).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotApplied);
}

#[tokio::test]
async fn work_that_the_agent_put_away_with_git_is_kept() {
    let commit = "echo work > new; git add new; git commit -qm a";
    for (edit, is_held, check) in [
        (format!("git switch -qc b; {commit}; git switch -q main; git gc -q"), true, "git show b:new"),
        (format!("git switch -qd; {commit}; git tag t; git switch -q main"), true, "git show t:new"),
        (format!("{commit}; git reset -q --hard HEAD~"), true, "git show HEAD@{1}:new"),
        (format!("{commit}; git reset -q --hard"), false, "git show HEAD:new"),
        (format!("{commit} -a; git rebase -q --onto HEAD~ HEAD"), true, "git show ORIG_HEAD:new"),
        (format!("{commit} -a; git switch -q --orphan o"), true, "git show main:new"),
        (format!("{commit} -a; git switch -q --orphan o; git commit -qm b --allow-empty"), true, "git show main:new"),
        (format!("{commit}; git branch -m other"), false, "git show other:new"),
        (format!("cd sub; git init -q; {commit}; rm new"), false, "git -C sub show HEAD:new"),
        (
            format!("git init -q ../../lib; git -C ../../lib commit -qm a --allow-empty
            git -c protocol.file.allow=always submodule -q add \"$PWD/../../lib\"
            cd lib; {commit}; git reset -q --hard HEAD~"),
            false,
            "git -C lib show HEAD@{1}:new",
        ),
        ("git worktree add -q ../beside; echo work > ../beside/new".to_owned(), false, "cat beside/new"),
        ("git worktree add -q ../../above; echo work > ../../above/new".to_owned(), false, "cat above/new"),
        ("git worktree add -q inner; echo work > inner/new".to_owned(), false, "cat inner/new"),
        ("git worktree add -q ignored; echo work > ignored/new".to_owned(), false, "cat ignored/new"),
        (
            "git commit -qam a; git switch -qc b HEAD~; echo b > staged; git commit -qam b; : > .git/logs/HEAD
            echo work > long; git rebase --autostash main || :".to_owned(),
            true,
            "git show $(cat .git/rebase-merge/autostash):long",
        ),
    ] {
        let place = Place::new(&format!("{DIRTY}\ngit config core.logAllRefUpdates false"));
        let changes = place.edit(&edit).await;
        assert_eq!(changes.has_stash(), is_held, "{edit}");
        assert_eq!(sh(&changes.leftovers().unwrap(), check), "work\n", "{edit}");
    }
}

#[tokio::test]
async fn a_second_apply_makes_no_edit_twice() {
    let place = Place::new("git init -q; printf '%s\\n' start x x x end > a; cp a ../first");
    let changes = place.edit("sed -i 2d a").await;
    changes.apply().await.unwrap();
    sh(&place.checkout(), "sed -i s/start/mine/ a");
    assert_eq!(changes.apply().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(sh(&place.checkout(), "xargs < a; cp ../first a"), "mine x x end\n");
    changes.apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), "xargs < a"), "start x x end\n");
}

#[tokio::test]
async fn a_file_is_an_edit_if_the_checkout_has_switched_off_the_rule_that_ignores_it() {
    let place = Place::new(
        "git init -q; git config core.excludesFile ''
        mkdir -p ../.config/git; echo '*.md' > ../.config/git/ignore",
    );
    let id = String::from_utf8(place.drive(&["edit", "echo work > new.md"], "").stdout).unwrap();
    assert!(place.drive(&["apply", &id], "").status.success());
    assert_eq!(sh(&place.checkout(), "cat new.md"), "work\n");
}

#[tokio::test]
async fn the_users_changes_follow_no_rename_that_is_a_mere_guess() {
    for (checkout, edit) in [(": > a", "rm a; : > b"), ("seq 9 | tee a > c", "mv a d; mv c b")] {
        let place = Place::new(&format!("git init -q; {checkout}"));
        let changes = place.edit(edit).await;
        sh(&place.checkout(), "echo mine >> a");
        assert_eq!(changes.apply().await.unwrap_err().kind(), ErrorKind::Conflict, "{edit}");
    }
}

#[tokio::test]
async fn a_moved_file_whose_source_is_gone_is_written_or_is_a_conflict() {
    for (checkout, is_a_guess) in [(": > a", true), ("seq 9 > a", false)] {
        let place = Place::new(&format!("git init -q; {checkout}"));
        let changes = place.edit("mv a b").await;
        sh(&place.checkout(), "rm a");
        let refusal = changes.apply().await.err().map(|error| error.kind());
        assert_eq!(refusal, (!is_a_guess).then_some(ErrorKind::Conflict));
        assert_eq!(place.checkout().join("b").exists(), is_a_guess);
    }
}

#[tokio::test]
async fn a_copy_that_the_agent_has_renamed_stays_until_it_can_be_collected() {
    let place = Place::new(DIRTY);
    let copy = place.copy_of("").await.unwrap();
    let (id, root) = (copy.id(), copy.origin().copy);
    sh(&root, "echo work > new; mv \"$PWD\" ../renamed");
    assert!(copy.finish().await.unwrap_err().to_string().contains("has moved the copy"));
    assert!(place.copy_of("").await.unwrap().warnings()[0].contains("has moved the copy"));

    fs::rename(root.with_file_name("renamed"), &root).unwrap();
    let store = Store::at(place.store()).unwrap();
    store.collect(&id).await.unwrap();
    store.open(&id).unwrap().apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), "cat new"), "work\n");
}

#[tokio::test]
async fn edits_are_expendable_only_if_what_they_replaced_was_committed() {
    for (file, is_expendable) in [("long", true), ("staged", false), ("unstaged", false)] {
        let place =
            Place::new(&format!("{DIRTY}echo 1 > staged; git add staged; echo 2 > unstaged"));
        let mut changes = place.edit(&format!("echo agent > {file}")).await;
        changes.apply().await.unwrap();
        changes.file_away().unwrap();
        sh(&place.checkout(), "git commit -qam second");
        assert_eq!(changes.is_expendable().await, is_expendable, "{file}");
    }
}

#[tokio::test]
async fn an_edit_that_keeps_size_and_time_is_seen() {
    let place = Place::new("git init -q; echo 1 > x; echo 2 > y; touch -d 2020-01-01 x y");
    assert_eq!(place.round_trip("cp -p y x").await, [r#"modified "x""#]);
}

/// An ACL that lets the owner read and write, one more user read, and nobody else do anything.
fn acl(user: u32) -> Vec<u8> {
    let entry = |tag: u16, rights: u16, id: u32| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    let entries = [(1, 6, !0), (2, 4, user), (4, 0, !0), (16, 4, !0), (32, 0, !0)];
    let entries = entries.into_iter().flat_map(|(tag, rights, id)| entry(tag, rights, id));
    2_u32.to_le_bytes().into_iter().chain(entries).collect()
}

#[tokio::test]
async fn owner_group_and_acl_stay_and_what_we_write_is_private() {
    let place =
        Place::new(&format!("{DIRTY}chmod 640 staged long; chmod 600 untracked; chmod 700 sub"));
    if is_root() {
        sh(&place.checkout(), "chown 1234:4321 staged long sub");
    }
    let user = rustix::process::geteuid().as_raw();
    xattr::set(place.checkout().join("long"), "system.posix_acl_access", &acl(user)).unwrap();
    let before = place.state();
    let mut changes =
        place.edit("echo x | tee -a staged long; cp -p untracked backup; mv sub moved").await;
    changes.apply().await.unwrap();

    let after = place.state();
    for path in ["staged", "long"].map(Path::new) {
        let access = |state: &crate::state::State| {
            (state[path].mode, state[path].owner, state[path].acl.clone())
        };
        assert_eq!(access(&after), access(&before), "{path:?}");
    }
    assert_eq!(sh(&place.checkout(), "stat -c %a backup moved"), "600\n700\n");
    changes.undo(&CancellationToken::new()).await.unwrap();
    assert_eq!(place.state(), before);

    let saved = place.0.path().join("saved");
    assert_eq!(changes.patch().unwrap().metadata().unwrap().mode() & 0o777, 0o600);
    fs::write(&saved, "readable by all").unwrap();
    changes.save_patch(&saved).unwrap();
    assert_eq!(saved.metadata().unwrap().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_folder_that_the_user_cannot_write_is_all_or_nothing() {
    for edit in ["rm sub/file", "rm sub/file; echo x > sub/new"] {
        let place = Place::new(&format!("{DIRTY}chmod 555 sub"));
        let before = place.state();
        let outcome = place.edit(&format!("echo x > a; {edit}")).await.apply().await;
        assert_eq!(outcome.is_ok(), is_root(), "{outcome:?}");
        assert_eq!(place.state() == before, !is_root());
        assert_eq!(place.checkout().join("sub/file").exists(), !is_root());
    }
}

#[tokio::test]
async fn collecting_needs_nothing_of_the_users_repository_and_takes_a_read_only_clone() {
    let place = Place::new(DIRTY);
    let copy = place.copy_of("").await.unwrap();
    let edit = "echo x >> staged; git init -q clone; echo x > clone/file; chmod -R a-w clone";
    sh(copy.workspace().path(), edit);
    sh(
        &place.checkout(),
        "git reset -q; git stash drop -q; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    let changes = copy.finish().await.unwrap();
    fs::remove_dir_all(place.checkout().join(".git")).unwrap();
    changes.apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), "cat staged clone/file"), "new\nx\nx\n");
}

#[tokio::test]
async fn a_pipe_where_git_would_read_holds_nothing_up() {
    let place = Place::new(DIRTY);
    let edit = "mkdir d; echo x > d/new; mkfifo d/.gitignore .gitattributes; rm .git/index; mkfifo .git/index";
    let changes = promptly(place.edit(edit)).await;
    assert_eq!(changes.files().iter().map(|file| &file.path).collect::<Vec<_>>(), ["d/new"]);

    // In the user's own checkout, git does wait, until it is cancelled.
    sh(&place.checkout(), "mkdir sub/deep; mkfifo sub/.gitignore sub/deep/.gitignore");
    let (store, cancel) = (Store::at(place.store()).unwrap(), CancellationToken::new());
    let workspace = subagent_core::Workspace::open(place.checkout()).unwrap();
    let request = subagent_core::Request::new("", workspace).with_cancel(cancel.clone());
    let cancelling = async {
        // Opening the pipe returns once git has opened it too, and git then waits at the next one.
        let pipe = tokio::fs::OpenOptions::new()
            .write(true)
            .open(place.checkout().join("sub/.gitignore"))
            .await;
        cancel.cancel();
        pipe
    };
    let (copied, _pipe) =
        promptly(async { tokio::join!(store.isolate(request), cancelling) }).await;
    assert_eq!(copied.unwrap_err().kind(), ErrorKind::Cancelled);
    processes::wait_for_none_in(place.0.path()).await;
}

#[tokio::test]
async fn filters_and_encodings_do_not_stand_in_the_way_of_a_later_apply() {
    let place = Place::new(
        r"git init -q; git config filter.f.clean 'tr a-z A-Z'; git config filter.f.smudge 'tr A-Z a-z'
        printf 'plain filter=f\nwide working-tree-encoding=UTF-16LE\n' > .gitattributes
        echo old > plain; printf 'a\0\n\0' > wide; git add .; git commit -qm first",
    );
    let id = place.edit(r"echo new > plain; printf 'b\0\n\0' >> wide").await.id().to_owned();
    assert!(place.drive(&["apply", &id], "").status.success());
    assert_eq!(sh(&place.checkout(), "cat plain wide"), "new\na\0\n\0b\0\n\0");
}

#[tokio::test]
async fn a_copy_is_discarded_by_a_drop_unless_it_is_to_be_kept() {
    let place = Place::new(DIRTY);
    let store = Store::at(place.store()).unwrap();
    for keep in [false, true] {
        let mut copy = place.copy_of("").await.unwrap();
        sh(copy.workspace().path(), "echo x > new");
        if keep {
            copy.keep_if_dropped();
        }
        drop(copy);
        assert_eq!(copies(&place.store()).len(), usize::from(keep));
    }
    // Another test's fork can hold the copy's lock for a moment.
    let next = promptly(async {
        loop {
            let next = place.copy_of("").await.unwrap();
            if !store.ids().is_empty() {
                return next;
            }
        }
    });
    let next = next.await;
    let changes = store.open(&store.ids()[0]).unwrap();
    assert!(next.warnings()[0].contains(changes.patch().unwrap().to_str().unwrap()));
    changes.apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), "cat new"), "x\n");
}

#[tokio::test]
async fn damaged_or_later_edits_are_refused_and_touch_nothing() {
    let place = Place::new(DIRTY);
    let (store, before) = (Store::at(place.store()).unwrap(), place.state());
    let changes = place.edit("seq 50 > staged; rm untracked").await;
    let folder = place.store().join("edits").join(changes.id());
    sh(&folder, "truncate -s 9 blobs/$(seq 50 | git hash-object --stdin)");
    assert!(changes.apply().await.unwrap_err().to_string().contains("is not what was written"));
    assert_eq!(place.state(), before);

    sh(&folder, r#"sed -i 's/"version": 1/"version": 2/' edits.json"#);
    assert!(store.open(changes.id()).unwrap_err().to_string().contains("format 2"));
    assert_eq!(store.open("../edits").unwrap_err().kind(), ErrorKind::NotFound);
}
