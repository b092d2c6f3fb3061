//! The status line and the prompt, on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use subagent_tests::promptly;
use tokio::process::Command;

use super::approvals::escalating;

/// Runs `command` on a terminal of its own, types `reply` at the prompt, and gives all it showed.
async fn on_terminal(command: &Command, reply: &'static str, wrapper: &[&str]) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(openpt(flags).unwrap());
    unlockpt(&screen).unwrap();
    tcsetwinsize(&screen, Winsize { ws_row: 24, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let device = || ioctl_tiocgptpeer(&screen, flags).unwrap();

    let command = command.as_std();
    let mut child = Command::new("setsid")
        .args(["--ctty", "--wait"])
        .args(wrapper)
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear()
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("TERM", "xterm")
        .current_dir(command.get_current_dir().unwrap())
        .stdin(device())
        .stdout(device())
        .stderr(device())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let shown = tokio::task::spawn_blocking(move || {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while screen.read_exact(&mut byte).is_ok() {
            shown.extend(byte);
            if shown.ends_with(b"[q]uit the turn: ") {
                screen.write_all(reply.as_bytes()).unwrap();
            }
        }
        String::from_utf8(shown).unwrap()
    });
    assert!(promptly(child.wait()).await.unwrap().success());
    promptly(shown).await.unwrap()
}

#[tokio::test]
async fn a_person_sees_the_status_and_the_command_without_its_escapes_and_decides() {
    for (reply, allowed) in [("y\n", true), ("\n", false)] {
        let rig = escalating("touch proof # \x1b]0;title\x07").await;
        let shown =
            on_terminal(rig.command().args(["--permission-mode=ask", "Go."]), reply, &[]).await;
        for expected in ["00:00:0", r"touch proof # \u{1b}]0;title", "Went on.\r\n"] {
            assert!(shown.contains(expected), "{expected:?} is not in {shown:?}");
        }
        assert!(!shown.contains("\x1b]"), "{shown:?}");
        assert_eq!(rig.workspace().join("proof").exists(), allowed);
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_person_is_told_of_input_that_was_piped_in_vain() {
    let rig = escalating("true").await;
    let shown =
        on_terminal(rig.command().arg("Go."), "", &["sh", "-c", r#"echo x | "$@""#, "sh"]).await;
    assert!(shown.contains("stdin was not read"), "{shown:?}");
    rig.finish().await;
}
