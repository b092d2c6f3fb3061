//! Who hears of an attempt's steps, its caller and its record, and how the caller reaches its agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use subagent_core::{
    CancellationToken, ControlError, Event, RequestError, RunResult, StoredResult,
};
use tokio::sync::{mpsc, oneshot};

use crate::ending::Ending;
use crate::outcome::Progress;
use crate::records::{NotTaken, Recording, Summary};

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
#[derive(Clone)]
pub(crate) struct Remote {
    controls: mpsc::Sender<Call>,
    is_in_check: Arc<AtomicBool>,
}

impl Remote {
    /// Passes `control` on once there is an agent, and waits until that has taken it.
    pub(crate) async fn send(&self, control: Control) -> Result<(), ControlError> {
        let (ack, acked) = oneshot::channel();
        self.controls.try_send((control, ack)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => ControlError::Busy,
            mpsc::error::TrySendError::Closed(_) => ControlError::Ended,
        })?;
        acked.await.unwrap_or(Err(ControlError::Ended))
    }

    /// Sends `text`, and says in the caller's terms why it was not taken.
    pub(crate) async fn steer(&self, text: String) -> Result<(), NotTaken> {
        self.send(Control::Steer(text)).await.map_err(|error| match error {
            ControlError::Refused(RequestError::Unsupported(_)) => NotTaken::Unsupported,
            ControlError::Refused(_) => NotTaken::BadText,
            _ if self.is_in_check.load(Ordering::Relaxed) => NotTaken::InCheck,
            ControlError::Ended => NotTaken::Over,
            _ => NotTaken::NotNow,
        })
    }
}

pub(crate) struct Watch {
    pub(crate) observer: Box<dyn FnMut(Progress<'_>) + Send>,
    pub(crate) listener: Option<Box<dyn FnMut(Event) + Send>>,
    pub(crate) recording: Option<Arc<Recording>>,
    pub(crate) force_kill: CancellationToken,
    pub(super) controls: Option<mpsc::Receiver<Call>>,
    pub(crate) remote: Remote,
}

impl Watch {
    /// A watch that tells nobody.
    pub(crate) fn new() -> Self {
        let (sender, controls) = mpsc::channel(CONTROL_QUEUE_LENGTH);
        Self {
            observer: Box::new(|_| {}),
            listener: None,
            recording: None,
            force_kill: CancellationToken::new(),
            controls: Some(controls),
            remote: Remote { controls: sender, is_in_check: Arc::default() },
        }
    }

    pub(super) fn wants_events(&self) -> bool {
        self.listener.is_some() || self.recording.is_some()
    }

    pub(crate) fn event(&mut self, event: Event) {
        if let Event::CheckStarted { .. } | Event::CheckFinished { .. } = event {
            let is_in_check = matches!(event, Event::CheckStarted { .. });
            self.remote.is_in_check.store(is_in_check, Ordering::Relaxed);
        }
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
