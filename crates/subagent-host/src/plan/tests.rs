use std::num::NonZeroU8;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use subagent_core::{ConversationId, Workspace};
use subagent_worktree::{Store, Target};

use super::*;
use crate::handover::Handover;
use crate::order::{Earlier, Order};
use crate::profile::Profile;
use crate::records::{Records, Retention};
use crate::rights::{Approvals, Rights, Writing};
use crate::setup::Thread;

const BYPASS: &str = Rights::FULL_ACCESS_MODE;
const CODEX: &str = "kind = 'codex'";
const CLAUDE: &str = "kind = 'claude'";
const ACP: &str = "kind = 'acp'\ncommand = 'agent'";

fn workspace() -> Workspace {
    Workspace::open(std::env::temp_dir()).unwrap()
}

/// A row of `kind` in `mode`, with more keys. `FOLDER` stands for a folder that exists.
fn row(kind: &str, mode: &str, more: &str) -> String {
    let more = more.replace("FOLDER", &json!(workspace().path()).to_string());
    format!("{kind}\npermissionMode = '{mode}'\n{more}")
}

fn pair(first: &str, second: &str) -> String {
    format!(
        "defaultProvider = 'first'\n[[provider]]\nproviderName = 'first'\nfallback = 'second'\n\
         {first}\n[[provider]]\nproviderName = 'second'\n{second}\n"
    )
}

fn plan(profile: &str, change: impl FnOnce(&mut Order)) -> Result<Plan, String> {
    let mut order = Order::new("Go.", workspace());
    change(&mut order);
    resolve(&Profile::parse(profile, None).unwrap(), &order).map_err(|why| why.to_string())
}

fn naming(mode: &str) -> impl FnOnce(&mut Order) {
    let mode = (!mode.is_empty()).then(|| mode.to_owned());
    |order| order.overrides.permission_mode = mode
}

/// What a candidate may do, in a few words.
fn words(candidate: &Candidate) -> String {
    let rights = candidate.rights();
    let mut words = format!("{:?}", rights.writing);
    for (holds, word) in [
        (rights.approvals != Approvals::Nobody, " approvals"),
        (!rights.folders.is_empty(), " folders"),
        (rights.network, " network"),
        (rights.unread.is_some(), " settings"),
    ] {
        words += if holds { word } else { "" };
    }
    words
}

/// The operator's reply to `answered`, from its set-up as a record keeps it.
fn reply_to(answered: &Candidate) -> impl FnOnce(&mut Order) {
    let stored: Setup = serde_json::from_value(json!(answered.setup)).unwrap();
    let thread = Thread {
        run: Some(1),
        provider: stored.provider.clone(),
        conversation: ConversationId::new("kept"),
        copy: stored.worktree.then(|| "copy".to_owned()),
    };
    let setup = Some(stored.for_a_reply());
    |order| {
        order.earlier = Some(Box::new(Earlier {
            thread,
            setup,
            tool: None,
            is_taken_over: false,
            was_unheard: false,
            steering: Vec::new(),
        }))
    }
}

