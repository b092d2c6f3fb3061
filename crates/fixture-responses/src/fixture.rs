use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

use crate::server::{self, Script, Shared};
use crate::{ClaudeHome, CodexHome, Error, Reply, Request};

const WAIT_LIMIT: Duration = Duration::from_secs(60);

/// A scripted Responses and Messages API server on a loopback port of its own.
///
/// It runs on the Tokio runtime that started it, so do not block that runtime while a client waits.
/// Dropping it stops the server and closes every connection, held ones included, without checking
/// the script; [`finish`](Self::finish) checks it.
pub struct Fixture {
    base_url: String,
    scripted: usize,
    shared: Arc<Shared>,
    server: JoinSet<()>,
}

impl Fixture {
    /// Serves `replies` in order, one for each request. Any further request gets HTTP 400.
    pub async fn start(replies: impl IntoIterator<Item = Reply>) -> Result<Self, Error> {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::listen(replies.len(), Box::new(move || replies.next())).await
    }

    /// Answers any number of requests, which may overlap, with what `reply` makes of each.
    pub async fn respond(
        reply: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let reply = Arc::new(reply);
        let script = move || {
            let reply = Arc::clone(&reply);
            Some(Reply::from_fn(move |request| reply(request)))
        };
        Self::listen(0, Box::new(script)).await
    }

    async fn listen(scripted: usize, script: Script) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::Listen)?;
        let address = listener.local_addr().map_err(Error::Listen)?;
        let shared = Arc::new(Shared { script: Mutex::new(script), log: watch::Sender::default() });
        let mut server = JoinSet::new();
        server.spawn(server::serve(listener, Arc::clone(&shared)));
        Ok(Self { base_url: format!("http://{address}/v1"), scripted, shared, server })
    }

    /// The URL to give a client: `http://127.0.0.1:PORT/v1`.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// Creates a throwaway Codex home whose model is this fixture.
    pub fn codex_home(&self) -> Result<CodexHome, Error> {
        CodexHome::new(&self.base_url)
    }

    /// The URL to give an Anthropic client, which adds `/v1` itself: `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> &str {
        self.base_url.trim_end_matches("/v1")
    }

    /// Creates a throwaway Claude Code home whose model is this fixture.
    pub fn claude_home(&self) -> Result<ClaudeHome, Error> {
        ClaudeHome::new(self.origin())
    }

    /// The recorded requests, oldest first: the latest 256, or as many of them as fit in 64 MiB.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.borrow().requests()
    }

    /// Waits up to 60 seconds until `count` requests have arrived in all, then returns the
    /// [recorded ones](Self::requests). Their replies may not have been sent yet.
    pub async fn wait_for_requests(&self, count: usize) -> Result<Vec<Request>, Error> {
        let mut log = self.shared.log.subscribe();
        let arrival = log.wait_for(|log| log.received >= count);
        if let Ok(Ok(log)) = tokio::time::timeout(WAIT_LIMIT, arrival).await {
            return Ok(log.requests());
        }
        Err(Error::Timeout { expected: count, received: self.shared.log.borrow().received })
    }

    /// Stops the server and returns the [recorded requests](Self::requests).
    ///
    /// Fails if a reply was left unused or panicked, or if a request was unscripted or malformed.
    pub async fn finish(mut self) -> Result<Vec<Request>, Error> {
        self.server.shutdown().await;
        let log = self.shared.log.borrow();
        let unused = self.scripted.saturating_sub(log.received);
        if unused > 0 || !log.problems.is_empty() {
            let problems = log.problems.clone();
            return Err(Error::Script { received: log.received, unused, problems });
        }
        Ok(log.requests())
    }
}

impl fmt::Debug for Fixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fixture").field("base_url", &self.base_url).finish_non_exhaustive()
    }
}
