//! SIGINT, SIGTERM and SIGHUP as cancellation.

use std::io;
use std::time::{Duration, Instant};

use subagent_core::CancellationToken;

use crate::abandonment;

/// Within this time, a SIGTERM or SIGHUP that comes again is the same request. `timeout` and a
/// terminal that closes each send theirs twice.
const ECHO: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Interrupt,
    #[cfg(unix)]
    Terminate,
    #[cfg(unix)]
    Hangup,
}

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
        // Being abandoned does not count as a signal. A harness often dies of the one that we get
        // too, and that must not skip the grace.
        let signals = Self { first: abandonment::token(), second: CancellationToken::new() };
        let Self { first, second } = signals.clone();
        tokio::spawn(async move {
            let (kind, began) = (source.next().await, Instant::now());
            first.cancel();
            while source.next().await == kind && kind != Kind::Interrupt && began.elapsed() < ECHO {
            }
            second.cancel();
        });
        Ok(signals)
    }
}

#[cfg(unix)]
struct Source(Vec<(Kind, tokio::signal::unix::Signal)>);

#[cfg(unix)]
impl Source {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};

        let mut signals = Vec::new();
        for (kind, number) in [
            (Kind::Interrupt, SignalKind::interrupt()),
            (Kind::Terminate, SignalKind::terminate()),
            (Kind::Hangup, SignalKind::hangup()),
        ] {
            // Whoever started us with it ignored, as `nohup` does, wants the run to outlive it.
            if !proc_tree::is_signal_ignored(number.as_raw_value()) {
                signals.push((kind, signal(number)?));
            }
        }
        Ok(Self(signals))
    }

    async fn next(&mut self) -> Kind {
        use std::task::Poll;

        std::future::poll_fn(|context| {
            for (kind, signal) in &mut self.0 {
                if signal.poll_recv(context).is_ready() {
                    return Poll::Ready(*kind);
                }
            }
            Poll::Pending
        })
        .await
    }
}

#[cfg(windows)]
struct Source(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Source {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> Kind {
        self.0.recv().await;
        Kind::Interrupt
    }
}
