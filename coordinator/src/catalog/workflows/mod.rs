//! Saved workflows and built-ins. Nothing is cached, so an edit counts from the next run.

mod file;
mod save;

use std::{
    fs, io, panic,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::UNIX_EPOCH,
};

use convoke_proto::{DefinitionFile, ListWorkflowsResponse, SavedWorkflow, Scope, Script};
use tonic::Status;

use self::file::Contents;
pub use self::file::read_script;
pub(crate) use self::file::{is_workflow, is_workflow_in};
pub(super) use self::file::{script_in, size_limit};
use super::{
    places::{self, PROJECT_WORKFLOWS, UserFolders},
    suggest,
};
use crate::script;

const BUILT_IN_PREFIX: &str = "builtin:";

/// Fewer files than this are not worth a thread of their own.
const LEAST_SHARE: usize = 32;

const BUILT_INS: [(&str, &str); 5] = [
    ("adversarial-review", include_str!("../builtin/adversarial-review.js")),
    ("code-review", include_str!("../builtin/code-review.js")),
    ("codebase-audit", include_str!("../builtin/codebase-audit.js")),
    ("deep-research", include_str!("../builtin/deep-research.js")),
    ("multi-perspective", include_str!("../builtin/multi-perspective.js")),
];

/// The workflows that names stand for in one folder. Every method blocks.
#[derive(Clone)]
pub struct Workflows {
    /// Absent where the project's files are on another machine.
    cwd: Option<PathBuf>,
    user: UserFolders,
    /// A client's files, which come before any on this disk.
    uploaded: Arc<[DefinitionFile]>,
}

/// A workflow that has not been read yet.
struct Entry<'a> {
    stem: String,
    scope: Scope,
    path: PathBuf,
    /// Set if it is not on this disk.
    content: Option<&'a [u8]>,
}

impl Workflows {
    pub fn new(cwd: Option<&Path>, user: &UserFolders) -> Self {
        Self {
            cwd: cwd.filter(|cwd| cwd.is_absolute()).map(Path::to_owned),
            user: user.clone(),
            uploaded: Arc::default(),
        }
    }

    /// With what [`Self::files`] gave on a client.
    pub(crate) fn with_uploaded(self, files: &[DefinitionFile]) -> Self {
        Self { uploaded: files.into(), ..self }
    }

    pub fn list(&self, with_scripts: bool) -> ListWorkflowsResponse {
        let loaded = load_all(&self.saved().into_iter().chain(built_ins()).collect::<Vec<_>>());
        let is_saved = |workflow: &SavedWorkflow| workflow.scope() != Scope::BuiltIn;
        let own_names: Vec<_> = loaded.iter().filter(|it| is_saved(&it.0)).filter_map(|it| it.1.clone()).collect();
        let mut workflows: Vec<_> = loaded.into_iter().map(|(workflow, _)| workflow).collect();
        workflows.sort_by(|a, b| a.name.cmp(&b.name));
        let mut previous = None;
        for workflow in &mut workflows {
            let repeats = previous.replace(workflow.name.clone()).is_some_and(|name| name == workflow.name);
            workflow.shadowed = repeats || (!is_saved(workflow) && own_names.contains(&workflow.name));
            workflow.script.take_if(|_| !with_scripts);
        }
        ListWorkflowsResponse { workflows, locations: self.locations() }
    }

    /// A broken file is found like any other. To pass over it would run something that the user did not mean.
    pub fn find(&self, name: &str) -> Result<SavedWorkflow, Status> {
        let built_in = name.strip_prefix(BUILT_IN_PREFIX);
        let saved = if built_in.is_some() { Vec::new() } else { self.saved() };
        let name = built_in.unwrap_or(name);
        let built_ins: Vec<_> = built_ins().collect();
        pick(&saved, name).or_else(|| pick(&built_ins, name)).ok_or_else(|| {
            let kind = if built_in.is_some() { "built-in" } else { "saved" };
            let hint = near_miss(name, saved.iter().chain(&built_ins));
            Status::not_found(format!("there is no {kind} workflow {name:?}.{hint} `convoke workflows` lists them"))
        })
    }

    pub(crate) fn runnable(&self, name: &str) -> Result<Script, Status> {
        script_of(self.find(name)?)
    }

    /// Each saved workflow, in order of precedence, for a server that cannot see this disk.
    pub fn files(&self) -> Vec<DefinitionFile> {
        let upload = |Entry { path, .. }| {
            // A repository's link may lead to a private file. That goes empty, as one that cannot be read does, so
            // that it is broken there too and no other runs under its name.
            let may_leave = path.canonicalize().is_ok_and(|real| real == path) || is_workflow(&path);
            let content = may_leave.then(|| file::bytes_of(&path).ok()).flatten().unwrap_or_default();
            DefinitionFile { content, path: path.display().to_string() }
        };
        self.saved().into_iter().map(upload).collect()
    }

    pub(super) fn uploaded_at(&self, path: &Path) -> Option<Vec<u8>> {
        self.uploaded.iter().find(|file| Path::new(&file.path) == path).map(|file| file.content.clone())
    }

