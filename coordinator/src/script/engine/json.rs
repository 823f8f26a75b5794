//! Writes values as `JSON.stringify` does, but refuses those whose content it would silently lose.

use std::cell::RefCell;
use std::rc::Rc;

use convoke_proto::{ErrorCode, Failure};
use rquickjs::function::This;
use rquickjs::{Ctx, Exception, Function, Value, qjs};

use super::errors::Fault;
use super::values;

/// Leaves room below the 128 levels that JSON readers commonly allow.
const MAX_DEPTH: usize = 100;

/// The JSON of `value`, or `None` for undefined. `what` names it in the error, whose code is `code`.
pub(super) fn write<'js>(
    ctx: &Ctx<'js>,
    value: Value<'js>,
    what: &str,
    max_bytes: usize,
    code: ErrorCode,
) -> Result<Option<String>, Fault> {
    let refuse = |problem: String| Fault::Refused(Failure::new(code, problem));
    let walk = Rc::new(RefCell::new(Walk::default()));
    let replacer = {
        let walk = walk.clone();
        move |ctx: Ctx<'js>, holder: This<Value<'js>>, key: Value<'js>, value: Value<'js>| {
            if walk.borrow_mut().admits(&holder.0, key, &value) {
                Ok(value)
            } else {
                Err(Exception::throw_type(&ctx, "not JSON"))
            }
        }
    };
    let written = ctx.json_stringify_replacer(value, Function::new(ctx.clone(), replacer)?);
    let walk = walk.take();
    if let Some(problem) = walk.problem {
        ctx.catch();
        return Err(refuse(format!("{what}{} {problem}", walk.path())));
    }
    let Some(json) = written? else { return Ok(None) };
    let json = values::text(json)?;
    if json.len() > max_bytes {
        let limit = max_bytes >> 10;
        let limit = if limit < 1024 { format!("{limit} KiB") } else { format!("{} MiB", limit >> 10) };
        return Err(refuse(format!("{what} takes {} bytes as JSON, and the limit is {limit}.", json.len())));
    }
    Ok(Some(replace_lone_surrogates(json)))
}

#[derive(Default)]
struct Walk<'js> {
    /// The keys and values from the root down to the value in hand.
    trail: Vec<(Value<'js>, Value<'js>)>,
    problem: Option<&'static str>,
}

impl<'js> Walk<'js> {
    fn admits(&mut self, holder: &Value<'js>, key: Value<'js>, value: &Value<'js>) -> bool {
        if !value.is_object() && !value.is_big_int() && !value.is_symbol() {
            return true;
        }
        let depth = self.trail.iter().rposition(|(_, outer)| outer == holder).map_or(0, |index| index + 1);
        self.trail.truncate(depth);
        // SAFETY: both read only the class of a live value.
        let is_collection = unsafe { qjs::JS_IsMap(value.as_raw()) || qjs::JS_IsSet(value.as_raw()) };
        self.problem = if value.is_promise() {
            Some("is a promise, which is not JSON. Is an await missing?")
        } else if value.is_big_int() {
            Some("is a BigInt, which is not JSON. Convert it with Number() or String().")
        } else if is_collection {
            Some("is a Map or a Set, which JSON would leave empty. Convert it with [...it] or Object.fromEntries(it).")
        } else if value.is_function() && (depth == 0 || holder.is_array()) {
            Some("is a function, which is not JSON. Call it, or give a list of functions to parallel().")
        } else if value.is_symbol() && depth == 0 {
            Some("is a symbol, which is not JSON.")
        } else if self.trail.iter().any(|(_, outer)| outer == value) {
            Some("refers back to an object that holds it, and JSON cannot be circular.")
        } else if depth >= MAX_DEPTH {
            Some("is nested more than 100 levels deep.")
        } else {
            None
        };
        self.trail.push((key, value.clone()));
        self.problem.is_none()
    }

    /// Such as `.findings[2]`.
    fn path(&self) -> String {
        let steps = self.trail.windows(2).map(|pair| {
            let key = values::coerce(&pair[1].0).unwrap_or_default();
            if pair[0].1.is_array() { format!("[{key}]") } else { format!(".{key}") }
        });
        values::shorten(steps.collect(), 200)
    }
}

/// `JSON.stringify` escapes a surrogate only when it is alone, and always in lower case.
fn replace_lone_surrogates(json: String) -> String {
    if !json.contains("\\ud") {
        return json;
    }
    let mut replaced = String::with_capacity(json.len());
    let mut rest = json.as_str();
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (length, text) = if escape.starts_with("\\ud") { (6, "\u{fffd}") } else { (2, &escape[..2]) };
        replaced.extend([before, text]);
        rest = &escape[length..];
    }
    replaced + rest
}
