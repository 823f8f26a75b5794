//! The roles that a call can name with `agentType`.

mod definition;
mod folder;
mod front_matter;
mod plugins;

use std::{
    panic,
    path::Path,
    sync::{Arc, LazyLock},
    thread,
};

use convoke_proto::{Effort, ErrorCode, Failure, Isolation, ToolLimits};
use serde::{Deserialize, Serialize};

use self::folder::{Entry, Folder, Owner};
use super::{
    places::{self, PROJECT_AGENTS, UserFolders, has_extension},
    suggest,
};

/// Each one's name, its role, and whether it is read-only.
const BUILT_IN: [(&str, &str, bool); 3] = [
    ("general-purpose", "", false),
    (
        "Explore",
        "You find things in a codebase and change nothing. Search widely first, under several names, then read \
         only what the question needs. Give each finding with its path and line, and say where you looked \
         without finding anything.",
        true,
    ),
    (
        "Plan",
        "You plan a change and do not make it. Read the code that it touches and the conventions around it \
         first. Give ordered steps that name files and functions, how to tell that each one worked, and the \
         risks and open decisions.",
        true,
    ),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AgentType {
    pub(super) role: String,
    pub(super) tools: ToolLimits,
    pub(crate) model: Option<String>,
    pub(super) effort: Effort,
    pub(super) isolation: Isolation,
    /// What its file asks for and does not get.
    pub(super) notices: Vec<String>,
}

type Pending = LazyLock<Vec<Folder>, Box<dyn FnOnce() -> Vec<Folder> + Send>>;

/// The definitions as they were when a run started, in order of precedence.
#[derive(Clone)]
pub(crate) struct AgentTypes(Arc<[Pending]>);

/// The built-in types alone.
impl Default for AgentTypes {
    fn default() -> Self {
        Self(Arc::new([Pending::new(Box::new(|| vec![built_in()]))]))
    }
}

impl AgentTypes {
    /// Reads them in the background, so that only a call that names a type waits for the disk. Plugins may bring
    /// hundreds, so they are read apart and waited for last.
    pub(crate) fn load(cwd: Option<&Path>, user: &UserFolders) -> Self {
        let (claude, project) = (user.claude.clone(), cwd.map(Path::to_owned).unwrap_or_default());
        let (cwd, user) = (cwd.map(Path::to_owned), user.clone());
        let local = in_background(move || {
            let project = cwd.iter().flat_map(|cwd| {
                let root = places::project_root(cwd);
                let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
                places::in_project(cwd, PROJECT_AGENTS).map(move |it| Folder::read(&it, Owner::Project(&root)))
            });
            project.chain(user.agents().map(|it| Folder::read(&it, Owner::User))).chain([built_in()]).collect()
        });
        let plugins = in_background(move || claude.map_or(Vec::new(), |claude| plugins::installed(&claude, &project)));
        Self(Arc::new([local, plugins]))
    }

    /// From what [`Self::to_json`] gave on a client.
    pub(crate) fn uploaded(json: String) -> Self {
        let unread = |error| {
            Some(format!("the uploaded agent types cannot be read ({error}). Use the server's version of Convoke"))
        };
        let read = move || {
            serde_json::from_str(&json).unwrap_or_else(|it| vec![Folder { unread: unread(it), ..Folder::default() }])
        };
        Self(Arc::new([Pending::new(Box::new(read))]))
    }

    pub(crate) fn to_json(&self) -> String {
        let folders: Vec<_> = self.folders().filter(|it| !it.entries.is_empty() || it.unread.is_some()).collect();
        serde_json::to_string(&folders).expect("every field is plain data")
    }

    /// A type that is unknown or broken is an error, never a reason to look further or to use a default: it may have
    /// been meant to restrict the agent.
    pub(crate) fn find(&self, name: &str) -> Result<&AgentType, Failure> {
        let message = match self.folders().find_map(|folder| folder.find(name)) {
            Some(Ok(agent_type)) => return Ok(agent_type),
            Some(Err(fault)) => format!("the agent type {name:?} cannot be used: {fault}"),
            None => format!("there is no agent type {name:?}.{}", self.hint(name)),
        };
        Err(Failure::new(ErrorCode::UnknownAgentType, message))
    }

    /// Whether the file at this real path is a definition, or was one before it was deleted.
    pub(crate) fn is_definition(&self, path: &Path) -> bool {
        let holds_agents = |folder: &Path| PROJECT_AGENTS.iter().any(|agents| folder.ends_with(agents));
        has_extension(path, "md")
            && (path.ancestors().any(holds_agents) || self.entries().any(|entry| Path::new(&entry.file) == path))
    }

    fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.0.iter().flat_map(|pending| pending.iter())
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.folders().flat_map(|folder| &folder.entries)
    }

    fn hint(&self, name: &str) -> String {
        let mut names: Vec<_> = self.entries().map(|entry| entry.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        // People leave out the plugin's name, or give the file's name in place of the type's.
        let meant = self.entries().find(|entry| entry.stem_is(name) || entry.name.ends_with(&format!(":{name}")));
        let hint = meant.map_or_else(|| suggest(name, names), |entry| format!(" Did you mean {:?}?", entry.name));
        let faults = self.entries().filter_map(|entry| entry.definition.as_ref().err());
        faults.take(5).fold(hint, |hint, fault| format!("{hint}\n  broken: {fault}"))
    }
}

/// What is wrong with each definition that cannot be used. This blocks.
pub fn broken(cwd: &Path, user: &UserFolders) -> Vec<String> {
    let types = AgentTypes::load(Some(cwd), user);
    let faults = types.entries().filter_map(|entry| entry.definition.as_ref().err());
    faults.chain(types.folders().filter_map(|folder| folder.unread.as_ref())).cloned().collect()
}

fn in_background(read: impl FnOnce() -> Vec<Folder> + Send + 'static) -> Pending {
    let reading = thread::spawn(read);
    Pending::new(Box::new(|| reading.join().unwrap_or_else(|fault| panic::resume_unwind(fault))))
}

fn built_in() -> Folder {
    let entries = BUILT_IN.map(|(name, role, read_only)| {
        let tools = ToolLimits { read_only, ..ToolLimits::default() };
        let definition = Ok(AgentType { role: role.into(), tools, ..AgentType::default() });
        Entry { name: name.into(), stem: name.into(), file: String::new(), definition }
    });
    Folder { entries: entries.into(), ..Folder::default() }
}

/// A name or a key without the case, spaces and dashes in which its spellings differ.
fn plain(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '-' | '_')).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests;
