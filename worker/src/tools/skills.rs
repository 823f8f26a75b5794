//! `skill`: the user's Agent Skills. A model sees their names and descriptions, and opens the ones that it needs.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::json;

use super::{Arguments, Reply, ToolDefinition, output};
use crate::{
    sandbox::paths,
    text::{clip, one_line},
};

pub(crate) const NAME: &str = "skill";

pub(crate) const SKILL_FOLDERS: [&str; 4] = [".convoke/skills", ".agents/skills", ".omp/skills", ".claude/skills"];
pub(crate) const SKILL_FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const MOST_BYTES: u64 = 1 << 20;
/// Every request of every agent carries the list. Past this, skills are listed by name alone.
const LIST_BYTES: usize = 12_000;

pub(super) struct Skills {
    /// The resolved `SKILL.md` of each.
    files: BTreeMap<String, PathBuf>,
    /// Where the project's were found.
    root: PathBuf,
    /// Absent if there is no skill.
    pub(super) definition: Option<ToolDefinition>,
}

impl Skills {
    /// The project's come before the user's. This blocks.
    pub(super) fn find(workspace: &Path, cwd: &Path, user_folders: &[PathBuf]) -> Self {
        let root = workspace.canonicalize().unwrap_or_else(|_| workspace.into());
        let in_project = [cwd, workspace].into_iter().flat_map(|folder| SKILL_FOLDERS.map(|it| folder.join(it)));
        // A repository could otherwise link to a private file and have it sent to the provider.
        let in_project = in_project.flat_map(|folder| skills_in(&folder)).filter(|(_, file)| file.starts_with(&root));

        let (mut files, mut list) = (BTreeMap::new(), String::new());
        for (folder_name, file) in in_project.chain(user_folders.iter().flat_map(|folder| skills_in(folder))) {
            let Ok(text) = read(&file) else { continue };
            let name = field(&text, "name").unwrap_or(folder_name).to_lowercase();
            let is_manual =
                field(&text, "disable-model-invocation").is_some_and(|it| it.to_lowercase().starts_with("true"));
            if is_manual || files.contains_key(&name) {
                continue;
            }
            list += &format!("\n- {}", clip(&name, 100));
            if let Some(description) = field(&text, "description").filter(|_| list.len() < LIST_BYTES) {
                list += &format!(": {}", clip(&description, 1024));
            }
            files.insert(name, file);
        }
        let definition = (!files.is_empty()).then(|| ToolDefinition {
            name: NAME.into(),
            description: format!("Open a skill: instructions for a kind of task. Do so first if one fits yours.{list}"),
            parameters: json!({
                "type": "object",
                "properties": {
                    "name": { "type": "string" },
                    "path": { "type": "string", "description": "Another file of the skill, which it refers to" },
                    "offset": { "type": "integer", "description": "First byte, for a long file" },
                },
                "required": ["name"],
            }),
        });
        Self { files, root, definition }
    }

    /// A project's skill is read from `workspace`, since it may have been found in a mere preview of that.
    pub(super) async fn open(&self, arguments: &Arguments, workspace: &Path) -> Reply {
        let name = arguments.text("name").or_else(|error| arguments.text("skill").map_err(|_| error))?;
        let main = self.files.get(&name.trim().to_lowercase()).cloned();
        let main = main.ok_or_else(|| format!("there is no skill `{name}`. This tool's description lists them"))?;
        let (other, offset) = (arguments.optional_text("path")?.map(PathBuf::from), arguments.count("offset")?);
        let (inside, workspace) = (main.strip_prefix(&self.root).ok().map(Path::to_owned), workspace.to_owned());
        let opened = tokio::task::spawn_blocking(move || {
            let main = inside.map_or(Ok(main), |inside| resolve_within(&workspace, &inside))?;
            let folder = main.parent().unwrap_or(&main);
            let file = other.map_or_else(|| Ok(main.clone()), |other| folder.join(other).canonicalize())?;
            if !file.starts_with(folder) || !file.is_file() {
                return Err(io::Error::other("that is not one of its files"));
            }
            Ok(format!("[Its folder is {}.]\n{}", folder.display(), output::page(&read(&file)?, offset)))
        });
        opened.await.map_err(io::Error::other).flatten().map_err(|error| format!("cannot open `{name}`: {error}"))
    }
}

fn resolve_within(workspace: &Path, path: &Path) -> io::Result<PathBuf> {
    let (root, file) = (workspace.canonicalize()?, workspace.join(path).canonicalize()?);
    file.starts_with(root).then_some(file).ok_or_else(|| io::Error::other("it leads out of the workspace"))
}

/// The name of each subfolder that is a skill, and its resolved file.
fn skills_in(folder: &Path) -> BTreeMap<String, PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let skills = entries.filter_map(|entry| {
        let files = SKILL_FILES.map(|name| entry.path().join(name));
        let file = files.iter().find(|file| file.is_file())?.canonicalize().ok()?;
        Some((entry.file_name().to_string_lossy().into_owned(), file))
    });
    skills.collect()
}

/// `file` is resolved, so a link that has since been put in its way is not followed.
fn read(file: &Path) -> io::Result<String> {
    let (folder, name) = paths::split(file)?;
    let file = paths::open_regular(paths::open_folder(folder, false)?, name)?;
    let mut bytes = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

/// A field of the front matter, on one line. Descriptions are seldom valid YAML, so it is not parsed as that.
fn field(text: &str, key: &str) -> Option<String> {
    let mut lines = text.trim_start().strip_prefix("---")?.lines().skip(1).take_while(|it| it.trim_end() != "---");
    let (_, first) =
        lines.find_map(|it| it.split_once(':').filter(|(name, _)| name.trim_end().eq_ignore_ascii_case(key)))?;
    let first = first.trim().strip_prefix(['>', '|']).map_or(first, |rest| rest.trim_start_matches(['-', '+']));
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = one_line(&rest.fold(first.to_owned(), |all, line| all + " " + line));
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(&value).to_owned()).filter(|value| !value.is_empty())
}
