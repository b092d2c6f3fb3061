//! Attempts that work side by side. The first to pass its check wins, and the others are stopped.

use std::sync::{Arc, OnceLock};

use subagent_core::CancellationToken;

/// What the attempts at one task share.
#[derive(Clone)]
pub(crate) struct Race {
    winner: Arc<OnceLock<usize>>,
    /// For each attempt, the token that stops it.
    stops: Arc<[CancellationToken]>,
}

/// One attempt's place in a [`Race`].
#[derive(Clone)]
pub(crate) struct Entrant {
    index: usize,
    race: Race,
}

impl Race {
    /// A race of `count` attempts, which all stop when `cancel` is cancelled.
    pub(crate) fn new(count: usize, cancel: &CancellationToken) -> Self {
        Self { winner: Arc::default(), stops: (0..count).map(|_| cancel.child_token()).collect() }
    }

    /// The place of the attempt at `index`.
    pub(crate) fn entrant(&self, index: usize) -> Entrant {
        Entrant { index, race: self.clone() }
    }

    /// The token that stops the attempt at `index`.
    pub(crate) fn stop(&self, index: usize) -> CancellationToken {
        self.stops[index].clone()
    }

    pub(crate) fn winner(&self) -> Option<usize> {
        self.winner.get().copied()
    }
}

impl Entrant {
    /// Says whether this is the first to pass, and if so stops the others.
    pub(super) fn claim(&self) -> bool {
        if self.race.winner.set(self.index).is_err() {
            return false;
        }
        for (index, stop) in self.race.stops.iter().enumerate() {
            if index != self.index {
                stop.cancel();
            }
        }
        true
    }
}
