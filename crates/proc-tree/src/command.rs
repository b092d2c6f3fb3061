//! Describing the process to start.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fmt, fs, io};

use crate::environment::Environment;
use crate::error::Step;
use crate::stderr::{Inspector, StderrReader};
use crate::{Containment, Pipes, ProcessTree, SpawnError, StderrSink, platform};

/// Describes the leader of a new [`ProcessTree`]. `Debug` never shows the environment's values.
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    directory: Option<PathBuf>,
    environment: Environment,
    containment: Option<Containment>,
    sink: StderrSink,
    inspector: Option<Inspector>,
}

impl Command {
    /// Runs `program` with the host's environment and directory. A bare name is looked up in the
    /// child's `PATH`; on Unix, only in its absolute entries. On Windows, a name without an
    /// extension gets one from `PATHEXT`, so that a `.cmd` shim is found.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            args: Vec::new(),
            directory: None,
            environment: Environment::default(),
            containment: None,
            sink: StderrSink::default(),
            inspector: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets the child's working directory.
    pub fn current_dir(&mut self, directory: impl AsRef<Path>) -> &mut Self {
        self.directory = Some(directory.as_ref().to_owned());
        self
    }

    /// Sets a variable. It is never scrubbed.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.environment.explicit.insert(name.as_ref().to_owned(), value.as_ref().to_owned());
        self
    }

    /// Sets variables. They are never scrubbed.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.env(name, value);
        }
        self
    }

    /// Does not inherit this variable, and forgets it if it was set.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.environment.explicit.remove(name.as_ref());
        self.environment.removed.insert(name.as_ref().to_owned());
        self
    }

    /// Inherits none of the host's variables, and forgets those set so far. Only the markers of
    /// [process groups](Containment::ProcessGroup) remain.
    pub fn env_clear(&mut self) -> &mut Self {
        self.environment.cleared = true;
        self.environment.explicit.clear();
        self
    }

    /// Withholds the host's variables that match [`is_credential`](crate::is_credential).
    ///
    /// That covers `GIT_CONFIG_KEY_n`, so `GIT_CONFIG_COUNT` and `GIT_CONFIG_VALUE_n` go too: git
    /// would fail without the keys, and a value can be an authorization header.
    pub fn scrub_credentials(&mut self) -> &mut Self {
        self.environment.scrubbed = true;
        self
    }

    /// Asks for a containment other than the strongest. One that is unavailable is replaced by
    /// the strongest that is; [`ProcessTree::containment`] tells which was used.
    ///
    /// Without this call, `SUBAGENT_CONTAINMENT=process-group` in the host's environment asks for
    /// a process group.
    pub fn containment(&mut self, containment: Containment) -> &mut Self {
        self.containment = Some(containment);
        self
    }

    /// Forwards the tree's stderr to `sink` in place of the host's stderr.
    pub fn stderr(&mut self, sink: StderrSink) -> &mut Self {
        self.sink = sink;
        self
    }

    /// Shows every chunk of the next tree's stderr to `inspect`, even those that the sink has no
    /// room for. It is called on the runtime, so it must not block.
    pub fn inspect_stderr(&mut self, inspect: impl FnMut(&[u8]) + Send + 'static) -> &mut Self {
        self.inspector = Some(Box::new(inspect));
        self
    }

    /// Starts the tree, and returns once the program has been executed or after 30 seconds without
    /// word from a guardian. Dropping the future kills whatever it started.
    ///
    /// # Errors
    ///
    /// If the directory cannot be entered, or the program cannot be started.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    pub async fn spawn(&mut self) -> Result<(ProcessTree, Pipes), SpawnError> {
        if let Some(directory) = &self.directory {
            // The system reports a missing directory and a missing program alike.
            fs::metadata(directory.join("."))
                .map_err(|error| SpawnError::new(Step::Enter(directory.clone()), error))?;
        }
        let failed = |error| SpawnError::new(Step::Start(self.program.clone().into()), error);
        let launch = Launch {
            program: self.program.clone(),
            args: self.args.clone(),
            directory: self.directory.clone(),
            variables: self.environment.resolve(env::vars_os()).map_err(failed)?,
        };
        let (tree, streams) = platform::spawn(&launch, self.containment).await.map_err(failed)?;
        let stderr = StderrReader::start(streams.stderr, self.sink.clone(), self.inspector.take());
        Ok((ProcessTree::new(tree, stderr), Pipes { stdin: streams.stdin, stdout: streams.stdout }))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("args", &self.args)
            .field("directory", &self.directory)
            .field("environment", &self.environment)
            .field("containment", &self.containment)
            .field("sink", &self.sink)
            .finish_non_exhaustive()
    }
}

/// A command whose environment is final.
pub(crate) struct Launch {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) variables: Vec<(OsString, OsString)>,
}

impl Launch {
    /// Prepares `executable` with the child's directory, environment and pipes, but no arguments.
    pub(crate) fn command(&self, executable: impl AsRef<OsStr>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(executable);
        command.env_clear().envs(self.variables.iter().map(|(name, value)| (name, value)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Whatever was cleared, the trees that the host is in must still know their own.
        #[cfg(unix)]
        command.envs(platform::inherited_markers());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}

/// The host's ends of the leader's standard streams.
pub(crate) struct Streams {
    stdin: tokio::process::ChildStdin,
    stdout: tokio::process::ChildStdout,
    stderr: tokio::process::ChildStderr,
}

impl Streams {
    pub(crate) fn take(child: &mut tokio::process::Child) -> io::Result<Self> {
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok(Self { stdin, stdout, stderr }),
            _ => Err(io::Error::other("a standard stream of the child is not a pipe")),
        }
    }
}
