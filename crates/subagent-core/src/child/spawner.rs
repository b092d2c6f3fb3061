//! Starting a child in a future that may be dropped halfway.

use std::fmt;
use std::pin::Pin;

use super::{Child, Command, Settings, SpawnError};

type Spawning = Pin<Box<dyn Future<Output = Result<Child, SpawnError>> + Send>>;

/// Keeps a spawn that a cancel or a deadline cut short, so that a session's `close` can still wait
/// for its processes to go. Dropping it kills them at once.
#[derive(Default)]
pub struct Spawner(Option<Spawning>);

impl Spawner {
    /// Starts `command` with the environment and stderr of `settings`.
    ///
    /// # Errors
    ///
    /// If the program cannot be started.
    pub async fn spawn(
        &mut self,
        mut command: Command,
        settings: &Settings,
    ) -> Result<Child, SpawnError> {
        settings.apply(&mut command);
        let child = self.0.insert(Box::pin(Child::spawn(command, settings.clone()))).await;
        self.0 = None;
        child
    }

    /// The child of a [`spawn`](Self::spawn) whose future was dropped, if that started one.
    pub async fn abandoned(&mut self) -> Option<Child> {
        self.0.take()?.await.ok()
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").finish_non_exhaustive()
    }
}
