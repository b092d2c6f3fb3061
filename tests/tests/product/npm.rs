//! What the real `npm` asks of a mirror when it installs the runtime.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use subagent_codex::Runtime;
use subagent_tests::real::{Outcome, Rig};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

const LOCK_FILE: &str = include_str!("../../../crates/subagent-codex/runtime/package-lock.json");

/// The registry's entry for the pinned packages, which are all versions of one name.
fn metadata(url: &str) -> Value {
    let lock_file: Value = LOCK_FILE.parse().unwrap();
    let mut metadata = json!({"name": "@openai/codex"});
    for package in lock_file["packages"].as_object().unwrap().values() {
        let Some(version) = package["version"].as_str() else { continue };
        let mut package = package.clone();
        package["dist"] = json!({"tarball": format!("{url}codex-{version}.tgz"), "integrity": package["integrity"]});
        metadata["versions"][version] = package;
    }
    metadata
}

/// A mirror that lists the packages and has none of their archives. It notes those asked for.
async fn serve(mirror: &TcpListener, url: &str, asked: &mut BTreeSet<String>) {
    loop {
        let mut client = BufReader::new(mirror.accept().await.unwrap().0);
        let mut lines = (&mut client).lines();
        let Ok(Some(request)) = lines.next_line().await else { continue };
        while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
        let path = request.split(' ').nth(1).unwrap();
        let (status, body) = if path.ends_with(".tgz") {
            asked.insert(path.trim_start_matches('/').to_owned());
            ("404 Not Found", String::new())
        } else {
            ("200 OK", metadata(url).to_string())
        };
        let headers = format!("Content-Length: {}\r\nConnection: close", body.len());
        let reply = format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}");
        _ = client.write_all(reply.as_bytes()).await;
    }
}

#[tokio::test]
async fn the_global_config_counts_and_nodes_platform_and_an_enclosing_project_do_not() {
    let rig = Rig::start([]).await;
    let mirror = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", mirror.local_addr().unwrap());
    let prefix = rig.home().join("prefix");
    fs::create_dir_all(prefix.join("etc")).unwrap();
    fs::write(prefix.join("etc/npmrc"), format!("registry={url}\nlocation=global\n")).unwrap();
    fs::write(rig.home().join("package.json"), r#"{"workspaces": ["cache/*"]}"#).unwrap();

    let (ours, other) =
        if cfg!(target_arch = "x86_64") { ("x64", "arm64") } else { ("arm64", "x64") };
    let emulation = rig.home().join("emulation.cjs");
    fs::write(&emulation, format!("Object.defineProperty(process, 'arch', {{value: '{other}'}})"))
        .unwrap();

    let mut install = rig.subagent();
    install.arg("install").env("SUBAGENT_CACHE_DIR", rig.home().join("cache"));
    install.env("npm_config_prefix", &prefix).env("npm_config_fetch_retries", "0");
    install.env("NODE_OPTIONS", format!("--require={}", emulation.display()));
    // Keeps npm on loopback even if it misses the config.
    install.env("npm_config_https_proxy", &url).env("npm_config_noproxy", "127.0.0.1");
    let mut asked = BTreeSet::new();
    let outcome = tokio::select! {
        outcome = Outcome::of(&mut install) => outcome,
        () = serve(&mirror, &url, &mut asked) => unreachable!("it serves for ever"),
    };
    outcome.assert_exit(1, "404");
    let version = Runtime::VERSION;
    let (wrapper, native) = (format!("codex-{version}"), format!("codex-{version}-linux-{ours}"));
    assert_eq!(asked, BTreeSet::from([wrapper + ".tgz", native + ".tgz"]), "{}", outcome.stderr);
    rig.finish().await;
}
