//! What a `subagent` command printed.

use serde_json::Value;
use tokio::process::Command;

use super::frames;
use crate::promptly;

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs `command` to its end. Its frames go to the audit, and are left out of `stderr`.
    pub async fn of(command: &mut Command) -> Self {
        command.env("SUBAGENT_LOG", format!("{}=trace", frames::TARGET));
        let output = promptly(command.output()).await.unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: stderr.split_inclusive('\n').filter(|line| !frames::take(line)).collect(),
        }
    }

    /// The stdout of a command that must have succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:?}");
        &self.stdout
    }

    /// Checks the exit code, and that stderr has `words`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32, words: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(words), "{self:?}");
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
