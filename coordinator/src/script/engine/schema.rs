//! Checks the schema of a call before anything is spent on it.

use std::collections::HashMap;

use convoke_proto::{ErrorCode, Failure};
use rquickjs::Value;
use sha2::{Digest, Sha256, digest::Output};

use super::errors::Fault;
use super::host::Host;
use super::json;

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const WRAPPED: &str = r#"{ type: "object", properties: { items: { type: "array" } }, required: ["items"] }"#;

/// Scripts use older forms, such as a list for `items`, without naming their draft.
const OLDER_DRAFTS: [&str; 2] = ["http://json-schema.org/draft-07/schema#", "http://json-schema.org/draft-04/schema#"];

/// The hashes of the schemas that have passed, each with its new text if a draft had to be named.
pub(super) type Schemas = HashMap<Output<Sha256>, Option<String>>;

pub(super) fn read(host: &Host, schema: Value) -> Result<String, Fault> {
    let code = ErrorCode::ScriptValidationError;
    let text = json::write(&host.meter, schema, "schema", MAX_SCHEMA_BYTES, code)?.unwrap_or_default();
    let hash = Sha256::digest(&text);
    if !host.schemas.borrow().contains_key(&hash) {
        let with_draft = check(&text).map_err(|problem| Fault::Refused(Failure::new(code, problem)))?;
        host.schemas.borrow_mut().insert(hash, with_draft);
    }
    Ok(host.schemas.borrow()[&hash].clone().unwrap_or(text))
}

/// A schema that is valid only in an older draft comes back with that draft named, so that no runner has to guess.
fn check(text: &str) -> Result<Option<String>, String> {
    let mut schema: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if schema["type"] != "object" {
        return Err(format!(
            r#"A schema must have type: "object" at its root. Wrap any other value, as in {WRAPPED}."#
        ));
    }
    let build = |schema: &serde_json::Value| jsonschema::options().offline().build(schema);
    let Err(error) = build(&schema) else { return Ok(None) };
    for draft in OLDER_DRAFTS {
        schema["$schema"] = draft.into();
        if build(&schema).is_ok() {
            return Ok(Some(schema.to_string()));
        }
    }
    Err(match error.kind() {
        jsonschema::error::ValidationErrorKind::Referencing(_) => {
            format!(r##"A schema may refer only to its own parts, as in $ref: "#/$defs/item". {error}"##)
        }
        _ => format!("The schema is not valid JSON Schema at #{}: {error}", error.instance_path()),
    })
}
