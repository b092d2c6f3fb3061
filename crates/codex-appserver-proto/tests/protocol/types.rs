use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json, to_value};

use codex_appserver_proto::types::*;

/// Decodes `json`, and checks that nothing is lost or added on the way back.
#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned>(json: Value) -> T {
    let decoded = serde_json::from_str(&json.to_string()).unwrap();
    assert_eq!(to_value(&decoded).unwrap(), json);
    decoded
}

#[test]
fn a_string_enum_keeps_an_unknown_value() {
    assert_eq!(round_trip::<MessagePhase>(json!("final_answer")), MessagePhase::FinalAnswer);
    let unknown: MessagePhase = round_trip(json!("musing"));
    assert_eq!((unknown.tag(), unknown), (None, MessagePhase::Unrecognized("musing".into())));
    assert!(from_value::<MessagePhase>(json!(1)).is_err());
}

#[test]
fn a_tagged_union_keeps_an_unknown_variant_whole() {
    let known: ThreadItem = round_trip(json!({"type": "agentMessage", "id": "i", "text": "hi"}));
    assert_eq!(known.tag(), Some("agentMessage"));
    assert_eq!(
        known,
        ThreadItem::AgentMessage(AgentMessageThreadItem::new("i".into(), "hi".into()))
    );

    let unknown = json!({"type": "hologram", "id": "i", "depth": [3]});
    assert_eq!(round_trip::<ThreadItem>(unknown.clone()), ThreadItem::Unrecognized(unknown));
}

#[test]
fn a_malformed_known_variant_is_an_error() {
    for tag in ThreadItem::TAGS {
        assert!(from_value::<ThreadItem>(json!({"type": tag, "id": 7})).is_err(), "{tag}");
    }
    for untagged in [json!({"id": "i"}), json!({"type": 1}), json!("agentMessage"), json!([])] {
        assert!(from_value::<ThreadItem>(untagged.clone()).is_err(), "{untagged}");
    }
    for malformed in [
        json!({"httpConnectionFailed": {"httpStatusCode": "429"}}),
        json!("httpConnectionFailed"),
        json!({"unauthorized": {}}),
        json!(7),
    ] {
        assert!(from_value::<CodexErrorInfo>(malformed.clone()).is_err(), "{malformed}");
    }
}

#[test]
fn a_mixed_union_has_strings_and_objects() {
    assert_eq!(round_trip::<CodexErrorInfo>(json!("other")), CodexErrorInfo::Other);
    let failed = round_trip(json!({"httpConnectionFailed": {"httpStatusCode": 429}}));
    assert!(
        matches!(failed, CodexErrorInfo::HttpConnectionFailed(e) if e.http_status_code == Some(429))
    );

    for unknown in [json!("solarFlare"), json!({"solarFlare": {"class": "X"}})] {
        assert_eq!(
            round_trip::<CodexErrorInfo>(unknown.clone()),
            CodexErrorInfo::Unrecognized(unknown)
        );
    }
}

#[test]
fn a_union_of_json_kinds_dispatches_on_the_kind() {
    assert_eq!(round_trip::<ThreadListCwdFilter>(json!("/a")).tag(), Some("string"));
    assert_eq!(round_trip::<ThreadListCwdFilter>(json!(["/a"])).tag(), Some("array"));
    assert_eq!(round_trip::<ThreadListCwdFilter>(json!({"glob": "*"})).tag(), None);
    assert!(from_value::<ThreadListCwdFilter>(json!([1])).is_err());
}

#[test]
fn unknown_fields_are_tolerated_where_the_schema_forbids_them() {
    let profile: RequestPermissionProfile = from_value(json!({"telepathy": true})).unwrap();
    assert_eq!(profile, RequestPermissionProfile::default());
    let error: CodexErrorInfo =
        from_value(json!({"a": 1, "httpConnectionFailed": {"b": 2}})).unwrap();
    assert_eq!(error.tag(), Some("httpConnectionFailed"));
}

#[test]
fn config_keeps_keys_that_the_schema_leaves_open() {
    let config: Config = round_trip(json!({"model": "m", "mcp_servers": {"docs": {}}}));
    assert_eq!(Value::from(config.extra), json!({"mcp_servers": {"docs": {}}}));
}

#[test]
fn an_elicitation_keeps_its_shared_fields_and_every_kind_of_form_field() {
    let request: McpServerElicitationRequestParams = round_trip(json!({
        "mode": "form", "serverName": "s", "threadId": "t", "message": "?",
        "requestedSchema": {"type": "object", "properties": {
            "flag": {"type": "boolean", "default": true},
            "name": {"type": "string", "minLength": 1},
            "size": {"type": "number", "minimum": 0.5},
            "one": {"type": "string", "enum": ["a"], "enumNames": ["A"]},
            "many": {"type": "array", "items": {"anyOf": [{"const": "a", "title": "A"}]}},
        }},
    }));
    assert_eq!(request.tag(), Some("form"));
}

#[test]
fn constructors_send_only_what_is_required() {
    assert_eq!(to_value(ThreadStartParams::default()).unwrap(), json!({}));
    let turn =
        TurnStartParams::new(vec![UserInput::Text(TextUserInput::new("go".into()))], "t".into());
    assert_eq!(
        to_value(turn).unwrap(),
        json!({"input": [{"type": "text", "text": "go"}], "threadId": "t"})
    );
}
