//! Checks that every frame from Codex decodes into its generated type.
//!
//! The frames come from the product's own TRACE log, in this process or in a `subagent` command.
//! The record is the process's, so a bad frame fails the next rig to finish, whoever caused it.

use std::collections::HashMap;
use std::io;
use std::sync::{LazyLock, Mutex, Once};

use codex_appserver_proto::types::ThreadItem;
use codex_appserver_proto::{
    ClientRequest, DecodeError, Frame, RequestId, ServerNotification, ServerRequest,
};
use serde_json::Value;
use serde_json::value::RawValue;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::Codex;
use crate::processes::start_time;

pub(super) const TARGET: &str = "subagent_core::wire";

const SPARES: &str = "subagent_codex::spares";

/// With their start times, since one run of a tier uses each process id several times.
static READY_SPARES: Mutex<Vec<(u32, Option<u64>)>> = Mutex::new(Vec::new());
static AUDIT: LazyLock<Mutex<Audit>> = LazyLock::new(Mutex::default);

/// What was seen of any number of connections.
#[derive(Debug, Default)]
pub struct Audit {
    /// The methods of our unanswered requests, by process and id.
    calls: HashMap<(u32, RequestId), String>,
    /// How many frames were decoded, by method.
    pub decoded: HashMap<String, usize>,
    /// Frames that do not decode, or whose known method or item type was not recognized.
    pub wrong: Vec<String>,
    /// Frames with something in a catch-all, as is right for what a later Codex adds.
    pub novel: Vec<String>,
}

impl Audit {
    pub fn sent(&mut self, pid: u32, line: &str) {
        if let Ok(Frame::Request { id, method, .. }) = Frame::parse(line.as_bytes()) {
            self.calls.insert((pid, id), method.into_owned());
        }
    }

    pub fn received(&mut self, pid: u32, line: &str) {
        if let Err(error) = self.decode(pid, line) {
            self.wrong.push(format!("{error:#}: {line:.2000}"));
        }
    }

    fn decode(&mut self, pid: u32, line: &str) -> anyhow::Result<()> {
        let (method, typed) = match Frame::parse(line.as_bytes())? {
            Frame::Notification { method, params } => {
                let typed = ServerNotification::decode(&method, params)?;
                let unrecognized = matches!(typed, ServerNotification::Unrecognized { .. });
                ensure_recognized(unrecognized.then_some(&method), ServerNotification::METHODS)?;
                ensure_recognized(unrecognized_item(&typed), ThreadItem::TAGS)?;
                (method.into_owned(), format!("{typed:?}"))
            }
            Frame::Request { method, params, .. } => {
                let typed = ServerRequest::decode(&method, params)?;
                let unrecognized = matches!(typed, ServerRequest::Unrecognized { .. });
                ensure_recognized(unrecognized.then_some(&method), ServerRequest::METHODS)?;
                (method.into_owned(), format!("{typed:?}"))
            }
            Frame::Response { id, result } => self.response(pid, id, result)?,
            Frame::Error { id, .. } => {
                self.calls.remove(&(pid, id));
                return Ok(());
            }
        };
        if typed.contains("Unrecognized") {
            self.novel.push(format!("{typed:.2000}"));
        }
        *self.decoded.entry(method).or_default() += 1;
        Ok(())
    }

    fn response(
        &mut self,
        pid: u32,
        id: RequestId,
        result: &RawValue,
    ) -> Result<(String, String), DecodeError> {
        let method = self.calls.remove(&(pid, id)).ok_or(DecodeError::UnknownMethod)?;
        let typed = format!("{:?}", ClientRequest::check_response(&method, result)?);
        Ok((method, typed))
    }
}

fn unrecognized_item(notification: &ServerNotification) -> Option<&str> {
    let item = match notification {
        ServerNotification::ItemStarted(started) => &started.item,
        ServerNotification::ItemCompleted(completed) => &completed.item,
        _ => return None,
    };
    let ThreadItem::Unrecognized(item) = item else { return None };
    item.get("type").and_then(Value::as_str)
}

fn ensure_recognized(unrecognized: Option<&str>, known: &[&str]) -> anyhow::Result<()> {
    match unrecognized.filter(|name| known.contains(name)) {
        Some(name) => anyhow::bail!("`{name}` is known, yet it landed in a catch-all"),
        None => Ok(()),
    }
}

/// How many frames of `method` this process has seen decoded.
pub fn decoded(method: &str) -> usize {
    AUDIT.lock().unwrap().decoded.get(method).copied().unwrap_or_default()
}

/// Whether that process has been offered as a spare.
pub fn is_ready_spare(pid: u32) -> bool {
    READY_SPARES.lock().unwrap().contains(&(pid, start_time(pid)))
}

pub(super) fn assert_all_decoded(codex: &Codex) {
    let (wrong, novel) = {
        let mut audit = AUDIT.lock().unwrap();
        (std::mem::take(&mut audit.wrong), std::mem::take(&mut audit.novel))
    };
    assert!(wrong.is_empty(), "frames did not decode: {wrong:#?}");
    assert!(novel.is_empty() || !codex.is_pinned_version(), "catch-alls on the pin: {novel:#?}");
}

/// Audits a line of the log, and says whether it was one.
pub(super) fn take(line: &str) -> bool {
    let Some((_, event)) = line.split_once(&format!(" {TARGET}: ")) else { return false };
    if let Some((direction, fields)) = event.split_once(" pid=")
        && let Some((pid, frame)) = fields.split_once(" line=")
    {
        let record = if direction == "sending" { Audit::sent } else { Audit::received };
        record(&mut AUDIT.lock().unwrap(), pid.parse().unwrap(), frame);
    }
    true
}

pub(super) fn listen() {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        let filter = Targets::new()
            .with_target(TARGET, LevelFilter::TRACE)
            .with_target(SPARES, LevelFilter::DEBUG);
        let log = tracing_subscriber::fmt::layer().with_writer(|| Log);
        tracing_subscriber::registry().with(log).with(filter).init();
    });
}

/// Each event is written whole, in one call.
struct Log;

impl io::Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event);
        if !take(&line)
            && let Some((_, pid)) = line.split_once("a spare is ready pid=")
        {
            let pid = pid.trim().parse().unwrap();
            READY_SPARES.lock().unwrap().push((pid, start_time(pid)));
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
