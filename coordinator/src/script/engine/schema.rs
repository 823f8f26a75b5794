//! Checks the schema of a call before anything is spent on it.

use std::collections::HashSet;

use convoke_proto::{ErrorCode, Failure};
use jsonschema::Draft;
use rquickjs::Value;

use super::errors::Fault;
use super::host::Host;
use super::json;

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const WRAPPED: &str = r#"{ type: "object", properties: { items: { type: "array" } }, required: ["items"] }"#;

/// The hashes of the schemas that have passed.
pub(super) type Schemas = HashSet<blake3::Hash>;

pub(super) fn read(host: &Host, schema: Value) -> Result<String, Fault> {
    let code = ErrorCode::ScriptValidationError;
    let text = json::write(&host.meter, schema, "schema", MAX_SCHEMA_BYTES, code)?.unwrap_or_default();
    let hash = blake3::hash(text.as_bytes());
    if !host.schemas.borrow().contains(&hash) {
        check(&text).map_err(|problem| Fault::Refused(Failure::new(code, problem)))?;
        host.schemas.borrow_mut().insert(hash);
    }
    Ok(text)
}

fn check(text: &str) -> Result<(), String> {
    let schema: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if schema["type"] != "object" {
        return Err(format!(
            r#"A schema must have type: "object" at its root. Wrap any other value, as in {WRAPPED}."#
        ));
    }
    // Workers also take older forms, such as a list for `items`, from a schema that does not name its draft.
    let options = || jsonschema::options().offline();
    let built = options().build(&schema).or_else(|error| {
        let older = [Draft::Draft7, Draft::Draft4];
        older.into_iter().find_map(|draft| options().with_draft(draft).build(&schema).ok()).ok_or(error)
    });
    match built {
        Ok(_) => Ok(()),
        Err(error) if matches!(error.kind(), jsonschema::error::ValidationErrorKind::Referencing(_)) => {
            Err(format!(r##"A schema may refer only to its own parts, as in $ref: "#/$defs/item". {error}"##))
        }
        Err(error) => Err(format!("The schema is not valid JSON Schema at #{}: {error}", error.instance_path())),
    }
}
