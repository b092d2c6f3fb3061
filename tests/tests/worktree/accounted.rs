//! Every file that an agent wrote is an edit, or is named.

use std::path::{Path, PathBuf};

use subagent_core::{CancellationToken, Workspace};
use subagent_tests::repo::sh;
use subagent_worktree::{Changes, ErrorKind, IgnoredFate, Store};

use crate::place::Place;

const PROJECT: &str = "git init -q -b main; printf 'lib/\\n*.log\\nbig\\nnode_modules\\nout\\n' > .gitignore
    mkdir web data; seq 50 > web/app.js; seq 9 > data/input.log; git add -f .; git commit -qm first";

async fn apply(changes: &Changes, paths: &[&str]) -> Vec<PathBuf> {
    let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
    changes.apply_some(&paths, changes.checkout(), &CancellationToken::new()).await.unwrap()
}

#[tokio::test]
async fn ignored_files_are_saved_set_aside_or_named_as_caches() {
    let place = Place::new(PROJECT);
    let changes = place.edit(
        "mkdir web/lib big node_modules out; echo util > web/lib/util.js; echo import >> web/app.js
        (cd big; touch $(seq 300)); touch node_modules/x out/CACHEDIR.TAG",
    );
    let changes = changes.await;
    let expected = [
        ("big", IgnoredFate::Large),
        ("node_modules", IgnoredFate::Cache),
        ("out", IgnoredFate::Cache),
        ("web/lib/util.js", IgnoredFate::Saved),
    ];
    assert_eq!(
        changes.ignored().collect::<Vec<_>>(),
        expected.map(|(path, fate)| (Path::new(path), fate))
    );
    assert_eq!(sh(&changes.leftovers().unwrap(), "ls; ls big | wc -l"), "big\n300\n");

    assert_eq!(apply(&changes, &[]).await, [Path::new("web/app.js")]);
    assert_eq!(apply(&changes, &["web/lib"]).await, [Path::new("web/lib/util.js")]);
    assert_eq!(sh(&place.checkout(), "cat web/lib/util.js"), "util\n");
    changes.undo(&CancellationToken::new()).await.unwrap();
    assert_eq!(sh(&place.checkout(), "ls web; tail -1 web/app.js"), "app.js\nimport\n");
}

#[tokio::test]
async fn an_ignored_file_keeps_no_edits_alive_and_replaces_none_of_the_users() {
    let place = Place::new(&format!("{PROJECT}; echo mine > run.log"));
    let changes = place.edit("echo theirs > run.log").await;
    assert!(changes.is_empty() && changes.is_expendable().await);
    let cancel = CancellationToken::new();
    let refusal = changes.apply_some(&["run.log".into()], &place.checkout(), &cancel).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(sh(&place.checkout(), "cat run.log"), "mine\n");
}

#[tokio::test]
async fn a_tracked_file_with_an_ignored_name_moves_with_its_folder() {
    let changes = Place::new(PROJECT).edit("mv data samples").await;
    let files: Vec<_> = changes.files().iter().map(ToString::to_string).collect();
    assert_eq!(files, [r#"renamed  "data/input.log" to "samples/input.log""#]);
}

#[tokio::test]
async fn uncommitted_lines_that_an_edit_takes_back_are_named() {
    let place =
        Place::new("git init -q; seq 20 > a; git add .; git commit -qm a; sed -i s/^2$/mine/ a");
    for (edit, is_discarded) in [
        ("git show HEAD:a > a; echo end >> a", true),
        ("echo end >> a", false),
        ("sed -i s/mine/ours/ a", false),
    ] {
        assert_eq!(!place.edit(edit).await.discards().is_empty(), is_discarded, "{edit}");
    }
}

#[tokio::test]
async fn some_edits_are_applied_and_then_the_rest() {
    let place = Place::new(PROJECT);
    let changes = place.edit("mv web/app.js app.js; echo new | tee one > two").await;
    assert_eq!(apply(&changes, &["web"]).await, ["app.js", "web/app.js"].map(Path::new));
    assert!(!changes.is_applied());
    sh(&place.checkout(), "echo mine >> app.js");
    assert_eq!(apply(&changes, &[]).await, ["one", "two"].map(Path::new));
    assert!(changes.is_applied());
    let unknown = changes.files_among(&["three".into()], &place.checkout());
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_path_counts_from_the_root_only_where_it_cannot_mean_the_current_folder() {
    let place = Place::new(PROJECT);
    let changes = place.edit("echo new | tee app.js > one").await;
    for (path, is_found) in [(".", false), ("./one", false), ("app.js", false), ("one", true)] {
        let found = changes.files_among(&[path.into()], &place.checkout().join("web"));
        assert_eq!(found.is_ok(), is_found, "{path}");
    }
}

#[tokio::test]
async fn edits_go_to_the_worktree_that_is_named() {
    let place = Place::new(&format!("{PROJECT}; git worktree add -q ../pr; git init -q ../other"));
    let (id, store) =
        (place.edit("echo new > one").await.id().to_owned(), Store::at(place.store()).unwrap());
    let edits_for = async |folder| {
        let workspace = Workspace::open(place.0.path().join(folder)).unwrap();
        store.open(&id).unwrap().for_workspace(&workspace).await
    };
    edits_for("pr").await.unwrap().apply().await.unwrap();
    assert_eq!(sh(place.0.path(), "ls */one"), "pr/one\n");
    assert!(!store.open(&id).unwrap().is_applied() && edits_for("other").await.is_err());
    edits_for("pr").await.unwrap().undo(&CancellationToken::new()).await.unwrap();
    sh(place.0.path(), "test ! -e pr/one");
}

#[tokio::test]
async fn an_undo_outside_a_sparse_cone_leaves_all_as_it_was() {
    let place = Place::new(&format!("{PROJECT}; git sparse-checkout set web"));
    let look = || sh(&place.checkout(), "ls; git status -s; git ls-files -t");
    let before = look();
    let changes = place.edit("mkdir -p data; echo new > data/input.log").await;
    assert_eq!(changes.unseen(), [std::path::Path::new("data/input.log")]);
    changes.apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), "git status -s"), " M data/input.log\n");
    changes.undo(&CancellationToken::new()).await.unwrap();
    assert_eq!(look(), before);
}

