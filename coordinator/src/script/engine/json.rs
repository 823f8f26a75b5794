//! Writes values as `JSON.stringify` does, but refuses those whose content it would silently lose.
//!
//! QuickJS's own writer cannot say where the fault is or stop at a size, and is slow on long strings.

use std::io::Write;

use convoke_proto::{ErrorCode, Failure};
use rquickjs::atom::PredefinedAtom;
use rquickjs::function::This;
use rquickjs::{Atom, Exception, Object, Value, qjs};

use super::errors::Fault;
use super::meter::Meter;
use super::values::{self, MAX_LINE_BYTES};

/// Leaves room below the 128 levels that JSON readers commonly allow.
const MAX_DEPTH: usize = 100;
/// QuickJS's class for object literals and instances of a script's classes.
const ORDINARY_CLASS: qjs::JSClassID = 1;
const VALUES_PER_CLOCK_CHECK: usize = 1 << 10;

/// The JSON of `value`, or `None` for undefined. `what` names it in the error, whose code is `code`.
pub(super) fn write(
    meter: &Meter,
    value: Value,
    what: &str,
    max_bytes: usize,
    code: ErrorCode,
) -> Result<Option<String>, Fault> {
    let mut writer = Writer::new(meter, max_bytes);
    let message = match writer.value(Key::Root, value) {
        Ok(is_written) => return Ok(is_written.then(|| writer.into_text())),
        Err(Stop::Threw(error)) => return Err(error.into()),
        Err(Stop::TooLong) if max_bytes < 1 << 20 => format!("{what} is more than {} KiB of JSON.", max_bytes >> 10),
        Err(Stop::TooLong) => format!("{what} is more than {} MiB of JSON.", max_bytes >> 20),
        Err(Stop::NotJson(problem)) => format!("{what}{} {problem}", writer.path()),
    };
    Err(Fault::Refused(Failure::new(code, message)))
}

/// As much of a value's JSON as fills a log line, if it has any. Never throws.
pub(super) fn preview(meter: &Meter, value: &Value) -> Option<String> {
    let mut writer = Writer::new(meter, MAX_LINE_BYTES);
    let written = writer.value(Key::Root, value.clone());
    value.ctx().catch();
    matches!(written, Ok(true) | Err(Stop::TooLong)).then(|| writer.into_text())
}

enum Stop {
    Threw(rquickjs::Error),
    TooLong,
    NotJson(&'static str),
}

impl From<rquickjs::Error> for Stop {
    fn from(error: rquickjs::Error) -> Self {
        Self::Threw(error)
    }
}

enum Key {
    Root,
    Index(u32),
    Name(String),
}

struct Writer<'m, 'js> {
    meter: &'m Meter,
    max_bytes: usize,
    json: Vec<u8>,
    values_seen: usize,
    /// From the root down to the value in hand. After a stop it leads to the cause.
    trail: Vec<(Key, Value<'js>)>,
}

impl<'m, 'js> Writer<'m, 'js> {
    fn new(meter: &'m Meter, max_bytes: usize) -> Self {
        Self { meter, max_bytes, json: Vec::new(), values_seen: 0, trail: Vec::new() }
    }

    /// Whether the value has any JSON.
    fn value(&mut self, key: Key, value: Value<'js>) -> Result<bool, Stop> {
        self.values_seen += 1;
        if self.values_seen.is_multiple_of(VALUES_PER_CLOCK_CHECK) {
            self.meter.check_clock();
        }
        if self.meter.is_breached() {
            return Err(Exception::throw_internal(value.ctx(), "interrupted").into());
        }
        let value = apply_to_json(&key, value)?;
        let problem = self.problem(&key, &value);
        self.trail.push((key, value.clone()));
        problem.map_or(Ok(()), |problem| Err(Stop::NotJson(problem)))?;
        let before = self.json.len();
        self.body(value)?;
        self.trail.pop();
        if self.json.len() > self.max_bytes { Err(Stop::TooLong) } else { Ok(self.json.len() > before) }
    }

