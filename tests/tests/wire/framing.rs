//! Bytes on stdout and stderr that are odd, slow or many.

use std::io::Read;

use subagent_codex::StderrSink;
use subagent_tests::processes::memory_kib;
use subagent_tests::scripted::frames::With;
use subagent_tests::scripted::{Rig, Script, Step, Stream, TASK, frames};

use crate::support::*;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn lines_that_are_no_frames_are_skipped() {
    let noise = b"Welcome!\n\x1b[32mready\x1b[0m\n\xff\xfe{\n\n\r\n[1]\n{\"cut\":\n{}\n";
    let script = Script::new().stdout(noise).then(Script::in_turn()).stdout(noise);
    assert_answer(&play(script.finish("done")).await, "done");
}

#[tokio::test]
async fn a_frame_is_read_behind_escape_codes_that_end_no_line() {
    let script = Script::new().stdout("\x1b]0;a title\x07\x1b[?1034h").then(Script::in_turn());
    let script = script.stdout("\x1b[0m").finish("done");
    assert_answer(&play(script).await, "done");
}

#[tokio::test]
async fn a_log_line_that_quotes_a_frame_is_no_frame() {
    let script = Script::in_turn().stdout("\x1b[2mDEBUG\x1b[0m ").fail("other");
    assert_answer(&play(script.finish("done")).await, "done");
}

#[tokio::test]
async fn crlf_a_byte_order_mark_and_a_missing_last_newline_are_accepted() {
    let (answer, end) = (frames::answer("done"), frames::turn_ended("completed"));
    let script = Script::in_turn().stdout(format!("\u{feff}{answer}\r\n{end}")).exit(0);
    assert_answer(&play(script).await, "done");
}

#[tokio::test]
async fn an_answer_that_comes_byte_by_byte_is_exact() {
    let text = " line\u{2028}語\u{2029}👩‍🔬\r\n\u{85}\x1b[0m ";
    let script =
        Script::in_turn().step(Step::Trickle(format!("{}\n", frames::answer(text)).into()));
    assert_answer(&play(script.send(frames::turn_ended("completed"))).await, text);
}

#[tokio::test]
async fn a_frame_of_32_mib_is_accepted() {
    let frame = format!("{}\n", frames::answer("@"));
    let (head, tail) = frame.split_once('@').unwrap();
    let script = Script::in_turn().stdout(head).write(Stream::Stdout, "x", 32 * MIB).stdout(tail);
    let result = play(script.send(frames::turn_ended("completed"))).await;
    assert_eq!(result.diagnostic(), None);
    assert!(result.text() == "x".repeat(32 << 20));
}

#[tokio::test]
async fn a_frame_of_millions_of_values_takes_little_memory_and_keeps_its_text() {
    let frame = format!("{}\n", frames::answer("done").with("/params/item/novel", "@"));
    let (head, tail) = frame.split_once(r#""@""#).unwrap();
    let script = Script::in_turn().stdout(format!("{head}["));
    let script = script.write(Stream::Stdout, "0,", 8_000_000).stdout(format!("0]{tail}"));
    let script = script.ask(frames::request(0, frames::USER_INPUT)).mark("read");
    let rig = Rig::new(script.await_mark("measured").send(frames::turn_ended("completed")));
    let host = rig.command().arg(TASK).spawn().unwrap();

    rig.reached("read").await;
    let peak = memory_kib(host.id().unwrap(), "VmHWM") >> 10;
    println!("peak: {peak} MiB");
    assert!(peak < 128, "{peak} MiB");
    rig.mark("measured");
    Ended::of(&rig, host).await.assert(0, "done\n");
}

#[tokio::test]
async fn a_line_that_never_ends_is_refused_at_the_limit() {
    for (script, stage) in [(Script::new(), "initialize"), (Script::in_turn(), "turn")] {
        let result = play(script.write(Stream::Stdout, "x", u64::MAX)).await;
        assert_cause(assert_error(&result, stage, "unknown"), "64 MiB");
    }
}

#[tokio::test]
async fn endless_notifications_before_the_reply_to_the_turn_are_refused_at_the_limit() {
    let frame = frames::answer(&"x".repeat(60_000));
    let result = play(Script::ready().expect("turn/start").repeat(frame, u64::MAX)).await;
    assert_cause(assert_error(&result, "turn-start", "unknown"), "64 MiB");
}

#[tokio::test]
async fn a_listener_that_never_reads_holds_nothing_up() {
    let rig = Rig::new(Script::in_turn().repeat(frames::delta("x"), 20_000).finish("done"));
    let mut request = rig.request();
    let _events = request.subscribe();
    assert_answer(&rig.run_request(request).await, "done");
}

#[tokio::test]
async fn a_flood_of_stderr_without_a_newline_holds_nothing_up() {
    let (_never_read, writer) = std::io::pipe().unwrap();
    let script = Script::in_turn().write(Stream::Stderr, "x", 100 * MIB).finish("done");
    let rig = Rig::new(script).with(|codex| codex.stderr(StderrSink::writer(writer)));
    assert_answer(&rig.run().await, "done");
}

#[tokio::test]
async fn stderr_reaches_the_sink_unchanged() {
    let bytes = b"\x1b[31mred\x1b[0m \xff\r\nno newline";
    let (mut reader, writer) = std::io::pipe().unwrap();
    let rig = Rig::new(Script::in_turn().stderr(bytes).finish("done"))
        .with(|codex| codex.stderr(StderrSink::writer(writer)));
    assert_answer(&rig.run().await, "done");
    drop(rig);
    let mut forwarded = Vec::new();
    reader.read_to_end(&mut forwarded).unwrap();
    assert_eq!(forwarded, bytes);
}
