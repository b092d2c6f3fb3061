//! Tools that a host lends to a run.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::RequestError;

const MAX_NAME_BYTES: usize = 64;
/// The most servers of one request.
const MAX_SERVERS: usize = 64;

/// An MCP server on stdin and stdout, which the agent starts and which ends with the run.
///
/// It runs outside any sandbox. Its variables are masked like passed credentials, and are on no
/// command line. `Debug` shows only its name, but `Serialize` writes all of it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct McpServer {
    /// What the agent calls it: up to 64 ASCII letters, digits, `_` or `-`.
    pub name: String,
    /// Its program. The agent starts in the workspace, so give any path in full.
    pub command: String,
    /// The program's arguments.
    pub args: Vec<String>,
    /// The variables that it gets beside the agent's few.
    pub env: BTreeMap<String, String>,
}

impl McpServer {
    /// The server that `command` starts.
    pub fn new(name: impl Into<String>, command: impl Into<String>) -> Self {
        Self { name: name.into(), command: command.into(), args: Vec::new(), env: BTreeMap::new() }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Gives it a variable.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }
}

pub(crate) fn check(servers: &[McpServer]) -> Result<(), RequestError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if servers.len() > MAX_SERVERS {
        return Err(RequestError::Invalid("a run takes at most 64 MCP servers"));
    }
    for (index, McpServer { name, command, .. }) in servers.iter().enumerate() {
        let problem = if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_plain)
        {
            "an MCP server's name must be 1 to 64 ASCII letters, digits, `_` or `-`"
        } else if servers[..index].iter().any(|other| other.name == *name) {
            "two MCP servers have the same name"
        } else if command.trim().is_empty() {
            "an MCP server has no command"
        } else {
            continue;
        };
        return Err(RequestError::Invalid(problem));
    }
    Ok(())
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
