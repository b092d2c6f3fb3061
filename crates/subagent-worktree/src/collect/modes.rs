//! The permissions of files and their folders, which git does not keep.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::Error;
use crate::saved::Name;

/// Permissions by path. On Windows there are none.
pub(super) type Modes = BTreeMap<Name, u32>;

cfg_select! {
    unix => {
        use std::fs::{self, Permissions};
        use std::os::unix::fs::{MetadataExt, PermissionsExt};

        use crate::error::At;
        use crate::files::{folders_above, is_behind_symlink};

        /// Those of `files` under `root`, and of the folders above them.
        pub(super) fn read<'a>(root: &Path, files: impl Iterator<Item = &'a Path>) -> Modes {
            let paths = files.flat_map(|path| folders_above(path).chain([path]));
            let mode = |path: &Path| Some(root.join(path).symlink_metadata().ok()?.mode() & 0o777);
            paths.filter_map(|path| Some((path.into(), mode(path)?))).collect()
        }

        /// Gives `modes` back to what is still there, and never to the target of a symlink.
        pub(super) fn write(root: &Path, modes: &Modes) -> Result<(), Error> {
            for (path, &mode) in modes.iter().filter(|(path, _)| !is_behind_symlink(root, path)) {
                let path = root.join(path);
                let differs = |found: fs::Metadata| !found.is_symlink() && found.mode() & 0o777 != mode;
                if path.symlink_metadata().is_ok_and(differs) {
                    fs::set_permissions(&path, Permissions::from_mode(mode)).at(&path)?;
                }
            }
            Ok(())
        }
    }
    _ => {
        pub(super) fn read<'a>(_: &Path, _: impl Iterator<Item = &'a Path>) -> Modes {
            Modes::new()
        }

        pub(super) fn write(_: &Path, _: &Modes) -> Result<(), Error> {
            Ok(())
        }
    }
}
