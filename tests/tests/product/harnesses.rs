//! The example harnesses in Python and TypeScript.

use std::fs;
use std::path::Path;

use fixture_responses::Reply;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::{binary, cache_dir, isolated, npm};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

async fn answers_and_fails(interpreter: &str, script: &Path) {
    let script_of_the_model = [
        Reply::shell_call("touch file"),
        Reply::answer("語"),
        Reply::http_error(401, "upstream wording"),
    ];
    let rig = Rig::start(script_of_the_model).await;
    rig.save_profile(rig.provider_row());
    std::os::unix::fs::symlink(binary("subagent-under-test"), rig.folder().join("subagent"))
        .unwrap();
    let path = format!("{}:{}", rig.folder().display(), std::env::var("PATH").unwrap());
    let delegate = async |task: &str| {
        let mut harness = isolated(interpreter, rig.home());
        harness.envs(rig.env()).env("PATH", &path).env("LC_ALL", "C.UTF-8");
        Outcome::of(harness.current_dir(rig.workspace()).arg(script).arg(task)).await
    };
    assert_eq!(delegate("--help").await.success(), "語\n\nNotice: agent-refused\n");
    let failed = delegate("Go.").await;
    failed.assert_failure(1, "upstream wording");
    assert!(failed.stdout.starts_with("Codex failed") && !failed.stdout.contains("wording"));
    assert_eq!(delegate(" ").await.stdout, "The task was refused.\n");
    assert_eq!(rig.finish().await[0].user_texts().last(), Some(&"--help"));
}

#[tokio::test]
async fn the_python_harness_answers_and_fails() {
    answers_and_fails("python3", &Path::new(EXAMPLES).join("harness.py")).await;
}

#[tokio::test]
async fn the_typescript_harness_answers_and_fails() {
    let copy = |names: [&str; 2], folder: &Path| {
        for name in names {
            fs::copy(Path::new(EXAMPLES).join(name), folder.join(name)).unwrap();
        }
    };
    let manifest = include_str!("../../../examples/package.json");
    let pins: String = manifest.chars().filter(|c| c.is_ascii_digit() || *c == '.').collect();
    let tools = cache_dir().join(format!("npm-examples-{pins}"));
    npm::install(&tools, &["ci"], |staged| copy(["package.json", "package-lock.json"], staged))
        .await;

    let folder = tempfile::tempdir_in(&tools).unwrap();
    copy(["harness.mts", "tsconfig.json"], folder.path());
    let mut compiler = isolated(tools.join("node_modules/.bin/tsc"), folder.path());
    Outcome::of(compiler.current_dir(&folder)).await.success();
    answers_and_fails("node", &folder.path().join("harness.mjs")).await;
}
