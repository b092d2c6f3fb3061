//! The way from a handler to the client. A client that is behind holds its handlers up, and no run.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::schema::{SessionId, SessionNotification, SessionUpdate};
use agent_client_protocol::{Error, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcResponse};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// How many messages wait for the connection.
const QUEUE_LENGTH: usize = 64;

pub(crate) enum Outgoing {
    /// To the request of this id.
    Reply(Value, RawJsonRpcMessage),
    Other(Value),
}

#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    outgoing: mpsc::Sender<Outgoing>,
    /// Our requests that wait for their results. Each run bounds its own.
    waiting: Mutex<HashMap<i64, oneshot::Sender<Value>>>,
    last_id: AtomicI64,
    takes_notices: AtomicBool,
}

/// A request of ours, which is forgotten when this is dropped.
struct Open<'a>(&'a Client, i64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.0.waiting().remove(&self.1).is_some() {
            // The client can take its question off the screen.
            let withdrawal = notification("$/cancel_request", json!({"requestId": self.1}));
            _ = self.0.0.outgoing.try_send(withdrawal);
        }
    }
}

fn notification(method: &str, params: impl Serialize) -> Outgoing {
    Outgoing::Other(json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

impl Client {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Outgoing>) {
        let (outgoing, queue) = mpsc::channel(QUEUE_LENGTH);
        let shared = Shared {
            outgoing,
            waiting: Mutex::default(),
            last_id: 0.into(),
            takes_notices: false.into(),
        };
        (Self(Arc::new(shared)), queue)
    }

    pub(crate) fn takes_notices(&self) -> bool {
        self.0.takes_notices.load(Ordering::Relaxed)
    }

    pub(crate) fn set_takes_notices(&self, takes_notices: bool) {
        self.0.takes_notices.store(takes_notices, Ordering::Relaxed);
    }

    /// A number that no other message or call of this connection has.
    pub(crate) fn next_id(&self) -> i64 {
        self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) async fn reply(&self, id: RawJsonRpcId, result: Result<Value, Error>) {
        let reply = Outgoing::Reply(json!(id), RawJsonRpcMessage::response(id, result));
        _ = self.0.outgoing.send(reply).await;
    }

    pub(crate) async fn notify(&self, method: &str, params: impl Serialize) {
        _ = self.0.outgoing.send(notification(method, params)).await;
    }

    pub(crate) async fn update(&self, session: &SessionId, update: SessionUpdate) {
        self.notify("session/update", SessionNotification::new(session.clone(), update)).await;
    }

    /// The result of a request of ours. It is `None` for an error.
    pub(crate) async fn ask(&self, method: &str, params: impl Serialize) -> Option<Value> {
        let (id, (sender, result)) = (self.next_id(), oneshot::channel());
        self.waiting().insert(id, sender);
        let _open = Open(self, id);
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        self.0.outgoing.send(Outgoing::Other(request)).await.ok()?;
        result.await.ok()
    }

    pub(crate) fn deliver(&self, response: RawJsonRpcResponse) {
        let &RawJsonRpcId::Number(id) = response.id() else { return };
        if let (Some(waiter), RawJsonRpcResponse::Result { result, .. }) =
            (self.waiting().remove(&id), response)
        {
            _ = waiter.send(result);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<i64, oneshot::Sender<Value>>> {
        self.0.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
