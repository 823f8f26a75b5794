//! The runners other than the native one. Each is an agent with its own models and its own names for them, which only
//! it can check.

use std::collections::BTreeMap;

use convoke_proto::{DRY_RUNNER, Effort, ErrorCode, Failure, Model, NATIVE_RUNNER, RunStarted};

use super::{Choice, FAMILIES, Models, omp_role, split_effort};
use crate::catalog::suggest;

#[derive(Clone, Debug, Default)]
pub struct RunnerModels {
    /// Why it cannot be used, if it cannot.
    pub missing: Option<String>,
    /// For the calls that name none. Absent means the agent's own choice.
    pub model: Option<String>,
    /// The agent's name for a tier, or for any other name.
    pub tiers: BTreeMap<String, String>,
}

pub(crate) fn is_outside_agent(runner: &str) -> bool {
    runner != NATIVE_RUNNER && runner != DRY_RUNNER
}

impl Models {
    /// The dry-run runner cannot be asked for by name: its answers must never pass for real ones.
    pub fn check_runner(&self, name: String) -> Result<String, Failure> {
        let message = match self.runners.get(&name) {
            _ if name == NATIVE_RUNNER => return Ok(name),
            Some(RunnerModels { missing: None, .. }) => return Ok(name),
            Some(RunnerModels { missing: Some(why), .. }) => format!("the runner {name:?} cannot be used: {why}"),
            None => {
                let hint = suggest(&name, [NATIVE_RUNNER].into_iter().chain(self.runners.keys().map(String::as_str)));
                format!("there is no runner {name:?}.{hint} A new one goes under [runners] in config.toml")
            }
        };
        Err(Failure::new(ErrorCode::InvalidArgument, message))
    }

    /// As [`Self::choose`], for a call on any runner. The run's model belongs to the run's runner alone.
    pub(crate) fn choose_on(
        &self,
        runner: &str,
        choice: Choice<'_>,
        provider: Option<&str>,
        run: &RunStarted,
        notice: &mut dyn FnMut(String),
    ) -> Result<(Option<Model>, Effort), Failure> {
        if is_outside_agent(runner) {
            let run_model = Some(run.model.as_str()).filter(|model| run.runner == runner && !model.is_empty());
            return Ok(self.choose_for_agent(runner, choice, provider, run_model, notice));
        }
        if !is_outside_agent(&run.runner) {
            return self.choose(choice, provider, run, notice);
        }
        let (model, default_model) = self.for_run(None)?;
        self.choose(choice, provider, &RunStarted { model, default_model, ..RunStarted::default() }, notice)
    }

    fn choose_for_agent(
        &self,
        runner: &str,
        choice: Choice<'_>,
        provider: Option<&str>,
        run_model: Option<&str>,
        notice: &mut dyn FnMut(String),
    ) -> (Option<Model>, Effort) {
        let unknown = RunnerModels::default();
        let RunnerModels { model, tiers, .. } = self.runners.get(runner).unwrap_or(&unknown);
        let asked = match choice {
            Choice::Named(name) | Choice::Tier(name) => Some(name),
            Choice::Default => None,
        };
        let mut effort = Effort::Unspecified;
        let names = [(asked, true), (run_model, false), (model.as_deref(), false)];
        for (name, is_from_script) in names.into_iter().filter_map(|(name, from)| Some((name?, from))) {
            let (name, suffix) = split_effort(name.trim());
            let name = omp_role(name).unwrap_or(name);
            let family = FAMILIES.iter().find(|(family, _)| family.eq_ignore_ascii_case(name));
            let is_tier =
                matches!(choice, Choice::Tier(tier) if tier == name) || FAMILIES.iter().any(|it| it.1 == name);
            let mapped = tiers.get(family.map_or(name, |it| it.0)).or_else(|| tiers.get(family?.1));
            let (target, own_suffix) = mapped.map_or((name, Effort::Unspecified), |it| split_effort(it));
            effort = [effort, suffix, own_suffix].into_iter().find(|it| *it != Effort::Unspecified).unwrap_or_default();

            // A run that was itself given `opus` wants just that, so the agent is left to find it.
            let is_only_a_size = is_tier || family.is_some() && is_from_script;
            if mapped.is_none() && is_only_a_size {
                notice(format!(
                    "{runner} has no model set for {name:?}, so its default stands in. Set one under \
                     [runners.{runner}.tiers] in config.toml"
                ));
            } else if !target.eq_ignore_ascii_case("inherit") {
                let (provider, id) = target.split_once('/').unwrap_or((provider.unwrap_or_default(), target));
                return (Some(Model { provider: provider.into(), id: id.into() }), effort);
            }
        }
        (None, effort)
    }
}
