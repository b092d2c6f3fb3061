//! The committed protocol types are what the committed schema generates.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

const SCHEMA: &str = "schemas/codex_app_server_protocol.schemas.json";
const LOCK: &str = "crates/subagent-codex/runtime/package-lock.json";
const GENERATED: &str = "crates/codex-appserver-proto/src/generated";

fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn xtask(root: &Path, args: &[&str]) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    Ok(command.args(args).env("CARGO_MANIFEST_DIR", root.join("xtask")).output()?)
}

/// The generator's inputs, with `edit` applied to the schema's definitions.
fn scratch(edit: impl FnOnce(&mut Value)) -> Result<TempDir> {
    let root = TempDir::new()?;
    for directory in ["schemas", "crates/subagent-codex/runtime", GENERATED] {
        fs::create_dir_all(root.path().join(directory))?;
    }
    for file in [LOCK, "rustfmt.toml"] {
        fs::copy(workspace().join(file), root.path().join(file))?;
    }
    let mut schema: Value = serde_json::from_slice(&fs::read(workspace().join(SCHEMA))?)?;
    edit(&mut schema["definitions"]);
    fs::write(root.path().join(SCHEMA), schema.to_string())?;
    Ok(root)
}

#[track_caller]
fn assert_fails_with(output: &Output, expected: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains(expected), "{stderr}");
}

#[test]
fn generated_code_has_not_drifted() -> Result<()> {
    let output = xtask(workspace(), &["codegen", "--check"])?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn check_reports_drift_and_writes_nothing() -> Result<()> {
    let root = scratch(|definitions| {
        definitions["ClientInfo"]["properties"]["mood"] = json!({"type": "string"});
    })?;
    let structs = Path::new(GENERATED).join("structs.rs");
    fs::copy(workspace().join(&structs), root.path().join(&structs))?;

    let output = xtask(root.path(), &["codegen", "--check"])?;
    assert_fails_with(&output, "structs.rs is out of date; run `cargo xtask codegen`");
    assert!(fs::read(root.path().join(&structs))? == fs::read(workspace().join(&structs))?);
    Ok(())
}

#[test]
fn an_override_without_a_target_stops_generation() -> Result<()> {
    let root = scratch(|definitions| definitions["FileChangeRequestApprovalParams"] = json!({}))?;
    assert_fails_with(&xtask(root.path(), &["codegen"])?, "`FileChangeRequestApprovalParams`");
    assert_eq!(fs::read_dir(root.path().join(GENERATED))?.count(), 0);
    Ok(())
}

#[test]
fn a_request_without_a_response_says_what_to_add() -> Result<()> {
    let root = scratch(|definitions| {
        definitions["ClientRequest"]["oneOf"][0] =
            json!({"properties": {"method": {"enum": ["thread/teleport"]}}});
    })?;
    assert_fails_with(&xtask(root.path(), &["codegen"])?, "add the response of `thread/teleport`");
    Ok(())
}

#[test]
fn tags_that_want_the_same_name_stay_apart() -> Result<()> {
    let root = scratch(|definitions| {
        definitions["Mood"] = json!({"type": "string", "enum": ["a/bc", "aBc", "unrecognized"]});
    })?;
    assert!(xtask(root.path(), &["codegen"])?.status.success());
    let enums = fs::read_to_string(root.path().join(GENERATED).join("enums.rs"))?;
    for row in [r#""a/bc" => ABc,"#, r#""aBc" => ABc2,"#, r#""unrecognized" => Unrecognized2,"#] {
        assert!(enums.contains(row), "{row}");
    }
    Ok(())
}
