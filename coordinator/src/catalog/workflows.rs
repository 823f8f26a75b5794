//! Scripts on disk: reading one by path, and finding a saved one by name.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use convoke_proto::{ErrorCode, Failure, Script};

use super::{
    places::{self, PROJECT_WORKFLOWS, UserFolders, has_extension},
    suggest,
};
use crate::script;

/// Reads a script, or standard input for `-`. No more is read than it takes to tell that a script is too large.
pub fn read_script(path: &Path) -> Result<Script, Failure> {
    let read = |input: &mut dyn Read| io::read_to_string(input.take(script::MAX_SCRIPT_BYTES as u64 + 1));
    let (name, source) = match path.to_str() {
        Some("-") => ("<stdin>".to_owned(), read(&mut io::stdin())),
        _ => (path.display().to_string(), File::open(path).and_then(|mut file| read(&mut file))),
    };
    match source {
        Ok(source) => Ok(Script { path: name, source, meta_json: None }),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(invalid(format!("{name} is not UTF-8 text. Save it as UTF-8")))
        }
        Err(error) => Err(invalid(format!("cannot read the script {name}: {error}"))),
    }
}

pub(crate) fn is_workflow(path: &Path) -> bool {
    has_extension(path, "js") && read_script(path).is_ok_and(|script| script::parse(&script).is_ok())
}

/// A saved workflow goes by its file's stem, or else by its `meta.name`.
pub(crate) fn find(name: &str, cwd: &Path, user: &UserFolders) -> Result<Script, Failure> {
    let folders = places::in_project(cwd, PROJECT_WORKFLOWS).chain(user.workflows());
    let files: Vec<_> = folders.flat_map(|folder| scripts_in(&folder)).collect();
    let stems: Vec<_> = files.iter().map(|file| file.file_stem().unwrap_or_default().to_string_lossy()).collect();

    if let Some(position) = stems.iter().position(|stem| stem == name) {
        return read_script(&files[position]);
    }
    let named = |script: &Script| script::parse(script).is_ok_and(|workflow| workflow.meta.name == name);
    files.iter().filter_map(|file| read_script(file).ok()).find(named).ok_or_else(|| {
        let hint = suggest(name, stems.iter().map(AsRef::as_ref));
        invalid(format!(
            "there is no saved workflow {name:?} in {} or your own workflows.{hint}",
            PROJECT_WORKFLOWS.join(", ")
        ))
    })
}

fn scripts_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut scripts: Vec<_> = entries.filter(|path| has_extension(path, "js")).collect();
    scripts.sort();
    scripts
}

fn invalid(message: String) -> Failure {
    Failure::new(ErrorCode::ScriptValidationError, message)
}