#[tokio::test]
async fn git_apply_takes_the_patch_of_large_files() {
    let place = Place::new(
        "git init -q; for name in grows shrinks moves gone; do yes $name | head -c 20000000 > $name; done",
    );
    let edit =
        "printf xy >> grows; echo small > shrinks; mv moves moved; rm gone; seq 2500000 > new";
    let changes = place.edit(edit).await;
    let sums = "cksum *";
    let expected = sh(place.0.path(), &format!("cp -r checkout twin; cd twin; {edit}; {sums}"));
    let patch = changes.patch().unwrap().display();
    assert_eq!(sh(&place.checkout(), &format!("git apply '{patch}'; {sums}")), expected);
    sh(&place.checkout(), &format!("git apply -R '{patch}'"));
    changes.apply().await.unwrap();
    assert_eq!(sh(&place.checkout(), sums), expected);
}

#[tokio::test]
async fn a_kept_copy_is_dropped_only_if_it_holds_nothing_unsaved() {
    for (script, is_a_cache) in [
        ("mkdir node_modules; seq 99999 > node_modules/x", true),
        ("echo more >> web/app.js; git stash -q", false),
        ("git commit -q --allow-empty -m work", false),
        ("git init -q inner; git -C inner commit -q --allow-empty -m work", false),
        ("head -c 20000000 /dev/zero > big", false),
    ] {
        let (place, mut kept) = (Place::new(PROJECT), None);
        let (copy, _) = place.kept_copy(&mut kept).await;
        sh(copy.workspace().path(), &format!("{script}; echo edit > one; echo note > my.log"));
        let root = copy.workspace().path().to_owned();
        let leftovers = copy.finish().await.unwrap().leftovers();
        assert_eq!(leftovers.as_ref(), (!is_a_cache).then_some(&root), "{script}");

        let (store, id) = (Store::at(place.store()).unwrap(), kept.clone().unwrap());
        assert_eq!(store.is_only_a_cache(&id).await, is_a_cache, "{script}");
        store.drop_copy(&id).await.unwrap();
        assert_eq!(root.exists(), !is_a_cache, "{script}");
        assert!(!is_a_cache || store.size_of_copy(&id) < 10_000);

        let (copy, _) = place.kept_copy(&mut kept).await;
        assert_eq!(copy.workspace().path(), root);
        assert_eq!(sh(&root, "cat one my.log"), "edit\nnote\n");
    }
}

#[tokio::test]
async fn a_replys_ignored_file_is_merged_with_the_users_later_change() {
    let place = Place::new(&format!("{PROJECT}; seq 5 > my.log; echo my.log > .worktreeinclude"));
    let mut kept = None;
    place.edit_kept(&mut kept, "echo theirs >> my.log").await;
    sh(&place.checkout(), "sed -i s/1/mine/ my.log");
    apply(&place.edit_kept(&mut kept, "true").await, &["my.log"]).await;
    assert_eq!(sh(&place.checkout(), "xargs < my.log"), "mine 2 3 4 5 theirs\n");
}

#[tokio::test]
async fn a_whole_apply_also_takes_a_file_that_was_tried_alone_and_discarded() {
    let place = Place::new(PROJECT);
    let changes = place.edit("echo new | tee tried kept rest >> web/app.js").await;
    sh(&place.checkout(), "sed -i 1s/1/mine/ web/app.js; git commit -qam mine");
    apply(&changes, &["web", "tried", "kept"]).await;
    sh(&place.checkout(), "git restore web; rm tried; echo mine > kept");
    assert_eq!(apply(&changes, &[]).await, ["rest", "tried", "web/app.js"].map(PathBuf::from));
    assert_eq!(sh(&place.checkout(), "cat kept"), "mine\n");
}

#[tokio::test]
async fn a_link_to_the_copy_by_its_full_path_holds_in_the_checkout() {
    let place = Place::new(PROJECT);
    let links = r#"for at in data/far web/near out; do ln -s "$PWD/web/app.js" $at; done; ln -s "$PWD" top"#;
    apply(
        &place.edit(&format!("{links}; ln -s /usr outside")).await,
        &["data", "web", "out", "top", "outside"],
    )
    .await;
    let targets = sh(&place.checkout(), "readlink data/far web/near out top outside | xargs");
    assert_eq!(targets, "../web/app.js app.js web/app.js . /usr\n");
}
