//! Checking scripts, saved workflows and models.

use std::collections::BTreeMap;

use axum::extract::{Path, Query};
use convoke_proto::{self as proto, Scope, control_service_server::ControlService, workflow_source::Source};
use serde::{Deserialize, Serialize};
use tonic::Status;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api, Session,
    error::{ApiError, Body, Reply, failure_of, json},
    runs::{Done, done},
    starting::script,
};
use crate::{
    Control,
    json::{Embedded, Outline, filled, time},
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(parse_script))
        .routes(routes!(list_workflows))
        .routes(routes!(list_save_locations))
        .routes(routes!(save_workflow))
        .routes(routes!(delete_workflow))
        .routes(routes!(list_models))
}

#[derive(Deserialize, ToSchema)]
struct ParseRequest {
    script: String,
}

#[derive(Default, Serialize, ToSchema)]
struct Parsed<'a> {
    /// The script parses. It may have problems all the same.
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Embedded<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outline: Option<Outline<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    /// Why it does not parse, or what would fail once reached, such as an unknown model.
    problems: Vec<Problem<'a>>,
}

#[derive(Serialize, ToSchema)]
struct Problem<'a> {
    code: &'static str,
    message: &'a str,
    /// From 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// In characters, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u32>,
}

impl<'a> From<&'a proto::Failure> for Problem<'a> {
    fn from(failure: &'a proto::Failure) -> Self {
        let place = |of: fn(&proto::Location) -> u32| failure.location.as_deref().map(of).filter(|&it| it > 0);
        Self {
            code: failure.code().name(),
            message: &failure.message,
            line: place(|it| it.line),
            column: place(|it| it.column),
        }
    }
}

