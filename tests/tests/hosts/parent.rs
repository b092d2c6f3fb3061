//! The host's model, whose every reply the test gives when it has seen the request.

use fixture_responses::{Fixture, Reply, Request};
use tokio::sync::{mpsc, oneshot};

/// A request of the host that waits for its reply.
pub struct Turn {
    pub request: Request,
    reply: oneshot::Sender<Reply>,
}

impl Turn {
    pub fn reply(self, reply: Reply) {
        self.reply.send(reply).expect("the host has given up on its request");
    }
}

/// Starts the model, which hands each request over as a [`Turn`].
pub async fn model() -> (Fixture, mpsc::UnboundedReceiver<Turn>) {
    let (sender, turns) = mpsc::unbounded_channel();
    let model = Fixture::respond(move |request| {
        if request.tool_names().is_empty() {
            return Reply::answer("A title for the session");
        }
        let (reply, replied) = oneshot::channel();
        _ = sender.send(Turn { request: request.clone(), reply });
        Reply::from_future(async { replied.await.unwrap_or_else(|_| Reply::hold()) })
    });
    (model.await.unwrap(), turns)
}
