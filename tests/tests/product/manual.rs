//! The manual against the command: its generated tables, its first guide, and its links.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use subagent_tests::real::{Codex, Outcome};
use subagent_tests::repo::sh;
use subagent_tests::{binary, isolated, subagent};

const REGENERATE: &str = "SUBAGENT_TEST_WRITE_DOCS=1 cargo test --workspace --test product manual";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

async fn printed(arguments: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    Outcome::of(subagent(home.path()).args(arguments)).await.success().to_owned()
}

/// Compares the table `name` of `page` with `rows`, or writes it if that was asked for.
fn hold_table(page: &str, name: &str, heading: &str, rows: &[(String, String)]) {
    let path = in_repository(page);
    let (text, mark) =
        (fs::read_to_string(&path).unwrap(), format!("<!-- generated: {name} -->\n"));
    let (before, rest) = text.split_once(&mark).unwrap();
    let after = rest.split_once("\n\n").map_or("", |(_, after)| after);
    let rows = rows.iter().map(|(name, meaning)| {
        format!("| `{name}` | {} |\n", meaning.replace('\n', " ").replace('|', "\\|"))
    });
    let table = format!("| {heading} | Meaning |\n|---|---|\n{}", rows.collect::<String>());
    let expected = format!("{before}{mark}{table}\n{after}");
    if std::env::var_os("SUBAGENT_TEST_WRITE_DOCS").is_some() {
        return fs::write(path, expected).unwrap();
    }
    assert!(text == expected, "the table of {name} in {page} is out of date; run {REGENERATE}");
}

/// The names in a help text whose lines begin with two spaces, each with its meaning.
fn entries(help: &str) -> Vec<(String, String)> {
    let indented = help.split("\n  ").skip(1).map(|line| line.lines().next().unwrap_or_default());
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in indented {
        // The meaning of a long name is on the next line.
        match (line.starts_with("        "), entries.last_mut()) {
            (true, Some((_, meaning))) => *meaning += line.trim(),
            _ => {
                let (name, meaning) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                entries.push((name.replace(['<', '>'], ""), meaning.trim().to_owned()));
            }
        }
    }
    entries.retain(|(name, _)| !name.ends_with("help") && !name.ends_with(", --version"));
    entries
}

#[tokio::test]
async fn the_tables_of_commands_and_flags_are_those_of_the_help() {
    let page = "docs/reference/command-line.md";
    let flags = async |command: &str| {
        let mut entries = entries(&printed(&[command, "-h"]).await);
        entries.retain(|(name, _)| name.starts_with('-'));
        entries
    };
    let (commands, of_run) = (entries(&printed(&["-h"]).await), flags("run").await);
    let mut others = Vec::new();
    for (command, _) in &commands {
        let is_new = |(name, _): &(String, String)| of_run.iter().all(|(known, _)| known != name);
        let own = flags(command).await.into_iter().filter(is_new);
        others.extend(own.map(|(name, meaning)| (format!("{command} {name}"), meaning)));
    }
    hold_table(page, "commands", "Command", &commands);
    hold_table(page, "flags of run", "Flag", &of_run);
    hold_table(page, "other flags", "Flag", &others);
}

#[tokio::test]
async fn the_tables_of_profile_keys_are_those_of_the_schema() {
    let schema: Value = printed(&["schema", "profile"]).await.parse().unwrap();
    let keys = |object: &Value| -> Vec<(String, String)> {
        let keys = object["properties"].as_object().unwrap().iter();
        keys.filter_map(|(name, key)| Some((name.clone(), key["description"].as_str()?.to_owned())))
            .collect()
    };
    let mut of_tool = keys(&schema["$defs"]["Tool"]);
    let (shared, of_provider): (Vec<_>, Vec<_>) =
        keys(&schema["$defs"]["Provider"]).into_iter().partition(|key| of_tool.contains(key));
    of_tool.retain(|key| !shared.contains(key));
    for (name, rows) in
        [("top", keys(&schema)), ("provider", of_provider), ("tool", of_tool), ("options", shared)]
    {
        hold_table("docs/reference/profile.md", name, "Key", &rows);
    }
}

/// Whether `text` is `pattern`, in which each `…` stands for anything.
fn fits(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return text == pattern };
    let Some(text) = text.strip_prefix(start) else { return false };
    text.char_indices().any(|(index, _)| fits(&text[index..], rest))
}

#[tokio::test]
async fn the_first_guide_can_be_followed_without_a_key() {
    Codex::under_test().await;
    let (home, guide) = (tempfile::tempdir().unwrap(), in_repository("docs/guides/first-steps.md"));
    std::os::unix::fs::symlink(binary("subagent-under-test"), home.path().join("subagent"))
        .unwrap();
    let (guide, mut script, mut expected) = (
        fs::read_to_string(guide).unwrap(),
        "exec 2>&1; set -e; PATH=$HOME:$PATH\n".to_owned(),
        String::new(),
    );
    let blocks =
        guide.split("```console\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    for line in blocks.flat_map(|block| block.split_inclusive('\n')) {
        match line.strip_prefix("$ ") {
            Some(command) => script += command,
            None => expected += line,
        }
    }
    assert!(script.contains("subagent undo"));
    let mut shell = isolated("sh", home.path());
    let outcome = Outcome::of(
        shell.args(["-c", &format!("unset SUBAGENT_LOG; {script}")]).current_dir(&home),
    )
    .await;
    let lines = outcome.success().lines().zip(expected.lines());
    let is_alike =
        lines.clone().all(|(line, pattern)| fits(&format!("{line}\n"), &format!("{pattern}\n")));
    assert!(
        is_alike && outcome.stdout.lines().count() == expected.lines().count(),
        "{}",
        outcome.stdout
    );
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let anchors = |page: &Path| -> BTreeSet<String> {
        let text = fs::read_to_string(page).unwrap().to_lowercase();
        let headings = text.lines().filter_map(|line| line.strip_prefix('#'));
        let is_kept = |c: char| c.is_alphanumeric() || " -_".contains(c);
        headings
            .map(|it| it.matches(is_kept).collect::<String>().trim().replace(' ', "-"))
            .collect()
    };
    let mut broken = Vec::new();
    for name in sh(
        &in_repository(""),
        "find README.md docs crates/*/README.md tests/README.md -name '*.md'",
    )
    .lines()
    {
        let (page, text) = (in_repository(name), fs::read_to_string(in_repository(name)).unwrap());
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        // The others lead to the web, or to an item of rustdoc.
        for link in links.filter(|link| !link.contains(':') && link.contains(['/', '.', '#'])) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(anchor)) {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
