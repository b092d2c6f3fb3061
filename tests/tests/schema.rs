//! The `schema` tier: the Codex provider against the schema that the pinned Codex printed.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::{Map, Value, json};
use subagent_codex::{PermissionMode, Runtime};
use subagent_core::{Decision, OutputSchema, Request, ToolKind};
use subagent_tests::promptly;
use subagent_tests::scripted::frames::{self, With};
use subagent_tests::scripted::{Rig, Script};

static BUNDLE: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../schemas/codex_app_server_protocol.schemas.json"))
        .unwrap()
});
static CLIENT_REQUEST: LazyLock<Validator> = LazyLock::new(|| validator("ClientRequest"));

fn validator(definition: &str) -> Validator {
    let reference = format!("#/definitions/{definition}");
    jsonschema::draft7::new(&json!({ "$ref": reference, "definitions": BUNDLE["definitions"] }))
        .unwrap()
}

#[track_caller]
fn assert_valid(validator: &Validator, value: &Value) {
    if let Err(error) = validator.validate(value) {
        panic!("{value} breaks the schema of Codex {}: {error}", Runtime::VERSION);
    }
}

fn resolve(schema: &Value) -> &Value {
    schema["$ref"].as_str().map_or(schema, |to| BUNDLE.pointer(&to[1..]).unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The methods of `ClientRequest` or `ServerRequest`, each with the schema of its params.
fn methods(requests: &str) -> impl Iterator<Item = (&'static str, &'static Value)> {
    list(&BUNDLE["definitions"][requests]["oneOf"]).iter().map(|request| {
        let members = &request["properties"];
        (members["method"]["enum"][0].as_str().unwrap(), &members["params"])
    })
}

fn params_of(requests: &str, method: &str) -> &'static Value {
    methods(requests).find(|(name, _)| *name == method).unwrap().1
}

/// Checks all requests and notifications that the server got. The schema allows members that it
/// does not name, but Codex would ignore them, so they fail here.
fn assert_calls_are_valid(rig: &Rig) {
    static NOTIFICATION: LazyLock<Validator> = LazyLock::new(|| validator("ClientNotification"));
    for frame in rig.received() {
        match (frame["method"].as_str(), frame.get("id")) {
            (Some(method), Some(_)) => {
                assert_valid(&CLIENT_REQUEST, &frame);
                let known = &resolve(params_of("ClientRequest", method))["properties"];
                for (name, _) in frame["params"].as_object().into_iter().flatten() {
                    assert!(known.get(name).is_some(), "{method} has no parameter {name}");
                    assert_ne!(name, "cwd", "{method} would make Codex trust the project");
                }
            }
            (Some(_), None) => assert_valid(&NOTIFICATION, &frame),
            (None, _) => {}
        }
    }
}

fn with_every_option(request: Request) -> Request {
    request
        .with_persona("Be brief")
        .with_model("a-model")
        .with_effort("high")
        .with_output_schema(OutputSchema::new(json!({ "type": "object" })).unwrap())
        .without_tool(ToolKind::Shell)
        .without_tool(ToolKind::WebSearch)
        .without_tool(ToolKind::Subagents)
}

#[test]
fn the_validator_can_fail() {
    let start = |policy| json!({ "id": 1, "method": "thread/start", "params": { "approvalPolicy": policy } });
    assert!(CLIENT_REQUEST.is_valid(&start("never")));
    assert!(!CLIENT_REQUEST.is_valid(&start("sometimes")));
}

#[tokio::test]
async fn plain_kept_and_resumed_runs_send_valid_frames_in_every_mode() {
    let nothing = json!({});
    for &mode in PermissionMode::ALL {
        let granted =
            if mode == PermissionMode::WorkspaceWrite { "workspaceWrite" } else { "readOnly" };
        let plain = frames::thread_result().with("/sandbox/type", granted);
        let stored = plain.clone().with("/thread/ephemeral", false);
        let run = async |calls: &[(&str, &Value)], shape: &dyn Fn(Request) -> Request| {
            let mut script = Script::initialized();
            let mut expected = vec!["initialize", "initialized"];
            for &(method, reply) in calls {
                script = script.serve(method, reply.clone());
                expected.push(method);
            }
            expected.push("turn/start");
            let rig = Rig::new(script.take_turn().finish("{}"));
            let rig = rig.with(|codex| codex.permission_mode(mode));
            let result = rig.run_request(shape(rig.request())).await;
            assert!(result.is_completed(), "{mode}: {result}");
            assert_eq!(rig.methods(), expected);
            assert_calls_are_valid(&rig);
            result
        };
        run(&[("thread/start", &plain)], &|request| request).await;
        let requirements = ("configRequirements/read", &nothing);
        let calls = [requirements, ("thread/start", &stored)];
        let kept = run(&calls, &|request| with_every_option(request).keep()).await;
        let id = kept.conversation().unwrap();
        let calls = [requirements, ("thread/resume", &stored), ("thread/inject_items", &nothing)];
        run(&calls, &|request| with_every_option(request).resume(id.clone())).await;
    }
}

#[tokio::test]
async fn steering_interrupting_and_following_up_send_valid_frames() {
    let script = Script::in_turn()
        .serve("turn/steer", json!({ "turnId": frames::TURN }))
        .serve("turn/interrupt", json!({}))
        .send(frames::turn_ended("interrupted"))
        .take_turn();
    let rig = Rig::new(script.finish("done"));
    let run = rig.start(rig.request().with_follow_ups()).await;
    promptly(async {
        run.steer("Also this").await.unwrap();
        run.interrupt().await.unwrap();
        run.result().await;
        run.follow_up("Now that").await.unwrap();
    })
    .await;
    assert_eq!(rig.finish(&run).await.text(), "done");
    assert_eq!(rig.methods()[3..], ["turn/start", "turn/steer", "turn/interrupt", "turn/start"]);
    assert_calls_are_valid(&rig);
}

#[tokio::test]
async fn every_server_request_gets_one_valid_reply() {
    let (requests, error) = (validator("ServerRequest"), validator("JSONRPCError"));
    let response = validator("JSONRPCResponse");
    let file_change = frames::file_change("inProgress").with("/method", "item/started");
    let file_change = file_change.with("/params/startedAtMs", 0);
    for (method, params) in methods("ServerRequest") {
        let request = frames::request(0, method);
        let result = frames::ANSWERABLE.contains(&method).then(|| {
            assert_valid(&requests, &request);
            let params = params["$ref"].as_str().unwrap().trim_start_matches("#/definitions/");
            validator(&params.replace("Params", "Response"))
        });
        for decision in [None, Some(Decision::Allow), Some(Decision::Deny), Some(Decision::EndTurn)]
        {
            let script = Script::in_turn().ignore_sigterm().send(file_change.clone());
            let mut rig = Rig::new(script.ask(request.clone()).finish("done"));
            let mut task = rig.request();
            if let Some(decision) = decision {
                rig = rig.with(|codex| codex.permission_mode(PermissionMode::Ask));
                task = task.with_approvals(move |_| async move { decision });
            }
            let completed = rig.run_request(task).await.is_completed();
            assert_eq!(completed, result.is_some(), "{method}");

            let [reply] = &rig.replies()[..] else { panic!("{method}: {:?}", rig.replies()) };
            match &result {
                Some(result) => {
                    assert_valid(&response, reply);
                    assert_valid(result, &reply["result"]);
                }
                None => assert_valid(&error, reply),
            }
            assert_calls_are_valid(&rig);
        }
    }
}

#[test]
fn what_the_scripted_server_sends_is_valid_too() {
    let notification = validator("ServerNotification");
    for frame in [
        frames::turn_started(),
        frames::delta("x"),
        frames::answer("x"),
        frames::command("declined"),
        frames::file_change("declined"),
        frames::error("other", true),
        frames::turn_failed("other", "x"),
        frames::turn_ended("completed"),
    ] {
        assert_valid(&notification, &frame);
    }
    let thread = frames::thread_result().with("/cwd", "/scripted");
    assert_valid(&validator("InitializeResponse"), &frames::initialize_result());
    assert_valid(&validator("v2/ThreadStartResponse"), &thread);
    assert_valid(&validator("v2/TurnStartResponse"), &frames::turn_result());
}

/// The branches of a union, if `schema` is one.
fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|union| list(&schema[union]))
}

