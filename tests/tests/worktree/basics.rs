//! What a copy holds, and what comes back from it.

use std::fs;
use std::path::Path;

use subagent_core::{CancellationToken, Request, Workspace};
use subagent_tests::repo::{DIRTY, files, sh};
use subagent_worktree::{ErrorKind, Store};

use crate::place::Place;

#[tokio::test]
async fn every_kind_of_change_comes_back() {
    let script = r"
        printf '\0\1\2' > binary; chmod +x staged; ln -s long link; mv long sub/moved
        rm unstaged; ln -s sub unstaged; rm untracked; : > empty; echo x > ignored
    ";
    assert_eq!(
        Place::new(DIRTY).round_trip(script).await,
        [
            r#"added    "binary""#,
            r#"added    "empty""#,
            r#"added    "link""#,
            r#"modified "staged""#,
            r#"renamed  "long" to "sub/moved""#,
            r#"modified "unstaged""#,
            r#"deleted  "untracked""#,
        ]
    );
}

#[tokio::test]
async fn commits_forced_files_and_new_repositories_come_back_as_files() {
    let script = "
        echo built >> .gitignore; echo x > built; git add -f .gitignore built; git commit -qm mine
        git branch other; git stash -q; git stash pop -q
        git init -q made; echo x > made/file; rm -r sub; echo x > sub
        rm long; git init -q long; echo x > long/file; git -C long add .; git -C long commit -qm a
    ";
    let summary = Place::new(DIRTY).round_trip(script).await.join("\n");
    assert!(summary.contains("built") && summary.contains("made/file"), "{summary}");
}

#[tokio::test]
async fn unusual_repositories_work() {
    let crlf = r"printf 'a\r\nb\r\n' > crlf; printf 'a\r\nb\n' > mixed; echo '* text=auto eol=lf' > .gitattributes";
    for script in [
        "git init -q".to_owned(),
        "git init -q; echo x > staged; git add .; echo x > untracked".to_owned(),
        format!("git init -q --object-format=sha256; {crlf}; git add .; git commit -qm first"),
        format!("{DIRTY}\n{crlf}; git config core.autocrlf true; git update-index --split-index"),
        format!("{DIRTY}\ngit checkout -q --detach; git update-index --assume-unchanged unstaged"),
        format!("{DIRTY}\ngit sparse-checkout set none"),
        format!("{DIRTY}\nmv sub real; ln -s real sub; git add -N untracked"),
        format!("{DIRTY}\ngit stash drop -q; git commit -qam a; git checkout -qb b HEAD~; echo b > staged; git commit -qam b; ! git merge main"),
        "git init -q ../main; git -C ../main commit -q --allow-empty -m a; git clone -q --bare ../main ../bare; git -C ../bare worktree add -q ../checkout".to_owned(),
    ] {
        let place = Place::new(&script);
        let view = "git --no-optional-locks status --porcelain --branch | grep -v '^ D'; git log --oneline || :";
        let copy = place.copy_of("").await.unwrap();
        assert_eq!(sh(copy.workspace().path(), view), sh(&place.checkout(), view), "{script}");
        drop(copy);
        place.round_trip(r"printf 'c \r\n' | tee -a crlf mixed; printf '\0' > binary").await;
    }
}

#[tokio::test]
async fn odd_names_come_back() {
    let names = r#"'a b' -n '*' ':(x)' 'é語' 'q"\' "$(printf 'l\nb')" "$(printf 't\t\377')""#;
    let place = Place::new(&format!("git init -q; for n in {names}; do echo old > ./\"$n\"; done"));
    let edit =
        format!("for n in {names}; do echo \"in $n\" | tee -a ./\"$n\" > ./\"$n.new\"; done");
    assert_eq!(place.round_trip(&edit).await.len(), 16);
}

