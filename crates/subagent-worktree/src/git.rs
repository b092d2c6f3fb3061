//! Running git: in the user's repository only to read, and otherwise in one of our own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use proc_tree::{Command, Pipes, StderrSink};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::error::{At, Cause, Error};
use crate::saved::{Blob, BlobKind, Name};

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(600);
/// The most output that is held in memory, which is a list of some ten million paths.
const MAX_OUTPUT_BYTES: usize = 1 << 30;
/// A larger file is never held in memory, by git or by us. So its lines are neither compared nor merged.
pub(crate) const LARGE_FILE_BYTES: u64 = 16 << 20;
/// Attributes that outrank every `.gitattributes`, so that files pass in and out as plain bytes.
const RAW_BYTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n";

/// One call of git. Dropping its future kills git, and so does the death of the host.
#[must_use]
pub(crate) struct Git {
    command: Command,
    name: &'static str,
    input: Vec<u8>,
}

/// How a call of git ended that could be made.
pub(crate) enum Answer<T> {
    /// It succeeded, with this output.
    Yes(T),
    /// It exited with an error, and these last words.
    No(String),
}

impl Git {
    /// With the user's settings. A `GIT_DIR` or the like from a hook that we run in must not count.
    pub(crate) fn in_checkout(directory: &Path, name: &'static str) -> Self {
        Self::in_checkout_with(directory, &[], name)
    }

    /// The same with `settings`, each `KEY=VALUE`, laid over the user's.
    pub(crate) fn in_checkout_with(
        directory: &Path,
        settings: &[&str],
        name: &'static str,
    ) -> Self {
        Self::new(directory, settings, name, |variable| variable.starts_with(b"GIT_CONFIG"))
    }

    /// With no settings but those of the repository that it is pointed at.
    pub(crate) fn unconfigured(directory: &Path, name: &'static str) -> Self {
        Self::new(directory, &[], name, |_| false)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
    }

