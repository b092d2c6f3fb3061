//! The keys of the profile, and where it is found.

use std::fs;
use std::process::Stdio;

use serde_json::Value;
use subagent_tests::mcp::Host;
use subagent_tests::real::Outcome;
use subagent_tests::repo::sh;
use subagent_tests::subagent;
use tempfile::TempDir;

use crate::data::{Facts, assert_kept, read, released};
use crate::json::{Writer, describe_schema};

/// Makes the files that the released profiles name.
const NAMED_FILES: &str = r#"
    mkdir .codex; echo 'model = "a-model"' > .codex/fast.config.toml
    cd .config/subagent
    printf 'GIF89a\0\0\0\0\0\0\0;' > picture.gif; echo notes > notes.txt; echo '{"type": "object"}' > answer.json
"#;

#[tokio::test]
async fn the_schema_has_every_key_and_value_and_each_released_profile_uses_them_all() {
    let home = TempDir::new().unwrap();
    let schema = Outcome::of(subagent(home.path()).args(["schema", "profile"])).await.json();
    assert_kept("profile-schema.txt", &describe_schema("profile", &schema, Writer::User));

    for file in released("profile.toml") {
        let mut used = Facts::new();
        collect(&mut used, "profile", &toml::from_str(&read(&file)).unwrap());
        for fact in read(&file.with_file_name("profile-schema.txt")).lines() {
            let key_or_value = fact.split(": ").next().unwrap();
            assert!(used.contains(key_or_value), "{file:?} does not use {key_or_value}");
        }
    }
}

/// The keys and values of a profile, named as in the facts of its schema.
fn collect(used: &mut Facts, path: &str, value: &Value) {
    used.insert(path.to_owned());
    match value {
        Value::Object(table) => {
            table.iter().for_each(|(key, value)| collect(used, &format!("{path}.{key}"), value));
        }
        Value::Array(rows) => rows.iter().for_each(|row| collect(used, &format!("{path}[]"), row)),
        _ => _ = used.insert(format!("{path} = {value}")),
    }
}

#[tokio::test]
async fn a_released_profile_loads_from_the_users_folder_and_gives_its_tools() {
    for file in released("profile.toml") {
        let home = TempDir::new().unwrap();
        let folder = home.path().join(".config/subagent");
        fs::create_dir_all(&folder).unwrap();
        fs::copy(&file, folder.join("config.toml")).unwrap();
        sh(home.path(), NAMED_FILES);
        let mut server = subagent(home.path());
        // Without a `PATH` there is no npm, should the profile be missed and Codex be wanted.
        server
            .arg("mcp")
            .current_dir(home.path())
            .env("PATH", home.path())
            .stderr(Stdio::inherit());
        let mut host = Host::connect(&mut server).await;
        let offered = host.tool_names().await;
        host.disconnect().await.success();

        let profile: Value = toml::from_str(&read(&file)).unwrap();
        for tool in profile["tool"].as_array().unwrap() {
            let is_offered = offered.iter().any(|name| tool["toolName"] == *name);
            assert_eq!(is_offered, tool["disabled"] != true, "{tool} among {offered:?}");
        }
    }
}
