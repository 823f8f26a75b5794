//! Saving a workflow as an editable script, and deleting a save.

use std::{fs, path::PathBuf};

use convoke_proto::{
    DeleteWorkflowRequest, DeleteWorkflowResponse, Failure, SaveLocation, SaveWorkflowRequest, SaveWorkflowResponse,
    SavedWorkflow, Scope, Script,
};
use tonic::Status;

use super::{BUILT_IN_PREFIX, BUILT_INS, Entry, Workflows, near_miss, pick};
use crate::{
    Draft,
    catalog::places::{self, PROJECT_WORKFLOWS},
    script,
};

const MAX_NAME_CHARS: usize = 128;
/// What a file system takes in a name, less the longest ending that is added to it.
const MAX_NAME_BYTES: usize = 255 - ".js.bak".len();

impl Workflows {
    pub(super) fn locations(&self) -> Vec<SaveLocation> {
        let location = |(scope, folder): (Scope, PathBuf)| SaveLocation {
            scope: scope.into(),
            folder: folder.display().to_string(),
        };
        self.save_folders().map(location).collect()
    }

    fn save_folders(&self) -> impl Iterator<Item = (Scope, PathBuf)> {
        let project = self.cwd.as_deref().filter(|cwd| cwd.is_dir());
        let project = project.map(|cwd| (Scope::Project, places::project_root(cwd).join(PROJECT_WORKFLOWS[0])));
        project.into_iter().chain(self.user.convoke.iter().map(|own| (Scope::User, own.join("workflows"))))
    }

    pub fn save(&self, request: &SaveWorkflowRequest) -> Result<SaveWorkflowResponse, Status> {
        let name = request.name.strip_suffix(".js").unwrap_or(&request.name);
        check_name(name)?;
        let script = request.script.as_ref().ok_or_else(|| Status::invalid_argument("give the script to save"))?;
        let script = to_save(script, name, request.description.as_deref())
            .map_err(|failure| Status::invalid_argument(failure.to_string()))?;
        let (scope, folder) = (self.save_folders().find(|(scope, _)| fits(request.scope(), *scope)))
            .ok_or_else(|| Status::failed_precondition("there is no such scope here. Save it in the user scope"))?;

        let path = folder.join(format!("{name}.js"));
        let replaced = fs::read(&path).ok().filter(|old| old != script.source.as_bytes());
        if replaced.is_some() && !request.overwrite {
            return Err(Status::already_exists(format!(
                "{} exists. Overwrite it, or choose another name",
                path.display()
            )));
        }
        let backup = replaced.map(|old| (folder.join(format!("{name}.js.bak")), old));
        for (path, bytes) in backup.iter().chain([&(path.clone(), script.source.into_bytes())]) {
            Draft::replace(path, bytes)
                .map_err(|error| Status::failed_precondition(format!("cannot write {}: {error}", path.display())))?;
        }
        let (workflow, _) = Entry::at(path, scope).load();
        let shadowed = self.find(name).is_ok_and(|first| first.path != workflow.path);
        Ok(SaveWorkflowResponse {
            workflow: Some(SavedWorkflow { shadowed, ..workflow }),
            backup_path: backup.map(|(path, _)| path.display().to_string()).unwrap_or_default(),
        })
    }

    /// Deletes the one file that the name stands for, so a copy that it hid comes to light.
    pub fn delete(&self, request: &DeleteWorkflowRequest) -> Result<DeleteWorkflowResponse, Status> {
        let (name, mut saved) = (&request.name, self.saved());
        saved.retain(|entry| fits(request.scope(), entry.scope));
        let Some(SavedWorkflow { path, name: stem, .. }) = pick(&saved, name) else {
            return Err(match self.find(name) {
                Ok(found) if found.scope() == Scope::BuiltIn => {
                    Status::failed_precondition(format!("{name} is built in, and cannot be deleted"))
                }
                _ => Status::not_found(format!("there is no saved workflow {name:?}.{}", near_miss(name, &saved))),
            });
        };
        // Copies keep their original's `meta.name`, so deleting one name twice would take a second workflow.
        if stem != *name {
            return Err(Status::failed_precondition(format!(
                "no file is named {name:?}, though {path} calls itself that. To delete that file, name it {stem:?}"
            )));
        }
        fs::remove_file(&path)
            .map_err(|error| Status::failed_precondition(format!("cannot delete {path}: {error}")))?;
        Ok(DeleteWorkflowResponse { path })
    }
}

fn to_save(script: &Script, name: &str, description: Option<&str>) -> Result<Script, Failure> {
    let description = description.filter(|text| !text.trim().is_empty());
    let script = script::with_meta(script, description.map(|text| ("description", text.into())))?;
    // A workflow also goes by its `meta.name`, so a copy of a built-in would hide the original.
    let own_name = script::parse(&script)?.meta.name;
    let is_copy = own_name != name && BUILT_INS.iter().any(|(built_in, _)| *built_in == own_name);
    if is_copy { script::with_meta(&script, Some(("name", name.into()))) } else { Ok(script) }
}

fn fits(asked: Scope, scope: Scope) -> bool {
    asked == Scope::Unspecified || asked == scope
}

fn check_name(name: &str) -> Result<(), Status> {
    let fault = if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.len() > MAX_NAME_BYTES {
        format!("have 1 to {MAX_NAME_CHARS} characters, in at most {MAX_NAME_BYTES} bytes")
    } else if name.contains(|c: char| matches!(c, '/' | '\\') || c.is_control()) || name.trim() != name {
        "have no slash, backslash or control character, and no space at either end".into()
    } else if name.starts_with(['.', '-']) || name.starts_with(BUILT_IN_PREFIX) {
        format!("not start with a dot, a dash or {BUILT_IN_PREFIX:?}")
    } else {
        return Ok(());
    };
    Err(Status::invalid_argument(format!("a workflow's name must {fault}")))
}
