//! Output schemas as users write them, and answers as models give them.

use std::fs;

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_tests::real::{Outcome, Rig};

async fn run(rig: &Rig, schema: &Value) -> Outcome {
    fs::write(rig.workspace().join("schema.json"), schema.to_string()).unwrap();
    Outcome::of(rig.command().args(["--output-schema=schema.json", "Go."])).await
}

#[tokio::test]
async fn a_schema_from_pydantic_is_sent_strict_and_the_answer_fits_the_original() {
    let schema = json!({
        "$defs": {"Level": {"enum": ["low", "high"], "title": "Level", "type": "string"}},
        "properties": {
            "level": {"$ref": "#/$defs/Level", "description": "How bad"},
            "count": {"default": 1, "title": "Count", "type": "integer"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
        },
        "required": ["level"],
        "title": "Finding",
        "type": "object",
    });
    let strict = json!({
        "$defs": schema["$defs"],
        "properties": {
            "level": {"anyOf": [{"$ref": "#/$defs/Level"}], "description": "How bad"},
            "count": {"anyOf": [{"title": "Count", "type": "integer"}, {"type": "null"}]},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["level", "count", "note"],
        "title": "Finding",
        "type": "object",
        "additionalProperties": false,
    });
    let answer = r#"{"level": "low", "count": null, "note": null}"#;
    let fenced = format!("```json\n{answer}\n```");
    let rig = Rig::start([answer, &fenced, answer].map(Reply::answer)).await;
    for _ in [answer, &fenced] {
        assert_eq!(run(&rig, &schema).await.success(), "{\"level\":\"low\",\"note\":null}\n");
    }
    assert_eq!(run(&rig, &strict).await.success(), format!("{answer}\n"));
    for request in rig.finish().await {
        assert_eq!(request.body()["text"]["format"]["schema"], strict);
    }
}

#[tokio::test]
async fn a_wrong_leaf_deep_in_a_recursive_union_is_invalid_output() {
    let branch = |name: &str| {
        let properties = json!({"next": {"$ref": "#/$defs/node"}, name: {"type": "string"}});
        json!({"type": "object", "properties": properties, "required": ["next"]})
    };
    let node =
        json!({"anyOf": [branch("a"), branch("b"), branch("c"), branch("d"), {"type": "null"}]});
    let mut schema = branch("top");
    schema["$defs"] = json!({"node": node});
    let answer = (0..100).fold(json!(7), |inner, _| json!({"next": inner}));
    let rig = Rig::start([Reply::answer(answer.to_string())]).await;
    let stderr = run(&rig, &schema).await.stderr;
    assert!(
        stderr.contains("invalid-output") && stderr.contains("at /$defs/node/anyOf"),
        "{stderr}"
    );
    rig.finish().await;
}
