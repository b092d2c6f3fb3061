use std::borrow::Cow;

use codex_appserver_proto::types::{
    FileChangeApprovalDecision, FileChangeRequestApprovalParams, FileChangeRequestApprovalResponse,
    LogoutAccountParams, TurnInterruptParams,
};
use codex_appserver_proto::{ClientNotification, DecodeError, Frame, RequestId, RpcError, encode};

fn parse(line: &str) -> Frame<'_> {
    Frame::parse(line.as_bytes()).unwrap()
}

fn text(line: serde_json::Result<Vec<u8>>) -> String {
    String::from_utf8(line.unwrap()).unwrap()
}

#[test]
fn a_request_keeps_the_kind_of_its_id() {
    for (json, expected) in
        [("0", RequestId::Integer(0)), (r#""0""#, RequestId::String("0".into()))]
    {
        let line = format!(r#"{{"id":{json},"method":"m","params":null}}"#);
        assert!(matches!(parse(&line), Frame::Request { id, params: None, .. } if id == expected));
    }
}

#[test]
fn a_notification_is_borrowed_and_left_undecoded() {
    let frame = parse(r#"{"method":"a/b","params":{ "x": 1 },"emittedAtMs":5,"jsonrpc":"2.0"}"#);
    let Frame::Notification { method: Cow::Borrowed("a/b"), params: Some(params) } = frame else {
        panic!("{frame:?}");
    };
    assert_eq!(params.get(), r#"{ "x": 1 }"#);
}

#[test]
fn escapes_line_endings_and_a_byte_order_mark_change_nothing() {
    let frame = parse("\u{feff} {\"method\":\"a\\/b\"}\r\n");
    assert!(matches!(frame, Frame::Notification { method, params: None } if method == "a/b"));
}

#[test]
fn a_null_result_is_a_response() {
    let frame = parse(r#"{"id":1,"result":null}"#);
    assert!(matches!(frame, Frame::Response { result, .. } if result.get() == "null"));
}

#[test]
fn an_error_wins_over_a_result_and_displays_only_its_code() {
    let frame = parse(r#"{"id":1,"result":null,"error":{"code":-1,"message":"secret"}}"#);
    let Frame::Error { error, .. } = frame else { panic!("{frame:?}") };
    assert_eq!(
        (error.to_string().as_str(), error.message.as_str()),
        ("JSON-RPC error -1", "secret")
    );
}

#[test]
fn other_lines_are_refused() {
    let lines: [&[u8]; 9] = [
        b"",
        b"Welcome",
        br#"[1,"m",null,null,null]"#,
        b"{}",
        br#"{"id":1}"#,
        br#"{"id":1.5,"result":{}}"#,
        br#"{"method":7}"#,
        br#"{"method":"m"} trailing"#,
        b"{\"method\":\"m\",\"params\":\"\xff\"}",
    ];
    for line in lines {
        assert!(
            matches!(Frame::parse(line), Err(DecodeError::Envelope(_))),
            "{}",
            line.escape_ascii()
        );
    }
}

#[test]
fn requests_and_notifications_are_one_line() {
    let id = RequestId::Integer(3);
    assert_eq!(
        text(encode::request(&id, &TurnInterruptParams::new("a\nb".into(), "c".into()))),
        r#"{"id":3,"method":"turn/interrupt","params":{"threadId":"a\nb","turnId":"c"}}"#
    );
    assert_eq!(
        text(encode::request(&id, &LogoutAccountParams::new())),
        r#"{"id":3,"method":"account/logout","params":null}"#
    );
    assert_eq!(
        text(encode::notification(&ClientNotification::Initialized)),
        r#"{"method":"initialized"}"#
    );
}

#[test]
fn replies_echo_the_id() {
    let id = RequestId::String("r".into());
    let reply = FileChangeRequestApprovalResponse::new(FileChangeApprovalDecision::Cancel);
    assert_eq!(
        text(encode::response::<FileChangeRequestApprovalParams>(&id, &reply)),
        r#"{"id":"r","result":{"decision":"cancel"}}"#
    );
    assert_eq!(
        text(encode::error(&id, &RpcError { code: -32601, message: "no".into(), data: None })),
        r#"{"id":"r","error":{"code":-32601,"message":"no"}}"#
    );
}
