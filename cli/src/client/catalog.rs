//! Saved workflows are on the user's disk, which a server may not see. So with a server, they are read here.

use std::path::Path;

use convoke_coordinator::{Workflows, bind, script_of};
use convoke_proto::{
    DescribeServerRequest, GetWorkflowRequest, ListWorkflowsRequest, SavedWorkflow, Scope, StartRunRequest,
    WorkflowSource, workflow_source::Source,
};
use tonic::{Code, Status};

use super::{Client, Remote};
use crate::config::Folders;

pub(crate) fn own_workflows(cwd: &str) -> Result<Workflows, Status> {
    let folders = Folders::find().map_err(|error| Status::failed_precondition(error.message))?;
    Ok(Workflows::new(Some(Path::new(cwd)), &folders.user()))
}

/// The user's own, or else the server's, or else a built-in.
pub(crate) async fn find_workflow(remote: Option<&Remote>, name: &str, cwd: &str) -> Result<SavedWorkflow, Status> {
    let own = own_workflows(cwd)?.find(name);
    let Some(remote) = remote.filter(|_| !own.as_ref().is_ok_and(|own| own.scope() != Scope::BuiltIn)) else {
        return own;
    };
    match Client::Remote(remote.clone()).get_workflow(GetWorkflowRequest { name: name.into(), cwd: cwd.into() }).await {
        Err(status) if status.code() == Code::NotFound => own,
        found => Ok(found?.workflow.unwrap_or_default()),
    }
}

/// What a team's server has saved for everyone.
pub(crate) async fn team_workflows(remote: &Remote) -> Result<Vec<SavedWorkflow>, Status> {
    let client = Client::Remote(remote.clone());
    if !client.describe_server(DescribeServerRequest {}).await?.team {
        return Ok(Vec::new());
    }
    let listed = client.list_workflows(ListWorkflowsRequest::default()).await?.workflows;
    Ok(listed.into_iter().filter(|workflow| workflow.scope() == Scope::User && !workflow.shadowed).collect())
}

impl Client {
    /// For a server, puts the script in place of a name.
    pub(crate) async fn resolve(&self, workflow: &mut Option<WorkflowSource>, cwd: &str) -> Result<(), Status> {
        if let (Some(remote), Some(WorkflowSource { source: Some(source) })) = (self.remote(), workflow)
            && let Source::Name(name) = source
        {
            *source = Source::Script(script_of(find_workflow(Some(remote), name, cwd).await?)?);
        }
        Ok(())
    }

    /// For a server, also works out the args, since a diff can only be found here.
    pub(super) async fn bind_here(&self, mut request: StartRunRequest) -> Result<StartRunRequest, Status> {
        if self.remote().is_none() {
            return Ok(request);
        }
        self.resolve(&mut request.workflow, &request.cwd).await?;
        let bound = tokio::task::spawn_blocking(move || {
            if let Some(WorkflowSource { source: Some(Source::Script(script)) }) = &request.workflow {
                bind(script, request.options.get_or_insert_default(), Some(request.cwd.as_ref()))?;
            }
            Ok(request)
        });
        bound.await.map_err(|error| Status::internal(error.to_string()))?
    }
}

/// Puts a team's workflows among the user's own, after the saved ones and before the built-ins. Marks which they are.
pub(crate) fn merged(own: Vec<SavedWorkflow>, team: Vec<SavedWorkflow>) -> Vec<(SavedWorkflow, bool)> {
    let mut all: Vec<_> = own.into_iter().map(|it| (it, false)).chain(team.into_iter().map(|it| (it, true))).collect();
    all.sort_by_cached_key(|(it, of_team)| (it.name.clone(), it.scope() == Scope::BuiltIn, *of_team));
    for next in 1..all.len() {
        all[next].0.shadowed |= all[next].0.name == all[next - 1].0.name;
    }
    all
}
