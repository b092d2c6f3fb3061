//! For a bad and a good edit, our verdict against the oracle's.

use subagent_tests::repo::files;

use crate::project::{Project, Way};

struct Case<'a> {
    project: &'a str,
    flags: &'a [&'a str],
    check: &'a str,
    /// The agent's commands. They differ in length, since Python can take two of one second and
    /// one size for the same.
    bad: &'a str,
    good: &'a str,
    /// Whether the good edit must pass in a fresh tree too. The bad one never may.
    passes_in_a_tree: bool,
}

impl Case<'_> {
    async fn holds(self) {
        let project = Project::new(self.project).await;
        let check = format!("--check={}", self.check);
        let flags = [self.flags, &[&check]].concat();
        let setup = self.flags.iter().find_map(|flag| flag.strip_prefix("--setup="));
        for (run, edit, is_good) in [("1", self.bad, false), ("2", self.good, true)] {
            let before = files(&project.checkout());
            let in_view = project.run(Way::View, &flags, edit).await;
            let in_tree = project.command(Way::Tree, &["check", run]).await;
            assert!(files(&project.checkout()) == before, "a check has changed the checkout");
            assert_ne!(in_view.json()["changes"]["files"], serde_json::json!([]), "{in_view:?}");

            project.sh(setup.unwrap_or("true")).await;
            project.command(Way::View, &["apply", run]).await.success();
            let oracle = project.try_sh(self.check).await;
            project.command(Way::View, &["undo", run]).await.success();
            if setup.is_some() {
                project.sh("git clean -qfdX").await;
            }

            assert_eq!(oracle.code == Some(0), is_good, "the case is wrong: {oracle:?}");
            let words = if is_good { "the check passed" } else { "category: check-" };
            in_view.assert_exit(i32::from(!is_good), words);
            if !is_good || self.passes_in_a_tree {
                in_tree.assert_exit(i32::from(!is_good), words);
            }
        }
        project.finish().await;
    }
}

/// A package under `src`, with a test of it.
pub const PYTHON: &str = r#"
mkdir -p src/calc tests; echo 'def add(a, b): return a + b' > src/calc/__init__.py
printf 'import calc\ndef test_add(): assert calc.add(1, 2) == 3\n' > tests/test_calc.py
printf '[project]\nname = "calc"\nversion = "1"\n' > pyproject.toml
printf '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n' >> pyproject.toml
printf '.venv\n__pycache__\n*.egg-info\n' > .gitignore
"#;
pub const WITH_UV: &str = "uv venv -q; uv pip install -q pytest -e .";

fn pytest(project: &str) -> Case<'_> {
    Case {
        project,
        flags: &[],
        check: ".venv/bin/pytest -q",
        bad: "echo 'def add(a, b): return 0' > src/calc/__init__.py",
        good: "echo 'def add(a, b): return sum([a, b])' > src/calc/__init__.py",
        passes_in_a_tree: false,
    }
}

/// The same with the checkout's own environment, which a tree does not have.
async fn activated_pytest(project: &str, bad: &str, good: &str) {
    let project = format!("{project}\nln -s \"$PWD/.venv\" ~/venv");
    let check = "~/venv/bin/pytest -q";
    Case { check, bad, good, passes_in_a_tree: true, ..pytest(&project) }.holds().await;
}

#[tokio::test]
async fn pytest_with_pip() {
    let install =
        "python3 -m venv .venv; .venv/bin/pip install -q pytest -e .; .venv/bin/pytest -q";
    let Case { bad, good, .. } = pytest("");
    activated_pytest(&format!("{PYTHON}{install}"), bad, good).await;
}

#[tokio::test]
async fn pytest_with_uv() {
    pytest(&format!("{PYTHON}{WITH_UV}")).holds().await;
}

#[tokio::test]
async fn pytest_with_one_module_at_the_top() {
    let flat = "mv src/calc/__init__.py calc.py; rm -r src";
    let bad = "echo 'def add(a, b): return 0' > calc.py";
    let good = "echo 'def add(a, b): return sum([a, b])' > calc.py";
    activated_pytest(&format!("{PYTHON}{flat}\n{WITH_UV}"), bad, good).await;
}

#[tokio::test]
async fn pytest_with_a_module_that_the_agent_has_deleted() {
    let extra = "echo 'from calc import extra' >> tests/test_calc.py; : > src/calc/extra.py";
    let Case { good, .. } = pytest("");
    activated_pytest(&format!("{PYTHON}{extra}\n{WITH_UV}"), "rm src/calc/extra.py", good).await;
}

#[tokio::test]
async fn pytest_with_an_environment_that_the_set_up_makes() {
    let flags = &[&*format!("--setup={WITH_UV}")];
    Case { flags, passes_in_a_tree: true, ..pytest(PYTHON) }.holds().await;
}

/// Two packages, of which one is linked into `node_modules` for the other's test.
const WORKSPACES: &str = r#"
mkdir -p packages/calc packages/app; echo node_modules > .gitignore
echo '{"private": true, "workspaces": ["packages/*"]}' > package.json
echo '{"name": "calc", "version": "1.0.0"}' > packages/calc/package.json
echo 'exports.add = (a, b) => a + b' > packages/calc/index.js
echo '{"name": "app", "dependencies": {"calc": "1.0.0"}, "scripts": {"test": "node test.js"}}' > packages/app/package.json
echo 'require("assert").equal(require("calc").add(1, 2), 3)' > packages/app/test.js
"#;

