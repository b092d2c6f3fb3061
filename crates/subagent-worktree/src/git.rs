//! Running git: in the user's repository only to read, and otherwise in one of our own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use bstr::ByteSlice;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::error::{At, Cause, Error};

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(600);
/// These outrank every `.gitattributes`, so that files pass in and out as plain bytes.
const RAW_BYTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n";

/// One call of git.
#[must_use]
pub(crate) struct Git {
    command: Command,
    name: &'static str,
    input: Vec<u8>,
}

impl Git {
    /// With the user's settings. A `GIT_DIR` or the like from a hook that we run in must not count.
    pub(crate) fn in_checkout(directory: &Path, name: &'static str) -> Self {
        Self::new(directory, name, |variable| variable.starts_with(b"GIT_CONFIG"))
    }

    /// With no settings but those of the repository that it is pointed at.
    pub(crate) fn unconfigured(directory: &Path, name: &'static str) -> Self {
        Self::new(directory, name, |_| false)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
    }

    fn new(directory: &Path, name: &'static str, keeps: fn(&[u8]) -> bool) -> Self {
        let mut command = Command::new("git");
        for (variable, _) in std::env::vars_os() {
            let bytes = variable.as_encoded_bytes();
            if bytes.starts_with(b"GIT_") && !keeps(bytes) {
                command.env_remove(variable);
            }
        }
        // The monitor is a hook that would run on any read of the index.
        command.arg("-C").arg(directory).args(["-c", "core.fsmonitor=false", name]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A Ctrl-C is for the host, which may still want the patch.
        #[cfg(unix)]
        command.process_group(0);
        command.kill_on_drop(true);
        Self { command, name, input: Vec::new() }
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// For a write that must not stop halfway, even if the host does.
    pub(crate) fn unstoppable(mut self) -> Self {
        self.command.kill_on_drop(false);
        self
    }

    /// Has a `diff-index` write a patch that holds everything, binary files included.
    pub(crate) async fn patch_to(self, path: &Path) -> Result<(), Error> {
        self.args(["--binary", "--full-index", "--output"]).args([path]).run().await.map(drop)
    }

    /// Its stdout, if it succeeds.
    pub(crate) async fn run(self) -> Result<Vec<u8>, Error> {
        let name = self.name;
        self.attempt().await?.map_err(|words| Cause::Git(format!("{name} failed: {words}")).into())
    }

    /// Its stdout or, if it says no, its stderr.
    pub(crate) async fn attempt(mut self) -> Result<Result<Vec<u8>, String>, Error> {
        let broken = |error| Cause::Git(format!("cannot be run: {error}"));
        let mut child = self.command.spawn().map_err(broken)?;
        let stdin = child.stdin.take();
        let feeding = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its status says why.
                _ = stdin.write_all(&self.input).await;
            }
        };
        let running = async { tokio::join!(feeding, child.wait_with_output()).1 };
        let late = |_| Cause::Git(format!("{} took longer than {TIME_LIMIT:?}", self.name));
        let Output { status, stdout, stderr } =
            tokio::time::timeout(TIME_LIMIT, running).await.map_err(late)?.map_err(broken)?;
        Ok(if status.success() {
            Ok(stdout)
        } else {
            Err(stderr.trim_ascii().as_bstr().to_string())
        })
    }
}

/// A git directory that no agent has written to, for work on files that one may have.
#[derive(Debug, Clone)]
pub(crate) struct OwnRepository(pub(crate) PathBuf);

impl OwnRepository {
    pub(crate) async fn create(path: PathBuf, object_format: &str) -> Result<Self, Error> {
        init(&path, object_format).await?;
        let attributes = path.join("info/attributes");
        fs::write(&attributes, RAW_BYTES).at(&attributes)?;
        Ok(Self(path))
    }

    pub(crate) fn git(&self, files: &Path, name: &'static str) -> Git {
        Git::unconfigured(files, name).env("GIT_DIR", &self.0).env("GIT_WORK_TREE", files)
    }
}

/// Makes `path` an empty git directory without hooks.
pub(crate) async fn init(path: &Path, object_format: &str) -> Result<(), Error> {
    fs::create_dir_all(path.join("info")).at(path)?;
    let init = Git::unconfigured(path, "init").env("GIT_DEFAULT_REF_FORMAT", "files");
    init.args(["--quiet", "--bare", "--template=", "--object-format", object_format]).run().await?;
    Ok(())
}

/// The fields of output that git wrote under `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// Input for git under `-z`.
pub(crate) fn terminated<'a>(fields: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| field.iter().chain(b"\0")).copied().collect()
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    bytes.to_path_lossy().into_owned()
}
