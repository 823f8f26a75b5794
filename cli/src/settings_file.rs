//! Changing a settings file that a person keeps, with its comments, its layout and its line ends left as they are.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use convoke_coordinator::Draft;
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::exit::Error;

/// Says whether the file changed.
pub(crate) fn edit_toml(path: &Path, change: impl FnOnce(&mut Table) -> Result<(), String>) -> Result<bool, Error> {
    rewrite(path, |old| {
        let body = old.trim_start_matches('\u{feff}');
        // The error names the line without quoting it, since it may hold a key.
        let mut document: DocumentMut = body.parse().map_err(|error: toml_edit::TomlError| {
            let before = body.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        let before = document.to_string();
        change(document.as_table_mut())?;
        let new = document.to_string();
        if new == before {
            return Ok(old.into());
        }
        let new = if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new };
        Ok(format!("{}{new}", &old[..old.len() - body.len()]))
    })
}

/// The same for any settings file. One that is not there is empty.
pub(crate) fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String, String>) -> Result<bool, Error> {
    let refuse = |cause: String| Error::refused(format!("{} was left as it is: {cause}", path.display()));
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(|error| refuse(error.to_string()))?,
    };
    let new = change(&old).map_err(refuse)?;
    // People link such files into a repository of dotfiles, and the link must stay one.
    let real: PathBuf = path.canonicalize().unwrap_or_else(|_| path.into());
    let written = (new != old).then(|| Draft::replace(&real, new.as_bytes())).transpose();
    written.map(|it| it.is_some()).map_err(|error| refuse(error.to_string()))
}

/// The table under `key`, which is made if need be. It gets no header while it holds only other tables.
pub(crate) fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike, String> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or_else(|| format!("its `{key}` is not a table"))
}

/// Keeps the comments above the key and after the value.
pub(crate) fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) if old.as_str().is_some() && old.as_str() == value.as_str() => {}
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, Item::Value(value))),
    }
}
