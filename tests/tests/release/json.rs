//! JSON values and JSON Schemas as facts.

use serde_json::Value;
use subagent_tests::real::Outcome;

use crate::data::Facts;

/// Members that hold wording, or differ from run to run. Only their type is promised.
const UNSTEADY: [&str; 12] = [
    ".bytes",
    ".copy",
    ".count",
    ".detail",
    ".diagnostic",
    ".edits",
    ".endedAt",
    ".message",
    ".milliseconds",
    ".patch",
    ".startedAt",
    ".workspace",
];

/// Adds a fact for each leaf of `value`, such as `path.failure.stage = "turn"`.
pub fn describe_value(facts: &mut Facts, path: &str, value: &Value) {
    let is_steady = !UNSTEADY.iter().any(|name| path.ends_with(name));
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                describe_value(facts, &format!("{path}.{name}"), member);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                describe_value(facts, &format!("{path}[{index}]"), item);
            }
        }
        Value::String(_) if !is_steady => _ = facts.insert(format!("{path}: string")),
        Value::Number(_) if !is_steady => _ = facts.insert(format!("{path}: number")),
        _ => _ = facts.insert(format!("{path} = {value}")),
    }
}

/// Adds the exit code of a command, and the JSON lines that it printed. An event goes under its type.
pub fn describe_outcome(facts: &mut Facts, name: &str, outcome: &Outcome) {
    eprint!("{name}: {}", outcome.stderr);
    facts.insert(format!("{name}: exit code {}", outcome.code.unwrap()));
    for line in outcome.stdout.lines() {
        let value: Value = line.parse().unwrap();
        let subject = value["type"].as_str().unwrap_or("stdout");
        describe_value(facts, &format!("{name}: {subject}"), &value);
    }
}

/// Who writes the documents of a schema, which decides what they rely on.
#[derive(Clone, Copy)]
pub enum Writer {
    /// They rely on what may be left out.
    User,
    /// Its readers rely on what is always there.
    Command,
}

/// The members, types and values of a schema. Names of definitions and descriptions are left out,
/// since they change when code moves.
pub fn describe_schema(path: &str, schema: &Value, writer: Writer) -> Facts {
    let mut walk = Walk { root: schema, writer, facts: Facts::new() };
    walk.visit(path, schema);
    walk.facts
}

struct Walk<'a> {
    root: &'a Value,
    writer: Writer,
    facts: Facts,
}

impl Walk<'_> {
    fn visit(&mut self, path: &str, schema: &Value) {
        if let Some(reference) = schema["$ref"].as_str() {
            self.visit(path, self.root.pointer(reference.trim_start_matches('#')).unwrap());
        }
        for part in ["allOf", "anyOf", "oneOf"].iter().flat_map(|key| list(&schema[key])) {
            self.visit(path, part);
        }
        for name in list(&schema["type"]).iter().filter_map(Value::as_str) {
            // That a member may be absent is told below.
            if name != "null" {
                self.facts.insert(format!("{path}: {name}"));
            }
        }
        for value in list(&schema["enum"]).iter().chain(schema.get("const")) {
            self.facts.insert(format!("{path} = {value}"));
        }
        if let Some(items) = schema.get("items") {
            self.visit(&format!("{path}[]"), items);
        }
        for (name, member) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            let is_required = list(&schema["required"]).contains(&name.as_str().into());
            match (self.writer, is_required) {
                (Writer::User, false) => _ = self.facts.insert(format!("{path}: optional")),
                (Writer::Command, true) => _ = self.facts.insert(format!("{path}: always there")),
                _ => {}
            }
            self.visit(&path, member);
        }
    }
}

/// A keyword that may hold nothing, one value or several.
fn list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        one => std::slice::from_ref(one),
    }
}
