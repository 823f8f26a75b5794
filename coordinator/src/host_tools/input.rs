//! The arguments of a call, as models really send them, and the request that `workflow`'s stand for.

use std::path::{Path, PathBuf};

use convoke_proto::{
    GetWorkflowRequest, ResumeRunRequest, ReuseRule, RunOptions, Script, StartRunRequest, WorkflowSource,
    workflow_source::Source,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tonic::Status;

use super::{Backend, Manner, Result};
use crate::{catalog::script_of, json::limits_in, read_script};

pub(super) enum Launch {
    Start(StartRunRequest),
    Resume(ResumeRunRequest),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct WorkflowInput {
    script: Option<String>,
    script_path: Option<String>,
    name: Option<String>,
    meta: Option<Value>,
    args: Option<Value>,
    background: Option<bool>,
    #[serde(rename = "run_in_background")]
    run_in_background: Option<bool>,
    resume_from_run_id: Option<String>,
    reuse: Option<Reuse>,
    concurrency: Option<u32>,
    max_agents: Option<u32>,
    agent_retries: Option<u32>,
    agent_timeout_ms: Option<u64>,
    token_budget: Option<u64>,
    output_budget: Option<u64>,
    max_cost: Option<f64>,
    model: Option<String>,
    runner: Option<String>,
    dry_run: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Reuse {
    Anyway,
    Prefix,
    None,
}

pub(super) fn rule(reuse: Option<Reuse>) -> i32 {
    let rule = reuse.map_or(ReuseRule::Unspecified, |reuse| match reuse {
        Reuse::Anyway => ReuseRule::Anyway,
        Reuse::Prefix => ReuseRule::Prefix,
        Reuse::None => ReuseRule::None,
    });
    rule.into()
}

/// Some models fill in every field, with null or "" for those that they do not mean.
pub(super) fn read<T: DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T> {
    arguments.retain(|key, value| !value.is_null() && (*value != "" || key == "answer"));
    T::deserialize(&arguments).or_else(|_| {
        // The error does not say which field it is about, but each one can be read alone.
        let alone = |key: &String, value: &Value| T::deserialize(&Map::from_iter([(key.clone(), value.clone())]));
        for (key, value) in &mut arguments {
            if let Err(error) = alone(key, value) {
                let meant = retyped(value).filter(|meant| alone(key, meant).is_ok());
                *value = meant.ok_or_else(|| Status::invalid_argument(format!("`{key}`: {error}")))?;
            }
        }
        T::deserialize(&arguments).map_err(|error| Status::invalid_argument(error.to_string()))
    })
}

/// Models quote numbers and booleans, and some hosts write 5 as 5.0, which JSON Schema counts as an integer.
fn retyped(value: &Value) -> Option<Value> {
    let value = value.as_str().map_or_else(|| Some(value.clone()), |text| serde_json::from_str(text).ok())?;
    let whole = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0);
    Some(whole.map_or(value, |number| (number as u64).into()))
}

impl WorkflowInput {
    pub(super) fn read(mut arguments: Map<String, Value>) -> Result<Self> {
        // Claude Code's own tool takes these and ignores them, so its models send them.
        arguments.retain(|key, _| !matches!(key.as_str(), "title" | "description"));
        read(arguments)
    }

    pub(super) fn background(&self, manner: Manner) -> Result<bool> {
        match (self.background, self.run_in_background) {
            (Some(one), Some(other)) if one != other => {
                Err(Status::invalid_argument("`background` and `run_in_background` disagree. Give one"))
            }
            (one, other) => Ok(manner != Manner::Foreground && one.or(other).unwrap_or(manner != Manner::Jobs)),
        }
    }

    /// The caller's own file, if editing that is all it takes to change the script.
    pub(super) fn own_file(&self, cwd: &str) -> Option<PathBuf> {
        self.script_path.as_ref().filter(|_| self.meta.is_none()).map(|path| Path::new(cwd).join(path))
    }

    pub(super) async fn launch(self, backend: &impl Backend, cwd: &str) -> Result<Launch> {
        let meta_json = self.meta.map(|meta| unquoted(meta).to_string());
        let source = match (self.script, self.script_path, self.name) {
            (Some(source), None, None) => Some(Source::Script(Script { path: "<script>".into(), source, meta_json })),
            (None, Some(path), None) => {
                let script = read_script(&Path::new(cwd).join(path));
                let script = script.map_err(|failure| Status::invalid_argument(failure.to_string()))?;
                Some(Source::Script(Script { meta_json, ..script }))
            }
            (None, None, _) if meta_json.is_some() => {
                return Err(Status::invalid_argument("`meta` goes only with `script` or `scriptPath`"));
            }
            (None, None, name) => name.map(Source::Name),
            _ => return Err(Status::invalid_argument("give just one of `script`, `scriptPath` and `name`")),
        };
        let options = Some(RunOptions {
            args_json: self.args.map(|args| unquoted(args).to_string()),
            model: self.model,
            runner: self.runner,
            limits: Some(limits_in!(self)),
            dry_run: self.dry_run,
            ..RunOptions::default()
        });
        let Some(run_id) = self.resume_from_run_id else {
            let source =
                source.ok_or_else(|| Status::invalid_argument("give a `script`, a `scriptPath` or a `name`"))?;
            let workflow = Some(WorkflowSource { source: Some(source) });
            return Ok(Launch::Start(StartRunRequest { workflow, cwd: cwd.into(), options, ..Default::default() }));
        };
        let script = match source {
            Some(Source::Name(name)) => {
                let found = backend.get_workflow(GetWorkflowRequest { name, cwd: cwd.into() }).await?;
                Some(script_of(found.workflow.unwrap_or_default())?)
            }
            Some(Source::Script(script)) => Some(script),
            None => None,
        };
        Ok(Launch::Resume(ResumeRunRequest { run_id, script, options, rule: rule(self.reuse), ..Default::default() }))
    }
}

/// Models often send an object or an array as the string that holds it.
fn unquoted(value: Value) -> Value {
    let quoted = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    quoted.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value)
}
