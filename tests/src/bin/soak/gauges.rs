//! What a leak would make grow.

use std::time::Duration;
use std::{fmt, fs};

use anyhow::Result;
use subagent_tests::processes::memory_kib;
use tokio::time::{Instant, sleep};

/// The allocator keeps some of what was freed.
const MEMORY_SLACK_KIB: u64 = 2048;
/// A dropped tree is reaped in the background.
const REAPING_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Gauges {
    /// Zombies included.
    pub(crate) children: usize,
    descriptors: usize,
    threads: usize,
    resident_kib: u64,
}

impl Gauges {
    pub(crate) const HEADINGS: &str = "zombies descriptors threads     KiB";

    pub(crate) async fn at_rest() -> Result<Self> {
        let began = Instant::now();
        loop {
            sleep(Duration::from_millis(100)).await;
            let reading = Self::read()?;
            if reading.children == 0 || began.elapsed() > REAPING_LIMIT {
                return Ok(reading);
            }
        }
    }

    fn read() -> Result<Self> {
        let threads: Vec<_> = fs::read_dir("/proc/self/task")?.flatten().collect();
        let lists =
            threads.iter().flat_map(|task| fs::read_to_string(task.path().join("children")));
        Ok(Self {
            children: lists.map(|list| list.split_whitespace().count()).sum(),
            descriptors: fs::read_dir("/proc/self/fd")?.count(),
            threads: threads.len(),
            resident_kib: memory_kib(std::process::id(), "VmRSS"),
        })
    }

    pub(crate) fn is_level_with(&self, earlier: &[Self]) -> bool {
        earlier.iter().any(|then| self.descriptors <= then.descriptors)
            && earlier.iter().any(|then| self.threads <= then.threads)
            && earlier.iter().any(|then| self.resident_kib <= then.resident_kib + MEMORY_SLACK_KIB)
    }
}

impl fmt::Display for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { children, descriptors, threads, resident_kib } = self;
        write!(f, "{children:>7}{descriptors:>12}{threads:>8}{resident_kib:>8}")
    }
}
