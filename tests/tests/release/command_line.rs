//! Subcommands, flags and arguments, as the help lists them.

use subagent_tests::real::Outcome;
use subagent_tests::subagent;
use tempfile::TempDir;

use crate::data::{Facts, assert_kept};

#[tokio::test]
async fn every_subcommand_flag_and_value_is_still_there() {
    let home = TempDir::new().unwrap();
    let mut facts = Facts::new();
    let mut commands = vec!["subagent".to_owned()];
    while let Some(command) = commands.pop() {
        let words = command.split(' ').skip(1);
        let help = Outcome::of(subagent(home.path()).args(words).arg("-h")).await;
        let mut position = 0;
        for (heading, entry) in entries(help.success()) {
            let (names, text) = entry.split_once("  ").unwrap_or((&entry, ""));
            if heading == "Commands:" {
                facts.insert(format!("{command} {names}"));
                commands.extend((names != "help").then(|| format!("{command} {names}")));
            } else if names.starts_with('-') {
                describe_flag(&mut facts, &command, names, text);
            } else {
                position += 1;
                describe_argument(
                    &mut facts,
                    &format!("{command} argument {position}"),
                    names,
                    text,
                );
            }
        }
        facts.insert(command);
    }
    assert_kept("command-line.txt", &facts);
}

/// Each entry of a help with its heading. A text on further lines is joined to its entry.
fn entries(help: &str) -> Vec<(&str, String)> {
    /// A flag without a short form is indented this far, and a text on its own line further.
    const DEEPEST_ENTRY: usize = 6;
    let (mut heading, mut entries) = ("", Vec::<(_, String)>::new());
    for line in help.lines() {
        let text = line.trim_start();
        match line.len() - text.len() {
            0 => heading = line,
            _ if heading.starts_with("Usage:") => {}
            1..=DEEPEST_ENTRY => entries.push((heading, text.to_owned())),
            _ => entries.last_mut().unwrap().1 += &format!("  {text}"),
        }
    }
    entries
}

/// `names` is like `-C, --cwd <DIR>`.
fn describe_flag(facts: &mut Facts, command: &str, names: &str, text: &str) {
    let (flags, values): (Vec<_>, Vec<_>) = names
        .split([',', ' '])
        .filter(|word| !word.is_empty())
        .partition(|word| word.starts_with('-'));
    let (long, shorts) = flags.split_last().unwrap();
    let flag = format!("{command} {long}");
    facts.insert(format!(
        "{flag}: takes {}",
        if values.is_empty() { "no value" } else { "a value" }
    ));
    facts.extend(shorts.iter().map(|short| format!("{flag}: also {short}")));
    describe_values(facts, &flag, text);
}

/// `name` is like `<SHELL>` or `[ARGUMENTS]...`.
fn describe_argument(facts: &mut Facts, argument: &str, name: &str, text: &str) {
    facts.insert(argument.to_owned());
    facts.extend(name.starts_with('[').then(|| format!("{argument}: optional")));
    facts.extend(name.ends_with("...").then(|| format!("{argument}: repeatable")));
    describe_values(facts, argument, text);
}

fn describe_values(facts: &mut Facts, subject: &str, text: &str) {
    let note = |start| Some(text.split_once(start)?.1.split_once(']')?.0);
    let values = note("[possible values: ").into_iter().flat_map(|values| values.split(','));
    facts.extend(values.map(|value| format!("{subject} = {}", value.trim())));
    let variable = note("[env: ").and_then(|setting| setting.split('=').next());
    facts.extend(variable.map(|name| format!("{subject}: also ${name}")));
}
