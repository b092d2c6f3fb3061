//! Which program is started, and what happens when it is not there.

use std::fs;
use std::os::unix::fs::symlink;

use fixture_responses::Reply;
use subagent_codex::Runtime;
use subagent_core::{Remedy, category};
use subagent_tests::real::{Outcome, Rig};

#[tokio::test]
async fn the_native_binary_is_started_with_the_pinned_arguments() {
    let rig = Rig::start([Reply::hold()]).await;
    let run = rig.launch(rig.provider()).await;
    rig.model.wait_for_requests(1).await.unwrap();
    let pid = run.ready().process_id.unwrap();
    let argv = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
    assert_eq!(argv, format!("{}\0app-server\0--stdio\0", rig.codex.native().display()));
    run.dispose().await.unwrap();

    let mut codex = tokio::process::Command::new(rig.codex.native());
    let version = Outcome::of(codex.envs(rig.env()).arg("--version")).await;
    assert_eq!(version.success(), format!("codex-cli {}\n", rig.codex.version));
    rig.finish().await;
}

#[tokio::test]
async fn a_missing_runtime_fails_although_a_working_codex_is_on_path() {
    let rig = Rig::start([]).await;
    symlink(rig.codex.native(), rig.folder().join("codex")).unwrap();
    let empty_cache = rig.folder().join("cache");

    let provider = rig.pinned_provider().runtime(Runtime::in_cache(&empty_cache).unwrap());
    let result = rig.run(provider.env("PATH", rig.folder())).await;
    let diagnostic = result.diagnostic().unwrap();
    assert_eq!(diagnostic.to_string(), "Codex failed (stage: initialize; category: unknown)");
    assert_eq!(diagnostic.remedy(), Some(&Remedy::Install));
    assert!(diagnostic.operator_cause().unwrap().contains("subagent install"));
    assert!(!empty_cache.exists(), "the library installs only when asked to");

    let mut command = rig.subagent();
    command.env("PATH", rig.folder()).env("SUBAGENT_CACHE_DIR", empty_cache);
    let run = Outcome::of(command.args(["run", "--json", "Go."])).await;
    run.assert_exit(1, "npm is needed once");
    assert_eq!(run.json()["failure"]["stage"], "initialize");
    rig.finish().await;
}

#[tokio::test]
async fn a_wrapper_without_its_platform_package_fails_with_its_exit_code() {
    let rig = Rig::start([]).await;
    let wrapper = rig.folder().join("bin/codex.js");
    fs::create_dir(rig.folder().join("bin")).unwrap();
    for file in ["codex.js", "../package.json"] {
        fs::copy(rig.codex.wrapper().with_file_name(file), wrapper.with_file_name(file)).unwrap();
    }

    let result = rig.run(rig.provider().codex_path(wrapper).env("NODE_PATH", "")).await;
    let diagnostic = result.diagnostic().unwrap();
    let facts = (diagnostic.stage(), diagnostic.category(), diagnostic.exit_code());
    assert_eq!(facts, ("initialize", category::UNKNOWN, Some(1)));
    let cause = diagnostic.operator_cause().unwrap();
    assert!(cause.contains("Missing optional dependency"), "{cause}");
    rig.finish().await;
}
