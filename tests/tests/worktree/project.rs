//! A copy in which the project can be built and tested.

use std::fs;
use std::os::unix::fs::MetadataExt;

use subagent_tests::repo::{DIRTY, sh};

use crate::place::Place;

const NODE_PROJECT: &str = r#"
    git init -q; mkdir -p lib node_modules/dep node_modules/.bin build
    printf 'node_modules\n.env\nbuild\n' > .gitignore
    printf '\357\273\277node_modules/\r\n\r\n# Secrets\r\n.env\r\n' > .worktreeinclude
    echo 'module.exports = 1' | tee lib/index.js > node_modules/dep/index.js
    ln -s ../lib node_modules/near; ln -s "$PWD/lib" node_modules/far; : > build/out
    echo WANTED=5 > .env; echo '{"scripts": {"test": "node test.js"}}' > package.json
    echo 'const sum = require("dep") + require("near") + require("far");
        process.exit(require("fs").readFileSync(".env", "utf8") === `WANTED=${sum}\n` ? 0 : 1)' > test.js
    git add .; git commit -qm first
"#;

#[tokio::test]
async fn a_node_project_runs_its_tests_against_the_copys_code() {
    let place = Place::new(NODE_PROJECT);
    let copy = place.copy_of("").await.unwrap();
    let root = copy.workspace().path();
    let test =
        format!("HOME='{}' npm test --offline --no-update-notifier", place.0.path().display());
    sh(
        root,
        &format!("test ! -e build; if {test}; then exit 1; fi; sed -i s/1/2/ lib/index.js; {test}"),
    );
    assert_eq!(fs::metadata(root.join(".env")).unwrap().nlink(), 1);

    sh(root, "echo x >> node_modules/dep/index.js; git add -f .env; echo build > .gitignore");
    let changes = copy.finish().await.unwrap();
    let paths: Vec<_> = changes.files().iter().map(|file| &file.path).collect();
    assert_eq!(
        (paths, changes.skipped()),
        (
            vec![&".gitignore".into(), &"lib/index.js".into()],
            &["node_modules/dep/index.js".into()][..]
        )
    );
    assert_eq!(sh(&place.checkout(), "cat node_modules/dep/index.js"), "module.exports = 1\n");
}

#[tokio::test]
async fn submodules_are_there_to_read_and_edits_in_them_are_kept_aside() {
    let place = Place::new(&format!(
        "{DIRTY}
        add() {{ git -C $1 -c protocol.file.allow=always submodule -q add \"$PWD/../$2\" $2; }}
        for name in inner outer; do git init -q ../$name; echo $name > ../$name/file; git -C ../$name add .; git -C ../$name commit -qm a; done
        add . outer; add outer inner; git init -q nested"
    ));
    let copy = place.copy_of("").await.unwrap();
    assert_eq!(copy.warnings(), [r#"the nested repository "nested/" is not in the copy"#]);
    let edit =
        "cat outer/file outer/inner/file; git status > /dev/null; echo mine > outer/inner/file";
    assert_eq!(sh(copy.workspace().path(), edit), "outer\ninner\n");
    let changes = copy.finish().await.unwrap();
    assert_eq!((changes.patch(), changes.skipped()), (None, &["outer/inner/file".into()][..]));
    assert_eq!(sh(&changes.leftovers().unwrap(), "cat outer/inner/file"), "mine\n");
}

#[tokio::test]
async fn only_its_own_rules_ignore_a_new_file_in_a_submodule() {
    let place = Place::new(
        r#"git init -q; echo lib/ > .gitignore; git init -q ../module; echo '*.o' > ../module/.gitignore
        git -C ../module add .; git -C ../module commit -qm a
        git -c protocol.file.allow=always submodule -q add "$PWD/../module" module"#,
    );
    let changes =
        place.edit("mkdir module/lib; echo work | tee module/lib/a.o > module/lib/a.c").await;
    assert_eq!(changes.skipped(), [std::path::Path::new("module/lib/a.c")]);
    assert_eq!(sh(&changes.leftovers().unwrap(), "cat module/lib/a.c"), "work\n");
}

#[tokio::test]
async fn a_required_filter_finds_its_key() {
    let place = Place::new(
        r#"git init -q; mkdir -p .git/crypt/keys; echo n-za-m > .git/crypt/keys/default
        for way in clean smudge; do
            git config filter.crypt.$way 'key=$(cat "$(git rev-parse --git-dir)/crypt/keys/default") && tr a-z $key'
        done
        git config filter.crypt.required true; echo 'secret filter=crypt' > .gitattributes
        echo plain > secret; git add .; git commit -qm first"#,
    );
    let copy = place.copy_of("").await.unwrap();
    let status = sh(copy.workspace().path(), "git status -s; echo other > secret; git status -s");
    assert_eq!(status, " M secret\n");
}
