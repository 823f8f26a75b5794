//! Reading one workflow: a script, or the JSON in which omp saves one.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use convoke_proto::{ErrorCode, Failure, Location, Script};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    api::SECRET_PREFIX,
    catalog::{places::has_extension, text},
    script,
};

/// A script grows when it is written as a JSON string.
const MAX_JSON_BYTES: usize = 8 * script::MAX_SCRIPT_BYTES;

#[derive(Deserialize)]
#[serde(expecting = "an object with a `script`")]
struct OmpFile {
    name: Option<String>,
    description: Option<String>,
    script: String,
    parameters: Option<Map<String, Value>>,
}

pub(super) struct Contents {
    pub(super) script: Script,
    /// What omp's file says in place of the script's `meta`.
    pub(super) name: Option<String>,
    pub(super) description: Option<String>,
}

/// Reads a script, or standard input for `-`.
pub fn read_script(path: &Path) -> Result<Script, Failure> {
    read(path).map(|contents| contents.script)
}

pub(crate) fn is_workflow(path: &Path) -> bool {
    is_workflow_in(path, |_| bytes_of(path).ok())
}

/// For a file that is not on this disk. `content` is told how much of it is needed at most.
pub(crate) fn is_workflow_in(path: &Path, content: impl FnOnce(usize) -> Option<Vec<u8>>) -> bool {
    let parses = |content| script_in(path, content).is_ok_and(|script| script::parse(&script).is_ok());
    (has_extension(path, "js") || has_extension(path, "json")) && content(size_limit(path) + 1).is_some_and(parses)
}

pub(in crate::catalog) fn script_in(path: &Path, content: Vec<u8>) -> Result<Script, Failure> {
    decode(path.display().to_string(), Ok(content)).map(|contents| contents.script)
}

pub(in crate::catalog) fn size_limit(path: &Path) -> usize {
    if has_extension(path, "json") { MAX_JSON_BYTES } else { script::MAX_SCRIPT_BYTES }
}

fn read(path: &Path) -> Result<Contents, Failure> {
    let (name, bytes) = match path.to_str() {
        Some("-") => ("<stdin>".to_owned(), take(io::stdin(), path)),
        _ => (path.display().to_string(), bytes_of(path)),
    };
    decode(name, bytes)
}

/// A script chooses which files are read for it, and an error would quote them. So our own secrets are not given.
pub(super) fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let about = file.metadata()?;
    // What /proc makes up, such as this process's environment, has no length.
    if about.is_file() && about.len() == 0 {
        return Ok(Vec::new());
    }
    let bytes = take(file, path)?;
    if bytes.starts_with(SECRET_PREFIX.as_bytes()) { Err(io::Error::other("it holds a token")) } else { Ok(bytes) }
}

/// No more is read than it takes to tell that a file is too large.
fn take(input: impl Read, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(size_limit(path) as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub(super) fn decode(path: String, bytes: io::Result<Vec<u8>>) -> Result<Contents, Failure> {
    let unreadable = |error| invalid(format!("cannot read the script {path}: {error}"));
    let (bytes, limit) = (bytes.map_err(unreadable)?, size_limit(path.as_ref()));
    // The rest has not been read, and the start alone may well be a script.
    if bytes.len() > limit {
        return Err(invalid(format!(
            "{path} is over {} MiB. Pass large data in args, or let an agent read it",
            limit >> 20
        )));
    }
    let source = text::decode(&bytes).map_err(unreadable)?;
    if !has_extension(path.as_ref(), "json") {
        return Ok(Contents { script: Script { path, source, meta_json: None }, name: None, description: None });
    }
    from_omp(path, &source)
}

/// The parameters move into the script's `meta`, so that they stay with it when it is edited, resumed or saved.
fn from_omp(path: String, json: &str) -> Result<Contents, Failure> {
    let file: OmpFile = serde_json::from_str(json).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let cause = error.to_string().replace(&format!(" at line {line} column {column}"), "");
        let location = Location { file: path.clone(), line: line as u32, column: column as u32, ..Location::default() };
        Failure { location: Some(location.into()), ..invalid(format!("this is not a saved workflow's JSON: {cause}")) }
    })?;
    let script = Script { path, source: file.script, meta_json: None };
    let in_script = |failure: Failure| Failure { message: format!("in its `script`: {}", failure.message), ..failure };
    let declared = || script::parse(&script).ok()?.meta.value()["parameters"].as_object().cloned();
    let parameters = file.parameters.or_else(declared).unwrap_or_default();
    let script = script::with_meta(&script, Some(("parameters", parameters.into()))).map_err(in_script)?;
    Ok(Contents { script, name: file.name, description: file.description })
}

fn invalid(message: String) -> Failure {
    Failure::new(ErrorCode::ScriptValidationError, message)
}