    fn problem(&self, key: &Key, value: &Value<'js>) -> Option<&'static str> {
        // SAFETY: both read only the class of a live value.
        let is_collection = || unsafe { qjs::JS_IsMap(value.as_raw()) || qjs::JS_IsSet(value.as_raw()) };
        if value.is_big_int() {
            Some("is a BigInt, which is not JSON. Convert it with Number() or String().")
        } else if value.is_symbol() && matches!(key, Key::Root) {
            Some("is a symbol, which is not JSON.")
        } else if !value.is_object() {
            None
        } else if value.is_promise() {
            Some("is a promise, which is not JSON. Is an await missing?")
        } else if is_collection() {
            Some("is a Map or a Set, which JSON would leave empty. Convert it with [...it] or Object.fromEntries(it).")
        } else if value.is_function() && !matches!(key, Key::Name(_)) {
            Some("is a function, which is not JSON. Call it, or give a list of functions to parallel().")
        } else if self.trail.iter().any(|(_, outer)| outer == value) {
            Some("refers back to an object that holds it, and JSON cannot be circular.")
        } else {
            (self.trail.len() >= MAX_DEPTH).then_some("is nested more than 100 levels deep.")
        }
    }

    fn body(&mut self, value: Value<'js>) -> Result<(), Stop> {
        if let Some(string) = value.as_string() {
            self.string(&values::text(string.clone())?);
        } else if let Some(int) = value.as_int() {
            write!(self.json, "{int}").expect("writing to memory cannot fail");
        } else if value.is_null() || value.as_float().is_some_and(|float| !float.is_finite()) {
            self.json.extend(b"null");
        } else if value.is_float() || value.is_bool() {
            self.json.extend(values::coerce(&value)?.as_bytes());
        } else if let Some(object) = value.as_object().filter(|_| !value.is_function()) {
            // SAFETY: it reads only the class of a live value.
            if unsafe { qjs::JS_GetClassID(value.as_raw()) } == ORDINARY_CLASS {
                self.object(object)?;
            } else if value.is_array() {
                self.array(object)?;
            } else if let Some(json) = value.ctx().json_stringify(&value)? {
                // Boxed primitives, proxies and the like each have rules of their own, which QuickJS knows.
                self.body(value.ctx().json_parse(values::text(json)?)?)?;
            }
        }
        Ok(())
    }

    fn array(&mut self, array: &Object<'js>) -> Result<(), Stop> {
        self.json.push(b'[');
        for index in 0..array.get::<_, f64>("length")? as u32 {
            self.json.extend((index > 0).then_some(b','));
            if !self.value(Key::Index(index), array.get(index)?)? {
                self.json.extend(b"null");
            }
        }
        self.json.push(b']');
        Ok(())
    }

    fn object(&mut self, object: &Object<'js>) -> Result<(), Stop> {
        self.json.push(b'{');
        let start = self.json.len();
        for key in object.keys::<Atom>() {
            let (key, before) = (key?, self.json.len());
            let name = values::text(key.to_js_string()?)?;
            self.json.extend((before > start).then_some(b','));
            self.string(&name);
            self.json.push(b':');
            if !self.value(Key::Name(name), object.get(key)?)? {
                self.json.truncate(before);
            }
        }
        self.json.push(b'}');
        Ok(())
    }

    fn string(&mut self, text: &str) {
        serde_json::to_writer(&mut self.json, text).expect("writing to memory cannot fail");
    }

    fn into_text(self) -> String {
        String::from_utf8(self.json).expect("only whole strings are written")
    }

    /// Such as `.findings[2]`.
    fn path(&self) -> String {
        let steps = self.trail.iter().map(|(key, _)| match key {
            Key::Root => String::new(),
            Key::Index(index) => format!("[{index}]"),
            Key::Name(name) => format!(".{name}"),
        });
        values::shorten(steps.collect(), 200)
    }
}

fn apply_to_json<'js>(key: &Key, value: Value<'js>) -> rquickjs::Result<Value<'js>> {
    let method = value.as_object().map(|object| object.get::<_, Value>(PredefinedAtom::ToJSON)).transpose()?;
    let Some(to_json) = method.and_then(Value::into_function) else { return Ok(value) };
    let key = match key {
        Key::Root => String::new(),
        Key::Index(index) => index.to_string(),
        Key::Name(name) => name.clone(),
    };
    to_json.call((This(value), key))
}
