//! What the names in a script stand for: models, agent types and other workflows.

mod agent_types;
mod arguments;
mod diff;
mod files;
mod models;
mod places;
mod text;
mod workflows;

use std::{path::Path, sync::Arc};

use convoke_proto::{
    AgentSpec, DRY_RUNNER, Definitions, Effort, ErrorCode, Failure, Isolation, Limits, Model, NATIVE_RUNNER,
    RunStarted, Script,
};

pub(crate) use self::{
    agent_types::AgentTypes,
    files::Files,
    models::{Choice, is_outside_agent},
    workflows::{is_workflow, is_workflow_in},
};
pub use self::{
    agent_types::broken as broken_agent_types,
    arguments::bind,
    models::{Models, RunnerModels},
    places::UserFolders,
    text::read_text,
    workflows::{Workflows, read_script, script_of},
};
use crate::script::{AgentCall, ChildRef};

/// Whether the cost of a model's requests will be known.
pub type PriceCheck = Arc<dyn Fn(&Model) -> bool + Send + Sync>;

/// The names as one run sees them.
#[derive(Clone)]
pub(crate) struct Catalog {
    pub(crate) models: Arc<Models>,
    pub(crate) is_priced: PriceCheck,
    pub(crate) excluded_tools: Vec<String>,
    pub(crate) workflows: Workflows,
    pub(crate) files: Files,
    pub(crate) agent_types: AgentTypes,
}

impl Catalog {
    /// Resolves a call's names and fills in the run's model and runner. Does no IO.
    pub(crate) fn resolve(
        &self,
        call: AgentCall,
        run: &RunStarted,
        notice: &mut dyn FnMut(String),
    ) -> Result<AgentSpec, Failure> {
        let agent_type = call.agent_type.as_deref().map(|name| self.agent_types.find(name)).transpose()?;
        let agent_type = agent_type.cloned().unwrap_or_default();
        agent_type.notices.into_iter().for_each(&mut *notice);
        let choice = match (call.model.as_ref().or(agent_type.model.as_ref()), &call.tier, call.meta_model.as_ref()) {
            (Some(name), ..) | (None, None, Some(name)) => Choice::Named(name),
            (None, Some(tier), _) => Choice::Tier(tier),
            (None, None, None) => Choice::Default,
        };
        let wanted = call.runner.as_deref().unwrap_or(&run.runner);
        let (model, suffix_effort) = self.models.choose_on(wanted, choice, call.provider.as_deref(), run, notice)?;
        let runner = match call.runner {
            _ if run.runner == DRY_RUNNER => DRY_RUNNER.to_owned(),
            Some(runner) => self.models.check_runner(runner)?,
            None => run.runner.clone(),
        };
        let own_suffix = if call.model.is_some() { suffix_effort } else { Effort::Unspecified };
        let efforts = [call.effort, own_suffix, agent_type.effort, suffix_effort];
        let isolation = if call.isolation == Isolation::default() { agent_type.isolation } else { call.isolation };
        let mut tools = agent_type.tools;
        tools.disallowed.extend(call.disallowed_tools.into_iter().chain(self.excluded_tools.iter().cloned()));
        tools.read_only |= call.read_only;
        Ok(AgentSpec {
            prompt: call.prompt,
            schema_json: call.schema_json,
            label: String::new(),
            phase: call.phase,
            model,
            effort: efforts.into_iter().find(|effort| *effort != Effort::Unspecified).unwrap_or_default().into(),
            runner,
            isolation: isolation.into(),
            tools: Some(tools),
            agent_type: call.agent_type.unwrap_or_default(),
            role: agent_type.role,
            timeout_ms: call.timeout_ms.flatten(),
            untimed: call.timeout_ms == Some(None),
            stall_ms: call.stall_ms,
            retries: call.retries.map(|retries| retries.min(Limits::MAX_RETRIES)),
        })
    }

    pub(crate) fn read_child(&self, child: &ChildRef) -> Result<Script, Failure> {
        match child {
            ChildRef::Path(path) => self.files.read_script(path, &self.workflows),
            ChildRef::Saved(name) => self
                .workflows
                .runnable(name)
                .map_err(|status| Failure::new(ErrorCode::ScriptValidationError, status.message())),
        }
    }
}

/// What a script in `cwd` can name, for a server that cannot see this disk. This blocks.
pub fn definitions(cwd: &Path, user: &UserFolders) -> Definitions {
    let agent_types = AgentTypes::load(Some(cwd), user);
    Definitions { workflows: Workflows::new(Some(cwd), user).files(), agent_types_json: agent_types.to_json() }
}

/// Why a cost ceiling could not be kept with this model, if it could not.
pub(crate) fn price_problem(is_priced: &PriceCheck, model: &Model, runner: &str) -> Option<String> {
    (runner == NATIVE_RUNNER && !is_priced(model)).then(|| {
        format!(
            "the price of {model} is not known, so the cost ceiling cannot be kept. Give its `input` and `output` \
             prices under [models.\"{model}\"] in config.toml, or use --token-budget"
        )
    })
}

/// A sentence that offers the known name nearest to a wrong one, or else lists them.
fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let nearness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| nearness(a).total_cmp(&nearness(b))) {
        Some(nearest) if nearness(nearest) > 0.85 => format!(" Did you mean {nearest:?}?"),
        Some(_) if known.len() <= 12 => format!(" Choose from {}.", known.join(", ")),
        _ => String::new(),
    }
}
