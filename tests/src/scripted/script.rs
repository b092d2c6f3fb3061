//! What the scripted app-server does, step by step.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::frames;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One thing that the server does. It exits with 0 if stdin ends while it reads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    /// Reads up to the next frame with this method.
    Expect(String),
    /// Sends `frame` under the id of the latest request for `method`. A null `result.cwd` becomes
    /// the server's own directory, and a null `result.thread.ephemeral` what was asked for.
    Respond {
        method: String,
        frame: Value,
    },
    /// Reads up to the reply to the server's own request.
    AwaitReply(Value),
    /// Writes `bytes` again and again, as fast as they are read.
    Write {
        stream: Stream,
        bytes: Vec<u8>,
        times: u64,
    },
    /// Writes to stdout, one byte for each system call.
    Trickle(Vec<u8>),
    Pause(Duration),
    /// Tells the test, or another process of the script, that this point is reached.
    Mark(String),
    AwaitMark(String),
    /// Copies a file of `/proc/self` to the shared folder.
    Snapshot(String),
    /// Runs a shell script in the server's directory, as an agent that edits files would.
    Shell(String),
    /// Starts a process that holds stdout and stderr, and plays these steps.
    Spawn(Vec<Step>),
    Setsid,
    /// Lives through SIGTERM from here on, and sets the mark `sigterm` when it comes.
    IgnoreSigterm,
    Exit(i32),
    /// Neither reads nor exits any more.
    Hang,
}

/// The steps of one server. After the last, it reads until stdin ends.
#[derive(Debug, Clone, Default, Serialize)]
#[must_use]
pub struct Script(Vec<Step>);

/// Beginnings.
impl Script {
    pub fn new() -> Self {
        Self::default()
    }

    /// Shakes hands.
    pub fn initialized() -> Self {
        Self::new().serve("initialize", frames::initialize_result())
    }

    /// Opens the thread, after which the run is published.
    pub fn ready() -> Self {
        Self::initialized().serve("thread/start", frames::thread_result())
    }

    /// Takes the turn.
    pub fn in_turn() -> Self {
        Self::ready().take_turn()
    }

    /// A whole run that goes well.
    pub fn answering(text: &str) -> Self {
        Self::in_turn().finish(text)
    }
}

/// The protocol.
impl Script {
    pub fn expect(self, method: &str) -> Self {
        self.step(Step::Expect(method.into()))
    }

    pub fn reply(self, method: &str, result: Value) -> Self {
        self.step(Step::Respond { method: method.into(), frame: json!({ "result": result }) })
    }

    pub fn serve(self, method: &str, result: Value) -> Self {
        self.expect(method).reply(method, result)
    }

    /// Waits for a request, and gives it a JSON-RPC error.
    pub fn refuse(self, method: &str, message: &str) -> Self {
        let frame = json!({ "error": { "code": -32600, "message": message } });
        self.expect(method).step(Step::Respond { method: method.into(), frame })
    }

    pub fn take_turn(self) -> Self {
        self.serve("turn/start", frames::turn_result()).send(frames::turn_started())
    }

    pub fn send(self, frame: Value) -> Self {
        self.repeat(frame, 1)
    }

    pub fn repeat(self, frame: Value, times: u64) -> Self {
        self.write(Stream::Stdout, format!("{frame}\n"), times)
    }

    /// Sends a request, and waits for its reply.
    pub fn ask(self, request: Value) -> Self {
        let id = request["id"].clone();
        self.send(request).step(Step::AwaitReply(id))
    }

    /// Sets `mark` once the client has handled all that was sent. This leaves a permission fact.
    pub fn mark_when_heard(self, mark: &str) -> Self {
        self.ask(frames::request(mark, frames::USER_INPUT)).mark(mark)
    }

    /// Gives the final answer, and completes the turn.
    pub fn finish(self, text: &str) -> Self {
        self.send(frames::answer(text)).send(frames::turn_ended("completed"))
    }

    /// Ends the turn with this `codexErrorInfo`.
    pub fn fail(self, info: impl Into<Value>) -> Self {
        self.send(frames::turn_failed(info, "upstream wording"))
    }
}

/// The process.
impl Script {
    pub fn step(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub fn write(self, stream: Stream, bytes: impl Into<Vec<u8>>, times: u64) -> Self {
        self.step(Step::Write { stream, bytes: bytes.into(), times })
    }

    pub fn stdout(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.write(Stream::Stdout, bytes, 1)
    }

    pub fn stderr(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.write(Stream::Stderr, bytes, 1)
    }

    pub fn mark(self, mark: &str) -> Self {
        self.step(Step::Mark(mark.into()))
    }

    pub fn await_mark(self, mark: &str) -> Self {
        self.step(Step::AwaitMark(mark.into()))
    }

    pub fn shell(self, script: &str) -> Self {
        self.step(Step::Shell(script.into()))
    }

    /// Starts a process that plays `script` and then hangs, and waits until it has got that far.
    pub fn spawn(self, name: &str, script: Self) -> Self {
        self.step(Step::Spawn(script.mark(name).hang().0)).await_mark(name)
    }

    /// Starts a process that leaves the session and ignores SIGTERM.
    pub fn spawn_escapee(self) -> Self {
        self.spawn("escapee", Self::new().step(Step::Setsid).ignore_sigterm())
    }

    pub fn ignore_sigterm(self) -> Self {
        self.step(Step::IgnoreSigterm)
    }

    pub fn exit(self, code: i32) -> Self {
        self.step(Step::Exit(code))
    }

    pub fn hang(self) -> Self {
        self.step(Step::Hang)
    }
}
