//! A scripted app-server, for what the real Codex will not do on demand.
//!
//! A [`Script`] says what the `scripted-app-server` binary does, and a [`Rig`] runs it.

pub mod frames;
mod rig;
mod script;

pub use self::rig::{Rig, TASK};
pub use self::script::{Script, Step, Stream};

/// The variable that names the folder which a test shares with its server. The files below are in
/// it, and so are the marks: symlinks whose target is the id of the process that set them.
pub const FOLDER_VARIABLE: &str = "SCRIPTED_APP_SERVER";
/// The steps, as JSON.
pub const SCRIPT_FILE: &str = "script.json";
/// Every line that the server has read.
pub const RECEIVED_FILE: &str = "received.jsonl";
