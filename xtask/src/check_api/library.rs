//! The published libraries of a workspace, as rustdoc describes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::shell;

/// The flags with which cargo-semver-checks would run rustdoc itself.
const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json --document-private-items \
                             --document-hidden-items --cap-lints=allow";

/// One library, with all its features switched on.
pub(super) struct Library {
    /// Its name in a user's `Cargo.toml`.
    pub(super) package: String,
    /// Its name in a user's code.
    pub(super) name: String,
    pub(super) features: Vec<String>,
    /// The JSON file that describes its items.
    pub(super) rustdoc: PathBuf,
}

/// Describes every published library of the workspace at `source`, in files in `folder`.
///
/// One build from the lock file serves them all, where cargo-semver-checks would resolve and build
/// the dependencies of each anew. All workspaces share `target`, so that those are built only once.
pub(super) fn document(source: &Path, target: &Path, folder: &Path) -> Result<Vec<Library>> {
    println!("== describing the libraries in {} ==", source.display());
    let libraries = list(source, folder)?;
    // Cargo would take the crates of the previous workspace for those of this one.
    let mut clean = shell::cargo(source);
    shell::quietly(clean.args(["clean", "--locked", "--workspace", "--target-dir"]).arg(target))?;

    let mut cargo = shell::cargo(source);
    cargo.args(["doc", "--quiet", "--locked", "--no-deps", "--lib", "--all-features"]);
    cargo.args(libraries.iter().map(|library| format!("--package={}", library.package)));
    // rustdoc's JSON is unstable, and this lets a stable Rust write it.
    cargo.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS);
    shell::run(cargo.arg("--target-dir").arg(target))?;

    fs::create_dir_all(folder)?;
    for library in &libraries {
        let written = target.join(format!("doc/{}.json", library.name));
        fs::rename(&written, &library.rustdoc)
            .with_context(|| format!("cannot move {}", written.display()))?;
    }
    Ok(libraries)
}

fn list(source: &Path, folder: &Path) -> Result<Vec<Library>> {
    let mut cargo = shell::cargo(source);
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit());
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cannot read the workspace in {}", source.display());
    let metadata: Value = serde_json::from_slice(&output.stdout)?;

    let mut libraries = Vec::new();
    for package in metadata["packages"].as_array().context("no packages")? {
        let is_published = package["publish"] != json!([]);
        let targets = package["targets"].as_array().context("no targets")?;
        let library = targets.iter().find(|target| target["kind"][0] == "lib");
        if is_published && let Some(library) = library {
            let name = library["name"].as_str().context("no name")?;
            let features = package["features"].as_object().context("no features")?;
            libraries.push(Library {
                package: package["name"].as_str().context("no name")?.to_owned(),
                name: name.to_owned(),
                features: features.keys().cloned().collect(),
                rustdoc: folder.join(format!("{name}.json")),
            });
        }
    }
    Ok(libraries)
}
