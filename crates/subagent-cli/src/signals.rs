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
struct Source(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Source {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        let mut signals = Vec::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            // Whoever started us with it ignored, as `nohup` does, wants the run to outlive it.
            if !proc_tree::is_signal_ignored(kind.as_raw_value()) {
                signals.push(signal(kind)?);
            }
        }
        Ok(Self(signals))
    }

    async fn next(&mut self) {
        use std::task::Poll;

        std::future::poll_fn(|context| {
            let arrived = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if arrived { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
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