#[test]
fn a_fallback_is_narrowed_to_a_named_mode_or_is_passed_over() {
    const PASSED_OVER: &str = "it may do more than the mode";
    let write = |more| row(CODEX, "workspace-write", more);
    let wide = write("addDirs = [FOLDER]\nnetwork = true");
    let unread = write("codexConfig = ['sandbox_workspace_write.network_access=true']");
    for (first, named, second, expected) in [
        (CODEX, "", &*wide, "Workspace folders network"),
        (CODEX, "", &row(CODEX, BYPASS, ""), "Anywhere"),
        (CODEX, "", ACP, "Uncertain"),
        (CODEX, "workspace-write", &wide, "Workspace"),
        (&write("network = true"), "workspace-write", &wide, "Workspace network"),
        (CODEX, "workspace-write", &row(CODEX, BYPASS, ""), "Workspace"),
        (CODEX, "workspace-write", &row(CODEX, "approve-for-me", ""), "Workspace"),
        (CODEX, "workspace-write", CLAUDE, "Nowhere"),
        (CODEX, "workspace-write", &unread, "Workspace"),
        (&unread, "workspace-write", &unread, "Workspace settings"),
        (CODEX, "workspace-write", &write("env.CODEX_HOME = '/other'"), "Workspace"),
        (CODEX, "workspace-write", ACP, PASSED_OVER),
        (CODEX, "read-only", &wide, "Nowhere"),
        (CODEX, "read-only", &row(CLAUDE, BYPASS, ""), "Nowhere"),
        (CODEX, "read-only", ACP, PASSED_OVER),
        (CODEX, "ask", &write(""), "Nowhere"),
        (CLAUDE, "ask", &row(CODEX, "ask", ""), "Nowhere"),
        (CODEX, "ask", &row(CLAUDE, "workspace-write", ""), "Nowhere approvals"),
        (CODEX, "never", CODEX, "Nowhere"),
        (CODEX, "never", &row(CODEX, "read-only", ""), "Nowhere"),
        (CODEX, "approve-for-me", &row(CLAUDE, BYPASS, ""), "Workspace"),
        (CODEX, BYPASS, &wide, "Workspace folders network"),
        (CODEX, BYPASS, ACP, "Uncertain"),
        (&format!("{CODEX}\npersona = 'A pirate.'"), "", ACP, "this provider does not support"),
    ] {
        let plan = plan(&pair(first, second), naming(named)).unwrap();
        let found = match &plan.attempts[0].fallback.as_ref().unwrap().candidate {
            Ok(candidate) => words(candidate),
            Err(reason) => reason.chars().take(expected.len()).collect(),
        };
        assert_eq!(found, expected, "{first} under {named:?}, then {second}");
    }
}

#[test]
fn a_fallback_has_its_own_model_and_no_tool_that_either_switches_off() {
    let first = format!("{CODEX}\nshell = false\neffort = 'high'\ntimeout = '9s'");
    let second = format!("{CODEX}\nmodel = 'spare'\nshell = true\nwebSearch = false");
    let plan = plan(&pair(&first, &second), |order| {
        order.options.model = Some("dear".to_owned());
        order.overrides.env.push(("MINE".to_owned(), "1".into()));
    });
    let second = plan.unwrap().attempts[0].second().unwrap().setup.clone();
    let options = json!(second.options);
    let keys = ["model", "effort", "shell", "webSearch", "timeout"].map(|key| &options[key]);
    assert_eq!(json!(keys), json!(["spare", null, false, false, "9s"]));
    assert_eq!(second.overrides.env, []);
}

#[test]
fn a_reply_gains_from_a_wider_profile_only_if_no_mode_was_named() {
    let before = format!("[[provider]]\n{}", row(CODEX, "workspace-write", ""));
    for (named, today, expected) in [
        ("", row(CODEX, BYPASS, ""), "Anywhere"),
        ("workspace-write", row(CODEX, BYPASS, ""), "Workspace"),
        ("workspace-write", row(CODEX, BYPASS, "network = true\naddDirs = [FOLDER]"), "Workspace"),
        ("read-only", row(CODEX, "workspace-write", "network = true"), "Nowhere"),
        ("workspace-write", row(CODEX, "never", "codexConfig = ['sandbox_x=1']"), "Workspace"),
        ("never", row(CODEX, "never", "codexConfig = ['sandbox_x=1']"), "its provider"),
    ] {
        let first = plan(&before, naming(named)).unwrap();
        let found =
            match plan(&format!("[[provider]]\n{today}"), reply_to(&first.attempts[0].first)) {
                Ok(reply) => words(&reply.attempts[0].first),
                Err(reason) => reason.chars().take(expected.len()).collect(),
            };
        assert_eq!(found, expected, "{named:?}, and today {today}");
    }
}

