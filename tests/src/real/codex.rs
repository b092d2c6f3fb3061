//! The Codex under test, installed on first use.

use std::path::{Path, PathBuf};

use semver::Version;
use subagent_codex::Runtime;
use tokio::sync::OnceCell;

use crate::{cache_dir, npm};

/// The pinned Codex, or the one that `SUBAGENT_TEST_CODEX` names.
#[derive(Debug)]
pub struct Codex {
    pub version: Version,
    /// The pinned runtime, which is installed either way.
    pub pinned: Runtime,
    /// The npm projects that hold the two. They are the same unless another Codex was asked for.
    pub pinned_prefix: PathBuf,
    pub prefix: PathBuf,
}

impl Codex {
    pub async fn under_test() -> &'static Self {
        static CODEX: OnceCell<Codex> = OnceCell::const_new();
        CODEX.get_or_init(Self::install).await
    }

    async fn install() -> Self {
        let pinned = Runtime::in_cache(cache_dir()).unwrap();
        let pinned_prefix = install(&pinned).await;

        let other = std::env::var("SUBAGENT_TEST_CODEX").ok().filter(|other| !other.is_empty());
        let version = other.as_deref().unwrap_or(Runtime::VERSION).parse();
        let version = version.expect("SUBAGENT_TEST_CODEX must be a version, such as 0.177.3");
        let prefix = match pinned.with_version(other.as_deref().unwrap_or(Runtime::VERSION)) {
            Some(offered) => install(&offered).await,
            None => npm_install(&version, pinned_prefix.parent().unwrap()).await,
        };
        let codex = Self { version, pinned, pinned_prefix, prefix };
        // npm passes over a failed download of the native package, which is optional to it.
        assert!(codex.native().exists(), "delete {} and try again", codex.prefix.display());
        codex
    }

    /// Whether this is `version` or a later one.
    pub fn is_at_least(&self, version: &str) -> bool {
        self.version >= version.parse().unwrap()
    }

    /// Whether users can select this version.
    pub fn is_on_offer(&self) -> bool {
        Runtime::versions().any(|version| version == self.version.to_string())
    }

    /// Whether the types were generated from this version.
    pub fn is_pinned_version(&self) -> bool {
        self.version.to_string() == Runtime::VERSION
    }

    /// What to set `codex_path` to, unless the pinned runtime is under test.
    pub fn path(&self) -> Option<PathBuf> {
        (self.prefix != self.pinned_prefix).then(|| self.native())
    }

    pub fn native(&self) -> PathBuf {
        self.prefix.join(self.native_in_prefix())
    }

    /// Where the native binary is in any npm project.
    pub fn native_in_prefix(&self) -> PathBuf {
        self.pinned.executable().strip_prefix(&self.pinned_prefix).unwrap().to_owned()
    }

    /// The official `codex.js`.
    pub fn wrapper(&self) -> PathBuf {
        self.prefix.join("node_modules/@openai/codex/bin/codex.js")
    }
}

/// Installs `runtime`, and gives the npm project that holds it.
async fn install(runtime: &Runtime) -> PathBuf {
    runtime.install().await.expect("a pinned Codex cannot be installed");
    let executable = runtime.executable();
    let modules = executable.ancestors().find(|folder| folder.ends_with("node_modules"));
    modules.and_then(Path::parent).unwrap().to_owned()
}

async fn npm_install(version: &Version, cache: &Path) -> PathBuf {
    let prefix = cache.join(format!("npm-codex-{version}"));
    npm::install(&prefix, &["install", &format!("@openai/codex@{version}")], |_| {}).await;
    prefix
}
