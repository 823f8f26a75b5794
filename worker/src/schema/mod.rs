//! A call's JSON Schema: checking answers against it, rescuing near misses, and making values up for dry runs.

mod coerce;
mod last_resort;
mod merge;
mod offer;
mod pattern;
mod recover;
mod sample;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use convoke_proto::{ErrorCode, Failure};
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

pub(crate) use self::{
    last_resort::{REPAIRS, arguments},
    offer::{Dialect, parameters},
};
use crate::{sync::locked, text::clip};

/// The tool through which a model gives a structured answer.
pub(crate) const OUTPUT_TOOL: &str = "structured_output";

const CACHED_SCHEMAS: usize = 256;
const ERRORS_SHOWN: usize = 10;
/// Under recursive unions a value's faults multiply with its depth, and listing them can take gigabytes.
const DEEPEST_EXPLAINED: usize = 8;

/// Compiled schemas. A run has few, each used by many calls.
#[derive(Default)]
pub(crate) struct Schemas(Mutex<HashMap<String, Arc<Schema>>>);

impl Schemas {
    /// `None` for a text call, whose schema is empty.
    pub(crate) fn compile(&self, json: &str) -> Result<Option<Arc<Schema>>, Failure> {
        if json.is_empty() {
            return Ok(None);
        }
        let cache = || locked(&self.0);
        if let Some(schema) = cache().get(json) {
            return Ok(Some(schema.clone()));
        }
        let schema = Arc::new(Schema::new(json).map_err(|why| {
            Failure::new(ErrorCode::InvalidArgument, format!("the schema is not valid JSON Schema: {why}"))
        })?);
        let mut cache = cache();
        if cache.len() >= CACHED_SCHEMAS {
            cache.clear();
        }
        cache.insert(json.to_owned(), schema.clone());
        Ok(Some(schema))
    }
}

pub(crate) struct Schema {
    root: Value,
    validator: Validator,
    may_have_recursive_unions: bool,
    sample: OnceLock<Result<String, String>>,
}

impl Schema {
    fn new(json: &str) -> Result<Self, String> {
        let root = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let has_any = |keywords: &[&str]| keywords.iter().any(|keyword| json.contains(keyword));
        let may_have_recursive_unions =
            has_any(&["$ref", "$dynamicRef", "$recursiveRef"]) && has_any(&["anyOf", "oneOf"]);
        Ok(Self { validator: validator(&root)?, may_have_recursive_unions, root, sample: OnceLock::new() })
    }

    /// Says what is wrong with `value`, one fault to a line.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if !value.is_object() {
            return Err("the answer must be a JSON object".into());
        }
        if self.validator.is_valid(value) {
            return Ok(());
        }
        if self.may_have_recursive_unions && depth(value) > DEEPEST_EXPLAINED {
            return Err("the answer does not fit the schema, and is nested too deeply to say where".into());
        }
        let errors: Vec<_> = self.validator.iter_errors(value).take(ERRORS_SHOWN).map(|it| describe(&it)).collect();
        Err(errors.join("\n"))
    }

    /// `value` as it is or with its types converted, if either fits.
    pub(crate) fn rescue(&self, mut value: Value) -> Option<Value> {
        if !self.validator.is_valid(&value) {
            coerce::coerce(&self.root, &self.root, &mut value, 0);
        }
        (value.is_object() && self.validator.is_valid(&value)).then_some(value)
    }

    /// The best answer that `text` holds: a fenced object before a bare one, and a later before an earlier.
    pub(crate) fn recover(&self, text: &str) -> Option<Value> {
        let (fenced, bare): (Vec<_>, Vec<_>) = recover::objects(text).partition(|found| found.fenced);
        bare.into_iter().chain(fenced).rev().find_map(|found| self.rescue(found.value))
    }

    /// The schema as a provider will accept it for a tool's parameters, and whether that leaves a rule out.
    pub(crate) fn offer(&self, dialect: Dialect) -> (Value, bool) {
        offer::parameters(&self.root, dialect)
    }

    /// A value that fits, as JSON, or what is wrong with the best attempt at one.
    pub(crate) fn sample(&self) -> Result<&str, &str> {
        let made = self.sample.get_or_init(|| {
            let mut unfit = Vec::new();
            for value in sample::candidates(&self.root) {
                if value.is_object() && self.validator.is_valid(&value) {
                    return Ok(value.to_string());
                }
                unfit.push(value);
            }
            let smallest = unfit.iter().min_by_key(|value| value.to_string().len());
            let fault = smallest.and_then(|value| self.check(value).err());
            Err(fault.unwrap_or_else(|| "it is contradictory, endless or very large".into()))
        });
        made.as_deref().map_err(String::as_str)
    }
}

fn validator(schema: &Value) -> Result<Validator, String> {
    let options = || jsonschema::options().offline();
    // Only look-around and back-references need the engine that backtracks.
    (options().with_pattern_options(PatternOptions::regex()).build(schema))
        .or_else(|_| options().with_pattern_options(PatternOptions::fancy_regex()).build(schema))
        .map_err(|error| describe(&error))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let message = error.to_string();
    match error.instance_path().as_str() {
        "" => clip(&message, 400).into_owned(),
        path => format!("{}: {}", clip(path, 200), clip(&message, 400)),
    }
}
