//! Stderr is forwarded unchanged, and no sink can hold up the tree or the host.

use std::io::{self, Read};
use std::process::{self, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proc_tree::StderrSink;

use crate::support::*;

const RAW: &str = r"printf '\033[31m\377\r\nno newline' >&2";
const RAW_BYTES: &[u8] = b"\x1b[31m\xff\r\nno newline";

#[tokio::test]
async fn a_writer_gets_the_exact_bytes() {
    let (mut reader, writer) = io::pipe().unwrap();
    let (mut tree, _pipes) = sh(RAW).stderr(StderrSink::writer(writer)).spawn().await.unwrap();
    promptly(tree.wait()).await.unwrap();
    tree.stop(PATIENCE).await.unwrap();
    assert_eq!(tree.stderr_tail(), RAW_BYTES);

    let mut forwarded = Vec::new();
    reader.read_to_end(&mut forwarded).unwrap();
    assert_eq!(forwarded, RAW_BYTES);
}

#[tokio::test]
async fn the_host_gets_the_exact_bytes_while_the_stderr_lock_is_held() {
    if !is_host() {
        let mut command = host(&[]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut host = command.spawn().unwrap();
        let mut forwarded = vec![0; RAW_BYTES.len()];
        host.stderr.as_mut().unwrap().read_exact(&mut forwarded).unwrap();
        assert_eq!(forwarded, RAW_BYTES);
        assert!(host.wait().unwrap().success());
        return;
    }
    let _lock = io::stderr().lock();
    let (mut tree, _pipes) = sh(RAW).spawn().await.unwrap();
    promptly(tree.wait()).await.unwrap();
    tree.stop(PATIENCE).await.unwrap();
    io::stdin().lines().for_each(drop);
}

#[tokio::test]
async fn a_flood_passes_a_host_whose_stderr_is_closed_or_never_read() {
    const FLOOD: usize = 100 << 20;
    if !is_host() {
        for closed in [true, false] {
            let (reader, writer) = io::pipe().unwrap();
            let _never_read = (!closed).then_some(reader);
            assert_passes(host(&[]).stderr(writer));
        }
        return;
    }
    let seen = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&seen);
    let mut command = sh(r#"{ head -c "$0" /dev/zero; printf end; } >&2"#);
    command.arg(FLOOD.to_string()).inspect_stderr(move |chunk| {
        counter.fetch_add(chunk.len(), Relaxed);
    });
    let (mut tree, _pipes) = command.spawn().await.unwrap();
    assert!(promptly(tree.wait()).await.unwrap().success());
    promptly(tree.stop(PATIENCE)).await.unwrap();

    assert_eq!(seen.load(Relaxed), FLOOD + 3);
    let tail = tree.stderr_tail();
    assert!(tail.len() == 8192 && tail.ends_with(b"\0end"));
    let peak = Process::running(process::id()).status("VmHWM");
    assert!(peak.trim_end_matches(" kB").parse::<usize>().unwrap() < 40 << 10, "{peak}");
}