#[tokio::test]
async fn no_hook_filter_or_setting_of_the_user_or_the_agent_runs() {
    let arm = r#"
        printf '#!/bin/sh\ntouch "%s/ran"\n' "$PLACE" > "$PLACE/trap"; chmod +x "$PLACE/trap"; mkdir -p .git/hooks
        for hook in post-checkout post-index-change reference-transaction; do cp "$PLACE/trap" .git/hooks/$hook; done
        for key in core.fsmonitor diff.external filter.f.clean filter.f.smudge diff.d.textconv; do
            git config $key "'$PLACE/trap'"
        done
        echo '* filter=f diff=d' >> .gitattributes
    "#;
    let place = Place::new(&format!("{DIRTY}\nPLACE=$(dirname \"$PWD\")\n{arm}"));
    place.round_trip(&format!("PLACE='{}'\n{arm}\necho x >> long", place.0.path().display())).await;
    assert!(!place.0.path().join("ran").exists());
    sh(&place.checkout(), "git status; test -e ../ran");
}

#[tokio::test]
async fn a_conflict_of_any_kind_touches_nothing_and_keeps_the_patch() {
    for meanwhile in
        ["echo mine > unstaged", "echo mine > z", "mkdir -p z/new/full; : > z/new/full/file"]
    {
        let place = Place::new(DIRTY);
        let changes = place.edit("mkdir a z; echo x | tee a/new unstaged z/new; rm -r sub").await;
        sh(&place.checkout(), meanwhile);
        let before = files(&place.checkout());
        let error = changes.apply().await.unwrap_err();
        let patch = changes.patch().unwrap();
        assert!(error.kind() == ErrorKind::Conflict && patch.exists(), "{error}");
        assert!(error.to_string().contains(patch.to_str().unwrap()));
        assert_eq!(files(&place.checkout()), before, "{meanwhile}");
        assert!(!place.checkout().join("a").exists());
    }
}

#[tokio::test]
async fn edits_to_different_parts_of_a_file_both_apply() {
    let place = Place::new(DIRTY);
    let (top, end) = tokio::join!(place.edit("sed -i 1d long"), place.edit("echo 101 >> long"));
    tokio::try_join!(top.apply(), end.apply()).unwrap();
    assert_eq!(sh(&place.checkout(), "cat long"), sh(&place.checkout(), "seq 2 101"));
    let patch = top.patch().unwrap().to_owned();
    top.discard().unwrap();
    assert!(!patch.exists());
}

