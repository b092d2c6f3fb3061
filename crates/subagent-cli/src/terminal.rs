//! Text for people. An agent's words never reach a terminal as escapes.

pub(crate) mod stderr;

use std::fmt::Display;

use subagent_core::{Notice, Remedy, StoredResult};

/// One message on stderr. A stderr that is closed or not read is no reason to stop.
pub(crate) fn tell(message: impl Display) {
    stderr::send(format!("subagent: {}\n", plain(&message.to_string())).into_bytes());
    // Waiting keeps the message in order with stdout, prompts and the status line.
    stderr::catch_up();
}

/// The diagnostic, its real cause and the next step, if the run failed.
pub(crate) fn explain_failure(result: &StoredResult) -> Option<String> {
    let (mut text, failure) = (result.diagnostic.clone()?, result.failure.as_ref()?);
    if let Some(cause) = &failure.cause {
        text += &format!("\n  cause: {}", cause.trim_end().replace('\n', "\n    "));
    }
    if let Some(remedy) = &failure.remedy {
        text += &format!("\n  next: {}", next_step(remedy));
    }
    Some(text)
}

/// A notice's label, its detail and the next step.
pub(crate) fn explain_notice(notice: &Notice) -> String {
    let mut text = format!("notice ({}): {}", notice.kind(), notice.operator_detail());
    if let Some(step) = notice.remedy().map(next_step) {
        text += &format!("\n  next: {step}");
    }
    text
}

pub(crate) fn next_step(remedy: &Remedy) -> String {
    match remedy {
        Remedy::PassEnv(name) => format!(
            "variables named like credentials do not reach the agent unless you pass them: set \
             {name}, and add `--env {name}` or name it in the profile's passEnv"
        ),
        Remedy::LogIn => {
            "log in with `subagent login`, or check the key that you pass with `--env`".to_owned()
        }
        Remedy::Install => "run `subagent install`, with `--provider NAME` for any agent but the default Codex".to_owned(),
        Remedy::UseLaterVersion(ran) => format!(
            "Codex {ran} ran. If this is meant for a later Codex, run that one with `--codex-version` \
             or `--codex-path`, or their keys in the profile; otherwise correct Codex's own config.toml"
        ),
        Remedy::UseVersion(version) => {
            format!("give `--codex-version {version}`, or set codexVersion in the profile")
        }
        Remedy::PickProfile => "move that profile's settings to NAME.config.toml in Codex's home, take \
             `profile` out of config.toml, and give `--codex-profile NAME` or the profile's codexProfile"
            .to_owned(),
        Remedy::AllowMore => "if the task needs that, see `--permission-mode`, `--add-dir` and `--network`".to_owned(),
        Remedy::CheckMcpServer => "check that server in Codex's config.toml, or raise `--mcp-startup-timeout`".to_owned(),
        Remedy::Keep => "Codex's own subagents need `--keep`; `--no-subagents` hides them".to_owned(),
        other => other.to_string(),
    }
}

/// `text` without escape sequences, and without control characters but for newline and tab.
pub(crate) fn plain(text: &str) -> String {
    let printable = anstream::adapter::strip_str(text).flat_map(str::chars);
    // An override of the direction could make a command read as another.
    let is_hidden = |c: char| c.is_control() || matches!(c, '\u{202d}' | '\u{202e}');
    printable.filter(|&c| !is_hidden(c) || c == '\n' || c == '\t').collect()
}

/// `text` with all that is invisible spelt out, for when hiding a character would mislead.
pub(crate) fn spelt_out(text: &str) -> String {
    let spell = |c: char| match c {
        '\n' | '\'' | '"' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_keeps_layout_and_loses_escapes() {
        assert_eq!(plain("\x1b]0;title\x07a\x1b[2J\tb\r\n\u{9b}\u{202e}語"), "a\tb\n語");
    }

    #[test]
    fn a_command_cannot_hide_part_of_itself() {
        assert_eq!(spelt_out("rm 'é'\r\x1b[K\u{202e}ls"), r"rm 'é'\r\u{1b}[K\u{202e}ls");
    }
}
