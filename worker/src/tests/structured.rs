//! Calls with a schema.

use convoke_fake_model::{Api, Reply, json};
use convoke_proto::ErrorCode;

use super::rig::*;

fn answer(n: impl Into<serde_json::Value>) -> Reply {
    Reply::call("structured_output", json!({ "n": n.into() }))
}

#[test]
fn a_bad_answer_is_repaired_and_the_first_valid_one_ends_the_session() {
    for api in Api::ALL {
        let mut rig = Rig::with(api, "");
        let valid = answer(2).and_call("structured_output", json!({ "n": 3 }));
        rig.model.script(move |request| request.steps(&[Reply::text(""), answer(0), valid.clone()]));
        assert_eq!(rig.ask("p", wanting_n).value(), json!({ "n": 2 }), "{api:?}");
        assert_eq!(rig.model.requests().len(), 3);
        assert!(rig.model.wait_for(3).results[0].contains("/n: 0 is less than the minimum"));
    }
}

#[test]
fn after_two_repairs_an_answer_is_recovered_or_the_call_fails() {
    let mut rig = Rig::new();
    rig.model.script(|request| match request.tag.as_str() {
        "prose" if request.turn == 0 => Reply::text(r#"See [1]. The answer: {"n": "3", "note": "}"}"#),
        "typed" => answer("4"),
        "empty" => Reply::call("structured_output", json!({})),
        "cut" => Reply::text(r#"{"n": 1} is an example. The answer: {"n"#).truncated(),
        _ => Reply::text("I cannot."),
    });
    assert_eq!(rig.ask("<<prose>>", wanting_n).value(), json!({ "n": 3, "note": "}" }));
    assert_eq!(rig.ask("<<typed>>", wanting_n).value(), json!({ "n": 4 }));
    rig.ask("<<empty>>", wanting_n).failure(ErrorCode::SchemaNoncompliance, "\"n\" is a required property");
    rig.ask("<<never>>", wanting_n).failure(ErrorCode::SchemaNoncompliance, "I cannot.");
    rig.ask("<<cut>>", wanting_n).failure(ErrorCode::SchemaNoncompliance, "output limit");
    assert!(rig.model.tags().values().all(|requests| *requests == 3), "{:?}", rig.model.tags());
}

#[test]
fn the_other_calls_of_the_answering_turn_still_run() {
    let mut rig = Rig::new();
    rig.model.script(|_| answer(1).and_call("write", json!({ "path": "x", "content": "kept" })));
    assert_eq!((rig.ask("p", wanting_n).value(), rig.read("x")), (json!({ "n": 1 }), "kept".into()));
}

#[test]
fn a_rule_that_the_provider_cannot_take_is_stated_and_still_checked() {
    let mut rig = Rig::with(Api::Gemini, "");
    rig.model.script(|request| answer(request.turn));
    let schema = r##"{"type":"object","properties":{"n":{"$ref":"#/$defs/n"}},"$defs":{"n":{"exclusiveMinimum":0}}}"##;
    assert_eq!(rig.ask("p", |spec| spec.schema_json = schema.into()).value(), json!({ "n": 1 }));
    let request = rig.model.wait_for(1);
    assert!(request.prompt.contains(schema) && !request.body["tools"].to_string().contains("$ref"));
}
