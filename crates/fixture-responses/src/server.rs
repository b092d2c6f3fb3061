//! The HTTP side: accepts connections and plays one reply for each request.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::serve::Listener;
use futures_util::stream::{self, StreamExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::gemini::Candidate;
use crate::log::{self, Log};
use crate::messages::Message;
use crate::reply::{Ending, Panicked, Part};
use crate::request::Api;
use crate::responses;
use crate::transcript::{Events, Transcript};
use crate::{Reply, Request};

/// Gives the next reply, or `None` once the script has run out.
pub(crate) type Script = Box<dyn FnMut() -> Option<Reply> + Send>;

pub(crate) struct Shared {
    pub(crate) script: tokio::sync::Mutex<Script>,
    pub(crate) log: watch::Sender<Log>,
}

/// Serves until dropped. Unlike `axum::serve` it owns its connections, so they end with it.
pub(crate) async fn serve(mut listener: TcpListener, shared: Arc<Shared>) {
    let endpoint = |api| {
        post(move |shared, headers, body| respond(api, None, shared, headers, body))
            .fallback(unknown_route)
    };
    let router = Router::new()
        .route("/v1/responses", endpoint(Api::Responses))
        .route("/v1/messages", endpoint(Api::Messages))
        .route("/v1beta/models/{call}", post(generate_content))
        .fallback(unknown_route)
        .layer(DefaultBodyLimit::max(log::MAX_BYTES))
        .with_state(shared);
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        // Nagle's algorithm would stall a stream's later events on the client's delayed ACK.
        if let Err(error) = socket.set_nodelay(true) {
            tracing::warn!(%error, "cannot set TCP_NODELAY");
        }
        while connections.try_join_next().is_some() {}
        let service = TowerToHyperService::new(router.clone());
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn unknown_route(State(shared): State<Arc<Shared>>, method: Method, uri: Uri) -> Response {
    shared.refuse(StatusCode::NOT_FOUND, &format!("no such route: {method} {}", uri.path()))
}

/// Google's API has the model in the path.
async fn generate_content(
    Path(call): Path<String>,
    shared: State<Arc<Shared>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    match call.strip_suffix(":streamGenerateContent") {
        Some(model) => respond(Api::Gemini, Some(model), shared, headers, body).await,
        // It is asked for before an image is sent, and takes no reply of the script.
        None if call.ends_with(":countTokens") => {
            json_response(StatusCode::OK, json!({"totalTokens": 1}).to_string())
        }
        None => shared.refuse(StatusCode::NOT_FOUND, &format!("no such call: {call}")),
    }
}

async fn respond(
    api: Api,
    model: Option<&str>,
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let body = match body {
        Ok(body) => body,
        Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            let problem = format!("a request body is over {} bytes", log::MAX_BYTES);
            return shared.refuse(rejection.status(), &problem);
        }
        // A client that is cancelled in mid-upload has not departed from the script.
        Err(rejection) => return rejection.into_response(),
    };
    let request = match Request::parse(api, model, &headers, &body) {
        Ok(request) => request,
        Err(error) => {
            let problem = format!("a request body is not a JSON object: {error}");
            return shared.refuse(StatusCode::BAD_REQUEST, &problem);
        }
    };
    let (number, reply) = shared.admit(&request, body.len()).await;
    match reply {
        Ok(reply) => Playback { shared, number, request, reply }.start().await,
        Err(problem) => refusal(StatusCode::BAD_REQUEST, &problem),
    }
}

impl Shared {
    /// Records a request and takes its reply in one step, so that overlapping requests are logged
    /// in the script's order, and whoever sees a surplus request also sees the problem.
    async fn admit(&self, request: &Request, size: usize) -> (usize, Result<Reply, String>) {
        let mut script = self.script.lock().await;
        let number = self.log.borrow().received + 1;
        let reply = script().ok_or_else(|| format!("request {number} is unscripted: {request:?}"));
        self.log.send_modify(|log| {
            log.record(request.clone(), size);
            if let Err(problem) = &reply {
                log.report(problem);
            }
        });
        (number, reply)
    }

    fn refuse(&self, status: StatusCode, problem: &str) -> Response {
        self.log.send_modify(|log| log.report(problem));
        refusal(status, problem)
    }
}

fn refusal(status: StatusCode, problem: &str) -> Response {
    let error = json!({"type": "invalid_request_error", "message": problem});
    let error = json!({"type": "error", "error": error});
    json_response(status, error.to_string())
}

fn json_response(status: StatusCode, body: String) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}

