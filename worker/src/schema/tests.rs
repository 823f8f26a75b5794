use serde_json::json;

use super::*;

fn schema(root: &Value) -> Schema {
    Schema::new(&root.to_string()).unwrap()
}

/// An object whose one required property `v` has this schema.
fn holding(inner: Value) -> Schema {
    let node = json!({ "type": "object", "required": ["next", "kids"], "properties": {
        "next": { "anyOf": [{ "$ref": "#/$defs/node" }, { "type": "null" }] },
        "kids": { "type": "array", "items": { "$ref": "#/$defs/node" } },
    }});
    let older = inner["items"].is_array() || inner["exclusiveMinimum"].is_boolean();
    let mut root =
        json!({ "type": "object", "required": ["v"], "properties": { "v": inner }, "$defs": { "node": node } });
    if older {
        root["$schema"] = "http://json-schema.org/draft-04/schema#".into();
    }
    schema(&root)
}

fn awkward_schemas() -> Vec<Value> {
    vec![
        json!({}),
        json!({ "enum": [3, "b"] }),
        json!({ "const": { "a": 1 } }),
        json!({ "type": "integer", "exclusiveMinimum": 10, "multipleOf": 7 }),
        json!({ "type": "integer", "maximum": -4 }),
        json!({ "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.01 }),
        json!({ "type": "number", "minimum": 0.3, "maximum": 0.3 }),
        json!({ "type": "number", "minimum": 1, "exclusiveMinimum": true }),
        json!({ "type": "string", "minLength": 40 }),
        json!({ "type": "string", "maxLength": 2 }),
        json!({ "type": "string", "pattern": r"^CVE-\d{4}-\d{4,}$", "minLength": 16 }),
        json!({ "type": "string", "pattern": "^(?=.*a)[a-z]+$", "examples": ["bar"] }),
        json!({ "type": ["null", "string"], "format": "date-time" }),
        json!({ "type": "array" }),
        json!({ "type": "array", "maxItems": 0 }),
        json!({ "type": "array", "minItems": 3, "uniqueItems": true, "items": { "enum": ["a", "b", "c"] } }),
        json!({ "type": "array", "minItems": 5, "uniqueItems": true, "items": { "type": "integer", "minimum": 0, "maximum": 4 } }),
        json!({ "type": "array", "minItems": 30, "uniqueItems": true, "items": { "pattern": "^[a-z]{2}$" } }),
        json!({ "type": "array", "items": [{ "type": "string" }, { "type": "integer" }] }),
        json!({ "type": "array", "prefixItems": [{ "const": 1 }], "items": false }),
        json!({ "type": "array", "contains": { "const": "x" } }),
        json!({ "type": "object", "minProperties": 2, "additionalProperties": { "type": "boolean" } }),
        json!({ "type": "object", "required": ["undeclared"] }),
        json!({ "oneOf": [{ "type": "number" }, { "type": "integer" }, { "type": "boolean" }] }),
        json!({ "allOf": [{ "type": "integer", "minimum": 3 }, { "minimum": 8 }] }),
        json!({ "type": "integer", "not": { "const": 1 } }),
        json!({ "$ref": "#/$defs/node" }),
    ]
}

#[test]
fn a_sample_fits_awkward_schemas() {
    for inner in awkward_schemas() {
        let schema = holding(inner.clone());
        assert!(schema.sample().is_ok(), "{inner}: {:?}", schema.sample());
    }
}

#[test]
fn a_sample_gives_later_stages_something_to_do() {
    let finding = json!({ "type": "object", "properties": { "file": { "type": ["null", "string"] }, "real": { "type": "boolean" } } });
    let schema = holding(json!({ "type": "array", "items": finding }));
    assert_eq!(schema.sample(), Ok(r#"{"v":[{"file":"sample file 1","real":true}]}"#));
}

#[test]
fn an_impossible_schema_has_no_sample() {
    for inner in [
        json!({ "type": "integer", "minimum": 2, "maximum": 1 }),
        json!({ "type": "array", "minItems": 1_000_000_000 }),
        json!({ "type": "string", "minLength": 1_000_000_000 }),
        json!({ "type": "array", "minItems": 40_000, "items": { "minLength": 1_000_000 } }),
        json!({ "$ref": "#" }),
        json!(false),
    ] {
        assert!(holding(inner.clone()).sample().is_err(), "{inner}");
    }
}

#[test]
fn a_schema_that_is_only_a_cycle_does_no_harm() {
    for root in [
        json!({ "$ref": "#" }),
        json!({ "allOf": [{ "$ref": "#" }] }),
        json!({ "anyOf": [{ "$ref": "#" }, { "$ref": "#" }] }),
    ] {
        let schema = schema(&root);
        assert_eq!(schema.offer(Dialect::Common).0["type"], "object");
        assert_eq!(schema.rescue(json!({})).is_some(), schema.check(&json!({})).is_ok());
        assert!(schema.sample().is_ok_and(|json| json == "{}") || root.get("anyOf").is_some());
    }
}

#[test]
fn a_bad_or_remote_schema_is_refused() {
    for root in [r#"{"type":"thing"}"#, r#"{"properties":{"a":{"$ref":"other.json"}}}"#] {
        assert_eq!(Schemas::default().compile(root).err().unwrap().code(), ErrorCode::InvalidArgument);
    }
}

#[test]
fn a_pattern_is_checked_without_backtracking() {
    let errors = holding(json!({ "pattern": "^(a+)+$" })).check(&json!({ "v": "a".repeat(5000) + "!" })).unwrap_err();
    assert!(errors.starts_with("/v: ") && errors.contains("does not match") && errors.len() < 500, "{errors}");
}

#[test]
fn near_misses_are_converted() {
    let tagged =
        |tag, kind| json!({ "type": "object", "properties": { "tag": { "const": tag }, "n": { "type": kind } } });
    for (inner, given, expected) in [
        (json!({ "type": "number" }), json!(" 1.5e1 "), Some(json!(15.0))),
        (json!({ "type": "number" }), json!("NaN"), None),
        (json!({ "type": "integer" }), json!("-3.9"), Some(json!(-3))),
        (json!({ "type": "integer" }), json!(true), Some(json!(1))),
        (json!({ "type": "string" }), json!(7), Some(json!("7"))),
        (json!({ "type": "boolean" }), json!("TRUE"), Some(json!(true))),
        (json!({ "type": ["integer", "null"] }), json!(""), Some(json!(null))),
        (json!({ "enum": [1, 2] }), json!("2"), Some(json!(2))),
        (json!({ "items": { "type": "integer" } }), json!(["1", 2]), Some(json!([1, 2]))),
        (
            json!({ "anyOf": [tagged("a", "string"), tagged("b", "integer")] }),
            json!({ "tag": "b", "n": "4" }),
            Some(json!({ "tag": "b", "n": 4 })),
        ),
        (json!({ "type": "array" }), json!("x"), None),
    ] {
        assert_eq!(holding(inner).rescue(json!({ "v": given })), expected.map(|it| json!({ "v": it })), "{given}");
    }
}

#[test]
fn an_answer_is_found_in_prose() {
    let schema = holding(json!({ "type": "integer" }));
    for (text, expected) in [
        (r#"See [1] and {x}. So: {"v": "3", "note": "}"}"#, Some(3)),
        ("```json\n{\"v\": \"no\"}\n```\n```\r\n{\"v\": 1}\r\n```\nunlike {\"v\": 2}", Some(1)),
        (r#"First {"v": 1}, but on reflection {"v": 2}."#, Some(2)),
        (r#"A stray {" and then {"v": 4}"#, Some(4)),
        (r#"{{"v": 5}}"#, Some(5)),
        (r#"{"name": "structured_output", "arguments": {"v": 6}}"#, Some(6)),
        (r#"{"v": "no", "inner": {"v": 1}}"#, None),
        (r#"{"all": [{"v": 1}"#, None),
    ] {
        assert_eq!(schema.recover(text).and_then(|it| it["v"].as_i64()), expected, "{text}");
    }
}

#[test]
fn recovery_takes_linear_time() {
    let schema = holding(json!({ "type": "integer" }));
    for junk in ["{", "{\"a\":", "{\"", "{\"a\":[}"] {
        assert_eq!(schema.recover(&(junk.repeat(50_000) + "\n!\n{\"v\": 1}")), Some(json!({ "v": 1 })), "{junk}");
    }
}

#[test]
fn a_plain_schema_is_offered_as_it_is() {
    let root = json!({ "type": "object", "additionalProperties": false, "required": ["n"],
        "properties": { "n": { "type": "integer", "minimum": 1, "description": "d" }, "pattern": { "type": "string" } } });
    for dialect in [Dialect::Common, Dialect::Gemini] {
        assert_eq!(schema(&root).offer(dialect), (root.clone(), false));
    }
}

#[test]
fn what_is_offered_is_plain_and_admits_every_answer() {
    for (inner, dialect) in
        awkward_schemas().into_iter().flat_map(|it| [(it.clone(), Dialect::Common), (it, Dialect::Gemini)])
    {
        let full = holding(inner);
        let (offered, _) = full.offer(dialect);
        let sample = serde_json::from_str(full.sample().unwrap()).unwrap();
        assert!(jsonschema::draft202012::new(&offered).unwrap().is_valid(&sample), "{offered}");
        let refused = if dialect == Dialect::Gemini {
            &["$ref", "Items\":[", "const", "exclusive", "pattern"][..]
        } else {
            &["$ref"]
        };
        assert!(refused.iter().all(|word| !offered.to_string().contains(word)), "{offered}");
    }
}

#[test]
fn a_union_at_the_root_is_offered_as_one_object() {
    let branch = |name: &str| json!({ "properties": { name: { "type": "array" } }, "required": [name] });
    let (offered, lossy) = schema(&json!({ "oneOf": [branch("a"), branch("b")] })).offer(Dialect::Common);
    let list = json!({ "type": "array", "items": {} });
    assert_eq!((offered, lossy), (json!({ "type": "object", "properties": { "a": list, "b": list } }), true));
}

#[test]
fn fuzz_an_answer_is_recovered_after_any_prose_and_nothing_unfit_ever_is() {
    let schema = holding(json!({ "type": "array", "items": { "type": "integer" } }));
    let samples = [
        "Here: {\"v\": [1, \"2\"]} and {not json} \"quoted {\" done",
        "```json\n{\"name\": \"structured_output\", \"arguments\": {\"v\": \"[3]\"}}\n```\nUse {a: {b}}.",
    ];
    convoke_test_fuzz::texts(3_000, &samples, &["{\"v\":", "```", "{\"a\":\""], |prose| {
        assert!(schema.recover(prose).is_none_or(|value| schema.check(&value).is_ok()));
        assert_eq!(schema.recover(&format!("{prose}\n```json\n{{\"v\": [7]}}\n```")), Some(json!({ "v": [7] })));
    });
}

#[test]
fn fuzz_any_schema_is_refused_or_can_be_offered_and_sampled() {
    let samples = [
        r##"{"type":"object","required":["a","b"],"properties":{"a":{"type":"array","minItems":2,"uniqueItems":true,"items":{"type":"integer","minimum":1,"maximum":9,"multipleOf":2}},"b":{"$ref":"#/$defs/b"}},"$defs":{"b":{"anyOf":[{"$ref":"#"},{"type":"null"}]}}}"##,
        r#"{"required":["a"],"allOf":[{"properties":{"a":{"type":"string","minLength":3,"pattern":"^[a-c]{2,4}(x|y)+$"}}},{"oneOf":[{"minProperties":1},{"enum":[1]}]}]}"#,
    ];
    let words = ["9", "99999999", "0.", r##""$ref":"#","##, r#""not":{},"#, r#""const":0,"#, r#""items":[],"#];
    let check = |text: &str| {
        let Ok(schema) = Schema::new(text) else { return };
        assert!([Dialect::Common, Dialect::Gemini].into_iter().all(|dialect| schema.offer(dialect).0.is_object()));
        assert!(schema.sample().ok().is_none_or(|json| schema.check(&serde_json::from_str(json).unwrap()).is_ok()));
        assert!(schema.rescue(json!({ "a": "[2, 4]", "b": "null" })).is_none_or(|it| schema.check(&it).is_ok()));
    };
    let fuzz = move || {
        check(&json!({ "pattern": format!("a{}", "+".repeat(200)) }).to_string());
        convoke_test_fuzz::texts(3_000, &samples, &words, check);
    };
    std::thread::Builder::new().stack_size(crate::STACK_BYTES).spawn(fuzz).unwrap().join().unwrap();
}

#[test]
fn a_deep_wrong_answer_to_recursive_unions_is_not_explained() {
    let branch = json!({ "type": "object", "properties": { "next": { "$ref": "#" } } });
    let schema = Schema::new(&json!({ "anyOf": [branch, branch] }).to_string()).unwrap();
    let nested = |levels, end| (0..levels).fold(end, |inner, _| json!({ "next": inner }));
    assert_eq!(schema.check(&nested(12, json!({}))), Ok(()));
    assert!(schema.check(&nested(12, json!(1))).unwrap_err().contains("too deeply"));
    assert!(schema.check(&nested(2, json!(1))).unwrap_err().contains("anyOf"));
}
