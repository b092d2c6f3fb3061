//! The `worktree` tier: copies and patches with real git, and a shell script as the agent.

use std::fs;
use std::path::{Path, PathBuf};

use subagent_core::{Request, Workspace};
use subagent_tests::repo::{DIRTY, copies, files, sh, visible_files};
use subagent_worktree::{Changes, Error, Store, Worktree};
use tempfile::TempDir;

struct Place(TempDir);

impl Place {
    fn new(script: &str) -> Self {
        let place = Self(TempDir::with_prefix("sp ace é").unwrap());
        fs::create_dir(place.checkout()).unwrap();
        sh(&place.checkout(), script);
        place
    }

    fn checkout(&self) -> PathBuf {
        self.0.path().join("checkout")
    }

    fn store(&self) -> PathBuf {
        self.0.path().join("store")
    }

    async fn copy_of(&self, folder: &str) -> Result<Worktree, Error> {
        let request = Request::new("", Workspace::open(self.checkout().join(folder)).unwrap());
        Ok(Store::at(self.store())?.isolate(request).await?.0)
    }

    async fn edit(&self, script: &str) -> Changes {
        let copy = self.copy_of("").await.unwrap();
        sh(copy.workspace().path(), script);
        copy.finish().await.unwrap()
    }

    /// Checks that the checkout is untouched until the apply, and then equals the edited copy.
    async fn round_trip(&self, script: &str) -> Vec<String> {
        let (all, mut seen) = (files(&self.checkout()), visible_files(&self.checkout()));
        let copy = self.copy_of("").await.unwrap();
        let ignored = seen.remove_entry(Path::new("ignored"));
        assert_eq!(visible_files(copy.workspace().path()), seen);

        sh(copy.workspace().path(), script);
        let mut edited = visible_files(copy.workspace().path());
        edited.extend(ignored);
        let changes = copy.finish().await.unwrap();
        assert_eq!(files(&self.checkout()), all);
        changes.apply().await.unwrap();
        assert_eq!(visible_files(&self.checkout()), edited);
        assert_eq!(copies(&self.store()), [] as [PathBuf; 0]);
        changes.files().iter().map(ToString::to_string).collect()
    }
}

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
        assert!(matches!(error, Error::Conflict { .. }) && patch.exists(), "{error}");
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
        "file\n"
    );
    sh(copy.workspace().path(), ": > personal; : > local");
    assert_eq!(copy.finish().await.unwrap().patch(), None);

    for outside in ["..", ".git", "local"] {
        let refusal = place.copy_of(outside).await.unwrap_err();
        assert!(matches!(refusal, Error::NotInRepository(_)), "{outside}: {refusal}");
    }
}
