//! A task that ends the moment its owner is dropped.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::Poll;

use tokio::task::AbortHandle;

type Slot = Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>;

/// Aborting a tokio task drops its future only when the runtime next gets to it, and a runtime
/// that nobody drives never does. This future owns processes, so it is dropped right here.
pub(crate) struct OwnedTask {
    /// Weak, so that dropping the runtime drops the future too.
    future: Weak<Slot>,
    task: AbortHandle,
}

impl OwnedTask {
    pub(crate) fn spawn(future: impl Future<Output = ()> + Send + 'static) -> Self {
        let slot: Arc<Slot> = Arc::new(Mutex::new(Some(Box::pin(future))));
        let future = Arc::downgrade(&slot);
        let task = tokio::spawn(poll_fn(move |context| {
            let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
            slot.as_mut().map_or(Poll::Ready(()), |future| future.as_mut().poll(context))
        }));
        Self { future, task: task.abort_handle() }
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        // A future that is being polled, perhaps further up this very stack, is aborted right after.
        if let Some(slot) = self.future.upgrade()
            && let Ok(mut slot) = slot.try_lock()
        {
            slot.take();
        }
        self.task.abort();
    }
}

impl fmt::Debug for OwnedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.task.fmt(f)
    }
}
