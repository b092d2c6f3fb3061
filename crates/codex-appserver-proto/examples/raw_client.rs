//! Runs one turn on a real Codex, with your own set-up, and prints the agent's messages.
//!
//! `cargo run -p codex-appserver-proto --example raw_client -- PATH_TO_CODEX "Say hello"`

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use codex_appserver_proto::types::{
    ClientInfo, InitializeParams, TextUserInput, ThreadItem, ThreadStartParams, TurnStartParams,
    UserInput,
};
use codex_appserver_proto::{
    ClientNotification, Frame, RequestId, RpcError, ServerNotification, decode_response, encode,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const INITIALIZE: RequestId = RequestId::Integer(1);
const THREAD: RequestId = RequestId::Integer(2);
const TURN: RequestId = RequestId::Integer(3);

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (codex, task) = args.next().zip(args.next()).ok_or("usage: raw_client CODEX TASK")?;
    let mut server = Command::new(codex)
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (input, output) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
    // Closing the server's stdin makes it exit.
    let outcome = converse(input, output, &task);
    server.wait()?;
    outcome
}

fn converse(mut input: ChildStdin, output: ChildStdout, task: &str) -> Result<()> {
    let mut send = |line: Vec<u8>| input.write_all(&[&line[..], b"\n"].concat());
    let client = ClientInfo::new("raw_client".into(), env!("CARGO_PKG_VERSION").into());
    send(encode::request(&INITIALIZE, &InitializeParams::new(client))?)?;

    for line in BufReader::new(output).split(b'\n') {
        match Frame::parse(&line?)? {
            Frame::Response { id: INITIALIZE, .. } => {
                send(encode::notification(&ClientNotification::Initialized)?)?;
                let mut params = ThreadStartParams::new();
                params.ephemeral = Some(true);
                send(encode::request(&THREAD, &params)?)?;
            }
            Frame::Response { id: THREAD, result } => {
                let thread = decode_response::<ThreadStartParams>(result)?.thread;
                let text = UserInput::Text(TextUserInput::new(task.into()));
                send(encode::request(&TURN, &TurnStartParams::new(vec![text], thread.id))?)?;
            }
            Frame::Response { .. } => {}
            Frame::Error { error, .. } => return Err(error.message.into()),
            Frame::Request { id, .. } => {
                send(encode::error(&id, &RpcError::new(-32601, "this client grants nothing"))?)?;
            }
            Frame::Notification { method, params } => {
                match ServerNotification::decode(&method, params)? {
                    ServerNotification::ItemCompleted(done) => {
                        if let ThreadItem::AgentMessage(message) = done.item {
                            println!("{}", message.text);
                        }
                    }
                    ServerNotification::TurnCompleted(done) => {
                        return done.turn.error.map_or(Ok(()), |error| Err(error.message.into()));
                    }
                    _ => {}
                }
            }
        }
    }
    Err("Codex exited before the turn ended".into())
}
