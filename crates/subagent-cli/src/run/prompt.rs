//! Asking the person at the terminal for an approval.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::Arc;

use subagent_core::{Approval, Decision};
use tokio::sync::{Mutex, mpsc};

use super::status::StatusLine;
use crate::present::request;
use crate::terminal::tell;

/// Not stdin, which may have held the task.
const KEYBOARD: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };
const TYPED_AHEAD_LINES: usize = 64;

/// Asks one question at a time.
#[derive(Debug, Clone)]
pub(super) struct Prompt {
    keyboard: Arc<Mutex<Option<Keyboard>>>,
    status: Option<StatusLine>,
}

impl Prompt {
    pub(super) fn new(status: Option<StatusLine>) -> Self {
        Self { keyboard: Arc::default(), status }
    }

    pub(super) fn has_a_terminal() -> bool {
        io::stderr().is_terminal() && File::open(KEYBOARD).is_ok()
    }

    pub(super) async fn ask(self, approval: Approval) -> Decision {
        let mut keyboard = self.keyboard.lock().await;
        if keyboard.is_none() && io::stderr().is_terminal() {
            *keyboard = Keyboard::open().ok();
        }
        let Some(keyboard) = keyboard.as_mut() else {
            tell("denied a request for approval, since there is no terminal to ask on");
            return Decision::Deny;
        };
        let mut open = OpenQuestion::show(&approval, self.status.as_ref(), keyboard);
        let answer = keyboard.lines.recv().await;
        open.answered = answer.is_some();
        match answer.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Decision::Allow,
            "q" | "quit" => Decision::EndTurn,
            _ => Decision::Deny,
        }
    }
}

/// Gives the screen back however the question ends, a time-out or a cancel included.
struct OpenQuestion<'a> {
    status: Option<&'a StatusLine>,
    answered: bool,
}

impl<'a> OpenQuestion<'a> {
    fn show(approval: &Approval, status: Option<&'a StatusLine>, keyboard: &mut Keyboard) -> Self {
        if let Some(status) = status {
            status.clear();
        }
        keyboard.forget_typing();
        let question = request::in_words(approval) + "Allow? [y]es, [N]o, [q]uit the turn: ";
        _ = io::stderr().write_all(question.as_bytes());
        Self { status, answered: false }
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if !self.answered {
            _ = writeln!(io::stderr(), "\nNo answer: denied.");
        }
        if let Some(status) = self.status {
            status.resume();
        }
    }
}

#[derive(Debug)]
struct Keyboard {
    #[cfg(unix)]
    device: File,
    lines: mpsc::Receiver<String>,
}

impl Keyboard {
    /// A read of a terminal cannot be cancelled, so one thread reads for all questions.
    fn open() -> io::Result<Self> {
        let device = File::open(KEYBOARD)?;
        #[cfg(unix)]
        rustix::termios::tcflush(&device, rustix::termios::QueueSelector::IFlush)?;
        let reader = BufReader::new(device.try_clone()?);
        let (typed, lines) = mpsc::channel(TYPED_AHEAD_LINES);
        std::thread::Builder::new().spawn(move || {
            for line in reader.lines().map_while(Result::ok) {
                _ = typed.try_send(line);
            }
        })?;
        Ok(Self {
            #[cfg(unix)]
            device,
            lines,
        })
    }

    /// A "y" typed before the question was shown must not answer it.
    fn forget_typing(&mut self) {
        #[cfg(unix)]
        let _ = rustix::termios::tcflush(&self.device, rustix::termios::QueueSelector::IFlush);
        while self.lines.try_recv().is_ok() {}
    }
}
