//! The `subagent` command.

fn main() -> std::process::ExitCode {
    subagent_cli::main()
}