const TOOLS: &str = "defaultProvider = 'codex'
    [[provider]]\nkind = 'codex'\nmodel = 'row'\neffort = 'low'
    [[provider]]\nkind = 'claude'\nmodel = 'other'\npersona = 'Other.'
    [[provider]]\nkind = 'claude'\nproviderName = 'checked'\ncheck = 'true'
    [[provider]]\nkind = 'claude'\nproviderName = 'guard'\nprotect = ['row']
    [[tool]]\ntoolName = 'guarded'\nprovider = 'guard'\nisolation = 'worktree'\nprotect = ['tool']
    [[provider]]\nkind = 'acp'\ncommand = 'agent'
    [[tool]]\ntoolName = 'edit'\nprovider = 'codex'\nisolation = 'worktree'\nkeep = true\ncheck = 'make'
    [[tool]]\ntoolName = 'heir'\nprovider = 'checked'\nisolation = 'worktree'
    [[tool]]\ntoolName = 'tuned'\nprovider = 'codex'\nmodel = 'tool'\ntimeout = '5m'
    [[tool]]\ntoolName = 'look'\nprovider = 'checked'\ntask = 'review'
    [[tool]]\ntoolName = 'off'\nprovider = 'codex'\ndisabled = true";

/// Sets the fields of an order that `asked` names.
fn asking(asked: Value) -> impl FnOnce(&mut Order) {
    move |order| {
        let is_set = |key| asked[key] == true;
        order.options = serde_json::from_value(asked.clone()).unwrap();
        order.providers = serde_json::from_value(asked["providers"].clone()).unwrap_or_default();
        order.tool = asked["tool"].as_str().map(str::to_owned);
        order.overrides.permission_mode = asked["mode"].as_str().map(str::to_owned);
        order.overrides.codex.network = is_set("network");
        order.review = is_set("review").then_some(Target::Uncommitted);
        order.fail_on = is_set("failOn").then_some(1);
        order.patch = is_set("patch").then(|| "patch".into());
        order.resume = is_set("resume").then(|| ConversationId::new("kept"));
        order.worktree = is_set("worktree");
        order.apply = is_set("apply");
        order.keep = is_set("keep");
        order.from_parent = is_set("parent");
        order.is_detached = is_set("detach");
        order.record = asked["record"] != false;
    }
}