/// A smallest value of `schema`.
fn example(schema: &Value) -> Value {
    let schema = resolve(schema);
    if let Some(value) = list(&schema["enum"]).first() {
        return value.clone();
    }
    if let Some(branch) = branches(schema).next() {
        return example(branch);
    }
    match list(&schema["type"]).first().unwrap_or(&schema["type"]).as_str() {
        Some("object") => {
            let names = list(&schema["required"]).iter().filter_map(Value::as_str);
            let members = names.map(|name| (name.to_owned(), example(&schema["properties"][name])));
            Map::from_iter(members).into()
        }
        Some("array") => json!([]),
        Some("boolean") => json!(false),
        Some("integer" | "number") => json!(0),
        Some("string") => json!(""),
        _ => Value::Null,
    }
}

/// Each variant's name, with a value of it. A catch-all branch names none.
fn error_variants() -> Vec<(&'static str, Value)> {
    let variants = branches(&BUNDLE["definitions"]["v2"]["CodexErrorInfo"]).flat_map(|branch| {
        let strings = list(&branch["enum"]).iter().map(|name| (name, name.clone()));
        strings.chain(list(&branch["required"]).iter().map(|name| (name, example(branch))))
    });
    variants.map(|(name, value)| (name.as_str().unwrap(), value)).collect()
}

#[tokio::test]
async fn every_error_variant_comes_out_as_its_own_category() {
    let (variants, valid) = (error_variants(), validator("v2/CodexErrorInfo"));
    let names: BTreeSet<_> = variants.iter().map(|(name, _)| *name).collect();
    assert!(names.len() >= 16, "the schema has changed its shape; only found {names:?}");
    for (name, info) in variants {
        assert_valid(&valid, &info);
        let result = Rig::new(Script::in_turn().fail(info)).run().await;
        assert_eq!(
            result.diagnostic().unwrap().category(),
            name,
            "Codex {} has the error `{name}`. Add it to `CodexErrorInfo` by running `cargo xtask \
             codegen`; if it is there, make `from_turn_error` in subagent-codex give its tag",
            Runtime::VERSION,
        );
    }
}
