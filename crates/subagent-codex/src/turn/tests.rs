//! Races as plain sequences of lines.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

const OURS: (&str, &str) = ("thread", "turn");
const PHASES: [Option<&str>; 4] = [None, Some("final_answer"), Some("commentary"), Some("novel")];

fn turn(id: &str, status: &str) -> Value {
    json!({"id": id, "status": status, "items": []})
}

fn accepted() -> Value {
    json!({"id": 1, "result": {"turn": turn(OURS.1, "inProgress")}})
}

fn message((thread, turn): (&str, &str), phase: Option<&str>, text: &str) -> Value {
    let item = json!({"type": "agentMessage", "id": "item", "text": text, "phase": phase});
    let params = json!({"threadId": thread, "turnId": turn, "item": item, "completedAtMs": 0});
    json!({"method": "item/completed", "params": params})
}

fn ended((thread, id): (&str, &str), status: &str) -> Value {
    json!({"method": "turn/completed", "params": {"threadId": thread, "turn": turn(id, status)}})
}

fn error(info: Value, will_retry: bool) -> Value {
    let error = json!({"message": "upstream", "codexErrorInfo": info});
    let params =
        json!({"threadId": OURS.0, "turnId": OURS.1, "error": error, "willRetry": will_retry});
    json!({"method": "error", "params": params})
}

fn usage(thread: &str, turn: &str, total: i64, last: i64) -> Value {
    let tokens = |input| {
        json!({"inputTokens": input, "cachedInputTokens": 0, "outputTokens": 0,
               "reasoningOutputTokens": 0, "totalTokens": input})
    };
    let usage = json!({"total": tokens(total), "last": tokens(last)});
    let params = json!({"threadId": thread, "turnId": turn, "tokenUsage": usage});
    json!({"method": "thread/tokenUsage/updated", "params": params})
}

/// A machine in its first turn, and what it has asked of its driver.
struct Driver {
    machine: Machine,
    answer: Option<String>,
    tokens: u64,
    timer: Option<Duration>,
    ending: Option<Ending>,
}

impl Driver {
    fn after(frames: impl IntoIterator<Item = Value>) -> Self {
        let options = TurnOptions {
            review: false,
            images: Vec::new(),
            mode: PermissionMode::Never,
            settings: Settings::default(),
            effort: None,
            output_schema: None,
            startup_timeout: Duration::from_secs(60),
            wants_events: false,
        };
        let mut machine = Machine::new(OURS.0.to_owned(), options, Calls::default());
        machine.begin(vec!["task".to_owned()]);
        let mut driver = Self { machine, answer: None, tokens: 0, timer: None, ending: None };
        driver.obey();
        for frame in frames {
            if driver.ending.is_none() {
                driver.machine.receive(frame.to_string().as_bytes());
                driver.obey();
            }
        }
        driver
    }

    fn obey(&mut self) {
        while let Some(action) = self.machine.next_action() {
            assert_eq!(self.ending, None, "{action:?} came after the end");
            match action {
                Action::Answer(text) => self.answer = Some(text),
                Action::Usage(usage) => self.tokens += usage.total(),
                Action::SetTimer(after) => self.timer = after,
                Action::End(ending) => self.ending = Some(ending),
                _ => {}
            }
        }
    }

    fn lost_after(mut self, silence: Duration) -> String {
        assert_eq!((self.timer, &self.ending), (Some(silence), &None));
        self.machine.timer_fired();
        self.obey();
        let Some(Ending::Lost(diagnostic)) = self.ending else { panic!("{:?}", self.ending) };
        diagnostic.to_string()
    }
}

fn noise() -> impl Strategy<Value = Value> {
    prop::sample::select(vec![
        message(("child", OURS.1), Some("final_answer"), "another thread's"),
        message((OURS.0, "earlier"), Some("final_answer"), "another turn's"),
        ended(("child", OURS.1), "failed"),
        ended((OURS.0, "earlier"), "failed"),
        error("serverOverloaded".into(), true),
        json!({"method": "turn/completed", "params": {"threadId": "child"}}),
        json!({"method": "novel/notification"}),
        json!({"id": 7, "result": {}}),
        json!("no frame"),
    ])
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn neither_noise_nor_the_place_of_the_reply_changes_the_answer(
        phases in prop::collection::vec(prop::sample::select(&PHASES[..]), 0..6),
        noise in prop::collection::vec((noise(), any::<prop::sample::Index>()), 0..8),
        reply_at: prop::sample::Index,
    ) {
        let said = phases.iter().enumerate();
        let mut frames: Vec<_> = said.map(|(n, &phase)| message(OURS, phase, &n.to_string())).collect();
        frames.extend([ended(OURS, "completed"), message(OURS, Some("final_answer"), "too late")]);
        for (frame, at) in noise.into_iter().chain([(accepted(), reply_at)]) {
            frames.insert(at.index(frames.len() + 1), frame);
        }

        let driver = Driver::after(frames);
        let last = |phase| phases.iter().rposition(|&said| said == phase);
        let best = last(Some("final_answer")).or(last(None));
        prop_assert_eq!(driver.answer, best.map(|n| n.to_string()));
        prop_assert_eq!(driver.ending, Some(Ending::Completed));
    }

    #[test]
    fn no_other_status_is_success(status in "failed|interrupted|inProgress|[a-z]{0,8}") {
        let answer = message(OURS, Some("final_answer"), "answer");
        let driver = Driver::after([accepted(), answer, ended(OURS, &status)]);
        prop_assert!(driver.ending.is_some_and(|ending| ending != Ending::Completed));
        prop_assert_eq!(driver.answer.as_deref(), Some("answer"));
    }
}

#[test]
fn silence_ends_a_turn_that_was_not_taken_or_has_failed() {
    assert_eq!(
        Driver::after([]).lost_after(Duration::from_secs(60)),
        "Codex failed (stage: turn-start; category: timeout)"
    );
    let info = json!({"responseStreamDisconnected": {"httpStatusCode": 502}});
    assert_eq!(
        Driver::after([error(info, false), accepted()]).lost_after(Duration::from_secs(3)),
        "Codex failed (stage: turn; category: responseStreamDisconnected; HTTP status: 502)"
    );
    assert_eq!(Driver::after([accepted(), error("other".into(), true)]).timer, None);
}

#[test]
fn usage_counts_child_threads_but_neither_repeats_nor_the_past() {
    let driver = Driver::after([
        usage(OURS.0, "earlier", 1000, 400),
        accepted(),
        usage(OURS.0, OURS.1, 1010, 10),
        usage(OURS.0, OURS.1, 1010, 10),
        usage("child", "its turn", 5, 5),
        usage(OURS.0, OURS.1, 1030, 20),
    ]);
    assert_eq!(driver.tokens, 35);
}
