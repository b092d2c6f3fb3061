//! Output schemas: what is refused, what the model is sent, and what becomes of the answer.

use serde_json::{Map, Value, json};

use super::{Fake, request};
use crate::{OutputSchema, Provider};

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn sent(schema: &Value) -> Value {
    let request = request("Go.").with_output_schema(OutputSchema::new(schema.clone()).unwrap());
    assert_eq!(request.output_schema(), Some(schema));
    request.strict_output_schema().unwrap().clone()
}

/// The result's text, or the cause of its `invalid-output`.
async fn checked(schema: &Value, answer: &str) -> Result<String, String> {
    let request = request(answer).with_output_schema(OutputSchema::new(schema.clone()).unwrap());
    let result = Fake::echo().run(request).await.unwrap();
    let Some(failure) = result.diagnostic() else {
        assert!(result.value().is_some());
        return Ok(result.text().into_owned());
    };
    assert_eq!((failure.category(), &*result.text()), ("invalid-output", answer));
    Err(failure.operator_cause().unwrap().to_owned())
}

#[test]
fn an_error_in_a_schema_names_its_place() {
    for (property, keyword) in [
        (json!({"type": "wrong"}), "type"),
        (json!({"minLength": "3"}), "minLength"),
        (json!({"pattern": "(open"}), "pattern"),
        (json!({"$ref": "#/$defs/missing"}), "$ref"),
        (json!({"$ref": "file:///schema.json#/a"}), "$ref"),
    ] {
        let error = OutputSchema::new(object(json!({"x": property}), &[])).unwrap_err().to_string();
        assert!(error.contains(&format!("at #/properties/x/{keyword}: ")), "{error}");
    }
}

#[test]
fn patterns_share_one_budget() {
    let with_patterns = |pattern: fn(usize) -> String| {
        let property = |n: usize| (n.to_string(), json!({"pattern": pattern(n)}));
        OutputSchema::new(object((0..100).map(property).collect::<Map<_, _>>().into(), &[]))
    };
    with_patterns(|n| format!(r"^(?=.*\d)[a-z\d]{{1,{}}}$", n + 1)).unwrap();
    with_patterns(|_| r"^\p{L}{1,150}!$".to_owned()).unwrap();
    // The validator counts the characters of one repeated class, and compiles nothing.
    with_patterns(|n| format!(r"^\p{{L}}{{1,{}}}$", 100 + n)).unwrap();
    let large = with_patterns(|n| format!(r"^(?=a)\p{{L}}{{1,{}}}!$", 100 + n));
    let error = large.map(drop).unwrap_err().to_string();
    assert!(error.contains("at #/properties/") && error.contains("64 MiB"), "{error}");
}

#[tokio::test]
async fn a_wrong_answer_names_the_keyword_that_it_breaks() {
    let union = json!({"oneOf": [{"type": "string"}, {"anyOf": [{"type": "null"}]}]});
    let schema = object(json!({"a/b": union, "n": {"minimum": 3}}), &[]);
    for (answer, place) in [(r#"{"a/b":1}"#, "a~1b/oneOf"), (r#"{"n":1}"#, "n/minimum")] {
        let cause = checked(&schema, answer).await.unwrap_err();
        assert_eq!(cause, format!("the answer breaks the schema at /properties/{place}"));
    }
}

#[test]
fn a_schema_that_is_strict_or_has_no_strict_form_is_sent_as_it_is() {
    let mut strict =
        object(json!({"default": {"type": "string"}, "z": {"$ref": "#"}}), &["z", "default"]);
    strict["additionalProperties"] = false.into();
    strict["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    for schema in [
        strict,
        json!({"type": "object"}),
        json!({"type": "array", "items": object(json!({"a": {"type": "string"}}), &[])}),
        object(json!({"map": {"type": "object", "additionalProperties": {"type": "string"}}}), &[]),
        object(json!({"any": {}}), &[]),
        object(json!({"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}), &[]),
        object(json!({}), &["undeclared"]),
    ] {
        assert_eq!(sent(&schema).to_string(), schema.to_string());
    }
}

#[tokio::test]
async fn a_recursive_model_with_a_tagged_union_loses_only_the_nulls_that_were_forced() {
    let pet = |kind, age: Value| object(json!({"kind": {"const": kind}, "age": age}), &["kind"]);
    let pets =
        json!({"oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}], "discriminator": {}});
    let fields = json!({
        "id": {"type": "number"},
        "friend": {"allOf": [{"$ref": "#/$defs/Owner"}], "title": "Friend"},
        "pets": {"type": "array", "prefixItems": [pets, pets]},
    });
    let schema = json!({"$ref": "#/$defs/Owner", "$defs": {
        "Owner": object(fields, &["id"]),
        "Cat": pet("cat", json!({"type": "integer"})),
        "Dog": pet("dog", json!({"type": ["integer", "null"]})),
    }});
    let answer = r#"{"id": 123456789012345678901234567890, "pets": null, "friend": {"id": 1.10,
        "friend": null, "pets": [{"kind": "cat", "age": null}, {"kind": "dog", "age": null}]}}"#;

    let strict = sent(&schema);
    assert_eq!((&strict["type"], strict.get("$ref")), (&json!("object"), None));
    assert_eq!(sent(&strict), strict);
    for refused in ["oneOf", "allOf", "discriminator", "prefixItems"] {
        assert!(!strict.to_string().contains(refused), "{strict}");
    }
    assert_eq!(checked(&strict, answer).await.unwrap(), answer);

    let clean = checked(&schema, answer).await.unwrap();
    assert!(
        clean.contains(":123456789012345678901234567890") && clean.contains(":1.10"),
        "{clean}"
    );
    let clean: Value = clean.parse().unwrap();
    assert_eq!(clean.get("pets"), None);
    let pets = json!([{"kind": "cat"}, {"kind": "dog", "age": null}]);
    assert_eq!(clean["friend"], json!({"id": 1.1, "pets": pets}));
    assert!(checked(&schema, r#"{"id": null}"#).await.unwrap_err().ends_with("id/type"));
}

#[tokio::test]
async fn one_fenced_block_is_the_answer_and_plain_json_stays_as_it_is() {
    let schema = object(json!({"code": {"type": "string"}}), &["code"]);
    let json = r#"{ "code": "```sh\nls\n```" }"#;
    for form in ["```json\n#\n```", "```\r\n#\r\n```\n", "Here:\n````JSON\n#\n````\nDone.", "#"] {
        assert_eq!(checked(&schema, &form.replace('#', json)).await.unwrap(), json);
    }
    assert_eq!(checked(&schema, &format!(" {json}\n")).await.unwrap(), format!(" {json}\n"));
    for wrong in ["```json\n{}\n```", "```\n#\n```\n```\n#\n```", "```", "``````", "```\néé€```"]
    {
        checked(&schema, &wrong.replace('#', json)).await.unwrap_err();
    }
}

#[test]
fn a_run_can_be_cancelled_while_its_answer_is_checked() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        // The check waits behind this for the only blocking thread.
        let (_release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());
        let schema = OutputSchema::new(json!({"type": "object"})).unwrap();
        let run = Fake::echo().start(request("{}").with_output_schema(schema)).await.unwrap();
        // The fake answers without waiting, so these polls take the run as far as it can go.
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
        run.dispose().await.unwrap();
        let result = run.result().await;
        assert_eq!((result.stop_reason(), &*result.text()), (crate::StopReason::Aborted, "{}"));
    });
}
