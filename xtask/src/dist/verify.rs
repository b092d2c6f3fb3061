//! Installing each built file as a user would, with no Rust on the `PATH`.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{NPM, program, venv};
use crate::shell;

/// Checks that each file in `dist` installs `built` as the command, and that this runs.
pub(super) fn each_file(dist: &Path, built: &Path, with_demo: bool) -> Result<()> {
    let path = path_without_rust()?;
    for file in fs::read_dir(dist)? {
        let (file, place) = (file?.path(), tempfile::tempdir()?);
        let command = install(&file, place.path(), &path)?;
        // On Windows, npm puts a batch file of its own in front.
        let is_shim = command.extension().is_some_and(|extension| extension == "cmd");
        ensure!(
            is_shim || fs::read(&command)? == fs::read(built)?,
            "{} is not the program",
            command.display()
        );
        shell::quietly(
            Command::new(command)
                .arg(if with_demo { "demo" } else { "--version" })
                .env("PATH", &path),
        )?;
        println!("{} installs and runs", file.display());
    }
    Ok(())
}

/// Installs `file` in `place`, and gives the command.
fn install(file: &Path, place: &Path, path: &OsString) -> Result<PathBuf> {
    let name = file.file_name().and_then(|name| name.to_str()).context("a file has no name")?;
    fs::copy(file, place.join(name))?;
    let (mut installer, command);
    if let Some(folder) = name.strip_suffix(".tar.gz") {
        (installer, command) = (Command::new("tar"), place.join(folder).join(program()));
        installer.args(["-xzf", name]);
    } else if name.ends_with(".whl") {
        let programs = venv(&place.join("venv"))?;
        (installer, command) = (Command::new(programs.join("pip")), programs.join(program()));
        installer.args(["install", "--no-index", name]);
    } else if name.ends_with(".tgz") {
        let link = if cfg!(windows) { "subagent.cmd" } else { "bin/subagent" };
        (installer, command) = (Command::new(NPM), place.join(link));
        installer
            .args(["install", "--global", "--offline", "--prefix"])
            .arg(place)
            .arg(format!("./{name}"));
    } else {
        bail!("{name} was not expected");
    }
    shell::quietly(installer.env("PATH", path).current_dir(place))?;
    Ok(command)
}

/// The `PATH` without the folders that hold Cargo, unless the system's own tools are there too.
fn path_without_rust() -> Result<OsString> {
    let has = |folder: &Path, name: &str| folder.join(format!("{name}{EXE_SUFFIX}")).exists();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).filter(|folder| !has(folder, "cargo") || has(folder, "tar"));
    Ok(std::env::join_paths(folders)?)
}
