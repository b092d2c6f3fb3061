//! The Python and TypeScript clients, installed for a script to import.
//!
//! They come from this source tree. With `SUBAGENT_TEST_DIST`, they and their command come from the
//! packages in that folder.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::real::Outcome;
use crate::{binary, cache_dir, isolated, npm};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/subagent-cli");
const NPM_MANIFEST: &str = include_str!("../../crates/subagent-cli/typescript/package.json");
const NPM_LOCK: &str = include_str!("../../crates/subagent-cli/typescript/package-lock.json");
const PYTHON_LIBRARY: &str = "agent-client-protocol==1.2.0";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    TypeScript,
}

/// A script that is ready to run, for as long as this lives.
#[derive(Debug)]
pub struct Script {
    language: Language,
    folder: TempDir,
}

impl Language {
    /// Installs the client's libraries, unless they are in the cache.
    pub async fn install(self) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        let (prefix, done) = (self.prefix(), self.prefix().join("installed"));
        match self {
            Self::Python if !done.exists() => {
                let wheel = built(".whl").map(|wheel| format!("{}[client]", wheel.display()));
                succeed(Command::new("python3").args(["-m", "venv"]).arg(&prefix)).await;
                let mut pip = Command::new(prefix.join("bin/pip"));
                succeed(pip.args(["install", wheel.as_deref().unwrap_or(PYTHON_LIBRARY)])).await;
                fs::write(done, "").unwrap();
            }
            Self::Python => {}
            Self::TypeScript => {
                let package = built(".tgz").map(|file| format!("subagent@file:{}", file.display()));
                let arguments = package.as_ref().map_or(vec!["ci"], |it| vec!["install", it]);
                npm::install(&prefix, &arguments, |staged| {
                    fs::write(staged.join("package.json"), NPM_MANIFEST).unwrap();
                    fs::write(staged.join("package-lock.json"), NPM_LOCK).unwrap();
                })
                .await;
            }
        }
    }

    /// Named after what it holds, so that a new pin or package is installed afresh.
    fn prefix(self) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        let built_at = built(".whl").map(|file| file.metadata().unwrap().modified().unwrap());
        (NPM_LOCK, PYTHON_LIBRARY, built_at).hash(&mut hasher);
        cache_dir().join(format!("client-{self:?}-{:x}", hasher.finish()).to_lowercase())
    }

    /// Saves `source`. TypeScript is compiled, which checks its types.
    pub async fn script(self, source: &str) -> Script {
        let folder = TempDir::new_in(self.prefix()).unwrap();
        let command = folder.path().join("subagent");
        std::os::unix::fs::symlink(binary("subagent-under-test"), command).unwrap();
        if self == Self::Python {
            // Not beside the command, which Python would take for the module.
            fs::create_dir(folder.path().join("script")).unwrap();
            fs::write(folder.path().join("script/main.py"), source).unwrap();
            return Script { language: self, folder };
        }
        let compile = async |sources: &Path, files: &[&str]| {
            let mut tsc = Command::new(self.prefix().join("node_modules/.bin/tsc"));
            succeed(tsc.args(files).current_dir(sources)).await;
        };
        if built(".tgz").is_none() {
            let package = folder.path().join("node_modules/subagent");
            fs::create_dir_all(&package).unwrap();
            let mut copy = Command::new("cp");
            copy.args(["-r", "src", "package.json", "tsconfig.json"]).arg(&package);
            succeed(copy.current_dir(Path::new(SOURCE).join("typescript"))).await;
            compile(&package, &[]).await;
        }
        fs::write(folder.path().join("main.mts"), source).unwrap();
        let flags = ["--strict", "--skipLibCheck", "--module=nodenext", "--types=node"];
        let flags = flags.iter().flat_map(|flag| flag.split('=')).chain(["main.mts"]);
        compile(folder.path(), &flags.collect::<Vec<_>>()).await;
        Script { language: self, folder }
    }
}

impl Script {
    /// Its interpreter with `home` as `HOME`, and the command under test on the `PATH`.
    pub fn command(&self, home: &Path) -> Command {
        let (interpreter, file) = match self.language {
            Language::Python => (self.language.prefix().join("bin/python"), "script/main.py"),
            Language::TypeScript => ("node".into(), "main.mjs"),
        };
        let mut command = isolated(interpreter, home);
        let path = format!("{}:{}", self.folder.path().display(), std::env::var("PATH").unwrap());
        command.arg(self.folder.path().join(file)).env("PATH", path);
        if built(".whl").is_none() {
            command.env("PYTHONPATH", Path::new(SOURCE).join("python"));
        }
        command
    }
}

/// The built package whose name ends so, if the tests are to use one.
fn built(extension: &str) -> Option<PathBuf> {
    let folder = Path::new(SOURCE).join("../..").join(std::env::var_os("SUBAGENT_TEST_DIST")?);
    let mut files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let file = files.find(|file| file.to_string_lossy().ends_with(extension));
    Some(file.expect("`cargo xtask dist` builds the packages").canonicalize().unwrap())
}

async fn succeed(command: &mut Command) {
    Outcome::of(command).await.success();
}
