//! Finding a program on Windows that is named without its extension. The standard library tries
//! only `.exe`, but npm installs its commands as `.cmd` files.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::command::Launch;

/// What Windows can start, in its default order. `PATHEXT` also lists scripts that it cannot.
const EXTENSIONS: &str = ".com;.exe;.bat;.cmd";

/// The first file that the program's name and an extension from the child's `PATHEXT` make. A bare
/// name is looked up in the absolute entries of the child's `PATH`.
pub(crate) fn find(launch: &Launch) -> Option<PathBuf> {
    let variable = |wanted: &str| {
        let found = launch.variables.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.as_os_str())
    };
    let program = Path::new(&launch.program);
    if program.extension().is_some_and(|end| can_start(&format!(".{}", end.display()))) {
        return None;
    }
    let extensions = variable("PATHEXT").and_then(OsStr::to_str).unwrap_or(EXTENSIONS);
    // npm puts a script for `sh` beside each shim, so the name as it stands is never tried.
    let with_extension = |stem: &Path| {
        extensions.split(';').filter(|end| can_start(end)).find_map(|end| {
            let mut file = stem.as_os_str().to_owned();
            file.push(end.to_ascii_lowercase());
            Some(PathBuf::from(file)).filter(|file| file.is_file())
        })
    };
    if program.components().count() > 1 {
        return with_extension(&std::path::absolute(program).ok()?);
    }
    // A relative entry would let a directory that may be untrusted pick the program.
    env::split_paths(variable("PATH")?)
        .filter(|entry| entry.is_absolute())
        .find_map(|entry| with_extension(&entry.join(program)))
}

fn can_start(extension: &str) -> bool {
    EXTENSIONS.split(';').any(|known| known.eq_ignore_ascii_case(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shim_is_found_by_the_order_of_path_and_then_of_pathext() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [first, second] = [folders[0].path(), folders[1].path()];
        for name in ["agent", "agent.js", "agent.cmd", "both.cmd", "both.exe", "v1.2.cmd"] {
            std::fs::write(first.join(name), "").unwrap();
        }
        std::fs::write(second.join("agent.exe"), "").unwrap();
        let found = |program: &Path, extensions: &str| {
            let path = env::join_paths([first, second]).unwrap();
            let variables = vec![("Path".into(), path), ("PATHEXT".into(), extensions.into())];
            find(&Launch { program: program.into(), args: Vec::new(), directory: None, variables })
        };
        for (program, extensions, expected) in [
            ("agent", ".JS;.EXE;.CMD", Some(first.join("agent.cmd"))),
            ("agent", ".EXE", Some(second.join("agent.exe"))),
            ("both", ".EXE;.CMD", Some(first.join("both.exe"))),
            ("v1.2", ".CMD", Some(first.join("v1.2.cmd"))),
            ("agent.cmd", ".CMD", None),
            ("missing", ".CMD", None),
        ] {
            assert_eq!(found(Path::new(program), extensions), expected, "{program}");
        }
        assert_eq!(found(&first.join("agent"), ".CMD"), Some(first.join("agent.cmd")));
    }
}
