//! Compiles `guardian/` into a small static executable, which the library embeds.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=guardian");
    println!("cargo::rustc-check-cfg=cfg(guardian)");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    match build_guardian() {
        Ok(()) => println!("cargo::rustc-cfg=guardian"),
        Err(error) => {
            println!("cargo::warning=no guardian for this target, so trees get process groups");
            error.to_string().lines().for_each(|line| println!("cargo::warning={line}"));
        }
    }
    Ok(())
}

fn build_guardian() -> Result<(), Box<dyn Error>> {
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    if !matches!(&*architecture, "x86_64" | "aarch64")
        || env::var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64"
    {
        return Err("it needs 64-bit x86_64 or aarch64".into());
    }
    // `rust-lld` links for any target, but distributions' toolchains leave it out.
    compile(&["-Clinker=rust-lld", "-Clinker-flavor=ld.lld", "-Clink-self-contained=no"]).or_else(
        |_| {
            let linker = env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into());
            compile(&[&format!("-Clinker={linker}"), "-Clink-args=-nostdlib -static"])
        },
    )
}

/// The host's profile and `RUSTFLAGS` are left out: coverage and sanitizers need a runtime, and
/// unoptimized `core` refers to the unwinder.
fn compile(linker_flags: &[&str]) -> Result<(), Box<dyn Error>> {
    let output = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
        .args(["guardian/main.rs", "--edition=2024", "--cfg=guardian", "--cap-lints=allow"])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"])
        .arg("-Crelocation-model=static")
        .args(linker_flags)
        .args(["--target", &env::var("TARGET")?, "-o"])
        .arg(Path::new(&env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("guardian"))
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}
