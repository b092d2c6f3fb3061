//! The settings that a provider and its sessions share.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use subagent_core::child::Settings;

use crate::Permission;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) command: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) permission: Permission,
    pub(crate) auth_method: Option<String>,
    pub(crate) child: Settings,
}

/// Leaves out the arguments, which may hold a key.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, command, permission, auth_method, child, args: _ } = self;
        f.debug_tuple("Config")
            .field(name)
            .field(command)
            .field(permission)
            .field(auth_method)
            .field(child)
            .finish()
    }
}
