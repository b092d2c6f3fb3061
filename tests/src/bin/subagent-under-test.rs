//! The `subagent` command, built here because Cargo gives tests only their own package's binaries.

fn main() -> std::process::ExitCode {
    subagent_cli::main()
}
