//! Runs a program without the host's credentials, then ends whatever it left behind.
//!
//! ```sh
//! cargo run -p subagent-proc-tree --example supervise -- sh -c 'setsid sleep 600 & echo started'
//! ```

use std::error::Error;
use std::time::Duration;

use proc_tree::{Command, Pipes};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args_os().skip(1);
    let program = args.next().ok_or("usage: supervise PROGRAM [ARG...]")?;
    let (mut tree, Pipes { stdin, mut stdout, .. }) =
        Command::new(program).args(args).scrub_credentials().spawn().await?;
    eprintln!("process {} started (containment: {})", tree.id(), tree.containment());
    drop(stdin);

    let supervise = async {
        let waited = tree.wait_leader().await;
        (waited, tree.stop(Duration::from_secs(3)).await)
    };
    let mut own_stdout = tokio::io::stdout();
    let ((waited, stopped), copied) =
        tokio::join!(supervise, async move { tokio::io::copy(&mut stdout, &mut own_stdout).await });
    eprintln!("the tree is gone ({}; killed by force: {})", waited?, stopped?.forced());
    copied?;
    Ok(())
}
