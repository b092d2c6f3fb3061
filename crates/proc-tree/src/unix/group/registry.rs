//! The host's live groups. A thread notes their descendants while the parents still live, and the
//! watcher is told of each change.

use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::table;
use super::trail::Trail;
use super::watcher::Watcher;

/// No event tells of the forks of processes that are not our children.
const GLANCE_INTERVAL: Duration = Duration::from_millis(500);
/// Most processes named to the watcher, which keeps a report within a pipe's 16 KiB. It has to
/// find the rest by itself.
const MAX_REPORTED: usize = 1024;

/// The registry is always locked before a trail, and never while one is held.
static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { trails: Vec::new(), watcher: None, has_thread: false });

struct Registry {
    trails: Vec<Arc<Mutex<Trail>>>,
    watcher: Option<Watcher>,
    has_thread: bool,
}

/// Nothing here is left half changed by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes sure that there is a watcher. It comes before the tree, which is thus never unwatched.
pub(super) fn prepare() {
    lock(&REGISTRY).ensure_watcher();
}

pub(super) fn add(trail: Trail) -> Arc<Mutex<Trail>> {
    let trail = Arc::new(Mutex::new(trail));
    let mut registry = lock(&REGISTRY);
    registry.trails.push(Arc::clone(&trail));
    registry.report();
    if !registry.has_thread && table::is_readable() {
        match thread::Builder::new().name("tree-follower".into()).spawn(follow) {
            Ok(_) => registry.has_thread = true,
            Err(error) => tracing::warn!(%error, "cannot start a thread to follow descendants"),
        }
    }
    trail
}

pub(super) fn remove(trail: &Arc<Mutex<Trail>>) {
    let mut registry = lock(&REGISTRY);
    registry.trails.retain(|other| !Arc::ptr_eq(other, trail));
    registry.report();
}

/// Tells the watcher that a trail has changed.
pub(super) fn report() {
    lock(&REGISTRY).report();
}

/// Runs until no group is left. One reading of the table serves them all.
fn follow() {
    loop {
        thread::sleep(GLANCE_INTERVAL);
        let (began, mut rows) = (Instant::now(), Vec::new());
        let read = table::read(|process| rows.push(process));
        let mut registry = lock(&REGISTRY);
        if registry.trails.is_empty() {
            registry.has_thread = false;
            return;
        }
        if read.is_ok() {
            for trail in &registry.trails {
                lock(trail).glance(&rows, began);
            }
        }
        if registry.watcher.is_some() {
            registry.ensure_watcher();
        }
        registry.report();
    }
}

impl Registry {
    fn ensure_watcher(&mut self) {
        if self.watcher.as_mut().is_some_and(Watcher::is_running) {
            return;
        }
        self.watcher = Watcher::start()
            .inspect_err(|error| {
                tracing::warn!(%error, "cannot start a watcher, so trees would outlive a killed host");
            })
            .ok();
    }

    /// The words are those that `watcher.sh` describes.
    fn report(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let (mut words, mut room) = (String::new(), MAX_REPORTED);
        for trail in &self.trails {
            let trail = lock(trail);
            if let Some(group) = trail.held_group() {
                _ = write!(words, "-{group} ");
            }
            let seen = trail.seen.duration_since(UNIX_EPOCH).unwrap_or_default();
            _ = write!(words, "@{} ", seen.as_secs());
            for member in trail.members().iter().take(room) {
                _ = write!(words, "{} ", member.pid);
                room -= 1;
            }
        }
        watcher.tell(&words);
    }
}
