//! What the agent itself finds in its copy.

use crate::oracle::{PYTHON, WITH_UV};
use crate::project::{Project, Way};

#[tokio::test]
async fn the_agents_python_imports_the_copys_code() {
    let project = Project::new(&format!("{PYTHON}{WITH_UV}")).await;
    let python = project.checkout().join(".venv/bin/python");
    let edit = format!(
        "echo 'N = 42' >> src/calc/__init__.py; {} -c 'import calc; print(calc.N)' > seen",
        python.display()
    );
    project.run(Way::View, &["--apply"], &edit).await.success();
    assert_eq!(project.read("seen"), "42\n");
    project.finish().await;
}

#[tokio::test]
async fn without_a_sandbox_an_editable_install_is_led_to_the_tree_or_refused() {
    let project = Project::new(&format!("{PYTHON}{WITH_UV}")).await;
    let python = project.checkout().join(".venv/bin/python");
    let bad = "echo 'def add(a, b): return 0' > src/calc/__init__.py";
    for (flags, category) in [("", "check-failed"), ("-I", "check-not-run")] {
        let check = format!("--check={} {flags} -m pytest -q", python.display());
        let flags = ["--dangerously-check-without-sandbox", &check];
        assert_eq!(
            project.run(Way::View, &flags, bad).await.json()["failure"]["category"],
            category
        );
    }
    project.finish().await;
}

#[tokio::test]
async fn git_works_in_a_copy_with_a_file_of_lfs() {
    let project = Project::new(
        "git lfs install >/dev/null; git lfs track '*.bin' >/dev/null; seq 1000 > data.bin",
    )
    .await;
    let edit = "status=$(git status --porcelain) && echo \"clean$status\" > seen";
    project.run(Way::View, &["--apply"], edit).await.success();
    assert_eq!(project.read("seen"), "clean\n");
    project.finish().await;
}

#[tokio::test]
async fn pnpm_with_an_empty_store_installs_or_the_sandbox_is_named() {
    let project = Project::new(
        r#"echo node_modules > .gitignore; mkdir package
        echo '{"name": "dep", "version": "1.0.0"}' > package/package.json; tar czf dep.tgz package
        rm -r package; echo '{"dependencies": {"dep": "file:dep.tgz"}}' > package.json"#,
    )
    .await;
    // The agent's login shell sets a `PATH` of its own.
    let pnpm = project.sh("command -v pnpm").await;
    let edit = &format!("{} install --offline && ls node_modules > seen", pnpm.trim());
    let result = project.run(Way::View, &["--network", "--apply"], edit).await.json();
    let is_installed = project.checkout().join("seen").exists() && project.read("seen") == "dep\n";
    let told = project.rig.model.requests().pop().unwrap().tool_outputs().concat();
    assert!(is_installed || result["notices"][0] == "sandbox-blocked", "{result}\n{told}");
    project.finish().await;
}