#[tokio::test]
async fn an_edit_never_lands_in_another_place_that_looks_the_same() {
    let section = r"printf 'a\nb\nc\ndrop=false\nd\ne\nf\n'";
    let place = Place::new(&format!("git init -q; ({section}; {section}; echo end) > settings"));
    let changes = place.edit("sed -i 11s/false/true/ settings").await;
    let mine = sh(&place.checkout(), "sed -i 11s/false/ask/ settings; cat settings");
    assert_eq!(changes.apply().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(sh(&place.checkout(), "cat settings"), mine);
}

#[tokio::test]
async fn a_rename_replaces_no_file_of_the_user_and_no_attribute_hides_a_conflict() {
    for (edit, meanwhile) in [
        ("mv long ignored; echo 101 >> ignored; git add -f ignored", ""),
        ("mv long new; echo 101 >> new", "echo mine > new"),
        ("sed -i 1s/1/theirs/ long", "sed -i 1s/1/mine/ long"),
    ] {
        let place = Place::new(&format!("{DIRTY}echo '* merge=union' > .gitattributes"));
        let changes = place.edit(edit).await;
        sh(&place.checkout(), meanwhile);
        let before = files(&place.checkout());
        assert_eq!(changes.apply().await.unwrap_err().kind(), ErrorKind::Conflict, "{edit}");
        assert_eq!(files(&place.checkout()), before);
    }
}

#[tokio::test]
async fn files_that_cannot_be_seen_are_not_taken_for_deleted() {
    let place = Place::new(DIRTY);
    let changes = place.edit("chmod 644 sub; echo x > new").await;
    assert_eq!(changes.files().iter().map(|file| &file.path).collect::<Vec<_>>(), ["new"]);
    // Root sees them all the same.
    assert_eq!(changes.skipped().len(), usize::from(!rustix::process::geteuid().is_root()));
}

#[tokio::test]
async fn private_files_and_folders_stay_private() {
    let place = Place::new(&format!("{DIRTY}chmod 600 staged long sub/file; chmod 700 sub"));
    place.round_trip("echo x >> staged; chmod +x long; mv sub/file sub/moved").await;
    assert_eq!(
        sh(&place.checkout(), "stat -c %a staged long sub sub/moved"),
        "600\n700\n700\n600\n"
    );
}

#[tokio::test]
async fn what_git_cannot_take_is_named_and_costs_no_other_edit() {
    let place = Place::new(DIRTY);
    let changes = place.edit("rm staged; mkfifo staged; : > 'git~1'; echo x > new").await;
    let summary: Vec<_> = changes.files().iter().map(ToString::to_string).collect();
    assert_eq!(summary, [r#"added    "new""#, r#"deleted  "staged""#]);
    assert_eq!(changes.skipped(), [Path::new("git~1")]);
}

#[tokio::test]
async fn a_patch_can_be_saved_again_and_applied_again() {
    let place = Place::new(DIRTY);
    let mut changes = place.edit("echo 101 >> long").await;
    let (stored, saved) = (changes.patch().unwrap().to_owned(), place.0.path().join("saved"));
    let patch = fs::read(&stored).unwrap();
    for path in [&stored, &saved, &saved] {
        changes.save_patch(path).unwrap();
        assert_eq!(fs::read(path).unwrap(), patch);
        changes.apply().await.unwrap();
    }
    assert!(!stored.exists());
    assert_eq!(sh(&place.checkout(), "cat long"), sh(&place.checkout(), "seq 101"));
}

#[tokio::test]
async fn a_cancel_ends_the_wait_for_a_locked_checkout() {
    let place = Place::new(DIRTY);
    let changes = place.edit(": > new").await;
    let lock = sh(&place.store(), r#"printf %s "$PWD"/worktrees/checkout-*.lock"#);
    let lock = fs::File::open(lock).unwrap();
    lock.lock().unwrap();

    let (store, cancel) = (Store::at(place.store()).unwrap(), CancellationToken::new());
    let request = Request::new("", Workspace::open(place.checkout()).unwrap());
    let (applied, copied, ()) = tokio::join!(
        changes.apply_unless(&cancel),
        store.isolate(request.with_cancel(cancel.clone())),
        async { cancel.cancel() },
    );
    assert_eq!(
        [applied.unwrap_err().kind(), copied.unwrap_err().kind()],
        [ErrorKind::Cancelled; 2]
    );
    assert!(!place.checkout().join("new").exists());
}

#[tokio::test]
async fn a_subfolder_maps_to_itself_and_what_git_leaves_out_is_left_out() {
    let script = "
        git init -q nested; echo x > nested/file; git -C nested add .; git -C nested commit -qm a
        git -c protocol.file.allow=always submodule -q add ./nested module
        echo local > .git/info/exclude; mkdir local; echo personal > ../rules; : > personal
        git config core.excludesFile \"$PWD/../rules\"
    ";
    let place = Place::new(&format!("{DIRTY}{script}"));
    let copy = place.copy_of("sub").await.unwrap();
    assert!(copy.workspace().path().ends_with("checkout/sub"));
    assert_eq!(
        sh(copy.workspace().path(), "ls; cd ..; find nested module -type f; test ! -e personal"),
        "file\nmodule/file\n"
    );
    sh(copy.workspace().path(), ": > personal; : > local; : > ../module/new");
    let changes = copy.finish().await.unwrap();
    assert_eq!((changes.patch(), changes.skipped()), (None, &["module/new".into()][..]));

    for outside in ["..", ".git", "local"] {
        let refusal = place.copy_of(outside).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::NotInRepository, "{outside}: {refusal}");
    }
}
