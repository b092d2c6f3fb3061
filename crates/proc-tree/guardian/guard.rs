//! What the two guardians do.

#![forbid(unsafe_code)]

use core::convert::Infallible;

use crate::report;
use crate::runtime::Arguments;
use crate::sys::{self, Errno, Fd, Pid};

const STDIN: Fd = 0;
const STDERR: Fd = 2;
const LIFELINE: Fd = 3;

pub(crate) fn run(arguments: Arguments) -> ! {
    let outer =
        or_exit(report::UNAVAILABLE, prepare().and_then(|()| Guardian::new(sys::getppid())));
    let outer_pid = sys::getpid();
    if let Some(inner) = or_exit(report::FAILED, sys::fork()) {
        let_go(arguments);
        outer.watch(Ward::Inner(inner));
    }

    let inner = or_exit(report::UNAVAILABLE, Guardian::new(outer_pid));
    if let Some(leader) = or_exit(report::FAILED, sys::fork_until_exec()) {
        let_go(arguments);
        send(report::STARTED, leader);
        inner.watch(Ward::Leader(leader));
    }

    let Err(errno) = become_leader(&arguments);
    exit_with(report::FAILED, errno)
}

/// Sheds what was inherited from the host, and puts the leader's stdin in place.
fn prepare() -> Result<(), Errno> {
    sys::duplicate(STDIN, LIFELINE, sys::O_CLOEXEC)?;
    sys::set_blocked_signals(u64::MAX)?;
    sys::reset_signal_actions();
    sys::set_name(c"tree-guardian")?;
    sys::close_range(LIFELINE + 1, Fd::MAX)?;

    // A received descriptor gets the lowest free number.
    let received = LIFELINE + 1;
    sys::receive_descriptor(LIFELINE)?;
    sys::duplicate(received, STDIN, 0)?;
    sys::close_range(received, received)?;

    // The `/proc` of another pid namespace would name the wrong processes.
    let mut link = [0; 16];
    let own_pid = parse_pid(sys::read_link(c"/proc/self", &mut link)?);
    if own_pid == Some(sys::getpid()) { Ok(()) } else { Err(sys::ESRCH) }
}

fn become_leader(arguments: &Arguments) -> Result<Infallible, Errno> {
    // In its own session, the tree can never share a process group with anything outside it.
    sys::setsid()?;
    sys::set_parent_death_signal(sys::SIGKILL)?;
    sys::set_blocked_signals(0)?;
    Err(arguments.execute())
}

/// Gives up the leader's streams, so that they end with the tree, and its command line, so that
/// whoever kills the leader by name does not hit both guardians too.
fn let_go(arguments: Arguments) {
    let _ = sys::close_range(STDIN, STDERR);
    arguments.erase();
}

/// The child that a guardian started itself.
#[derive(Clone, Copy, PartialEq)]
enum Ward {
    Inner(Pid),
    Leader(Pid),
    Gone,
}

struct Guardian {
    parent: Pid,
    children: Fd,
    signals: Fd,
    /// Once set, every child is killed on sight.
    clearing: bool,
}

impl Guardian {
    fn new(parent: Pid) -> Result<Self, Errno> {
        sys::setsid()?;
        sys::become_subreaper()?;
        // This also fires when only the spawning thread ends, so it is just a cue to look at the
        // parent's id. SIGCONT gives that cue even to a stopped guardian.
        sys::set_parent_death_signal(sys::SIGCONT)?;
        let children = sys::open(c"/proc/thread-self/children")?;
        let signals = sys::signalfd(&[sys::SIGCHLD, sys::SIGCONT])?;
        Ok(Self { parent, children, signals, clearing: false })
    }

    /// A killed child's children become ours, so killing direct children until there is none
    /// empties the tree. Their ids cannot be reused meanwhile, as only we can reap them.
    fn watch(mut self, mut ward: Ward) -> ! {
        let is_inner = matches!(ward, Ward::Leader(_));
        while let Ok(change) = sys::next_child_change() {
            match change {
                Some((pid, status)) => ward = self.child_changed(ward, pid, status),
                None if self.clearing || sys::getppid() != self.parent => {
                    self.kill_children();
                    sys::await_signal_or_hangup(self.signals, None);
                }
                None => {
                    let lifeline = is_inner.then_some(LIFELINE);
                    self.clearing = sys::await_signal_or_hangup(self.signals, lifeline);
                }
            }
        }
        send(report::EMPTY, 0);
        if is_inner && sys::getppid() == self.parent {
            // The host waits for the outer guardian, which someone may have stopped.
            sys::kill(self.parent, sys::SIGCONT);
        }
        sys::exit(0)
    }

    /// Acts on a child that has stopped or ended, and returns what is left of the ward.
    fn child_changed(&mut self, ward: Ward, pid: Pid, status: i32) -> Ward {
        let stopped = sys::is_stopped(status);
        if ward == Ward::Inner(pid) && stopped {
            sys::kill(pid, sys::SIGCONT);
        } else if ward == Ward::Inner(pid) {
            self.clearing = true;
            return Ward::Gone;
        } else if ward == Ward::Leader(pid) && !stopped {
            send(report::EXITED, status);
            return Ward::Gone;
        }
        ward
    }

    /// Children that do not fit the buffer get their turn when the first ones have died.
    fn kill_children(&self) {
        let mut buffer = [0; 4096];
        let list = sys::read_from_start(self.children, &mut buffer).unwrap_or_default();
        listed_pids(list).for_each(|child| sys::kill(child, sys::SIGKILL));
    }
}

/// Each id is followed by a space. One that is not was cut short, and names some other process.
fn listed_pids(list: &[u8]) -> impl Iterator<Item = Pid> {
    list.split_inclusive(|byte| *byte == b' ').filter_map(|id| parse_pid(id.strip_suffix(b" ")?))
}

fn parse_pid(digits: &[u8]) -> Option<Pid> {
    str::from_utf8(digits).ok()?.parse().ok().filter(|pid| *pid > 0)
}

fn send(kind: i32, value: i32) {
    // If the host is gone, nobody needs to know.
    let _ = sys::write(LIFELINE, [kind.to_ne_bytes(), value.to_ne_bytes()].as_flattened());
}

fn or_exit<T>(kind: i32, result: Result<T, Errno>) -> T {
    result.unwrap_or_else(|errno| exit_with(kind, errno))
}

fn exit_with(kind: i32, errno: Errno) -> ! {
    send(kind, errno);
    sys::exit(127)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_was_cut_short_is_not_killed() {
        assert_eq!(Vec::from_iter(listed_pids(b"7 4194304 12")), [7, 4_194_304]);
    }

    #[test]
    fn nothing_reads_as_a_group_or_as_everyone() {
        assert_eq!(Vec::from_iter(listed_pids(b" 0 -1 x 99999999999 5 ")), [5]);
    }
}
