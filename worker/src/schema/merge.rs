//! Reading a schema as one flat set of keywords.

use serde_json::{Map, Value};

pub(super) type Keywords = Map<String, Value>;

/// How many `$ref`s and `allOf`s one schema may draw on. It also ends a cycle.
const MAX_PARTS: usize = 256;

/// The schema that a local `$ref` names, by pointer or by anchor.
pub(super) fn target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    fn anchored<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
        if schema["$anchor"] == name {
            return Some(schema);
        }
        schema.as_object()?.values().find_map(|child| anchored(child, name))
    }
    let fragment = reference.strip_prefix('#')?;
    root.pointer(fragment).or_else(|| anchored(root, fragment))
}

/// The keywords of `schema` together with those of its `$ref` and `allOf`.
pub(super) fn flatten(root: &Value, schema: &Value) -> Keywords {
    let (mut flat, mut parts) = (Keywords::new(), vec![schema]);
    for next in 0..MAX_PARTS {
        let Some(&part) = parts.get(next) else { break };
        for (keyword, value) in part.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => parts.extend(target(root, reference)),
                ("allOf", Value::Array(all)) => parts.extend(all),
                ("$defs" | "definitions", _) => {}
                _ => add(&mut flat, keyword, value),
            }
        }
    }
    flat
}

/// Adds a keyword, so that both it and any that is already there hold.
pub(super) fn add(flat: &mut Keywords, keyword: &str, value: &Value) {
    let Some(known) = flat.get_mut(keyword) else {
        flat.insert(keyword.to_owned(), value.clone());
        return;
    };
    let both = |known: &mut Value, value: &Value| *known = serde_json::json!({ "allOf": [known.take(), value] });
    match (keyword, known, value) {
        ("properties", Value::Object(known), Value::Object(more)) => {
            for (name, schema) in more {
                known.entry(name).and_modify(|known| both(known, schema)).or_insert_with(|| schema.clone());
            }
        }
        ("required", Value::Array(known), Value::Array(more)) => {
            let new: Vec<_> = more.iter().filter(|name| !known.contains(name)).cloned().collect();
            known.extend(new);
        }
        ("enum" | "type", Value::Array(known), Value::Array(more)) => known.retain(|it| more.contains(it)),
        ("type", known, Value::String(kind)) if known.is_array() || kind == "integer" => *known = value.clone(),
        ("items", known, Value::Object(_)) => both(known, value),
        (_, known, Value::Number(bound)) => {
            let lower = keyword.starts_with("min") || keyword == "exclusiveMinimum";
            if (bound.as_f64() > known.as_f64()) == lower {
                *known = value.clone();
            }
        }
        _ => {}
    }
}

/// The types that the keywords allow, or else the one that they imply.
pub(super) fn types(flat: &Keywords) -> Vec<&str> {
    const IMPLIED: [(&str, &[&str]); 3] = [
        ("object", &["properties", "required", "additionalProperties"]),
        ("array", &["items", "prefixItems", "minItems"]),
        ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
    ];
    match flat.get("type") {
        Some(Value::String(kind)) => vec![kind],
        Some(Value::Array(kinds)) => kinds.iter().filter_map(Value::as_str).collect(),
        _ => (IMPLIED.iter().filter(|(_, signs)| signs.iter().any(|sign| flat.contains_key(*sign))))
            .map(|(kind, _)| *kind)
            .collect(),
    }
}

pub(super) fn list<'a>(flat: &'a Keywords, keyword: &str) -> &'a [Value] {
    flat.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The schema of an array's item, in the old form of a tuple or the new.
pub(super) fn item(flat: &Keywords, index: usize) -> Option<&Value> {
    match flat.get("items") {
        Some(Value::Array(tuple)) => tuple.get(index).or(flat.get("additionalItems")),
        rest => list(flat, "prefixItems").get(index).or(rest),
    }
}

pub(super) fn property<'a>(flat: &'a Keywords, name: &str) -> Option<&'a Value> {
    flat.get("properties").and_then(|known| known.get(name)).or(flat.get("additionalProperties"))
}
