//! The table of processes in Linux's `/proc`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::OnceLock;

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::process::Pid;

use super::{Identity, Process};

/// Linux gives no program more arguments and variables than this.
const MAX_ENVIRONMENT_BYTES: usize = 6 << 20;
/// More than the 52 numbers and the name in a `stat` file can take.
const MAX_STAT_BYTES: usize = 2048;

// The fields of a `stat` file, as proc(5) numbers them.
const STATE: usize = 3;
const PARENT: usize = 4;
const GROUP: usize = 5;
const THREADS: usize = 20;
const START_TIME: usize = 22;
const MEMORY_SIZE: usize = 23;
const CODE_START: usize = 26;
const ENVIRONMENT_START: usize = 50;
const ENVIRONMENT_END: usize = 51;

/// Whether there is a `/proc` of our pid namespace. In another's, the ids mean other processes.
pub(crate) fn is_readable() -> bool {
    static READABLE: OnceLock<bool> = OnceLock::new();
    *READABLE.get_or_init(|| {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        // `NSpid` has one id for each namespace from that of `/proc` down to ours.
        let ids = field("NSpid:").or_else(|| field("Pid:"));
        ids.is_some_and(|ids| ids.trim().parse() == Ok(std::process::id()))
    })
}

pub(super) fn list() -> io::Result<Vec<Pid>> {
    let mut pids = Vec::new();
    for entry in fs::read_dir("/proc")? {
        pids.extend(entry?.file_name().to_str().and_then(parse_pid));
    }
    Ok(pids)
}

/// `None` if it is gone, or hidden from us.
pub(crate) fn process(pid: Pid) -> io::Result<Option<Process>> {
    Ok(stat(pid)?.and_then(|stat| parse(pid, &stat)))
}

/// Its variables, each ended by NUL: none if they are hidden, and `None` in the middle of an `exec`.
pub(crate) fn environment(pid: Pid) -> io::Result<Option<Vec<u8>>> {
    // One read takes them all. After an `exec`, a second would find the file at its end, and a part
    // would pass for the whole.
    let mut variables = Vec::with_capacity(MAX_ENVIRONMENT_BYTES);
    let read = File::open(format!("/proc/{pid}/environ"))
        .and_then(|file| Ok(rustix::io::read(file, spare_capacity(&mut variables))?));
    if unless_gone(read)? != Some(0) {
        return Ok(Some(variables));
    }
    let Some(stat) = stat(pid)? else { return Ok(Some(variables)) };
    let is_zero = |number| field(&stat, number) == Some("0");
    // `exec` sets the start of the code once the variables are in place.
    let is_really_empty = is_zero(MEMORY_SIZE)
        || !is_zero(CODE_START) && field(&stat, ENVIRONMENT_START) == field(&stat, ENVIRONMENT_END);
    Ok(is_really_empty.then_some(variables))
}

/// The fields from [`STATE`] on. The name before them can hold any bytes, even brackets.
fn stat(pid: Pid) -> io::Result<Option<String>> {
    let mut bytes = [0; MAX_STAT_BYTES];
    let read = File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut bytes));
    let Some(length) = unless_gone(read)? else { return Ok(None) };
    let fields = bytes[..length].rsplit(|&byte| byte == b')').next();
    Ok(fields.map(|fields| String::from_utf8_lossy(fields).into_owned()))
}

fn field(stat: &str, number: usize) -> Option<&str> {
    stat.split_ascii_whitespace().nth(number - STATE)
}

fn parse(pid: Pid, stat: &str) -> Option<Process> {
    Some(Process {
        identity: Identity { pid, started: field(stat, START_TIME)?.parse().ok()? },
        parent: parse_pid(field(stat, PARENT)?),
        group: parse_pid(field(stat, GROUP)?),
        // A process whose first thread has exited shows as a zombie while the others run.
        is_zombie: matches!(field(stat, STATE)?, "Z" | "X")
            && matches!(field(stat, THREADS)?, "0" | "1"),
    })
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&id| id > 0)?)
}

/// Any other failure, such as a lack of descriptors, must not pass for a process that is gone.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
            _ => Err(error),
        },
    }
}
