//! SIGINT, SIGTERM and SIGHUP as cancellation.

use std::io;

use subagent_core::CancellationToken;

#[derive(Debug, Clone, Default)]
pub(crate) struct Signals {
    /// Asks for an orderly end.
    pub(crate) first: CancellationToken,
    /// Asks to skip the grace.
    pub(crate) second: CancellationToken,
}

impl Signals {
    /// From here on, these signals no longer end the process by themselves.
    pub(crate) fn listen() -> io::Result<Self> {
        let mut source = Source::new()?;
        let signals = Self::default();
        let tokens = [signals.first.clone(), signals.second.clone()];
        tokio::spawn(async move {
            for token in tokens {
                source.next().await;
                token.cancel();
            }
        });
        Ok(signals)
    }
}

#[cfg(unix)]
struct Source([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Source {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind as Kind, signal};
        Ok(Self([signal(Kind::interrupt())?, signal(Kind::terminate())?, signal(Kind::hangup())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Source(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Source {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
