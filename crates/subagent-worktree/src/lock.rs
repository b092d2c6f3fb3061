//! File locks that can be awaited, and the name of a checkout's lock.

use std::fs::{self, File, TryLockError};
use std::hash::Hasher;
use std::path::{Component, Path};
use std::time::Duration;

use siphasher::sip::SipHasher13;
use subagent_core::CancellationToken;

use crate::error::{At, Cause, Error};
use crate::git::TIME_LIMIT;

/// How often a lock is tried. A thread that blocks on one could not be cancelled.
const RETRY: Duration = Duration::from_millis(10);

/// Whether others may hold a lock at the same time.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sharing {
    Shared,
    Alone,
}

/// Waits for the lock file `path`. The lock is held until the file is dropped.
pub(crate) async fn take(
    path: &Path,
    sharing: Sharing,
    cancel: &CancellationToken,
) -> Result<File, Error> {
    let waiting = tokio::time::timeout(TIME_LIMIT, async {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::create(path)?;
        loop {
            let tried = match sharing {
                Sharing::Shared => file.try_lock_shared(),
                Sharing::Alone => file.try_lock(),
            };
            match tried {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    });
    match cancel.run_until_cancelled(waiting).await {
        Some(Ok(locked)) if !cancel.is_cancelled() => locked.at(path),
        Some(Err(late)) => Err(late.into()).at(path),
        _ => Err(Cause::Cancelled.into()),
    }
}

/// The name of a checkout in the store. All versions must agree on it, or their applies could meet.
///
/// It is what Rust 1.95's `DefaultHasher` gives for a Unix path, spelt out so that it stays.
pub(crate) fn name_of(checkout: &Path) -> String {
    let (mut hasher, mut lengths) = (SipHasher13::new(), 0_usize);
    for part in checkout.components().filter(|part| *part != Component::RootDir) {
        let bytes = part.as_os_str().as_encoded_bytes();
        lengths = lengths.wrapping_add(bytes.len()).rotate_right(2);
        hasher.write(bytes);
    }
    hasher.write(&lengths.to_ne_bytes());
    format!("checkout-{:016x}", hasher.finish())
}

#[cfg(all(test, unix, target_pointer_width = "64", target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn a_checkout_has_the_name_that_the_first_release_gave_it() {
        assert_eq!(name_of(Path::new("/srv/my project/é")), "checkout-17051ed33771dc5e");
    }
}
