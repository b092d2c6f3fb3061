//! pytest, uv and pnpm, installed on first use. The projects then need no network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use subagent_tests::{cache_dir, npm};
use tokio::sync::OnceCell;

const PNPM: &str = "pnpm@10.34.10";
const UV: &str = "uv==0.13.15";
const WHEELS: [&str; 2] = ["pytest==9.2.0", "setuptools==80.9.0"];

/// Holds `wheels` to install from, and the programs that [`path`] finds.
pub async fn folder() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let folder = cache_dir().join(format!("project-tools-{PNPM}-{UV}-{}", WHEELS.join("-")));
        npm::install(&folder, &["install", PNPM], |staged| {
            let run = |program: &str, arguments: &[&str]| {
                let output = Command::new(program).args(arguments).current_dir(staged).output();
                assert!(output.as_ref().is_ok_and(|it| it.status.success()), "{output:?}");
            };
            run("python3", &["-m", "venv", "python"]);
            let pip = staged.join("python/bin/pip");
            run(pip.to_str().unwrap(), &["install", "--target=uv", UV]);
            run(pip.to_str().unwrap(), &["download", "--dest=wheels", WHEELS[0], WHEELS[1]]);
            std::fs::remove_dir_all(staged.join("python")).unwrap();
        })
        .await;
        folder
    };
    FOLDER.get_or_init(install).await
}

/// The variables with which a user has all the tools, and installs from the wheels.
pub async fn variables() -> Vec<(&'static str, OsString)> {
    let folder = folder().await;
    // The toolchain's own folder, since rustup finds none from another home.
    let cargo = Path::new(env!("CARGO")).with_file_name("");
    let own = [folder.join("uv/bin"), folder.join("node_modules/.bin"), cargo];
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path))).unwrap();
    vec![
        ("PATH", path),
        ("PIP_NO_INDEX", "1".into()),
        ("PIP_FIND_LINKS", folder.join("wheels").into()),
        ("UV_OFFLINE", "1".into()),
        ("UV_FIND_LINKS", folder.join("wheels").into()),
        ("npm_config_update_notifier", "false".into()),
    ]
}
