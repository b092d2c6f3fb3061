//! Who hears of an attempt's steps, its caller and its record, and how the caller reaches its agent.

use std::sync::Arc;

use subagent_core::{CancellationToken, ControlError, Event, RunResult, StoredResult};
use tokio::sync::{mpsc, oneshot};

use crate::ending::Ending;
use crate::outcome::Progress;
use crate::records::{Recording, Summary};

/// How many controls may wait for an agent that is not ready yet.
const CONTROL_QUEUE_LENGTH: usize = 16;

/// What a caller asks of the running turn.
#[derive(Clone)]
pub(crate) enum Control {
    Steer(String),
    Interrupt,
}

/// A control, and where to say whether the agent took it.
pub(super) type Call = (Control, oneshot::Sender<Result<(), ControlError>>);

/// The caller's end of an attempt's controls.
pub(crate) struct Remote(mpsc::Sender<Call>);

impl Remote {
    /// Passes `control` on once there is an agent, and waits until that has taken it.
    pub(crate) async fn send(&self, control: Control) -> Result<(), ControlError> {
        let (ack, acked) = oneshot::channel();
        self.0.try_send((control, ack)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => ControlError::Busy,
            mpsc::error::TrySendError::Closed(_) => ControlError::Ended,
        })?;
        acked.await.unwrap_or(Err(ControlError::Ended))
    }
}

pub(crate) struct Watch {
    pub(crate) observer: Box<dyn FnMut(Progress<'_>) + Send>,
    pub(crate) listener: Option<Box<dyn FnMut(Event) + Send>>,
    pub(crate) recording: Option<Arc<Recording>>,
    pub(crate) force_kill: CancellationToken,
    pub(super) controls: Option<mpsc::Receiver<Call>>,
}

impl Watch {
    /// A watch that tells nobody.
    pub(crate) fn new() -> Self {
        Self {
            observer: Box::new(|_| {}),
            listener: None,
            recording: None,
            force_kill: CancellationToken::new(),
            controls: None,
        }
    }

    /// Opens the attempt to controls.
    pub(crate) fn remote(&mut self) -> Remote {
        let (sender, controls) = mpsc::channel(CONTROL_QUEUE_LENGTH);
        self.controls = Some(controls);
        Remote(sender)
    }

    pub(super) fn wants_events(&self) -> bool {
        self.listener.is_some() || self.recording.is_some()
    }

    pub(super) fn event(&mut self, event: Event) {
        if let Some(recording) = &self.recording {
            recording.write_event(&event);
        }
        if let Some(listener) = &mut self.listener {
            listener(event);
        }
    }

    pub(super) fn tell(&mut self, progress: Progress<'_>) {
        (self.observer)(progress);
    }

    /// Changes the summary of the record, if there is one.
    pub(super) fn update(&self, change: impl FnOnce(&mut Summary)) {
        if let Some(recording) = &self.recording {
            recording.update(change);
        }
    }

    /// Passes on a warning that was logged already.
    pub(super) fn pass_on(&mut self, warning: &str) {
        self.tell(Progress::Warning(warning));
        if let Some(recording) = &self.recording {
            recording.warn(warning);
        }
    }

    pub(super) fn warn(&mut self, warning: &str) {
        tracing::warn!("{warning}");
        self.pass_on(warning);
    }

    pub(super) fn answer(&mut self, result: &RunResult) {
        // Written now, the answer outlives a host that is killed during the teardown.
        if let Some(recording) = &self.recording {
            recording.write_ending(&Ending::of(StoredResult::for_operator(result)));
        }
        self.tell(Progress::Answered(result));
    }

    pub(super) fn finish(&mut self, ending: &Ending) {
        self.controls = None;
        if let Some(error) = self.recording.as_ref().and_then(|record| record.finish(ending)) {
            let warning = format!("this run is not wholly recorded: {error}");
            tracing::warn!("{warning}");
            self.tell(Progress::Warning(&warning));
        }
    }
}
