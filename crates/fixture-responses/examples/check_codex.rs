//! Checks, without a key, that a Codex binary can run a sandboxed command and relay an answer.
//!
//! Usage: `cargo run -p fixture-responses --example check_codex -- PATH_TO_CODEX`

use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use fixture_responses::{Fixture, Reply};
use tokio::process::Command;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let codex = std::env::args_os().nth(1).ok_or("usage: check_codex PATH_TO_CODEX")?;

    let fixture = Fixture::start([
        Reply::shell_call("echo product=$((6 * 7))"),
        Reply::from_fn(|request| Reply::answer(request.tool_outputs().concat())),
    ])
    .await?;
    let home = fixture.codex_home()?;
    let workspace = tempfile::tempdir()?;

    let run = Command::new(std::path::absolute(codex)?)
        .args(["exec", "--skip-git-repo-check", "Multiply six by seven in the shell."])
        .current_dir(&workspace)
        .envs(home.env())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(Duration::from_secs(60), run).await??;

    let answer = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() || !answer.contains("product=42") {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("Codex did not relay the command's output ({})", output.status).into());
    }
    let requests = fixture.finish().await?;
    println!("Codex made {} model requests and answered:\n{answer}", requests.len());
    Ok(())
}