    fn saved(&self) -> Vec<Entry<'_>> {
        let uploaded = self.uploaded.iter();
        let uploaded = uploaded
            .map(|it| Entry { content: Some(&it.content), ..Entry::at(it.path.clone().into(), Scope::Project) });
        let project = self.cwd.iter().flat_map(|cwd| {
            let kept_outside = self.user.omp_projects(cwd).into_iter().map(|folder| folder.join("saved"));
            places::in_project(cwd, PROJECT_WORKFLOWS).chain(kept_outside)
        });
        // Run from the home folder, the user's folders would pass for the project's too.
        let user: Vec<_> = self.user.workflows().collect();
        let project = project.filter(|folder| !user.contains(folder));
        let project = project.flat_map(|folder| entries_in(&folder, Scope::Project));
        uploaded.chain(project).chain(user.iter().flat_map(|folder| entries_in(folder, Scope::User))).collect()
    }
}

impl Entry<'_> {
    fn at(path: PathBuf, scope: Scope) -> Self {
        Self { stem: path.file_stem().unwrap_or_default().display().to_string(), scope, path, content: None }
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        self.content.map_or_else(|| file::bytes_of(&self.path), |content| Ok(content.into()))
    }

    /// The workflow, and the name that it gives itself.
    fn load(&self) -> (SavedWorkflow, Option<String>) {
        let written = || fs::metadata(&self.path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        let mut workflow = SavedWorkflow {
            name: self.stem.clone(),
            scope: self.scope.into(),
            path: self.path.display().to_string(),
            saved_at_ms: self.content.is_none().then(written).flatten().map(|it| it.as_millis() as u64),
            ..SavedWorkflow::default()
        };
        match file::decode(workflow.path.clone(), self.bytes())
            .and_then(|contents| Ok((script::parse(&contents.script)?.meta, contents)))
        {
            Ok((meta, Contents { script, name, description })) => {
                let rest = meta.value();
                workflow.description = description.filter(|it| !it.trim().is_empty()).unwrap_or(meta.description);
                workflow.when_to_use = rest["whenToUse"].as_str().unwrap_or_default().into();
                workflow.parameters_json =
                    Some(&rest["parameters"]).filter(|it| it.is_object()).map(|it| it.to_string());
                workflow.script = Some(script);
                (workflow, name.or(Some(meta.name)))
            }
            Err(problem) => (SavedWorkflow { problem: Some(problem), ..workflow }, None),
        }
    }
}

/// In order. Each one has to be parsed, so a long list is shared among the cores.
fn load_all(entries: &[Entry]) -> Vec<(SavedWorkflow, Option<String>)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let shares = entries.chunks(entries.len().div_ceil(cores).max(LEAST_SHARE));
    thread::scope(|scope| {
        let loading: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(Entry::load).collect::<Vec<_>>())).collect();
        loading.into_iter().flat_map(|share| share.join().unwrap_or_else(|fault| panic::resume_unwind(fault))).collect()
    })
}

/// Its script, or else why it is broken.
pub fn script_of(workflow: SavedWorkflow) -> Result<Script, Status> {
    workflow.script.ok_or_else(|| Status::invalid_argument(workflow.problem.unwrap_or_default().to_string()))
}

/// A workflow goes by its file's stem, or else by the name that it gives itself.
fn pick(entries: &[Entry], name: &str) -> Option<SavedWorkflow> {
    let by_stem = entries.iter().find(|entry| entry.stem == name).map(Entry::load);
    // Every run of a built-in comes this way, so a file is parsed only if it may hold the name. JSON may escape others.
    let mentions =
        |entry: &&Entry| !name.is_ascii() || entry.bytes().is_ok_and(|it| String::from_utf8_lossy(&it).contains(name));
    let by_own_name = || entries.iter().filter(mentions).map(Entry::load).find(|(_, own)| own.as_deref() == Some(name));
    by_stem.or_else(by_own_name).map(|(workflow, _)| workflow)
}

fn near_miss<'a>(name: &str, entries: impl IntoIterator<Item = &'a Entry<'a>>) -> String {
    let mut names: Vec<_> = entries.into_iter().map(|entry| entry.stem.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    suggest(name, names)
}

fn entries_in(folder: &Path, scope: Scope) -> Vec<Entry<'static>> {
    // JSON beside scripts is their data. Only omp's folders hold workflows in that form.
    let extension = if folder.ends_with("saved") { "json" } else { "js" };
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    // A link to nothing is listed, as broken. A folder is no workflow, and opening a pipe would wait for a writer.
    let is_file = |path: &Path| path.metadata().ok().is_none_or(|found| found.is_file());
    let mut paths: Vec<_> = paths.filter(|path| places::has_extension(path, extension) && is_file(path)).collect();
    paths.sort();
    // Editors and macOS leave hidden twins of a file beside it.
    paths.into_iter().map(|path| Entry::at(path, scope)).filter(|entry| !entry.stem.starts_with('.')).collect()
}

fn built_ins<'a>() -> impl Iterator<Item = Entry<'a>> {
    BUILT_INS.into_iter().map(|(name, source)| Entry {
        stem: name.into(),
        scope: Scope::BuiltIn,
        path: format!("{BUILT_IN_PREFIX}{name}").into(),
        content: Some(source.as_bytes()),
    })
}
