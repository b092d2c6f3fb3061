//! Code generation, upgrades, the test matrix and benchmarks.

mod codegen;
mod pin;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

/// Maintenance tasks of this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate the protocol types from the schema in schemas/.
    Codegen {
        /// Write nothing, and fail if the committed code differs.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Codegen { check } => {
            let mode = if check { codegen::Mode::Check } else { codegen::Mode::Write };
            codegen::run(&workspace_root()?, mode)
        }
    }
}

/// Read at run time, so that a binary in a shared target directory acts on the calling checkout.
fn workspace_root() -> Result<PathBuf> {
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    let mut root = PathBuf::from(xtask);
    root.pop();
    Ok(root)
}