    fn new(
        directory: &Path,
        settings: &[&str],
        name: &'static str,
        keeps: fn(&[u8]) -> bool,
    ) -> Self {
        let mut command = Command::new("git");
        for (variable, _) in std::env::vars_os() {
            let bytes = variable.as_encoded_bytes();
            if bytes.starts_with(b"GIT_") && !keeps(bytes) {
                command.env_remove(variable);
            }
        }
        // The monitor is a hook that would run on any read of the index.
        command.arg("-C").arg(directory).args(["-c", "core.fsmonitor=false"]);
        command.args(settings.iter().flat_map(|setting| ["-c", setting])).arg(name);
        command.stderr(StderrSink::discard());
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

    /// Lets the variables count with which the user names an author or a committer.
    pub(crate) fn with_the_users_identity(mut self) -> Self {
        let names = |name: &OsStr, role: &str| name.as_encoded_bytes().starts_with(role.as_bytes());
        let variables = std::env::vars_os();
        self.command.envs(
            variables.filter(|(it, _)| names(it, "GIT_AUTHOR_") || names(it, "GIT_COMMITTER_")),
        );
        self
    }

    pub(crate) fn input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    /// Its stdout, if it succeeds.
    pub(crate) async fn run(self) -> Result<Vec<u8>, Error> {
        let name = self.name;
        self.attempt().await?.or_fail(name)
    }

    /// Its one line of output, if it succeeds.
    pub(crate) async fn line(self) -> Result<String, Error> {
        Ok(self.run().await?.trim_ascii().as_bstr().to_string())
    }

    pub(crate) async fn attempt(self) -> Result<Answer<Vec<u8>>, Error> {
        let mut output = Bounded::to(MAX_OUTPUT_BYTES);
        Ok(match self.attempt_into(&mut output, Path::new("git's output")).await? {
            Answer::Yes(()) => Answer::Yes(output.bytes),
            Answer::No(words) => Answer::No(words),
        })
    }

    /// Its stdout if it succeeds, or the first `limit` bytes of more. git is ended then.
    pub(crate) async fn at_most(self, limit: usize) -> Result<Bounded, Error> {
        let (name, mut output) = (self.name, Bounded::to(limit));
        let answer = self.attempt_into(&mut output, Path::new("git's output")).await;
        if !output.is_cut {
            answer?.or_fail(name)?;
        }
        Ok(output)
    }

    /// Writes its stdout to `sink`, which is `path`. We do the writing, because git can exit with 0
    /// after a write of its own has failed.
    pub(crate) async fn attempt_into(
        self,
        sink: &mut (impl Write + Send),
        path: &Path,
    ) -> Result<Answer<()>, Error> {
        Ok(match self.finish(sink, path).await? {
            Answer::Yes(_warnings) => Answer::Yes(()),
            Answer::No(words) => Answer::No(words),
        })
    }

    /// Its stdout and the last of its warnings, in English, if it succeeds.
    pub(crate) async fn run_with_warnings(self) -> Result<(Vec<u8>, String), Error> {
        let (name, mut output) = (self.name, Bounded::to(MAX_OUTPUT_BYTES));
        let answer = self.env("LANGUAGE", "C").finish(&mut output, Path::new("git's output")).await;
        Ok((output.bytes, answer?.or_fail(name)?))
    }

    /// Runs it to its end. Either answer has the end of its stderr.
    async fn finish(
        mut self,
        sink: &mut (impl Write + Send),
        path: &Path,
    ) -> Result<Answer<String>, Error> {
        let name = self.name;
        let broken = |error: &dyn std::error::Error| {
            let reason = error.source().map_or(error.to_string(), ToString::to_string);
            Error::from(Cause::Git(format!("cannot be run: {reason}")))
        };
        let (mut tree, Pipes { mut stdin, mut stdout, .. }) =
            self.command.spawn().await.map_err(|error| broken(&error))?;
        let feeding = async move {
            // If git stops reading, its status says why.
            _ = stdin.write_all(&self.input).await;
            Ok(())
        };
        let reading = async {
            let mut chunk = vec![0; 1 << 16];
            loop {
                match stdout.read(&mut chunk).await? {
                    0 => return io::Result::Ok(()),
                    length => sink.write_all(&chunk[..length])?,
                }
            }
        };
        let running = async {
            tokio::try_join!(feeding, reading)?;
            tree.wait_leader().await
        };
        let ended = tokio::time::timeout(TIME_LIMIT, running).await;
        tree.stop(Duration::ZERO).await.map_err(|error| broken(&error))?;
        let late = |_| Cause::Git(format!("{name} took longer than {TIME_LIMIT:?}"));
        let status = ended.map_err(late)?.at(path)?;
        let words = tree.stderr_tail().trim_ascii().as_bstr().to_string();
        match status.code() {
            Some(0) => Ok(Answer::Yes(words)),
            Some(_) => Ok(Answer::No(words)),
            None => Err(Cause::Git(format!("{name} was ended: {status}")).into()),
        }
    }
}

impl<T> Answer<T> {
    pub(crate) fn or_fail(self, command: &str) -> Result<T, Error> {
        match self {
            Self::Yes(output) => Ok(output),
            Self::No(words) => Err(Cause::Git(format!("{command} failed: {words}")).into()),
        }
    }
}

/// Output in memory, up to a limit.
pub(crate) struct Bounded {
    pub(crate) bytes: Vec<u8>,
    /// Whether there was more.
    pub(crate) is_cut: bool,
    limit: usize,
}

impl Bounded {
    fn to(limit: usize) -> Self {
        Self { bytes: Vec::new(), is_cut: false, limit }
    }
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.limit - self.bytes.len();
        self.bytes.extend_from_slice(&bytes[..bytes.len().min(room)]);
        self.is_cut = bytes.len() > room;
        if self.is_cut {
            return Err(io::Error::other(format!("it is longer than {} bytes", self.limit)));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes `path` a git directory for work on files that an agent may have written. No agent writes
/// to the directory itself.
pub(crate) async fn init_own(path: &Path, object_format: &str) -> Result<(), Error> {
    init(path, object_format).await?;
    let attributes = path.join("info/attributes");
    fs::write(&attributes, RAW_BYTES).at(&attributes)?;
    // Large files are streamed, through small windows, and nothing here lasts long enough to be worth
    // packing. A name that changes only its case is a change on any disk.
    let settings = format!(
        "[core]\nbigFileThreshold = {LARGE_FILE_BYTES}\npackedGitWindowSize = 8m\n\
         packedGitLimit = 32m\ncompression = 0\nignoreCase = false\n"
    );
    let config = fs::OpenOptions::new().append(true).open(path.join("config"));
    config.and_then(|mut file| file.write_all(settings.as_bytes())).at(path)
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

/// The paths that git listed under `-z`.
pub(crate) fn paths(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    fields(output).map(path)
}

/// The files of a listing like `MODE … ID …\tPATH` under `-z`, whose id is the word at `id_at`.
pub(crate) fn entries(output: &[u8], id_at: usize) -> BTreeMap<Name, Blob> {
    let entry = |entry: &[u8]| {
        let (facts, name) = entry.split_once_str("\t")?;
        let facts: Vec<_> = facts.to_str().ok()?.split(' ').collect();
        let (kind, id) = (BlobKind::of_git_mode(facts[0])?, (*facts.get(id_at)?).to_owned());
        Some((path(name).into(), Blob { id, kind }))
    };
    fields(output).filter_map(entry).collect()
}

/// Paths as input for git under `-z`.
pub(crate) fn terminated(paths: &[PathBuf]) -> Vec<u8> {
    let bytes = paths.iter().map(|path| path.as_os_str().as_encoded_bytes());
    bytes.flat_map(|path| path.iter().chain(b"\0")).copied().collect()
}

pub(crate) fn path(bytes: &[u8]) -> PathBuf {
    bytes.to_path_lossy().into_owned()
}

/// Whether git listed `path` as a nested repository, which it marks with a slash.
pub(crate) fn is_nested_repository(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}
