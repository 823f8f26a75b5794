//! Rewriting a schema so that providers accept it as a tool's parameters.
//!
//! Between them they refuse references, unions at the root, arrays without `items`, a root without `properties`, the
//! forms of older drafts and keywords that they do not know. Answers are still checked against the original.

use serde_json::{Value, json};

use super::merge::{Keywords, flatten, list, types};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Common,
    /// Only the keywords that Gemini documents.
    Gemini,
}

const NOTES: &[&str] = &["$schema", "$id", "$anchor", "$comment", "examples", "default", "deprecated"];
const EVERYWHERE: &[&str] = &["title", "description", "minimum", "maximum", "minItems", "maxItems"];
const COMMON: &[&str] = &["minLength", "maxLength", "multipleOf", "uniqueItems", "minProperties", "maxProperties"];
/// References are written out in full, so a recursive schema is followed only so far.
const MAX_REFERENCE_DEPTH: usize = 5;
const MAX_REFERENCES: usize = 200;

/// The parameters, and whether they leave out a rule of `root`.
pub(crate) fn parameters(root: &Value, dialect: Dialect) -> (Value, bool) {
    let mut rewriter = Rewriter { root, dialect, references: 0, lossy: false };
    let mut flat = flatten(root, root);
    flat.insert("type".into(), "object".into());
    flat.entry("properties").or_insert(json!({}));
    for keyword in ["anyOf", "oneOf", "enum", "const"] {
        let Some(removed) = flat.shift_remove(keyword) else { continue };
        rewriter.lossy = true;
        // The model must still be able to send the properties of every branch.
        for branch in removed.as_array().into_iter().flatten().filter(|_| keyword.ends_with("Of")) {
            let Some(Value::Object(properties)) = flatten(root, branch).remove("properties") else { continue };
            for (name, schema) in properties {
                let known = &mut flat["properties"][name];
                *known = if known.is_null() { schema } else { json!({ "anyOf": [known.take(), schema] }) };
            }
        }
    }
    (rewriter.keywords(&flat, 0), rewriter.lossy)
}

struct Rewriter<'a> {
    root: &'a Value,
    dialect: Dialect,
    references: usize,
    lossy: bool,
}

impl Rewriter<'_> {
    fn schema(&mut self, schema: &Value, mut depth: usize) -> Value {
        let flat = flatten(self.root, schema);
        if schema.get("$ref").or(schema.get("allOf")).is_some() {
            self.references += 1;
            depth += 1;
            if depth > MAX_REFERENCE_DEPTH || self.references > MAX_REFERENCES {
                self.lossy = true;
                return if types(&flat) == ["object"] { json!({ "type": "object" }) } else { json!({}) };
            }
        }
        self.keywords(&flat, depth)
    }

    fn keywords(&mut self, flat: &Keywords, depth: usize) -> Value {
        let common = self.dialect == Dialect::Common;
        let mut out = Keywords::new();
        for (keyword, value) in flat {
            let (keyword, kept) = match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let allowed = properties.iter().filter(|(_, schema)| *schema != false);
                    ("properties", allowed.map(|(name, it)| (name.clone(), self.schema(it, depth))).collect())
                }
                // Without the patterns beside it, it would forbid the properties that they allow.
                ("additionalProperties", _) if flat.contains_key("patternProperties") => continue,
                ("anyOf" | "oneOf", Value::Array(branches)) => {
                    ("anyOf", branches.iter().map(|branch| self.schema(branch, depth)).collect())
                }
                (keyword @ ("items" | "additionalProperties"), Value::Object(_))
                    if !flat.contains_key("prefixItems") =>
                {
                    (keyword, self.schema(value, depth))
                }
                ("const", Value::String(_)) => ("enum", json!([value])),
                ("enum", Value::Array(choices)) if common || choices.iter().all(is_word) => ("enum", value.clone()),
                (keyword @ ("type" | "required"), _) | (keyword @ "additionalProperties", Value::Bool(_)) => {
                    (keyword, value.clone())
                }
                (keyword @ ("exclusiveMinimum" | "exclusiveMaximum"), Value::Number(_)) | (keyword @ "const", _)
                    if common =>
                {
                    (keyword, value.clone())
                }
                // llama.cpp turns the schema into a grammar, and refuses the patterns that it cannot convert.
                ("pattern", Value::String(pattern)) if common && is_plain(pattern) => ("pattern", value.clone()),
                (keyword, _) if EVERYWHERE.contains(&keyword) || common && COMMON.contains(&keyword) => {
                    (keyword, value.clone())
                }
                (keyword, _) => {
                    self.lossy |= !NOTES.contains(&keyword);
                    continue;
                }
            };
            out.insert(keyword.to_owned(), kept);
        }
        complete(&mut out, flat);
        out.into()
    }
}

/// Spells out what JSON Schema leaves implied.
fn complete(out: &mut Keywords, flat: &Keywords) {
    let mut kinds = types(flat);
    if kinds.is_empty() && out.contains_key("enum") && list(out, "enum").iter().all(Value::is_string) {
        kinds.push("string");
    }
    if let [kind] = kinds[..] {
        out.insert("type".into(), kind.into());
    }
    if kinds.contains(&"array") {
        out.entry("items").or_insert(json!({}));
    }
    // An empty `properties` would make llama.cpp allow only `{}`, so it is left out wherever it may be.
    if kinds.contains(&"object") && flat.contains_key("required") {
        let properties = out.entry("properties").or_insert(json!({}));
        for name in list(flat, "required").iter().filter_map(Value::as_str) {
            if properties.get(name).is_none() {
                properties[name] = json!({});
            }
        }
    }
}

fn is_word(choice: &Value) -> bool {
    choice.as_str().is_some_and(|text| !text.is_empty())
}

fn is_plain(pattern: &str) -> bool {
    pattern.starts_with('^') && pattern.ends_with('$') && !pattern.contains('\\') && !pattern.contains("(?")
}
