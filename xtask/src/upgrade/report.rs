//! What differs between two releases, with what the provider uses first.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::usage::Usage;
use crate::codegen::{Kind, Member, Outline};

/// Longer lines are folded.
const WIDTH: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    BreaksUs,
    Used,
    Methods,
    Types,
}

/// The changes of each type or method table, by section.
#[derive(Debug, Default)]
pub(super) struct Report {
    sections: BTreeMap<Section, BTreeMap<String, Vec<String>>>,
    types_added: usize,
    types_removed: usize,
}

impl Report {
    /// A type that came or went is only counted: the member that holds it tells the story.
    pub(super) fn new(old: &Outline, new: &Outline, usage: &Usage) -> Self {
        let mut report = Self {
            types_added: new.keys().filter(|name| !old.contains_key(*name)).count(),
            types_removed: old.keys().filter(|name| !new.contains_key(*name)).count(),
            ..Self::default()
        };
        for (owner, before) in old {
            let Some(after) = new.get(owner) else { continue };
            for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                report.compare(owner, name, before.get(name), after.get(name), usage);
            }
        }
        report
    }

    pub(super) fn breaks_us(&self) -> bool {
        self.sections.contains_key(&Section::BreaksUs)
    }

    fn compare(
        &mut self,
        owner: &str,
        name: &str,
        old: Option<&Member>,
        new: Option<&Member>,
        usage: &Usage,
    ) {
        let demanded = |member: &Member| member.kind == Kind::Field { required: true };
        let (member, text, breaking) = match (old, new) {
            (Some(old), None) => (old, format!("-{name}"), true),
            (None, Some(new)) if demanded(new) => (new, format!("+{name} (required)"), true),
            (None, Some(new)) => (new, format!("+{name}"), false),
            (Some(old), Some(new)) if old.shape != new.shape || demanded(old) != demanded(new) => {
                (old, format!("~{name} ({} => {})", describe(old), describe(new)), true)
            }
            _ => return,
        };
        let hits_us = old.is_some_and(|old| usage.uses(owner, old))
            || (new.is_some_and(demanded) && usage.builds(owner));
        let section = match member.kind {
            _ if breaking && hits_us => Section::BreaksUs,
            _ if usage.reaches(owner) => Section::Used,
            Kind::Method { .. } => Section::Methods,
            _ => Section::Types,
        };
        let changes = self.sections.entry(section).or_default().entry(owner.into()).or_default();
        changes.push(if breaking { format!("!{text}") } else { text });
    }
}

fn describe(member: &Member) -> String {
    match member.kind {
        Kind::Field { required: true } => format!("required {}", member.shape),
        _ => member.shape.clone(),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sections.is_empty() {
            return writeln!(f, "No method, field or enum value differs.");
        }
        writeln!(f, "+ added, - removed, ~ changed; ! breaks code that names or builds it")?;
        for (section, owners) in &self.sections {
            let title = match section {
                Section::BreaksUs => "BREAKS THE PROVIDER",
                Section::Used => "In types that the provider uses, without breaking it",
                Section::Methods => "Methods that the provider does not use",
                Section::Types => "In other types",
            };
            writeln!(f, "\n{title}")?;
            for (owner, changes) in owners {
                let mut line = format!("  {owner}:");
                for change in changes {
                    if line.len() + change.len() >= WIDTH {
                        writeln!(f, "{}", std::mem::replace(&mut line, " ".repeat(5)))?;
                    }
                    line += &format!(" {change}");
                }
                writeln!(f, "{line}")?;
            }
        }
        writeln!(f, "\nTypes: {} added, {} removed.", self.types_added, self.types_removed)?;
        let verdict = if self.breaks_us() { "Something" } else { "Nothing" };
        writeln!(f, "{verdict} that the provider uses breaks.")
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Result;
    use serde_json::{Value, json};

    use super::*;
    use crate::codegen::{SCHEMA_FILE, outline};

    /// The report on a release that is the pinned one after `edit`.
    fn after(edit: impl FnOnce(&mut Value)) -> Result<Report> {
        let root = crate::workspace_root()?;
        let pinned = std::fs::read_to_string(root.join(SCHEMA_FILE))?;
        let mut edited: Value = serde_json::from_str(&pinned)?;
        edit(&mut edited["definitions"]);
        super::super::compare(&root, &outline(&pinned)?, &outline(&edited.to_string())?)
    }

    fn demand(schema: &mut Value) {
        schema["properties"]["mood"] = json!({"type": "string"});
        schema["required"].as_array_mut().into_iter().for_each(|names| names.push("mood".into()));
    }

    fn drop_method(table: &mut Value, method: &str) {
        if let Some(methods) = table["oneOf"].as_array_mut() {
            methods.retain(|branch| branch["properties"]["method"]["enum"][0] != method);
        }
    }

    #[test]
    fn what_the_provider_sends_or_reads_can_break_it() -> Result<()> {
        let report = after(|all| {
            demand(&mut all["v2"]["TurnStartParams"]);
            drop_method(&mut all["ClientRequest"], "turn/steer");
            drop_method(&mut all["ServerNotification"], "turn/completed");
            all["v2"]["TurnError"]["properties"]["message"] = json!({"type": "boolean"});
            all["v2"]["TurnStatus"]["enum"] =
                json!(["done", "interrupted", "failed", "inProgress"]);
        })?;
        let broken = report.sections[&Section::BreaksUs].iter();
        let broken: Vec<_> =
            broken.map(|(owner, all)| format!("{owner} {}", all.join(" "))).collect();
        assert_eq!(
            broken,
            [
                "ClientRequest !-turn/steer",
                "ServerNotification !-turn/completed",
                "TurnError !~message (required string => required boolean)",
                "TurnStartParams !+mood (required)",
                "TurnStatus !-completed",
            ]
        );
        Ok(())
    }

    #[test]
    fn other_changes_are_listed_after_ours_and_break_nothing() -> Result<()> {
        let report = after(|all| {
            demand(&mut all["v2"]["Turn"]);
            drop_method(&mut all["ClientRequest"], "thread/fork");
            all["v2"]["ThreadForkParams"]["properties"]["mood"] = json!({"type": "string"});
        })?;
        let text = report.to_string();
        let places = ["Turn: !+mood", "ClientRequest: !-thread/fork", "ThreadForkParams: +mood"]
            .map(|change| text.find(change));
        assert!(!report.breaks_us() && places[0].is_some() && places.is_sorted(), "{text}");
        assert_eq!(after(|_| {})?.to_string(), "No method, field or enum value differs.\n");
        Ok(())
    }
}
