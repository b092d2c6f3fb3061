//! `subagent schema` and `subagent completions`: the command described for other programs.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use schemars::generate::SchemaSettings;
use serde_json::json;
use subagent_host::{Profile, Report};

use crate::args::{Cli, Subject};
use crate::exit::Exit;
use crate::present::line::Line;
use crate::terminal::tell;

pub(crate) fn schema(subject: Option<Subject>) -> Exit {
    let profile = Profile::json_schema();
    let written = || SchemaSettings::default().for_serialize().into_generator();
    let result = written().into_root_schema_for::<Report>();
    let event = written().into_root_schema_for::<Line<'_>>();
    let schema = match subject {
        Some(Subject::Profile) => profile,
        Some(Subject::Result) => result.to_value(),
        Some(Subject::Event) => event.to_value(),
        Some(Subject::Acp) => subagent_acp_server::schema(),
        None => {
            json!({"profile": profile, "result": result, "event": event, "acp": subagent_acp_server::schema()})
        }
    };
    print(format!("{schema:#}\n").as_bytes())
}

pub(crate) fn completions(shell: Shell) -> Exit {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "subagent", &mut script);
    print(&script)
}

pub(crate) fn print(bytes: &[u8]) -> Exit {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            tell(format_args!("error: cannot write to stdout: {error}"));
            Exit::Failed
        }
        _ => Exit::Completed,
    }
}