#[test]
fn an_order_beats_its_tool_and_a_tool_its_provider() {
    for (asked, pointer, expected) in [
        (json!({}), "/options/model", json!(["row"])),
        (
            json!({"tool": "guarded", "protect": ["flag"]}),
            "/options/protect",
            json!([["row", "tool", "flag"]]),
        ),
        (json!({}), "/options/timeout", json!([null])),
        (json!({"detach": true}), "/options/timeout", json!(["1h"])),
        (json!({"tool": "edit"}), "/options/timeout", json!(["1h"])),
        (json!({"tool": "tuned"}), "/options/timeout", json!(["5m"])),
        (json!({"tool": "tuned"}), "/options/model", json!(["tool"])),
        (json!({"tool": "tuned"}), "/options/effort", json!(["low"])),
        (json!({"tool": "tuned", "model": "flag"}), "/options/model", json!(["flag"])),
        (json!({"tool": "edit", "providers": ["claude"]}), "/options/model", json!(["other"])),
        (json!({"tool": "edit", "providers": ["claude"]}), "/options/check", json!(["make"])),
        (json!({"tool": "heir", "providers": ["codex"]}), "/options/check", json!(["true"])),
        (
            json!({"tool": "guarded", "providers": ["codex"]}),
            "/options/protect",
            json!([["row", "tool"]]),
        ),
        (json!({"tool": "edit"}), "/apply", json!([false])),
        (json!({"tool": "edit", "apply": true}), "/apply", json!([true])),
        (json!({"tool": "edit", "parent": true}), "/apply", json!([true])),
        (json!({"tool": "edit"}), "/tool", json!([null])),
        (json!({"tool": "edit", "parent": true}), "/tool", json!(["edit"])),
        (json!({"tool": "look"}), "/readOnly", json!([true])),
        (json!({"tool": "look"}), "/options/check", json!([null])),
        (
            json!({"worktree": true, "providers": ["codex", "claude"]}),
            "/options/persona",
            json!([null, "Other."]),
        ),
        (
            json!({"tool": "edit", "providers": ["codex", "checked"], "attempts": 2}),
            "/provider",
            json!(["codex", "codex", "checked", "checked"]),
        ),
    ] {
        let plan = plan(TOOLS, asking(asked.clone())).unwrap();
        let each = plan.attempts.iter().map(|it| json!(it.first.setup).pointer(pointer).cloned());
        assert_eq!(json!(each.collect::<Vec<_>>()), expected, "{asked} at {pointer}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_and_what_has_no_effect_is_named() {
    for (asked, expected) in [
        (json!({"check": "make"}), "need a copy"),
        (json!({"providers": ["checked"]}), "need a copy"),
        (json!({"apply": true}), "only the edits of a copy"),
        (json!({"patch": true}), "only the edits of a copy"),
        (json!({"worktree": true, "check": " "}), "must not be empty"),
        (json!({"worktree": true, "attempts": 2, "patch": true}), "cannot hold several"),
        (json!({"tool": "edit", "resume": true}), "in a new copy"),
        (json!({"tool": "off"}), "expected one of: guarded, edit, heir, tuned, look"),
        (json!({"providers": ["codex", "claude"]}), "which need a copy"),
        (json!({"worktree": true, "providers": ["codex", "checked"]}), "different checks"),
        (json!({"worktree": true, "providers": ["codex", "claude"], "attempts": 9}), "at most 16"),
        (json!({"worktree": true, "providers": ["codex", "acp"], "network": true}), "not acp"),
        (json!({"providers": ["claude"], "mode": "never"}), "no permission mode"),
        (json!({"providers": ["acp"], "mode": "read-only"}), "not acp"),
        (json!({"providers": ["acp"], "persona": "Be brief."}), "does not support"),
        (json!({"tool": "look", "worktree": true}), "a review writes nothing"),
        (json!({"review": true, "check": "make"}), "a review writes nothing"),
        (json!({"review": true, "shell": false}), "needs its shell"),
        (json!({"review": true, "providers": ["codex", "claude"]}), "one provider"),
        (json!({"failOn": true}), "only a review"),
        (json!({"detach": true, "record": false}), "needs a record"),
        (json!({"repairs": 1}), "repairs has no effect"),
        (json!({"review": true, "mode": "workspace-write"}), "has no effect"),
    ] {
        let told = plan(TOOLS, asking(asked.clone())).map(|plan| plan.warnings.concat());
        let (Ok(words) | Err(words)) = &told;
        assert!(words.contains(expected), "{asked}: {told:?}");
        assert_eq!(told.is_ok(), expected.contains("no effect"), "{asked}");
    }
}

fn any_row() -> impl Strategy<Value = String> {
    let additions = [
        "",
        "network = true",
        "addDirs = [FOLDER]",
        "codexConfig = ['sandbox_x=1']",
        "env.CODEX_HOME = '/other'",
    ];
    let mut rows = vec![ACP.to_owned(), format!("{ACP}\npermission = 'allow'")];
    rows.extend(["never", "ask", "read-only"].map(|mode| row(CODEX, mode, "")));
    rows.push(row(CODEX, "read-only", "network = true\nwebSearch = false"));
    for mode in ["workspace-write", "approve-for-me", BYPASS] {
        rows.extend(additions.map(|more| row(CODEX, mode, more)));
    }
    let claude = ["read-only", "workspace-write", "ask", BYPASS];
    rows.extend(claude.map(|mode| row(CLAUDE, mode, "shell = true\nmodel = 'own'")));
    select(rows)
}

fn any_order() -> impl Strategy<Value = Value> {
    let mode =
        select(vec!["read-only", "workspace-write", "ask", "never", "approve-for-me", BYPASS]);
    let options = vec![
        ("timeout", json!("7s")),
        ("tokenBudget", json!(7)),
        ("persona", json!("A pirate.")),
        ("model", json!("asked")),
        ("shell", json!(false)),
        ("check", json!("make")),
        ("attempts", json!(2)),
        ("network", json!(true)),
        ("worktree", json!(true)),
        ("apply", json!(true)),
        ("keep", json!(true)),
        ("review", json!(true)),
        ("detach", json!(true)),
    ];
    let options = proptest::sample::subsequence(options, 0..5);
    (proptest::option::weighted(0.8, mode), options).prop_map(|(mode, options)| {
        let all = options.into_iter().chain([("mode", json!(mode))]);
        Value::Object(all.map(|(key, value)| (key.to_owned(), value)).collect())
    })
}

/// What the settings of an agent really give it, apart from what its plan says.
fn real_rights(candidate: &Candidate) -> Rights {
    let Candidate { agent, setup } = candidate;
    let rights = agent.rights().unwrap();
    let tools_off = setup.options.tools_off();
    if setup.read_only {
        Rights { network: rights.network, tools_off, ..Rights::default() }
    } else {
        Rights { tools_off, ..rights }
    }
}

/// The most that a caller who names `mode` can have meant, written apart from the code under test.
fn meaning(mode: &str) -> (Writing, Approvals) {
    match mode {
        "read-only" | "never" => (Writing::Nowhere, Approvals::Nobody),
        "ask" => (Writing::Nowhere, Approvals::Operator),
        "workspace-write" => (Writing::Workspace, Approvals::Nobody),
        "approve-for-me" => (Writing::Workspace, Approvals::Automatic),
        _ => (Writing::Anywhere, Approvals::Automatic),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..crate::seeded() })]

    #[test]
    fn nobody_has_more_rights_than_was_asked_and_no_option_is_dropped(
        (first, second) in (any_row(), any_row()),
        (first_today, second_today) in (any_row(), any_row()),
        asked in any_order(),
    ) {
        let Ok(planned) = plan(&pair(&first, &second), asking(asked.clone())) else { return Ok(()) };
        let attempt = &planned.attempts[0];
        let count = planned.setup().options.attempts.map_or(1, NonZeroU8::get);
        prop_assert_eq!(planned.attempts.len(), usize::from(count));

        // Each option is in each candidate, but for the model, of which a fallback has its own.
        for (index, candidate) in attempt.candidates().enumerate() {
            let setup = json!(candidate.setup);
            for (key, value) in asked.as_object().unwrap() {
                let found = setup["options"].get(key).or(setup.get(key));
                match (key.as_str(), index) {
                    ("model", 1) => prop_assert_ne!(found, Some(value)),
                    ("review", _) => prop_assert!(candidate.setup.read_only),
                    ("network", 0) => prop_assert!(candidate.rights().network),
                    ("mode", 0) => prop_assert_eq!(&json!(candidate.agent.overrides.named_mode()), value),
                    ("detach", _) => prop_assert_eq!(planned.recorded, Recorded::Necessarily),
                    ("mode" | "network", _) => {}
                    _ => prop_assert_eq!(found, Some(value), "{}", key),
                }
            }
        }

        if let (Some(mode), Some(second)) = (asked["mode"].as_str(), attempt.second()) {
            let (granted, first) = (real_rights(second), real_rights(&attempt.first));
            let (writing, approvals) = meaning(mode);
            prop_assert!(granted.writing <= writing && granted.approvals <= approvals);
            let adds = (granted.unread.is_some() && granted.unread != first.unread)
                || (granted.network && !first.network)
                || !granted.folders.is_subset(&first.folders);
            prop_assert!(!adds || mode == BYPASS, "{:?} after {:?}", granted, first);
        }

        for answered in attempt.candidates().filter(|it| it.agent.overrides.named_mode().is_some()) {
            let Ok(reply) = plan(&pair(&first_today, &second_today), reply_to(answered)) else { continue };
            let (reply, before) = (&reply.attempts[0].first, real_rights(answered));
            // Another kind under the same name refuses the id of the conversation.
            if reply.agent.kind_name == answered.agent.kind_name {
                prop_assert!(real_rights(reply).is_within(&before), "{:?}", reply.setup);
            }
        }

        let records = Records::new(Store::at("store").unwrap(), Retention::default());
        let handed: Handover = serde_json::from_value(json!(Handover::of_plan(&planned, &records).unwrap())).unwrap();
        let (owned, _) = handed.plan.unwrap().open(handed.task, workspace()).unwrap();
        let facts = |plan: &Plan| -> Vec<_> {
            let candidates = plan.attempts.iter().flat_map(Attempt::candidates);
            candidates.map(|it| (json!(it.setup), it.agent.kind.keys(), real_rights(it))).collect()
        };
        prop_assert_eq!(facts(&owned), facts(&planned));
    }
}
