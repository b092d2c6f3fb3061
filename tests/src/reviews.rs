//! The one table of repository states, and what a review makes of each, for every agent.

use std::fs;

use fixture_responses::{Reply, Request};
use serde_json::json;

use crate::real::{Outcome, Rig};
use crate::repo::sh;

/// The repository that each state begins from.
const START: &str = "git init -q -b main; mkdir pkg lib; echo old > pkg/a; seq 40 > lib/b
    echo 'gen.js linguist-generated' > .gitattributes; git add .; git commit -qm first";

/// What a state comes to under `--fail-on`.
enum Expected {
    /// The reviewer is given these words and not the word `HIDDEN`, and the gate passes.
    Given(&'static [&'static str]),
    /// These files are named as left out, and the gate exits with this code.
    LeftOut(&'static str, i32),
    /// No model is called, and these words come with this code.
    Refused(&'static str, i32),
}
use Expected::{Given, LeftOut, Refused};

const BRANCHES: &str = "git checkout -qb side; echo SIDE > pkg/a; git commit -qam side
    git checkout -q main; echo MAIN > pkg/a; git commit -qam main";

/// Each state's script, the arguments of its review, and what that comes to.
#[rustfmt::skip]
const STATES: [(&str, &str, Expected); 44] = [
    ("echo ONE > pkg/a; git add .; echo TWO > lib/b; echo THREE > 'n ü*'", "", Given(&["+ONE", "+TWO", "+THREE"])),
    ("echo ONE > pkg/a; git add .; echo old > pkg/a; echo TWO > c", "", Given(&["+ONE", "+TWO"])),
    ("echo ONE > pkg/a; git add .; echo HIDDEN | tee pkg/a > c", "--staged", Given(&["+ONE"])),
    ("echo ONE > lib/new.py", "-C pkg", Given(&["b/lib/new.py", "+ONE"])),
    ("echo ONE > pkg/a; echo HIDDEN > lib/b", "-C pkg --path a", Given(&["+ONE"])),
    ("echo HIDDEN > pkg/a; rm lib/b; git commit -qam two", "--commit HEAD --path lib", Given(&["-40"])),
    ("git mv lib/b lib/c; echo ONE >> lib/c", "", Given(&["rename to lib/c", "+ONE"])),
    ("seq 300000 > big; git add .; git commit -qm big; mv big moved", "", Given(&["rename to moved"])),
    ("chmod +x pkg/a; rm lib/b; ln -s ONE lib/b; touch empty", "", Given(&["mode 100755", "+ONE", "b/empty"])),
    ("git rm -q --cached pkg/a; echo ONE > c; git add -N c", "", Given(&["-old", "+ONE"])),
    ("git checkout -q --detach; echo ONE > pkg/a; git commit -qam two", "--base main", Given(&["+ONE"])),
    (r"printf 'caf\351\n' > pkg/a", "", Given(&[r"+caf\xe9"])),
    ("true", "--commit HEAD", Given(&["+old", "+40"])),
    ("rm -rf .git; git init -q", "", Given(&["+old", "+40"])),
    ("$BRANCHES; git merge -q -X theirs side -m both", "--commit HEAD", Given(&["-MAIN", "+SIDE"])),
    ("$BRANCHES; git merge -q side || true", "", Given(&["+<<<<<<<", "+SIDE"])),
    ("echo '* binary' > .gitattributes; echo ONE > pkg/a; printf 'TWO // \\0 and some more text' > c", "", Given(&["+ONE", "+TWO"])),
    ("git config diff.external false; git config diff.relative true; git config core.ignoreStat true; echo ONE > lib/b; echo TWO > c", "-C pkg", Given(&["+ONE", "+TWO"])),
    ("git checkout -qb new; echo ONE > pkg/a; git commit -qam two; git sparse-checkout set --sparse-index lib", "--base main", Given(&["+ONE"])),
    ("echo ONE > c; printf '\\377\\376r\\0m\\0' > s.ps1", "", LeftOut("s.ps1 unreadable", 1)),
    ("echo ONE > c; printf 'r\\0m\\0 \\0x\\0' > s.ps1", "", LeftOut("s.ps1 unreadable", 1)),
    ("printf '\\377\\376r\\0m\\0' > s; git add s; git commit -qm s; echo ONE > s", "", Given(&["+ONE"])),
    ("echo '*.big filter=lfs' > .gitattributes; git add .; git commit -qm lfs; echo ONE | tee c > q.big; echo version https://git-lfs.x > p.big; head -c 99 /dev/zero > d.big", "", LeftOut("d.big binary, p.big unreadable, q.big unreadable", 1)),
    ("echo '*.big filter=lfs' > .gitattributes; echo version https://git-lfs.x > p.big; head -c 99 /dev/zero > d.big; git add .", "--staged", LeftOut("d.big binary, p.big unreadable", 1)),
    ("git config filter.x.clean gzip; echo 's filter=x' > .gitattributes; echo ONE > s; git add .; git commit -qm s", "--commit HEAD", LeftOut("s unreadable", 1)),
    ("git config filter.box.clean base64; echo 's filter=box' > .gitattributes; echo ONE > s; git add .", "--staged", LeftOut("s unreadable", 1)),
    ("ln -s pkg link; git add .; git commit -qm link; echo ONE > pkg/a; echo HIDDEN > c", "-C lib --path link", Given(&["+ONE"])),
    ("git config filter.nbstripout.clean sort; echo 's filter=nbstripout' > .gitattributes; echo ONE > s; git add .", "--staged", Given(&["+ONE"])),
    ("echo ONE > Cargo.lock; echo TWO > gen.js", "", Given(&["+ONE", "+TWO"])),
    ("echo ONE > c; seq 200000 | tee Cargo.lock > gen.js; head -c 99 /dev/zero > d.png", "", LeftOut("Cargo.lock lock-file, d.png binary, gen.js generated", 0)),
    ("echo 'big linguist-generated' > .gitattributes; seq 200000 > big", "", LeftOut("big too-large", 1)),
    ("head -c 99 /dev/zero > pkg/a; head -c 99 /dev/zero > d.png", "", LeftOut("d.png binary", 0)),
    ("rm pkg/a; head -c 99 /dev/zero > d.png", "--path d.png", LeftOut("d.png binary", 1)),
    ("echo ONE > c; git init -q inner; touch inner/x", "", LeftOut("inner other-repository", 1)),
    ("git clone -q . m; git add m 2>&1; git commit -qm m; echo ONE | tee c > m/pkg/a", "", LeftOut("m other-repository", 1)),
    ("git clone -q . m; git add m 2>&1; git commit -qm m; git -C m config status.showUntrackedFiles no; echo ONE | tee c > m/new", "", LeftOut("m other-repository", 1)),
    ("git update-ref refs/remotes/origin/main HEAD; git branch origin/main", "--base origin/main", Refused("a remote's branch too", 2)),
    ("$BRANCHES; git merge -q side || true; touch c; git add c", "--staged", LeftOut("pkg/a unmerged", 1)),
    ("yes a line of text | head -c 40000000 > big", "", Refused("the diff is too large", 1)),
    ("git commit -qm two --allow-empty; git rev-parse HEAD > .git/shallow", "--commit HEAD", Refused("git fetch --deepen", 2)),
    ("$BRANCHES; git rev-parse HEAD side > .git/shallow", "--base side", Refused("git fetch --unshallow", 2)),
    ("echo ONE > pkg/a", "--path pkg --path nowhere", Refused("\"nowhere\" matches no file", 2)),
    ("echo ONE > new", "--base HEAD --path new", Refused("\"new\" is untracked", 2)),
    ("echo ONE > pkg/a; touch lib/b", "--path lib", Refused("no changes to review", 0)),
];

/// A reviewer that finds nothing, in the form that its agent asks for.
pub fn model(request: &Request) -> Reply {
    if request.tool_names().iter().any(|name| name == "StructuredOutput") {
        let review = json!({"verdict": "correct", "summary": "Fine.", "findings": []});
        return Reply::tool_call("StructuredOutput", review);
    }
    Reply::answer(json!({"findings": [], "overall_correctness": "patch is correct"}).to_string())
}

/// Reviews each state. The rig has [`model`], and a profile with one provider.
pub async fn each_state_gives_its_change_or_a_named_refusal(rig: Rig) {
    let mut wrong = Vec::new();
    for (index, (script, arguments, expected)) in STATES.into_iter().enumerate() {
        let folder = rig.workspace().join(index.to_string());
        fs::create_dir(&folder).unwrap();
        sh(&folder, &format!("{START}; {}", script.replace("$BRANCHES", BRANCHES)));
        let (gits_index, asked) =
            (fs::read(folder.join(".git/index")).ok(), rig.model.requests().len());

        let mut command = rig.subagent();
        command.current_dir(&folder).args(["review", "--json", "--fail-on=P3"]);
        let outcome = Outcome::of(command.args(arguments.split_whitespace())).await;
        let given = rig.model.requests().get(asked).map(|it| it.user_texts().concat());
        let is_untouched = fs::read(folder.join(".git/index")).ok() == gits_index;
        if !is_untouched || !holds(&expected, &outcome, given.as_deref()) {
            let diff =
                given.as_ref().and_then(|it| it.split_once("from git diff:")).unwrap_or_default().1;
            wrong.push(format!(
                "{script}\n  {outcome:?}\n  index untouched: {is_untouched}\n{diff:.600}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    rig.finish().await;
}

fn holds(expected: &Expected, outcome: &Outcome, given: Option<&str>) -> bool {
    let left_out = || -> Vec<String> {
        let files = outcome.json()["review"]["leftOut"].as_array().cloned().unwrap_or_default();
        files
            .iter()
            .map(|file| format!("{} {}", file["path"], file["reason"]).replace('"', ""))
            .collect()
    };
    match *expected {
        Given(words) => {
            let is_whole =
                |text: &str| words.iter().all(|it| text.contains(it)) && !text.contains("HIDDEN");
            outcome.code == Some(0) && given.is_some_and(is_whole) && left_out().is_empty()
        }
        LeftOut(files, code) => {
            outcome.code == Some(code)
                && left_out().join(", ") == files
                && outcome.stdout.contains("Left out of the review")
        }
        Refused(words, code) => {
            let said = format!("{}{}", outcome.stdout, outcome.stderr);
            outcome.code == Some(code) && given.is_none() && said.contains(words)
        }
    }
}
