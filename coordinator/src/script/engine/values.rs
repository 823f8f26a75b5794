//! Text out of JavaScript values.

use rquickjs::{Coerced, Type, Value};

use super::errors::{Fault, misuse};
use super::json;
use super::meter::Meter;

pub(super) const MAX_NAME_BYTES: usize = 1 << 10;
/// A longer log line or error message is cut.
pub(super) const MAX_LINE_BYTES: usize = 64 << 10;
const PREVIEW_BYTES: usize = 80;

pub(super) fn is_absent(value: &Value) -> bool {
    value.is_undefined() || value.is_null()
}

/// A string's text, with one U+FFFD for each lone surrogate.
pub(super) fn text(string: rquickjs::String) -> rquickjs::Result<String> {
    let encoded = string.to_cstring()?;
    let mut rest = encoded.as_bytes();
    let mut text = String::with_capacity(rest.len());
    loop {
        match str::from_utf8(rest) {
            Ok(valid) => return Ok(text + valid),
            // QuickJS writes WTF-8, where all that is not UTF-8 is a surrogate in three bytes.
            Err(error) => {
                let (valid, surrogate) = rest.split_at(error.valid_up_to());
                text.push_str(&String::from_utf8_lossy(valid));
                text.push(char::REPLACEMENT_CHARACTER);
                rest = surrogate.get(3..).unwrap_or_default();
            }
        }
    }
}

/// `String(value)`.
pub(super) fn coerce(value: &Value) -> rquickjs::Result<String> {
    text(value.get::<Coerced<rquickjs::String>>()?.0)
}

/// A trimmed name, such as a model's. A blank one is absent.
pub(super) fn name(value: &Value, what: &str) -> Result<Option<String>, Fault> {
    let name = text(value.as_string().ok_or_else(|| wrong(what, "a string", value))?.clone())?;
    match name.trim() {
        "" => Ok(None),
        name if name.len() > MAX_NAME_BYTES => Err(wrong(what, &format!("at most {MAX_NAME_BYTES} bytes"), value)),
        name => Ok(Some(name.to_owned())),
    }
}

pub(super) fn shorten(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes - '…'.len_utf8())])
}

/// A value as a log shows it: plain data as JSON, and anything else as `String` would. Never throws.
pub(super) fn show(meter: &Meter, value: &Value) -> String {
    let json = if value.is_object() && !value.is_error() { json::preview(meter, value) } else { None };
    let shown = json.or_else(|| coerce(value).map_err(|_| value.ctx().catch()).ok());
    shorten(shown.unwrap_or_else(|| describe(value)), MAX_LINE_BYTES)
}

/// The error for an argument that is not what it must be.
pub(super) fn wrong(what: &str, expected: &str, value: &Value) -> Fault {
    let hint = if value.is_promise() { " Is an await missing?" } else { "" };
    misuse(format!("{what} must be {expected}, not {}.{hint}", describe(value)))
}

/// Names a value without running any of the script's code.
fn describe(value: &Value) -> String {
    let primitive = || coerce(value).map_or_else(|_| value.type_name().into(), |text| shorten(text, PREVIEW_BYTES));
    match value.type_of() {
        Type::String => format!("{:?}", primitive()),
        Type::Undefined | Type::Null | Type::Bool | Type::Int | Type::Float => primitive(),
        Type::BigInt => "a BigInt".into(),
        Type::Symbol => "a symbol".into(),
        Type::Array => "an array".into(),
        Type::Function | Type::Constructor => "a function".into(),
        Type::Promise => "a promise".into(),
        _ => "an object".into(),
    }
}
