//! Where Convoke keeps things, and what `config.toml` says.

use std::{
    collections::BTreeMap,
    env, io,
    num::NonZeroU32,
    path::{self, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use convoke_coordinator::{ControlConfig, MemoryPool, Mode, Models, RunnerModels, SandboxLimits, UserFolders};
use convoke_proto::Limits;
use convoke_worker::{
    Loan, McpServerConfig, ModelConfig, ProviderConfig, Providers, RunnerConfig, Runners, SharedTools,
    USUAL_KEY_VARIABLES, WebConfig,
};
use etcetera::BaseStrategy;
use serde::{Deserialize, Deserializer, de};

use crate::{
    exit::Error,
    omp_settings::OmpSettings,
    ui::{self, Palette, report},
    units,
};

const KEEP_RUNS: u32 = 300;
/// Each has a thread and, in a team, one of the 10,000 connections that Redis takes by default.
const MAX_LIVE_RUNS: u32 = 5_000;
pub(crate) const MAX_SETTINGS_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Folders {
    pub(crate) config: PathBuf,
    pub(crate) state: PathBuf,
}

impl Folders {
    pub(crate) fn find() -> Result<Self, Error> {
        if let Some(home) = env::var_os("CONVOKE_HOME").filter(|home| !home.is_empty()) {
            let home = path::absolute(home).map_err(|error| Error::refused(format!("CONVOKE_HOME: {error}")))?;
            return Ok(Self { config: home.clone(), state: home });
        }
        Self::usual()
            .ok_or_else(|| Error::refused("there is no home folder to keep runs in. Set CONVOKE_HOME to a folder"))
    }

    fn usual() -> Option<Self> {
        let platform = etcetera::choose_base_strategy().ok()?;
        Some(Self { config: platform.config_dir().join("convoke"), state: platform.data_dir().join("convoke") })
    }

    /// What agents must not see. With `CONVOKE_HOME`, the usual folders may still hold this user's runs and tokens.
    pub(crate) fn private(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.config.clone(), self.state.clone()];
        folders
            .extend(Self::usual().into_iter().flat_map(|usual| [usual.config, usual.state]).filter(|it| it.is_dir()));
        folders.sort();
        folders.dedup();
        folders
    }

    /// Where a server on this machine's `port` keeps the admin token that it made for itself.
    pub(crate) fn token_file(&self, port: u16) -> PathBuf {
        self.state.join("tokens").join(port.to_string())
    }

    /// Where the host tools put each run's files.
    pub(crate) fn run_folders(&self) -> PathBuf {
        self.state.join("exports")
    }

    pub(crate) fn user(&self) -> UserFolders {
        let in_home = |folder| Some(env::home_dir()?.join(folder));
        let claude = env::var_os("CLAUDE_CONFIG_DIR").and_then(|it| path::absolute(it).ok());
        UserFolders {
            convoke: Some(self.config.clone()),
            omp: in_home(".omp/agent"),
            omp_workflows: in_home(".omp/workflows"),
            claude: claude.or_else(|| in_home(".claude")),
        }
    }

    pub(crate) fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    fn fault(&self, error: impl std::fmt::Display) -> Error {
        Error::refused(format!("{}: {error}", self.config_file().display()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    model: Option<String>,
    runner: Option<String>,
    keep_runs: Option<u32>,
    exclude_tools: Option<Vec<String>>,
    tiers: BTreeMap<String, String>,
    aliases: BTreeMap<String, String>,
    providers: BTreeMap<String, ProviderConfig>,
    models: BTreeMap<String, ModelConfig>,
    runners: BTreeMap<String, RunnerConfig>,
    mcp_servers: BTreeMap<String, McpServerConfig>,
    web: WebConfig,
    limits: LimitsConfig,
    #[serde(skip)]
    omp: OmpSettings,
    #[serde(skip)]
    loans: Vec<Loan>,
}

/// What a worker has besides its providers.
pub(crate) struct Equipment {
    pub(crate) runners: Runners,
    pub(crate) tools: Arc<SharedTools>,
}

impl Equipment {
    /// What agents' commands must not see.
    pub(crate) fn secret_variables(&self, providers: &Providers) -> Vec<String> {
        [&providers.key_variables(), self.tools.secret_variables()].concat()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsConfig {
    #[serde(deserialize_with = "count")]
    concurrency: Option<u32>,
    #[serde(deserialize_with = "count")]
    max_agents: Option<u32>,
    retries: Option<u32>,
    #[serde(deserialize_with = "millis")]
    agent_timeout: Option<u64>,
    #[serde(deserialize_with = "count")]
    token_budget: Option<u64>,
    #[serde(deserialize_with = "count")]
    output_budget: Option<u64>,
    max_cost: Option<f64>,
    max_live_runs: Option<NonZeroU32>,
    script_memory_mb: Option<NonZeroU32>,
    total_script_memory_mb: Option<NonZeroU32>,
    #[serde(deserialize_with = "millis")]
    script_stretch: Option<u64>,
}

impl Config {
    pub(crate) fn load(folders: &Folders) -> Result<Self, Error> {
        let (own, omp) = (Self::load_own(folders)?, OmpSettings::load(&folders.user()));
        omp.check_guards(own.limits.token_budget.is_some(), own.exclude_tools.is_some()).map_err(Error::refused)?;
        Ok(Self { omp, ..own })
    }

    /// Without omp's settings.
    pub(crate) fn load_own(folders: &Folders) -> Result<Self, Error> {
        let path = folders.config_file();
        match convoke_coordinator::read_text(&path, MAX_SETTINGS_BYTES) {
            Ok(text) => Self::parse(&text, &path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::refused(format!("cannot read {}: {error}", path.display()))),
        }
    }

    /// For a process whose providers are yet to be lent, and by which omp's tiers cannot be judged.
    pub(crate) fn before_loans(mut self) -> Self {
        self.omp.tiers.clear();
        self
    }

    /// With an agent host's providers, and with its conversation's `model` on `runner`, unless the user chose a runner.
    pub(crate) fn with_loans(mut self, loans: Vec<Loan>, conversation: Option<(&str, String)>) -> Self {
        self.loans = loans;
        match conversation {
            Some((convoke_proto::NATIVE_RUNNER, model)) => self.model = Some(model),
            Some((runner, model)) => {
                self.runner.get_or_insert_with(|| runner.into());
                let medium = self.tiers.get("medium").or(self.omp.tiers.get("medium")).cloned();
                self.runners.entry(runner.into()).or_default().model = medium.or(Some(model));
            }
            None => {}
        }
        self
    }

    fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        // The error names the line without quoting it, since a key may have been pasted there.
        toml::from_str(text).map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            let line = before.matches('\n').count() + 1;
            Error::refused(format!("{}:{line}:{column}: {}", path.display(), error.message()))
        })
    }

    pub(crate) fn excluded_tools(&self) -> Vec<String> {
        self.exclude_tools.as_ref().unwrap_or(&self.omp.excluded_tools).clone()
    }

    /// What was left out of omp's files, each with its file and line.
    pub(crate) fn problems(&self) -> &[String] {
        &self.omp.problems
    }

    pub(crate) fn equipment(&self, folders: &Folders) -> Result<Equipment, Error> {
        Ok(Equipment { runners: self.runners(folders)?, tools: self.tools(folders)? })
    }

    fn runners(&self, folders: &Folders) -> Result<Runners, Error> {
        Runners::new(self.runners.clone()).map_err(|error| folders.fault(error))
    }

    fn tools(&self, folders: &Folders) -> Result<Arc<SharedTools>, Error> {
        let UserFolders { convoke, omp, claude, .. } = folders.user();
        let homes = [convoke, env::home_dir().map(|home| home.join(".agents")), omp, claude];
        let skills = homes.into_iter().flatten().map(|folder| folder.join("skills")).collect();
        let tools = SharedTools::new(&self.web, self.mcp_servers.clone(), skills, |name| env::var(name).ok());
        tools.map(Arc::new).map_err(|error| folders.fault(error))
    }

    fn runner_models(&self, folders: &Folders) -> Result<BTreeMap<String, RunnerModels>, Error> {
        let models = self.runners(folders)?.states().into_iter().map(|runner| {
            let shared = self.tiers.clone().into_iter().filter(|_| runner.shares_model_names);
            let tiers = shared.chain(runner.tiers).collect();
            (runner.name, RunnerModels { missing: runner.missing, model: runner.model, tiers })
        });
        Ok(models.collect())
    }

    /// Divides the settings between the two halves of the program.
    pub(crate) fn split(mut self, folders: &Folders) -> Result<(ControlConfig, Providers), Error> {
        let (file, runners) = (folders.config_file(), self.runner_models(folders)?);
        let excluded_tools = self.excluded_tools();
        let installed = runners.iter().filter(|(_, runner)| runner.missing.is_none());
        let agents: String =
            installed.map(|(name, _)| format!("- use {name}, with its own login: --runner {name}\n  ")).collect();
        let mut providers = Providers::new(self.providers, self.models, |name| env::var(name).ok())
            .map_err(|error| folders.fault(error))?;
        providers.borrow(self.loans);
        let setup_hint = format!(
            "no model is configured. Do one of these:\n  \
             {agents}- set a key: {}\n  \
             - name a local model: --model ollama/NAME\n  \
             - set `model` and a provider in {}\n  \
             - try the workflow without a model: --dry-run",
            USUAL_KEY_VARIABLES.join(", "),
            file.display()
        );
        self.tiers.retain(|_, model| !model.trim().is_empty());
        let (offers, missing_keys) = (providers.offers(), providers.missing_keys());
        let models = Models {
            offers,
            missing_keys,
            default: self.model,
            tiers: self.tiers,
            aliases: self.aliases,
            runners,
            default_runner: self.runner,
            setup_hint,
        };

        let LimitsConfig {
            concurrency, max_agents, retries, agent_timeout, token_budget, output_budget, max_cost, ..
        } = self.limits;
        let usual = SandboxLimits::default();
        let bytes = |mb: NonZeroU32| (mb.get() as usize) << 20;
        let memory_bytes = self.limits.script_memory_mb.map_or(usual.memory_bytes, bytes);
        let total_bytes = self.limits.total_script_memory_mb.map_or(4 * memory_bytes.max(usual.memory_bytes), bytes);
        let prices = providers.clone();
        let mut control = ControlConfig {
            models: Arc::new(models),
            is_priced: Arc::new(move |model| prices.is_priced(model)),
            provider_status: convoke_worker::provider_status,
            limits: Limits {
                concurrency,
                max_agents,
                retries,
                agent_timeout_ms: agent_timeout,
                token_budget,
                output_budget,
                max_cost,
            },
            sandbox: SandboxLimits {
                memory_bytes,
                pool: Some(MemoryPool::leak(total_bytes)),
                stretch: self.limits.script_stretch.map_or(usual.stretch, Duration::from_millis),
            },
            user_folders: folders.user(),
            excluded_tools,
            keep_runs: self.keep_runs.unwrap_or(KEEP_RUNS).max(1),
            max_live_runs: self.limits.max_live_runs.map_or(MAX_LIVE_RUNS, NonZeroU32::get),
            mode: Mode::Local,
            runner_folders: Vec::new(),
        };
        self.omp.supply(&mut control).iter().for_each(|note| ui::say(&report::note(note, Palette::stderr())));
        Ok((control, providers))
    }
}

fn count<'de, D: Deserializer<'de>, T: TryFrom<u64>>(deserializer: D) -> Result<Option<T>, D::Error> {
    typed(deserializer, units::count)
}

fn millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    typed(deserializer, units::millis)
}

/// Reads a value as the flag of the same name would.
fn typed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    parse(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).map(Some).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(text, Path::new("config.toml")).map_err(|error| error.message)
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        let config =
            parse("\u{feff}model = \"a/b\"\r\n[limits]\r\ntoken_budget = \"2m\"\r\nconcurrency = 4\r\n").unwrap();
        assert_eq!(
            (config.model.unwrap(), config.limits.token_budget, config.limits.concurrency),
            ("a/b".into(), Some(2_000_000), Some(4))
        );
    }

    #[test]
    fn an_error_names_the_place_and_never_quotes_a_key() {
        let error = parse("[providers.mine]\napi = \"openai\"\napi_key = \"sk-secret\"\n").err().unwrap();
        assert!(
            error.starts_with("config.toml:3:1: unknown field `api_key`") && error.contains("api_key_env"),
            "{error}"
        );
        assert!(!error.contains("sk-secret"));
        assert!(parse("[limits]\nagent_timeout = 90\n").err().unwrap().contains("2:17: expected a time with its unit"));
    }
}
