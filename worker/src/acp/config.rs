//! Which ACP agents there are, and which of them this machine can start.

use std::{collections::BTreeMap, path::Path};

use convoke_proto::{DRY_RUNNER, NATIVE_RUNNER};
use serde::Deserialize;

use super::presets::Preset;
use crate::sandbox::find_program;

/// `[runners.NAME]` in `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunnerConfig {
    pub(super) command: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) pass_env: Vec<String>,
    pub(super) allow_write: Vec<String>,
    /// omp may load the tools, plugins and settings of the project that it works in.
    pub(super) project_settings: bool,
    pub model: Option<String>,
    tiers: BTreeMap<String, String>,
}

/// The presets, and the user's own.
#[derive(Clone, Debug, Default)]
pub struct Runners(BTreeMap<String, Runner>);

#[derive(Clone, Debug)]
pub(super) struct Runner {
    pub(super) name: String,
    pub(super) config: RunnerConfig,
    pub(super) preset: Option<Preset>,
}

#[derive(Clone, Debug)]
pub struct RunnerState {
    pub name: String,
    /// Why it cannot be started here, and how to install it.
    pub missing: Option<String>,
    /// For the calls that name no model. Absent means the agent's own choice.
    pub model: Option<String>,
    /// What the agent calls the model of each tier.
    pub tiers: BTreeMap<String, String>,
    /// It names models as `provider/id`, so that the user's `[tiers]` suit it too.
    pub shares_model_names: bool,
}

impl Runners {
    pub fn new(mut configured: BTreeMap<String, RunnerConfig>) -> Result<Self, String> {
        for preset in Preset::ALL {
            configured.entry(preset.name().to_owned()).or_default();
        }
        let runners = configured.into_iter().map(|(name, config)| {
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
            if !is_plain || ["", NATIVE_RUNNER, DRY_RUNNER].contains(&name.as_str()) {
                return Err(format!("a runner cannot be named {name:?}"));
            }
            let program = config.command.first().map(Path::new);
            if program.is_some_and(|it| it.is_relative() && it.components().count() > 1 && !it.starts_with("~")) {
                return Err(format!("[runners.{name}] command must start with an absolute path, or a name on PATH"));
            }
            let preset = Preset::run_by(&config.command).or(Preset::ALL.into_iter().find(|it| it.name() == name));
            if preset.is_none() && config.command.is_empty() {
                return Err(format!("[runners.{name}] needs a command, such as [\"my-agent\", \"--acp\"]"));
            }
            if config.project_settings && preset != Some(Preset::Omp) {
                return Err(format!("[runners.{name}] has project_settings, which only omp takes"));
            }
            Ok((name.clone(), Runner { name, config, preset }))
        });
        runners.collect::<Result<_, _>>().map(Self)
    }

    /// It looks through `PATH`, and starts nothing.
    pub fn states(&self) -> Vec<RunnerState> {
        self.0.values().map(Runner::state).collect()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Runner> {
        self.0.get(name)
    }
}

impl Runner {
    pub(super) fn command(&self) -> Vec<String> {
        match self.preset.filter(|_| self.config.command.is_empty()) {
            Some(preset) => preset.command(|name| find_program(name).is_some()),
            None => self.config.command.clone(),
        }
    }

    pub(super) fn missing(&self) -> Option<String> {
        let program = self.command().into_iter().next().filter(|program| find_program(program).is_none())?;
        let name = &self.name;
        Some(match self.preset.filter(|_| self.config.command.is_empty()) {
            Some(preset) => format!("`{program}` is not on PATH. Install it with `{}`", preset.install()),
            None => format!("there is no program `{program}`. Mend `command` under [runners.{name}] in config.toml"),
        })
    }

    fn state(&self) -> RunnerState {
        let usual = self.preset.map_or(&[][..], Preset::tiers).iter().map(|&(tier, model)| (tier.into(), model.into()));
        RunnerState {
            name: self.name.clone(),
            missing: self.missing(),
            model: self.config.model.clone(),
            tiers: usual.chain(self.config.tiers.clone()).collect(),
            shares_model_names: matches!(self.preset, Some(Preset::Omp | Preset::OpenCode)),
        }
    }
}