fn workspaces<'a>(project: &'a str, check: &'a str) -> Case<'a> {
    Case {
        project,
        flags: &[],
        check,
        bad: "echo 'exports.add = () => 0' > packages/calc/index.js",
        good: "echo 'exports.add = (a, b) => b + a' > packages/calc/index.js",
        passes_in_a_tree: false,
    }
}

#[tokio::test]
async fn npm_workspaces() {
    let project = format!("{WORKSPACES}npm install --offline --no-audit");
    workspaces(&project, "npm test -w app").holds().await;
}

#[tokio::test]
async fn pnpm_workspaces_also_from_a_set_up_with_an_empty_store() {
    let project = format!(
        "{WORKSPACES}echo 'packages: [packages/*]' > pnpm-workspace.yaml
        sed -i 's/1.0.0/workspace:*/' packages/app/package.json; pnpm install --offline"
    );
    workspaces(&project, "pnpm -r test").holds().await;

    // Only a package from an archive goes through the store.
    let project = format!(
        "{project}; mkdir package; echo '{{\"name\": \"dep\", \"version\": \"1.0.0\"}}' > package/package.json
        : > package/index.js; tar czf dep.tgz package; rm -r package; pnpm add --offline -w ./dep.tgz
        echo 'require(\"dep\")' >> packages/app/test.js
        rm -rf node_modules packages/*/node_modules ~/.local/share/pnpm"
    );
    let flags = &["--setup=pnpm install --offline --frozen-lockfile"];
    Case { flags, passes_in_a_tree: true, ..workspaces(&project, "pnpm -r test") }.holds().await;
}

#[tokio::test]
async fn the_test_runner_of_node() {
    let project = r#"
        echo 'exports.add = (a, b) => a + b' > calc.js
        echo 'require("node:test")("add", () => require("assert").equal(require("./calc").add(1, 2), 3))' > calc.test.js"#;
    Case {
        bad: "echo 'exports.add = () => 0' > calc.js",
        good: "echo 'exports.add = (a, b) => b + a' > calc.js",
        ..workspaces(project, "node --test")
    }
    .holds()
    .await;
}

#[tokio::test]
async fn cargo_with_the_checkouts_build_output() {
    Case {
        project: "cargo init -q --lib --name calc --vcs none; echo target > .gitignore; cargo test -q --lib",
        flags: &[],
        check: "cargo test -q --lib",
        bad: "sed -i 's/left + right/left + right + 1/' src/lib.rs",
        good: "sed -i 's/left + right/right + left/' src/lib.rs",
        passes_in_a_tree: true,
    }
    .holds()
    .await;
}

/// A case whose check is `check && grep -qx 42 answer`.
async fn the_answer_is_checked_after(project: &str, check: &str, passes_in_a_tree: bool) {
    Case {
        project: &format!("echo 0 > answer\n{project}"),
        flags: &[],
        check: &format!("{check} && grep -qx 42 answer"),
        bad: "echo 1 > answer",
        good: "echo 42 > answer",
        passes_in_a_tree,
    }
    .holds()
    .await;
}

#[tokio::test]
async fn asyncio_with_a_server_on_loopback() {
    let project = r#"cat > serve.py <<END
import asyncio
async def main():
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1")
    await asyncio.open_connection(*server.sockets[0].getsockname())
    await asyncio.to_thread(print)
asyncio.run(main())
END"#;
    the_answer_is_checked_after(project, "python3 serve.py", false).await;
}

#[tokio::test]
async fn a_folder_beside_the_checkout() {
    let project = "mkdir ../shared; echo 1 > ../shared/file";
    the_answer_is_checked_after(project, "cat ../shared/file", true).await;
}

#[tokio::test]
async fn a_cache_in_the_home_that_is_read_and_written() {
    let project = "mkdir -p ~/.cache/tool; echo 1 > ~/.cache/tool/kept";
    let check = "cat ~/.cache/tool/kept && touch ~/.cache/tool/used";
    the_answer_is_checked_after(project, check, false).await;
}

#[tokio::test]
async fn a_tool_that_passes_over_what_is_in_a_hidden_folder() {
    the_answer_is_checked_after("", "! pwd | grep -F /.local/", true).await;
}

#[tokio::test]
async fn git_with_a_file_of_lfs() {
    let project = "git lfs install >/dev/null; git lfs track 'tests/*.bin' >/dev/null
        mkdir tests; seq 1000 > tests/data.bin";
    let check = "status=$(git status --porcelain -- tests) && test -z \"$status\"";
    the_answer_is_checked_after(project, check, true).await;
}

#[tokio::test]
async fn an_edit_that_needs_the_agents_change_to_an_included_file() {
    Case {
        project: "echo .env | tee .gitignore > .worktreeinclude; echo OLD=1 > .env; echo OLD > name",
        flags: &[],
        check: "grep -q $(cat name) .env",
        bad: "echo NEW=1 >> .env; echo NEW > name",
        good: "echo NEW=1 >> .env; echo OLD=1 > name",
        passes_in_a_tree: true,
    }
    .holds()
    .await;
}

#[tokio::test]
async fn removals_modes_links_and_a_folder_in_place_of_a_file() {
    let change = "rm -r old file; mkdir file; echo 1 > file/in; ln -s file link";
    Case {
        project: "mkdir -p old/deep; : > old/deep/a; : > file; echo true > script",
        flags: &[],
        check: "test ! -e old && cat link/in && ./script",
        bad: change,
        good: &format!("{change}; chmod +x script"),
        passes_in_a_tree: true,
    }
    .holds()
    .await;
}
