//! One folder of definitions, with its subfolders.

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{
    AgentType,
    definition::{self, Fault},
    plain,
};
use crate::catalog::places::has_extension;

const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_FOLDER_BYTES: usize = 32 << 20;
const MAX_FOLDER_ENTRIES: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    /// With the real path of its root. Anyone may have written a project's links.
    Project(&'a Path),
    User,
    Plugin {
        name: &'a str,
        root: &'a Path,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) name: String,
    /// The name that its file's own name suggests.
    pub(super) stem: String,
    /// In a project, the real path.
    pub(super) file: String,
    pub(super) definition: Result<AgentType, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Folder {
    /// What all of its names start with.
    pub(super) prefix: String,
    pub(super) entries: Vec<Entry>,
    /// Why some of it was not read. That part may define any name.
    pub(super) unread: Option<String>,
}

impl Entry {
    pub(super) fn stem_is(&self, name: &str) -> bool {
        plain(&self.stem) == plain(name)
    }
}

impl Folder {
    /// `path` may also be a single file.
    pub(super) fn read(path: &Path, owner: Owner<'_>) -> Self {
        let prefix = if let Owner::Plugin { name, .. } = owner { format!("{name}:") } else { String::new() };
        let mut folder = Self { prefix, ..Self::default() };
        // A home that cannot be entered, as is common in containers, is no sign of definitions.
        if !path.exists() {
            return folder;
        }
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let visible = walk.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."));
        let mut bytes = 0;
        for (count, found) in visible.enumerate() {
            if count > MAX_FOLDER_ENTRIES || bytes > MAX_FOLDER_BYTES {
                let limits = format!("{MAX_FOLDER_ENTRIES} files or {} MiB", MAX_FOLDER_BYTES >> 20);
                folder.unread = Some(format!("{} holds more than {limits}. Move the rest away", path.display()));
                break;
            }
            let (file, text) = match found {
                Ok(found) if found.file_type().is_dir() || !has_extension(found.path(), "md") => continue,
                Ok(found) => (found.path().to_owned(), read_text(found.path(), MAX_FILE_BYTES + 1)),
                Err(error) => {
                    let file = error.path().unwrap_or(path).to_owned();
                    (file, Err(error.into_io_error().unwrap_or_else(|| io::Error::other("it is a loop of links"))))
                }
            };
            match text {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    folder.unread = Some(format!("{} may define it, and cannot be read: {error}", file.display()));
                }
                _ if !has_extension(&file, "md") => {}
                text => {
                    bytes += text.as_ref().map_or(0, String::len);
                    folder.add(path, file, text, owner);
                }
            }
        }
        folder
    }

    /// `None` only if this folder is known not to define the name.
    pub(super) fn find(&self, name: &str) -> Option<Result<&AgentType, &String>> {
        let (entries, wanted) = (|| self.entries.iter(), plain(name));
        if !wanted.starts_with(&plain(&self.prefix)) {
            return None;
        }
        let found = (entries().find(|entry| entry.name == name))
            .or_else(|| entries().find(|entry| plain(&entry.name) == wanted))
            .or_else(|| entries().find(|entry| entry.definition.is_err() && entry.stem_is(name)));
        found.map(|entry| entry.definition.as_ref()).or_else(|| self.unread.as_ref().map(Err))
    }

    fn add(&mut self, top: &Path, mut file: PathBuf, text: io::Result<String>, owner: Owner<'_>) {
        let mut prefix = self.prefix.clone();
        if let (Owner::Plugin { .. }, Some(Ok(subfolders))) = (owner, file.parent().map(|it| it.strip_prefix(top))) {
            prefix.extend(subfolders.iter().map(|subfolder| format!("{}:", subfolder.display())));
        }
        let stem = format!("{prefix}{}", file.file_stem().unwrap_or_default().display());
        let shown = file.display().to_string();
        if let Owner::Project(_) = owner {
            file = file.canonicalize().unwrap_or(file);
        }
        let (name, definition) = match text {
            Ok(text) => define(&text, &file, &shown, owner),
            Err(error) => (None, Err(format!("{shown} cannot be read: {error}"))),
        };
        let name = name.map_or_else(|| stem.clone(), |name| prefix + &name);
        self.entries.push(Entry { name, stem, file: file.display().to_string(), definition });
    }
}

/// The name that a file gives itself, and what it defines.
fn define(text: &str, file: &Path, shown: &str, owner: Owner<'_>) -> (Option<String>, Result<AgentType, String>) {
    let parsed = definition::parse(text);
    // A role is sent to a provider, so a repository must not be able to make one of a private file.
    if let Owner::Project(root) = owner
        && !(has_extension(file, "md") && (parsed.declared || file.starts_with(root)))
    {
        let rule = "Its target must be a .md file, with a `name` in its front matter if it is outside the project";
        return (None, Err(format!("{shown} is a link to a file that is not an agent definition. {rule}")));
    }
    let definition = match parsed.definition {
        _ if text.len() > MAX_FILE_BYTES => Err(format!("{shown} is over {} KiB. Shorten it", MAX_FILE_BYTES >> 10)),
        _ if text.trim().is_empty() => Err(format!("{shown} is empty. Write the definition, or delete the file")),
        _ if text.contains('\0') => Err(format!("{shown} is not text. Save it as UTF-8")),
        Err(Fault { line, message }) => Err(format!("{shown}:{line}: {message}")),
        Ok(mut agent) => {
            agent.notices.iter_mut().for_each(|notice| *notice = format!("{shown}: {notice}"));
            if let Owner::Plugin { root, .. } = owner {
                agent.role = agent.role.replace("${CLAUDE_PLUGIN_ROOT}", &root.to_string_lossy());
            }
            Ok(agent)
        }
    };
    (parsed.name, definition)
}

/// A file's text. One that is cut short still has `limit` bytes or more.
pub(super) fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    // Opening a pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    // UTF-16 takes up to twice the bytes.
    File::open(path)?.take(2 * limit as u64 + 2).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
