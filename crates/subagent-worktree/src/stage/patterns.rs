//! Which paths the user's patterns name. They are lines of a `.gitignore`, so git is asked.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::ignored::matching;
use super::spelling::Spelling;
use super::{Scene, Stage};
use crate::checkout::Checkout;
use crate::error::{At, Error};
use crate::files;
use crate::git::{self, Git};

impl Stage {
    /// Those of `patterns` that name no source of `scene`, and so may be mistyped.
    ///
    /// # Errors
    ///
    /// If git cannot be run.
    pub async fn naming_nothing(
        &self,
        scene: &Scene,
        patterns: &[String],
    ) -> Result<Vec<String>, Error> {
        let paths: Vec<_> = scene.sources.paths().collect();
        let mut idle = Vec::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            if self.named_among(scene, &paths, std::slice::from_ref(pattern)).await?.is_empty() {
                idle.push(pattern.clone());
            }
        }
        Ok(idle)
    }

    /// Those of `paths` that `patterns` name by any spelling that they have in `scene`.
    ///
    /// # Errors
    ///
    /// If git cannot be run.
    pub async fn named_among(
        &self,
        scene: &Scene,
        paths: &[PathBuf],
        patterns: &[String],
    ) -> Result<Vec<PathBuf>, Error> {
        if patterns.is_empty() || paths.is_empty() {
            return Ok(Vec::new());
        }
        let spelling = Spelling::new(&self.checkout, &scene.sources);
        let spellings: Vec<_> = paths.iter().flat_map(|path| spelling.of(path)).collect();
        let patterns: Vec<_> = patterns.iter().map(|it| anchored(it, &self.checkout)).collect();
        let named = named_by(&patterns, &spellings, &self.path("patterns")).await?;
        let is_named = |path: &&PathBuf| spelling.of(path).iter().any(|it| named.contains(it));
        Ok(paths.iter().filter(is_named).cloned().collect())
    }
}

/// `pattern` as git takes it, if it is typed like a path: with the checkout's own in front, or with
/// parts such as `.` and `..`, which match nothing in a `.gitignore`.
fn anchored(pattern: &str, checkout: &Checkout) -> String {
    let (negation, path) = pattern.split_at(usize::from(pattern.starts_with('!')));
    let from_the_root = path.strip_prefix(&format!("{}/", checkout.root.display()));
    let has_dots = path.split('/').any(|part| part == "." || part == "..");
    if from_the_root.is_none() && !has_dots && !path.contains("//") {
        return pattern.to_owned();
    }
    let prefix = checkout.prefix.iter().filter_map(|name| name.to_str());
    let mut parts: Vec<_> = prefix.filter(|_| path.starts_with("..")).collect();
    for part in from_the_root.unwrap_or(path).split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    if parts.is_empty() {
        parts.push("*");
    }
    format!("{negation}/{}", parts.join("/"))
}

/// Those of `paths` that `patterns` name, as the lines of a `.gitignore` would. `scratch` is made.
async fn named_by(
    patterns: &[String],
    paths: &[PathBuf],
    scratch: &Path,
) -> Result<HashSet<PathBuf>, Error> {
    let (repository, no_files) = (scratch.join("git"), scratch.join("files"));
    files::make_private_folder(&no_files)?;
    git::init(&repository, "sha1").await?;
    let rules = repository.join("info/exclude");
    fs::write(&rules, patterns.join("\n")).at(&rules)?;
    let git = Git::unconfigured(&no_files, "check-ignore")
        .env("GIT_DIR", repository)
        .env("GIT_WORK_TREE", &no_files)
        // git looks there for the user's own rules.
        .env("XDG_CONFIG_HOME", &no_files);
    matching(git, paths).await
}