/// Check a script and outline it, without running it
#[utoipa::path(post, path = "/api/parse", tag = "catalog", request_body = ParseRequest, responses((status = OK, body = Parsed)))]
async fn parse_script(session: Session, Body(request): Body<ParseRequest>) -> Reply {
    if request.script.trim().is_empty() {
        return Err(ApiError::invalid("the script is empty"));
    }
    let workflow = Some(proto::WorkflowSource { source: Some(Source::Script(script(request.script))) });
    let request = proto::CheckScriptRequest { workflow, cwd: session.cwd(), ..Default::default() };
    match session.call(Control::check_script, request).await {
        Ok(checked) => json(Parsed {
            ok: true,
            meta: Some(Embedded(&checked.meta_json)),
            outline: checked.outline.as_ref().map(Outline::from),
            error: None,
            problems: checked.problems.iter().map(Problem::from).collect(),
        }),
        Err(status) => match failure_of(&status) {
            Some(failure) => {
                json(Parsed { error: Some(status.message()), problems: vec![failure.into()], ..Parsed::default() })
            }
            None => Err(status.into()),
        },
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum WorkflowLocation {
    Project,
    User,
    Builtin,
}

impl WorkflowLocation {
    fn of(scope: Scope) -> Self {
        match scope {
            Scope::Project | Scope::Unspecified => Self::Project,
            Scope::User => Self::User,
            Scope::BuiltIn => Self::Builtin,
        }
    }

    fn scope(location: Option<Self>) -> i32 {
        let scope = match location {
            None => Scope::Unspecified,
            Some(Self::Project) => Scope::Project,
            Some(Self::User) => Scope::User,
            Some(Self::Builtin) => Scope::BuiltIn,
        };
        scope.into()
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Workflow<'a> {
    name: &'a str,
    description: &'a str,
    pub(super) location: WorkflowLocation,
    path: &'a str,
    script: &'a str,
    /// Its `meta.parameters`.
    parameters: Option<Embedded<'a>>,
    saved_at: Option<String>,
    /// Why it cannot be run.
    problem: Option<Problem<'a>>,
    /// Its name goes to another workflow, which comes first.
    pub(super) shadowed: bool,
}

impl<'a> From<&'a proto::SavedWorkflow> for Workflow<'a> {
    fn from(saved: &'a proto::SavedWorkflow) -> Self {
        Self {
            name: &saved.name,
            description: &saved.description,
            location: WorkflowLocation::of(saved.scope()),
            path: &saved.path,
            script: saved.script.as_ref().map_or("", |script| &script.source),
            parameters: saved.parameters_json.as_deref().map(Embedded),
            saved_at: saved.saved_at_ms.map(time),
            problem: saved.problem.as_ref().map(Problem::from),
            shadowed: saved.shadowed,
        }
    }
}

impl Session {
    pub(super) async fn workflows(&self, with_scripts: bool) -> Result<proto::ListWorkflowsResponse, Status> {
        self.call(Control::list_workflows, proto::ListWorkflowsRequest { cwd: self.cwd(), with_scripts }).await
    }
}

#[derive(Serialize, ToSchema)]
struct Workflows<'a> {
    workflows: Vec<Workflow<'a>>,
}

/// List the saved and built-in workflows
#[utoipa::path(get, path = "/api/workflows", tag = "catalog", responses((status = OK, body = Workflows)))]
async fn list_workflows(session: Session) -> Reply {
    json(Workflows { workflows: session.workflows(true).await?.workflows.iter().map(Workflow::from).collect() })
}

#[derive(Deserialize, IntoParams)]
struct NameQuery {
    name: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SaveLocations {
    options: Vec<SaveLocation>,
    /// Those that already hold a workflow of this name.
    existing: Vec<WorkflowLocation>,
}

#[derive(Serialize, ToSchema)]
struct SaveLocation {
    location: WorkflowLocation,
    label: &'static str,
    dir: String,
    /// Relative to the server's folder, if it is inside that.
    display: String,
}

/// List where a workflow can be saved
#[utoipa::path(get, path = "/api/save-locations", tag = "catalog", params(NameQuery), responses((status = OK, body = SaveLocations)))]
async fn list_save_locations(session: Session, Query(query): Query<NameQuery>) -> Reply {
    let proto::ListWorkflowsResponse { workflows, locations } = session.workflows(false).await?;
    let name = query.name.unwrap_or_default();
    let holds_it = |scope: &Scope| workflows.iter().any(|it| it.scope() == *scope && it.name == name.trim());
    let existing = locations.iter().map(|it| it.scope()).filter(holds_it).map(WorkflowLocation::of).collect();
    let options = locations.into_iter().map(|place| SaveLocation {
        location: WorkflowLocation::of(place.scope()),
        label: if place.scope() == Scope::Project { "Project" } else { "Personal" },
        display: place.folder.strip_prefix(&(session.cwd() + "/")).unwrap_or(&place.folder).to_owned(),
        dir: place.folder,
    });
    json(SaveLocations { options: options.collect(), existing })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SaveRequest {
    name: String,
    script: String,
    /// By default the script's own.
    description: Option<String>,
    /// By default the first of the save locations.
    location: Option<WorkflowLocation>,
    /// True by default. The script that is replaced is kept as a backup.
    overwrite: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Saved<'a> {
    ok: bool,
    saved: Workflow<'a>,
    /// Where the script that it replaced now is.
    backup_path: Option<&'a str>,
}

/// Save a workflow
#[utoipa::path(post, path = "/api/saved", tag = "catalog", request_body = SaveRequest, responses((status = OK, body = Saved)))]
async fn save_workflow(session: Session, Body(request): Body<SaveRequest>) -> Reply {
    if request.script.trim().is_empty() {
        return Err(ApiError::invalid("the script is empty"));
    }
    let request = proto::SaveWorkflowRequest {
        name: request.name,
        cwd: session.cwd(),
        scope: WorkflowLocation::scope(request.location),
        script: Some(script(request.script)),
        description: request.description.filter(|text| !text.trim().is_empty()),
        overwrite: request.overwrite.unwrap_or(true),
    };
    let response = session.call(Control::save_workflow, request).await?;
    let saved = response.workflow.unwrap_or_default();
    json(Saved { ok: true, saved: (&saved).into(), backup_path: filled(&response.backup_path) })
}

#[derive(Deserialize, IntoParams)]
struct LocationQuery {
    /// By default wherever the name leads.
    #[param(inline)]
    location: Option<WorkflowLocation>,
}

/// Delete a saved workflow
#[utoipa::path(delete, path = "/api/saved/{name}", tag = "catalog", params(LocationQuery), responses((status = OK, body = Done)))]
async fn delete_workflow(session: Session, Path(name): Path<String>, Query(query): Query<LocationQuery>) -> Reply {
    let request =
        proto::DeleteWorkflowRequest { name, cwd: session.cwd(), scope: WorkflowLocation::scope(query.location) };
    done(session.call(Control::delete_workflow, request).await)
}

#[derive(Serialize, ToSchema)]
struct Models<'a> {
    /// What a run uses when it names none. If there is none, `problem` says why.
    model: Option<&'a str>,
    problem: Option<&'a str>,
    /// Each tier's model. Where there is none, the run's stands in.
    tiers: BTreeMap<&'a str, Option<&'a str>>,
    aliases: &'a BTreeMap<String, String>,
    /// The `provider/id` of each model that is known to be available.
    models: Vec<String>,
}

/// List the models and tiers
#[utoipa::path(get, path = "/api/models", tag = "catalog", responses((status = OK, body = Models)))]
async fn list_models(session: Session) -> Reply {
    let listed = session.call(Control::list_models, proto::ListModelsRequest {}).await?;
    let models = listed.providers.iter().flat_map(|offer| offer.models.iter().map(|id| format!("{}/{id}", offer.name)));
    json(Models {
        model: filled(&listed.model),
        problem: filled(&listed.problem),
        tiers: listed.tiers.iter().map(|tier| (tier.name.as_str(), filled(&tier.model))).collect(),
        aliases: &listed.aliases,
        models: models.collect(),
    })
}
