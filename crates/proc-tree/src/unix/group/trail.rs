//! Following one tree through the process table, and signalling what is found.

use std::collections::HashSet;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use rustix::process::{Pid, Signal};

use super::marker;
use super::members::Members;
use super::table::{self, Identity, Process};

/// How long one look waits for processes in the middle of an `exec`, whose variables are hidden.
const EXEC_WAIT: Duration = Duration::from_millis(20);
const EXEC_POLL_INTERVAL: Duration = Duration::from_micros(200);
/// Most looks while pausing a tree. Each finds only what was started during the one before.
const MAX_PAUSE_ROUNDS: usize = 16;

/// What is known of one tree.
#[derive(Debug)]
pub(super) struct Trail {
    marker: String,
    leader: Pid,
    /// No process that is older can be a descendant, so its variables are never read.
    leader_started: Option<u64>,
    /// Whether the leader is not reaped yet, so that its id and its group's cannot be reused.
    pub(super) holds_leader: bool,
    members: Members,
    looked: Instant,
    /// When the members were last seen.
    pub(super) seen: SystemTime,
}

impl Trail {
    pub(super) fn new(marker: String, leader: Pid) -> Self {
        let identity = table::process(leader).ok().flatten().map(|process| process.identity);
        let mut members = Members::default();
        members.live.extend(identity.filter(|_| table::is_readable()));
        Self {
            marker,
            leader,
            leader_started: identity.map(|identity| identity.started),
            holds_leader: true,
            members,
            looked: Instant::now(),
            seen: SystemTime::now(),
        }
    }

    pub(super) fn held_group(&self) -> Option<Pid> {
        self.holds_leader.then_some(self.leader)
    }

    /// The processes that were alive at the latest look, each after its parent.
    pub(super) fn members(&self) -> &[Identity] {
        &self.members.live
    }

    /// Finds the members anew. Returns false if one may have been missed.
    pub(super) fn look(&mut self) -> io::Result<bool> {
        let deadline = Instant::now() + EXEC_WAIT;
        let known: HashSet<_> = self.members().iter().collect();
        let (mut rows, mut marked, mut is_sure) = (Vec::new(), Vec::new(), Ok(true));
        let is_whole = table::read(|process| {
            rows.push(process);
            let Process { identity, is_zombie, .. } = process;
            if is_zombie
                || Some(identity.started) < self.leader_started
                || known.contains(&identity)
            {
                return;
            }
            match self.is_marked(identity.pid, deadline) {
                Ok(Some(true)) => marked.push(identity),
                Ok(Some(false)) => {}
                Ok(None) => is_sure = Ok(false),
                Err(error) => is_sure = Err(error),
            }
        })?;
        self.update(&rows, &marked);
        Ok(is_sure? && is_whole)
    }

    /// Follows parents and groups in a table whose reading `began` then, unless it is out of date.
    pub(super) fn glance(&mut self, rows: &[Process], began: Instant) {
        if began > self.looked {
            self.update(rows, &[]);
        }
    }

    fn update(&mut self, rows: &[Process], marked: &[Identity]) {
        // A host that ignores SIGCHLD has the leader reaped for it, and is not told.
        let is_reused = |row: &Process| {
            row.identity.pid == self.leader
                && self.leader_started.is_some_and(|started| started != row.identity.started)
        };
        self.holds_leader &= !rows.iter().any(is_reused);
        self.members.update(rows, marked, self.held_group());
        (self.looked, self.seen) = (Instant::now(), SystemTime::now());
    }

    fn is_marked(&self, pid: Pid, deadline: Instant) -> io::Result<Option<bool>> {
        loop {
            match table::environment(pid)? {
                Some(variables) => return Ok(Some(marker::is_in(&variables, &self.marker))),
                None if Instant::now() >= deadline => return Ok(None),
                None => thread::sleep(EXEC_POLL_INTERVAL),
            }
        }
    }

    /// Sends each of `signals` to every member, children before their parents. The tree is paused
    /// first, so that no process can start another, or orphan one by exiting, in between.
    pub(super) fn signal(&mut self, signals: &[Signal]) {
        let mut paused = HashSet::new();
        for _ in 0..MAX_PAUSE_ROUNDS {
            // If the table cannot be read, those known are signalled, and waiting reports it.
            let is_sure = self.look().unwrap_or(true);
            let before = paused.len();
            for &member in self.members() {
                if paused.insert(member) {
                    member.signal(Signal::STOP);
                }
            }
            if is_sure && paused.len() == before {
                break;
            }
        }
        for &signal in signals {
            for member in self.members().iter().rev() {
                member.signal(signal);
            }
        }
    }
}
