//! The live line on stderr: elapsed time and current activity.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use subagent_core::{Event, Status};

use crate::terminal;

const TICK: Duration = Duration::from_millis(120);

#[derive(Debug, Clone)]
pub(crate) struct StatusLine(ProgressBar);

impl StatusLine {
    /// A line that is hidden until it is shown, if stderr is a terminal.
    pub(super) fn on_terminal() -> Option<Self> {
        let style = ProgressStyle::with_template("{spinner} {elapsed_precise} {wide_msg}").ok()?;
        let line = || Self(ProgressBar::hidden().with_style(style).with_message("working"));
        std::io::stderr().is_terminal().then(line)
    }

    pub(super) fn show(&self) {
        self.0.set_draw_target(ProgressDrawTarget::stderr());
        self.0.enable_steady_tick(TICK);
    }

    /// Shows the line again after a prompt, unless the run has ended meanwhile.
    pub(super) fn resume(&self) {
        if !self.0.is_finished() {
            self.show();
        }
    }

    pub(super) fn finish(&self) {
        self.0.finish_and_clear();
    }

    /// Takes the line off the screen. Its clock runs on.
    pub(super) fn clear(&self) {
        self.0.disable_steady_tick();
        let style = self.0.style();
        self.0.set_style(style.clone().template("").unwrap_or_else(|_| style.clone()));
        self.0.force_draw();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
        self.0.set_style(style);
    }

    /// Shows an event, and whose it is if there are several attempts.
    pub(super) fn update(&self, attempt: Option<usize>, event: &Event) {
        if matches!(event, Event::Usage { .. } | Event::Model { .. } | Event::MessageEnded { .. }) {
            return;
        }
        let whose = attempt.map(|attempt| format!("attempt {attempt}: ")).unwrap_or_default();
        let detail = match event {
            Event::CommandStarted { command, .. } => Some(command.as_str()),
            Event::FileChange { paths, .. } => paths.first().map(String::as_str),
            Event::ToolCall { name, .. } => Some(name.as_str()),
            Event::Retry { message, .. } => Some(message.as_str()),
            Event::Plan { steps, .. } => {
                let current = steps.iter().find(|step| step.status == Status::Running);
                current.map(|step| step.text.as_str())
            }
            _ => None,
        };
        let activity = match detail {
            Some(detail) => {
                format!(
                    "{}: {}",
                    event.activity(),
                    terminal::plain(detail).replace(['\n', '\t'], " ")
                )
            }
            None => event.activity().to_owned(),
        };
        self.0.set_message(format!("{whose}{activity}"));
    }
}
