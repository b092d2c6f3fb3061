//! One step with a store in a process of its own, for the tests that kill it or starve it.
//!
//! `edit-driver STORE CHECKOUT (edit SCRIPT | apply ID | undo ID | recover)`

use std::path::Path;

use anyhow::bail;
use subagent_core::{CancellationToken, Request, Workspace};
use subagent_tests::repo::sh;
use subagent_worktree::Store;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [store, checkout, step @ ..] = &args.iter().map(String::as_str).collect::<Vec<_>>()[..]
    else {
        bail!("too few arguments");
    };
    let (store, workspace) = (Store::at(store)?, Workspace::open(Path::new(checkout))?);
    let cancel = CancellationToken::new();
    match step {
        ["edit", script] => {
            let (copy, _) = store.isolate(Request::new("", workspace)).await?;
            sh(copy.workspace().path(), script);
            eprintln!("edited");
            print!("{}", copy.finish().await?.id());
        }
        ["apply", id] => store.open(id)?.apply().await?,
        ["undo", id] => store.open(id)?.undo(&cancel).await?,
        ["recover"] => print!("{}", store.recover(&workspace, &cancel).await?.join("\n")),
        _ => bail!("unknown step"),
    }
    Ok(())
}
