//! What a script says about itself.

use convoke_proto::{ErrorCode, Failure};
use oxc_ast::ast::{Declaration, Expression, Program, Statement};
use oxc_span::{GetSpan, Span};
use serde_json::Value;

use super::literal;
use crate::script::source::Source;

const EXAMPLE: &str = r#"export const meta = { name: "review", description: "What it does" }"#;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Meta {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) model: Option<String>,
    pub(crate) phases: Vec<MetaPhase>,
    /// All of it, unknown keys included.
    pub(crate) json: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MetaPhase {
    pub(crate) title: String,
    pub(crate) model: Option<String>,
}

impl Meta {
    pub(crate) fn value(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from a value")
    }

    /// The model of the first phase of this title that has one, or else the whole script's.
    pub(in crate::script) fn model_for(&self, phase: &str) -> Option<&String> {
        let routed = self.phases.iter().filter(|it| it.title == phase).find_map(|it| it.model.as_ref());
        routed.or(self.model.as_ref())
    }
}

/// The value in `export const meta = value`.
pub(super) fn declared_by<'s, 'a>(statement: &'s Statement<'a>) -> Option<&'s Expression<'a>> {
    let Statement::ExportDeclaration(export) = statement else { return None };
    let Declaration::VariableDeclaration(variables) = &export.declaration else { return None };
    let [only] = variables.declarations.as_slice() else { return None };
    let is_meta = variables.kind.is_const() && only.id.get_identifier_name().is_some_and(|name| name == "meta");
    only.init.as_ref().filter(|_| is_meta)
}

pub(super) fn read(source: &Source, program: &Program, beside: Option<&str>) -> Result<Meta, Failure> {
    let refuse_beside = |problem: String| {
        Failure::new(ErrorCode::ScriptValidationError, format!("The meta passed with the script is wrong: {problem}"))
    };
    let beside =
        beside.map(serde_json::from_str::<Value>).transpose().map_err(|error| refuse_beside(error.to_string()))?;
    let first = program.body.first();
    let Some(inline) = first.and_then(declared_by) else {
        return match beside {
            Some(value) if !program.body.iter().any(|it| declared_by(it).is_some()) => {
                validate(&value).map_err(|(_, problem)| refuse_beside(problem))
            }
            _ => {
                let span = first.map_or(Span::empty(0), GetSpan::span);
                Err(source.refuse(span, format!("A script must begin with its meta, as in: {EXAMPLE}")))
            }
        };
    };
    let value = literal::json(inline, 0).map_err(|span| {
        let message = "meta is read without running the script, so it may hold only plain strings, numbers, \
                       booleans, null, arrays and objects. Write this value out.";
        source.refuse(span, message)
    })?;
    if beside.is_some_and(|beside| beside != value) {
        return Err(source.refuse(inline.span(), "This meta differs from the one passed with the script. Keep one."));
    }
    validate(&value)
        .map_err(|(key, problem)| source.refuse(literal::property(inline, key).unwrap_or(inline).span(), problem))
}

/// On failure, gives the key of `meta` that is at fault, and why.
fn validate(meta: &Value) -> Result<Meta, (&'static str, String)> {
    let required = |key| {
        let text = meta[key].as_str().filter(|text| !text.trim().is_empty());
        text.map(str::to_owned)
            .ok_or_else(|| (key, format!("meta.{key} must be a string that is not blank, as in: {EXAMPLE}")))
    };
    let (name, description) = (required("name")?, required("description")?);
    let model = model_of(meta).ok_or(("model", "meta.model must be a string.".to_owned()))?;
    let phases = match &meta["phases"] {
        Value::Null => Some(Vec::new()),
        Value::Array(phases) => phases
            .iter()
            .map(|phase| Some(MetaPhase { title: phase["title"].as_str()?.to_owned(), model: model_of(phase)? }))
            .collect(),
        _ => None,
    };
    let phases = phases.ok_or_else(|| {
        ("phases", r#"meta.phases must be a list such as [{ title: "Find" }, { title: "Fix", model: "opus" }]."#.into())
    })?;
    Ok(Meta { name, description, model, phases, json: meta.to_string() })
}

/// `None` when `holder.model` has the wrong type.
fn model_of(holder: &Value) -> Option<Option<String>> {
    match &holder["model"] {
        Value::Null => Some(None),
        Value::String(model) => Some(Some(model.trim().to_owned()).filter(|model| !model.is_empty())),
        _ => None,
    }
}
