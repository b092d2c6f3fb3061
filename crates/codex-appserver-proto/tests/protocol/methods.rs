use serde_json::value::to_raw_value;
use serde_json::{Value, json, to_value};

use codex_appserver_proto::types::{
    CommandExecutionApprovalDecision, FileChangeApprovalDecision, ThreadClosedNotification,
    TurnSteerParams,
};
use codex_appserver_proto::{
    ClientNotification, ClientRequest, DecodeError, Notification, ServerNotification,
    ServerRequest, decode_response,
};

fn notification(method: &str, params: &Value) -> Result<ServerNotification, DecodeError> {
    ServerNotification::decode(method, Some(&to_raw_value(params).unwrap()))
}

#[test]
fn known_and_unknown_methods_round_trip() {
    let params = json!({"threadId": "t"});
    for (method, known) in [(ThreadClosedNotification::METHOD, true), ("thread/teleported", false)]
    {
        let decoded = notification(method, &params).unwrap();
        assert_eq!(matches!(decoded, ServerNotification::Unrecognized { .. }), !known);
        assert_eq!(decoded.method(), method);
        assert_eq!(to_value(decoded).unwrap(), json!({"method": method, "params": params}));
    }
}

#[test]
fn malformed_params_are_an_error_that_does_not_display_them() {
    let error = notification("turn/completed", &json!({"threadId": "t", "turn": "secret"}));
    assert_eq!(error.unwrap_err().to_string(), "the params of `turn/completed` are malformed");
}

#[test]
fn no_listed_method_falls_into_the_catch_all() {
    assert!(ServerNotification::METHODS.contains(&"item/completed"));
    for method in ServerNotification::METHODS {
        assert!(notification(method, &json!(7)).is_err(), "{method}");
    }
}

#[test]
fn params_may_be_absent_where_nothing_is_required() {
    assert!(matches!(
        ClientRequest::decode("account/logout", None),
        Ok(ClientRequest::AccountLogout(_))
    ));
    assert!(matches!(
        ClientRequest::decode("thread/start", None),
        Ok(ClientRequest::ThreadStart(_))
    ));
    assert!(ClientRequest::decode("turn/start", None).is_err());
    assert_eq!(
        ClientNotification::decode("initialized", None).unwrap(),
        ClientNotification::Initialized
    );
}

#[test]
fn approval_requests_list_their_decisions() {
    let params = json!({
        "itemId": "i", "startedAtMs": 1, "threadId": "t", "turnId": "u",
        "availableDecisions": ["cancel"],
    });
    let params = to_raw_value(&params).unwrap();

    let command = ServerRequest::decode("item/commandExecution/requestApproval", Some(&params));
    let Ok(ServerRequest::ItemCommandExecutionRequestApproval(command)) = command else {
        panic!("{command:?}");
    };
    assert_eq!(command.available_decisions, Some(vec![CommandExecutionApprovalDecision::Cancel]));

    let file = ServerRequest::decode("item/fileChange/requestApproval", Some(&params));
    let Ok(ServerRequest::ItemFileChangeRequestApproval(file)) = file else { panic!("{file:?}") };
    assert_eq!(file.available_decisions, Some(vec![FileChangeApprovalDecision::Cancel]));
}

#[test]
fn a_response_is_decoded_by_its_request() {
    let result = to_raw_value(&json!({"turnId": "u"})).unwrap();
    assert_eq!(decode_response::<TurnSteerParams>(&result).unwrap().turn_id, "u");

    let check = |method| ClientRequest::check_response(method, &result);
    assert!(format!("{:?}", check("turn/steer").unwrap()).starts_with("TurnSteerResponse"));
    assert!(matches!(check("turn/start"), Err(DecodeError::Response { method: "turn/start", .. })));
    assert!(matches!(check("turn/teleport"), Err(DecodeError::UnknownMethod)));
}