/// One reply being sent.
struct Playback {
    shared: Arc<Shared>,
    number: usize,
    request: Request,
    reply: Reply,
}

impl Playback {
    /// The first part decides between an HTTP error and a response.
    async fn start(mut self) -> Response {
        let first = self.next_part().await;
        let headers = AppendHeaders(std::mem::take(&mut self.reply.headers));
        let first = match first {
            Ok(Some(Part::Ending(Ending::HttpError { status, body }))) => {
                return match StatusCode::from_u16(status) {
                    Ok(status) if !status.is_informational() => {
                        (headers, json_response(status, body)).into_response()
                    }
                    _ => {
                        let problem = self.report(&format!("has the invalid status {status}"));
                        refusal(StatusCode::BAD_REQUEST, &problem)
                    }
                };
            }
            Ok(first) => first,
            Err(problem) => return refusal(StatusCode::BAD_REQUEST, &problem),
        };
        let (number, model) = (self.number, self.request.model());
        let response = match self.request.api {
            Api::Responses => {
                let response = responses::Response::new(number, &self.request);
                self.stream(Box::new(response), first)
            }
            Api::Gemini => self.stream(Box::new(Candidate::new()), first),
            Api::Messages => {
                let message = Message::new(number, model);
                match self.request.body()["stream"].as_bool() {
                    Some(true) => self.stream(Box::new(message), first),
                    _ => self.whole(message, first).await,
                }
            }
        };
        (headers, response).into_response()
    }

    /// Sends `message` as one JSON body, once all of its parts are there.
    async fn whole(mut self, mut message: Message, first: Option<Part>) -> Response {
        let mut next = first;
        while let Some(part) = next {
            drop(message.push(part));
            next = match self.later_part().await {
                Ok(part) => part,
                Err(problem) => return refusal(StatusCode::BAD_REQUEST, &problem),
            };
        }
        let (status, body) = message.into_body().await;
        json_response(status, body)
    }

    /// Sends each part as server-sent events, as soon as it is there.
    fn stream(self, mut transcript: Box<dyn Transcript>, first: Option<Part>) -> Response {
        let frame = transcript.frame();
        let opening = [Some(transcript.open()), first.map(|part| transcript.push(part))];
        let events = stream::iter(opening.into_iter().flatten()).flatten();
        let events = events.chain(self.rest(transcript)).enumerate();
        let frames = events.map(move |(position, event)| frame(position, event));
        let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
        ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
    }

    /// The remaining events. A problem cuts the stream, as the status has already been sent.
    fn rest(self, transcript: Box<dyn Transcript>) -> Events {
        let batches = stream::unfold(Some((self, transcript)), |state| async {
            let (mut playback, mut transcript) = state?;
            match playback.later_part().await.ok()? {
                Some(part) => Some((transcript.push(part), Some((playback, transcript)))),
                None => Some((transcript.close(), None)),
            }
        });
        batches.flatten().boxed()
    }

    /// A part after the first, when it is too late for an HTTP error.
    async fn later_part(&mut self) -> Result<Option<Part>, String> {
        match self.next_part().await? {
            Some(Part::Ending(Ending::HttpError { .. })) => {
                Err(self.report("has an HTTP error after the start of its stream"))
            }
            part => Ok(part),
        }
    }

    async fn next_part(&mut self) -> Result<Option<Part>, String> {
        let part = self.reply.next_part(&self.request).await;
        part.map_err(|Panicked(message)| self.report(&format!("panicked: {message}")))
    }

    fn report(&self, fault: &str) -> String {
        let problem = format!("reply {} {fault}", self.number);
        self.shared.log.send_modify(|log| log.report(&problem));
        problem
    }
}
