//! omp's `settings.json` and `model-tiers.json`, which supply whatever `config.toml` leaves unset.
//!
//! All of these files are in the user's home, so nothing in a repository can set any of this.

use std::{
    collections::BTreeMap,
    env, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use convoke_coordinator::{ControlConfig, UserFolders};
use convoke_proto::{Limits, NATIVE_RUNNER};
use serde_json::{Map, Value};

const MAX_CONCURRENCY: u64 = 16;
const BUDGET: &str = "defaultTokenBudget";
const EXCLUDED: &str = "excludeSubagentTools";

#[derive(Default)]
pub(crate) struct OmpSettings {
    pub(crate) limits: Limits,
    pub(crate) excluded_tools: Vec<String>,
    pub(crate) tiers: BTreeMap<String, String>,
    /// The keys that only a plugin reads, as they were written.
    pub(crate) others: Map<String, Value>,
    /// The files that a changed setting goes into: the global one, and the project's if it has one.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) web: Web,
    /// What was left out, each with its file and line.
    pub(crate) problems: Vec<String>,
    /// The budget or the excluded tools, where they were left out: each key with its problem.
    unread_guards: Vec<(&'static str, String)>,
}

/// `web.*`, overridden by `OMP_WORKFLOW_WEB` and its two companions. What is absent was not set.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Web {
    pub(crate) enabled: Option<bool>,
    pub(crate) port: Option<u16>,
    pub(crate) announce: Option<bool>,
    pub(crate) open: Option<bool>,
    pub(crate) token: Option<String>,
    pub(crate) root: Option<PathBuf>,
}

struct File {
    path: PathBuf,
    text: String,
    fields: Map<String, Value>,
}

impl OmpSettings {
    /// As they are for the current folder.
    pub(crate) fn load(user: &UserFolders) -> Self {
        Self::read(user, &env::current_dir().unwrap_or_default(), |name| env::var(name).ok())
    }

    fn read(user: &UserFolders, cwd: &Path, variable: impl Fn(&str) -> Option<String>) -> Self {
        let mut settings = Self::default();
        if let Some(home) = &user.omp_workflows {
            // omp makes a folder for each one that it has run in, so the nearest may hold no settings.
            let of_project = user.omp_projects(cwd).into_iter().find(|folder| folder.join("settings.json").exists());
            for folder in [home.clone()].into_iter().chain(of_project) {
                settings.files.push(folder.join("settings.json"));
                settings.open(folder.join("settings.json")).inspect(|file| settings.take_settings(file));
            }
            settings.open(home.join("model-tiers.json")).inspect(|file| settings.take_tiers(file));
        }
        settings.web.take_variables(|name| variable(name).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()));
        settings
    }

    /// A run must not go without a budget or an exclusion that the user has set, only because of a slip in the file.
    pub(crate) fn check_guards(&self, has_own_budget: bool, has_own_exclusions: bool) -> Result<(), String> {
        let is_replaced = |key| if key == BUDGET { has_own_budget } else { has_own_exclusions };
        match self.unread_guards.iter().find(|(key, _)| !is_replaced(*key)) {
            Some((key, problem)) => {
                Err(format!("{problem}. Mend that, since runs would otherwise go without its {key}"))
            }
            None => Ok(()),
        }
    }

    /// Fills the gaps in `config`, and gives all that the user should know was left out.
    pub(crate) fn supply(mut self, config: &mut ControlConfig) -> Vec<String> {
        config.limits = config.limits.or(self.limits);
        if let Some(omp) = Arc::make_mut(&mut config.models).runners.get_mut("omp") {
            omp.tiers = self.tiers.clone().into_iter().chain(std::mem::take(&mut omp.tiers)).collect();
        }
        self.tiers.retain(|tier, _| !config.models.tiers.contains_key(tier));
        let models = Arc::make_mut(&mut config.models);
        let is_native = models.default_runner.as_deref().is_none_or(|runner| runner == NATIVE_RUNNER);
        for (tier, model) in self.tiers {
            if let Some(omp) = models.runners.get_mut("omp") {
                omp.tiers.entry(tier.clone()).or_insert_with(|| model.clone());
            }
            let renamed = model.strip_prefix("google/").map(|id| format!("gemini/{id}"));
            // omp reaches models through logins of its own. Such a tier must not stop a run that would work without it.
            match [&model].into_iter().chain(&renamed).find_map(|name| models.spell_out(name).ok()) {
                Some(name) => drop(models.tiers.insert(tier, name)),
                None if !is_native || models.for_run(None).is_ok_and(|(model, _)| model.is_empty()) => {}
                None => self.problems.push(format!(
                    "omp's tier {tier:?} applies only with --runner omp, since no provider here has {model}. \
                     `convoke models set {tier} MODEL` sets one for every run"
                )),
            }
        }
        self.problems
    }

    fn open(&mut self, path: PathBuf) -> Option<File> {
        let problem = match convoke_coordinator::read_text(&path, crate::config::MAX_SETTINGS_BYTES) {
            Ok(text) if text.trim().is_empty() => return None,
            Ok(text) => match serde_json::from_str(&text) {
                Ok(fields) => return Some(File { path, text, fields }),
                Err(error) => {
                    let problem = format!("{}:{}: {error}", path.display(), error.line());
                    let guards = [BUDGET, EXCLUDED].into_iter().filter(|key| text.contains(key));
                    self.unread_guards.extend(guards.map(|key| (key, problem.clone())));
                    problem
                }
            },
            Err(error) if error.kind() == io::ErrorKind::NotFound || !path.exists() => return None,
            Err(error) => format!("{}: {error}", path.display()),
        };
        self.problems.push(format!("{problem}. None of it applies until that is mended"));
        None
    }

    /// Each key replaces the one before it whole, `web` too.
    fn take_settings(&mut self, file: &File) {
        for (key, value) in &file.fields {
            let written = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            let number = |least: f64| written.filter(|it| *it >= least).map(|it| it as u64);
            let or_null =
                |most: u64| if value.is_null() { Some(None) } else { number(1.0).map(|it| Some(it.min(most))) };
            let limits = &mut self.limits;
            let (taken, expected) = match key.as_str() {
                "defaultAgentTimeoutMs" => {
                    (or_null(u32::MAX.into()).map(|it| limits.agent_timeout_ms = it), "a number from 1, or null")
                }
                BUDGET => (or_null(1 << 50).map(|it| limits.token_budget = it), "a number from 1, or null"),
                "defaultConcurrency" => {
                    (number(1.0).map(|it| limits.concurrency = Some(it.min(MAX_CONCURRENCY) as u32)), "a number from 1")
                }
                "defaultAgentRetries" => (
                    number(0.0).map(|it| limits.retries = Some(it.min(Limits::MAX_RETRIES.into()) as u32)),
                    "a number from 0",
                ),
                EXCLUDED => (names(value).map(|it| self.excluded_tools = it), "a list of names"),
                "web" => (value.is_object().then(|| self.web = Web::of(value)), "an object"),
                _ => {
                    self.others.insert(key.clone(), value.clone());
                    continue;
                }
            };
            if taken.is_none() {
                self.problems.push(file.ignored(key, expected));
                // A budget of 0, like `null` or `false`, plainly means none.
                let means_none = value.is_null() || *value == false || written.is_some();
                let guard = [BUDGET, EXCLUDED].into_iter().find(|guard| guard == key && !means_none);
                self.unread_guards.extend(guard.map(|guard| (guard, file.fault(key, expected))));
            }
        }
    }

    fn take_tiers(&mut self, file: &File) {
        let Some(Value::Object(tiers)) = file.fields.get("tiers") else {
            return self.problems.push(file.ignored("tiers", r#"an object such as { "small": "provider/id" }"#));
        };
        for (tier, model) in tiers {
            match model.as_str().map(str::trim).filter(|model| !model.is_empty() && !tier.trim().is_empty()) {
                Some(model) => drop(self.tiers.insert(tier.trim().into(), model.into())),
                None => self.problems.push(file.ignored(tier, "a model's name")),
            }
        }
    }
}

impl File {
    fn ignored(&self, key: &str, expected: &str) -> String {
        format!("{}, and is ignored", self.fault(key, expected))
    }

    fn fault(&self, key: &str, expected: &str) -> String {
        let key = Value::from(key).to_string();
        let line = self.text.lines().position(|line| line.contains(&key)).unwrap_or(0) + 1;
        format!("{}:{line}: {key} must be {expected}", self.path.display())
    }
}

impl Web {
    fn of(web: &Value) -> Self {
        Self {
            enabled: web["enabled"].as_bool(),
            port: web["port"].as_f64().filter(|port| *port >= 1.0).map(|port| port as u16),
            announce: web["announce"].as_bool(),
            open: web["open"].as_bool(),
            ..Self::default()
        }
    }

    fn take_variables(&mut self, variable: impl Fn(&str) -> Option<String>) {
        if let Some(switch) = variable("OMP_WORKFLOW_WEB") {
            self.enabled = Some(!matches!(switch.to_lowercase().as_str(), "0" | "false" | "off"));
            self.port = switch.parse().ok().filter(|port| *port >= 2).or(self.port);
        }
        self.token = variable("OMP_WORKFLOW_WEB_TOKEN");
        self.root = variable("OMP_WORKFLOW_WEB_ROOT").map(PathBuf::from);
    }
}

/// One name in place of a list still excludes that tool.
fn names(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let names: Vec<_> = items.iter().filter_map(Value::as_str).flat_map(|it| it.split(',')).map(str::trim).collect();
    let is_list = !names.is_empty() || items.is_empty();
    is_list.then(|| names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_project_overrides_the_home_and_the_environment_overrides_both() {
        let home = tempfile::tempdir().unwrap();
        let user = UserFolders { omp_workflows: Some(home.path().into()), ..UserFolders::default() };
        // The start of the SHA-256 of "/no/such/project".
        let project = home.path().join("projects/project-73147882ee9d");
        fs::create_dir_all(&project).unwrap();
        let global = "\u{feff}{\r\n\"defaultConcurrency\": 99.5,\r\n\"defaultTokenBudget\": 5, \"defaultAgentRetries\": 1,\r\n\
                      \"web\": {\"port\": 81, \"open\": true}}";
        fs::write(home.path().join("settings.json"), global).unwrap();
        let own = "{\"defaultTokenBudget\": null,\n\"defaultAgentRetries\": -1,\n\"web\": {\"port\": 82}}";
        fs::write(project.join("settings.json"), own).unwrap();

        let read = |switch: &str| {
            OmpSettings::read(&user, "/no/such/project".as_ref(), |name| {
                (name == "OMP_WORKFLOW_WEB").then(|| switch.into())
            })
        };
        let settings = read("");
        assert_eq!(settings.limits, Limits { concurrency: Some(16), retries: Some(1), ..Limits::default() });
        assert_eq!(settings.web, Web { port: Some(82), ..Web::default() });
        assert!(settings.problems[0].contains("settings.json:2: \"defaultAgentRetries\""), "{:?}", settings.problems);
        assert_eq!((read("OFF").web.enabled, read("9000").web.port), (Some(false), Some(9000)));
    }
}
