//! Converting a value's parts to the types that a schema wants. Nothing is filled in and nothing is dropped.

use serde_json::{Number, Value, json};

use super::merge::{Keywords, flatten, item, list, property, types};

/// How many unions a value is followed through. Each may try every branch, and a recursive one has no end.
const MAX_UNIONS: usize = 6;

pub(super) fn coerce(root: &Value, schema: &Value, value: &mut Value, unions: usize) {
    let flat = flatten(root, schema);
    let mut allowed = flat.get("const").into_iter().chain(list(&flat, "enum"));
    if !allowed.clone().any(|choice| choice == value)
        && let Some(spelling) = spelling(value)
        && let Some(choice) = allowed.find(|choice| self::spelling(choice).as_ref() == Some(&spelling))
    {
        *value = choice.clone();
        return;
    }
    let branches = list(&flat, "anyOf").iter().chain(list(&flat, "oneOf"));
    if unions < MAX_UNIONS && !branches.clone().any(|branch| fits(root, branch, value, unions)) {
        let converted = branches.into_iter().find_map(|branch| {
            let mut converted = value.clone();
            coerce(root, branch, &mut converted, unions + 1);
            fits(root, branch, &converted, unions).then_some(converted)
        });
        *value = converted.unwrap_or_else(|| value.take());
    }
    match value {
        Value::Array(items) => {
            for (index, value) in items.iter_mut().enumerate() {
                coerce(root, item(&flat, index).unwrap_or(&Value::Null), value, unions);
            }
        }
        Value::Object(members) => {
            for (name, value) in members {
                coerce(root, property(&flat, name).unwrap_or(&Value::Null), value, unions);
            }
        }
        _ if has_type(&flat, value) => {}
        _ => *value = types(&flat).into_iter().find_map(|kind| convert(value, kind)).unwrap_or_else(|| value.take()),
    }
}

/// Whether `value` has the shape of one branch of a union: its types, constants and required properties.
fn fits(root: &Value, schema: &Value, value: &Value, unions: usize) -> bool {
    let flat = flatten(root, schema);
    let part_fits = |schema: Option<&Value>, part| schema.is_none_or(|schema| fits(root, schema, part, unions));
    let mut branches = list(&flat, "anyOf").iter().chain(list(&flat, "oneOf")).peekable();
    schema != false
        && has_type(&flat, value)
        && flat.get("const").is_none_or(|constant| constant == value)
        && (!flat.contains_key("enum") || list(&flat, "enum").contains(value))
        && (branches.peek().is_none() || unions >= MAX_UNIONS || branches.any(|it| fits(root, it, value, unions + 1)))
        && match value {
            Value::Array(items) => items.iter().enumerate().all(|(index, it)| part_fits(item(&flat, index), it)),
            Value::Object(members) => {
                list(&flat, "required").iter().filter_map(Value::as_str).all(|name| members.contains_key(name))
                    && members.iter().all(|(name, it)| part_fits(property(&flat, name), it))
            }
            _ => true,
        }
}

fn has_type(flat: &Keywords, value: &Value) -> bool {
    !flat.contains_key("type")
        || types(flat).into_iter().any(|kind| match value {
            Value::Null => kind == "null",
            Value::Bool(_) => kind == "boolean",
            Value::Number(it) => kind == "number" || kind == "integer" && it.as_f64().is_some_and(|n| n.fract() == 0.0),
            Value::String(_) => kind == "string",
            Value::Array(_) => kind == "array",
            Value::Object(_) => kind == "object",
        })
}

fn spelling(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Object(_) => None,
        _ => Some(value.to_string()),
    }
}

fn convert(value: &Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("number", _) => number(value).map(Value::Number),
        ("integer", _) => {
            let number = number(value)?;
            let whole = number.as_f64().filter(|it| number.is_f64() && it.abs() < 9e15);
            Some(whole.map_or(Value::Number(number), |it| json!(it.trunc() as i64)))
        }
        ("string", Value::Number(_) | Value::Bool(_)) => Some(value.to_string().into()),
        ("boolean", _) => match spelling(value)?.to_ascii_lowercase().as_str() {
            "true" | "1" => Some(true.into()),
            "false" | "0" => Some(false.into()),
            _ => None,
        },
        ("null", Value::String(text)) if text.is_empty() || text == "null" => Some(Value::Null),
        _ => None,
    }
}

fn number(value: &Value) -> Option<Number> {
    match value {
        Value::Number(number) => Some(number.clone()),
        Value::Bool(flag) => Some(u8::from(*flag).into()),
        Value::String(text) => {
            let text = text.trim();
            text.parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(text.parse().ok()?))
        }
        _ => None,
    }
}
