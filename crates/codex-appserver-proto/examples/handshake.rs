//! Starts an ephemeral thread on a real Codex and prints its id. No model is called.
//!
//!     cargo run -p codex-appserver-proto --example handshake -- /path/to/codex

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use codex_appserver_proto::types::{ClientInfo, InitializeParams, ThreadStartParams};
use codex_appserver_proto::{
    ClientMethod, ClientNotification, Frame, RequestId, decode_response, encode,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let codex = std::env::args_os().nth(1).ok_or("usage: handshake PATH_TO_CODEX")?;
    let mut server = Command::new(codex)
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let client = Client {
        input: server.stdin.take().ok_or("no stdin")?,
        output: BufReader::new(server.stdout.as_mut().ok_or("no stdout")?),
        last_id: 0,
    };

    // Dropping the client closes the server's stdin, which makes it exit.
    let outcome = start_thread(client);
    server.wait_with_output()?;
    outcome
}

fn start_thread(mut client: Client) -> Result<()> {
    let info = ClientInfo::new("handshake".into(), env!("CARGO_PKG_VERSION").into());
    println!("server: {}", client.call(&InitializeParams::new(info))?.user_agent);
    client.send(encode::notification(&ClientNotification::Initialized)?)?;

    let mut params = ThreadStartParams::new();
    params.ephemeral = Some(true);
    println!("thread: {}", client.call(&params)?.thread.id);
    Ok(())
}

struct Client<'a> {
    input: ChildStdin,
    output: BufReader<&'a mut ChildStdout>,
    last_id: i64,
}

impl Client<'_> {
    fn send(&mut self, mut line: Vec<u8>) -> Result<()> {
        line.push(b'\n');
        Ok(self.input.write_all(&line)?)
    }

    fn call<M: ClientMethod>(&mut self, params: &M) -> Result<M::Response> {
        self.last_id += 1;
        let ours = RequestId::Integer(self.last_id);
        self.send(encode::request(&ours, params)?)?;

        for line in (&mut self.output).split(b'\n') {
            match Frame::parse(&line?)? {
                Frame::Response { id, result } if id == ours => {
                    return Ok(decode_response::<M>(result)?);
                }
                Frame::Error { id, error } if id == ours => return Err(error.message.into()),
                _ => {}
            }
        }
        Err(format!("Codex exited before it answered `{}`", M::METHOD).into())
    }
}
