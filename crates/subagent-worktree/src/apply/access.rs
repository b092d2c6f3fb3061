//! Who may do what with a file: its mode, owner, group and extended attributes, ACLs among them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::saved::{BlobKind, Name};

/// The access of a file, folder or symlink. Only Unix has any of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(super) mode: u32,
    /// `None` for something new, which is the user's and has `mode` less their umask.
    pub(super) owner: Option<Owner>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) user: u32,
    pub(super) group: u32,
    pub(super) attributes: BTreeMap<Name, Vec<u8>>,
}

impl Access {
    /// The access that a new file or folder gets.
    pub(super) fn fresh(mode: u32) -> Self {
        Self { mode, owner: None }
    }

    /// The same access, but executable or not as `kind` says: by all who may read it.
    pub(super) fn for_kind(mut self, kind: BlobKind) -> Self {
        match (kind, self.mode & 0o100 != 0) {
            (BlobKind::Executable, false) => self.mode |= 0o100 | (self.mode & 0o444) >> 2,
            (BlobKind::File, true) => self.mode &= !0o111,
            _ => {}
        }
        self
    }

    /// Whether the mode and the owner are the same. An ACL repeats the mode, so it is not compared.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let ids = |access: &Self| access.owner.as_ref().map(|owner| (owner.user, owner.group));
        self.mode == other.mode && ids(self) == ids(other)
    }

    /// The mode to create it with. What is to get an owner is private until it has that.
    #[cfg(unix)]
    pub(super) fn first_mode(&self) -> u32 {
        if self.owner.is_some() { 0o700 } else { self.mode }
    }
}

#[cfg(unix)]
impl Access {
    /// The access of an open file or folder.
    pub(super) fn of(file: &File) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        let metadata = file.metadata()?;
        let owner =
            Owner { user: metadata.uid(), group: metadata.gid(), attributes: attributes(file)? };
        Ok(Self { mode: metadata.mode() & 0o7777, owner: Some(owner) })
    }

    pub(super) fn of_symlink(metadata: &cap_std::fs::Metadata) -> Self {
        use cap_std::fs::MetadataExt;
        let owner =
            Owner { user: metadata.uid(), group: metadata.gid(), attributes: BTreeMap::new() };
        Self { mode: 0o777, owner: Some(owner) }
    }

    /// Gives a file or folder that we have just made exactly this access.
    pub(super) fn give_to(&self, file: &File) -> io::Result<()> {
        use std::os::unix::fs::{PermissionsExt, fchown};

        use xattr::FileExt;
        let Some(owner) = &self.owner else { return Ok(()) };
        let made = Self::of(file)?.owner.unwrap_or_else(|| owner.clone());
        if (made.user, made.group) != (owner.user, owner.group) {
            fchown(file, Some(owner.user), Some(owner.group)).map_err(|error| {
                io::Error::new(error.kind(), format!("its owner and group cannot be kept: {error}"))
            })?;
        }
        // A new file inherits its folder's default ACL, which the old one may not have had.
        for name in made.attributes.keys().filter(|name| !owner.attributes.contains_key(*name)) {
            if name.to_string_lossy().starts_with("system.posix_acl") {
                file.remove_xattr(name.as_os_str())?;
            }
        }
        for (name, value) in &owner.attributes {
            if made.attributes.get(name) != Some(value) {
                file.set_xattr(name.as_os_str(), value)?;
            }
        }
        file.set_permissions(PermissionsExt::from_mode(self.mode))?;
        if Self::of(file)?.is_like(self) {
            Ok(())
        } else {
            Err(io::Error::other("its mode, owner and group cannot be kept"))
        }
    }
}

#[cfg(unix)]
fn attributes(file: &File) -> io::Result<BTreeMap<Name, Vec<u8>>> {
    use xattr::FileExt;
    let mut attributes = BTreeMap::new();
    let names = match file.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(attributes),
        names => names?,
    };
    // Any write to a program drops its capabilities, and so does ours.
    for name in names.filter(|name| name != "security.capability") {
        if let Some(value) = file.get_xattr(&name)? {
            attributes.insert(std::path::PathBuf::from(name).into(), value);
        }
    }
    Ok(attributes)
}

#[cfg(not(unix))]
impl Access {
    pub(super) fn of(_: &File) -> io::Result<Self> {
        Ok(Self::fresh(0o666))
    }

    pub(super) fn of_symlink(_: &cap_std::fs::Metadata) -> Self {
        Self::fresh(0o777)
    }

    pub(super) fn give_to(&self, _: &File) -> io::Result<()> {
        Ok(())
    }
}
