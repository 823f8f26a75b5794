//! Scripts that are not running: checked, outlined or saved.

use convoke_proto as proto;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Embedded, Failure, filled};

#[derive(Serialize)]
pub struct Checked<'a> {
    ok: bool,
    meta: Embedded<'a>,
    outline: Option<Outline<'a>>,
    problems: Vec<Failure<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outline<'a> {
    nodes: Vec<OutlineNode<'a>>,
    phases: &'a [String],
    agent_call_sites: u32,
    has_dynamic_fanout: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct OutlineNode<'a> {
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
    line: u32,
    end_line: u32,
    dynamic: bool,
    flow: &'static str,
    #[schema(no_recursion)]
    children: Vec<OutlineNode<'a>>,
}

impl<'a> From<&'a proto::CheckScriptResponse> for Checked<'a> {
    fn from(checked: &'a proto::CheckScriptResponse) -> Self {
        let outline = checked.outline.as_ref().map(Outline::from);
        let problems = checked.problems.iter().map(Failure::from).collect();
        Self { ok: checked.problems.is_empty(), meta: Embedded(&checked.meta_json), outline, problems }
    }
}

impl<'a> From<&'a proto::Outline> for Outline<'a> {
    fn from(outline: &'a proto::Outline) -> Self {
        Self {
            nodes: outline.nodes.iter().map(OutlineNode::from).collect(),
            phases: &outline.phases,
            agent_call_sites: outline.agent_call_sites,
            has_dynamic_fanout: outline.has_dynamic_fanout,
        }
    }
}

impl<'a> From<&'a proto::OutlineNode> for OutlineNode<'a> {
    fn from(node: &'a proto::OutlineNode) -> Self {
        Self {
            kind: &node.kind,
            name: node.name.as_deref(),
            detail: node.detail.as_deref(),
            line: node.line,
            end_line: node.end_line,
            dynamic: node.dynamic,
            flow: if node.parallel { "parallel" } else { "sequence" },
            children: node.children.iter().map(Self::from).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow<'a> {
    name: &'a str,
    description: Option<&'a str>,
    when_to_use: Option<&'a str>,
    pub scope: &'static str,
    path: &'a str,
    parameters: Option<Embedded<'a>>,
    shadowed: bool,
    error: Option<Failure<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<&'a str>,
}

impl<'a> From<&'a proto::SavedWorkflow> for Workflow<'a> {
    fn from(saved: &'a proto::SavedWorkflow) -> Self {
        Self {
            name: &saved.name,
            description: filled(&saved.description),
            when_to_use: filled(&saved.when_to_use),
            scope: match saved.scope() {
                proto::Scope::Project | proto::Scope::Unspecified => "project",
                proto::Scope::User => "user",
                proto::Scope::BuiltIn => "builtin",
            },
            path: &saved.path,
            parameters: saved.parameters_json.as_deref().map(Embedded),
            shadowed: saved.shadowed,
            error: saved.problem.as_ref().map(Failure::from),
            script: saved.script.as_ref().map(|script| script.source.as_str()),
        }
    }
}
