//! `doctor`: whether a workflow could run here, and how to mend what would stop it.

use std::{path::Path, process::Command};

use convoke_coordinator::{Models, broken_agent_types};
use convoke_proto::{
    DeleteRunRequest, DescribeServerRequest, ListModelsRequest, ListModelsResponse, ListRunsRequest,
    ListWorkersRequest, NATIVE_RUNNER, Role, RunOptions, Script, StartRunRequest, WorkflowSource,
    workflow_source::Source,
};
use convoke_worker::SandboxHost;
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::json;

use super::current_folder;
use crate::{
    Outcome,
    client::{Client, Target, catalog::own_workflows},
    config::{Config, Folders},
    exit::{Error, Exit},
    omp_settings::OmpSettings,
    ui::{self, Palette, text},
};

const PROBE: &str = r#"export const meta = { name: "doctor", description: "Ask a model for one word" };
await agent("Reply with the word OK.", { model: args, disallowedTools: ["*"], readOnly: true, timeoutMs: 60000 });"#;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Some workflows would not run, or not as the user means them to.
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    message: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

pub(super) async fn doctor(target: &Target, live: bool, json: bool) -> Outcome {
    let (mut found, folders, cwd) = (Findings::default(), Folders::find()?, current_folder()?);
    let models = match target.remote().transpose() {
        Some(remote) => {
            let checked = async { found.server(&Client::Remote(remote?)).await }.await;
            found.or_problem("server", checked)
        }
        None => found.this_machine(target, &folders, &cwd).await,
    };
    if let Some(models) = models {
        found.models(&models);
        if live {
            found.call_each(target, &models, &cwd).await?;
        }
    }
    found.git(&cwd);
    found.definitions(&folders, &cwd)?;

    let problems = found.0.iter().filter(|finding| finding.level == Level::Problem).count();
    if json {
        ui::print_json(&json!({ "ok": problems == 0, "checks": found.0 }))?;
    } else {
        ui::print_text(&found.0.iter().map(|finding| finding.line(Palette::stdout())).collect::<String>())?;
    }
    Ok(if problems == 0 { Exit::Done } else { Exit::Failed })
}

impl Findings {
    fn add(&mut self, check: &'static str, level: Level, message: impl ToString) {
        self.0.push(Finding { check, level, message: message.to_string() });
    }

    fn or_problem<T>(&mut self, check: &'static str, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.add(check, Level::Problem, error.message)).ok()
    }

    async fn this_machine(&mut self, target: &Target, folders: &Folders, cwd: &str) -> Option<ListModelsResponse> {
        let store = async { Ok(target.client()?.list_runs(ListRunsRequest { limit: 1, ..Default::default() }).await?) };
        if self.or_problem("state", store.await).is_some() {
            self.add("state", Level::Ok, format!("runs are kept in {}", folders.state.display()));
        }
        match SandboxHost::probe(folders.private(), cwd.as_ref()).await {
            Ok(true) => self.add("sandbox", Level::Ok, "agents' commands are confined"),
            Ok(false) => {
                let message = "agents' commands are confined, but can write .git/config and .git/hooks, since this \
                               kernel gives no mount namespace. Allow unprivileged user namespaces to close that";
                self.add("sandbox", Level::Warning, message);
            }
            Err(cause) => self.add("sandbox", Level::Problem, cause),
        }

        let loaded = Config::load_own(folders).and_then(|it| it.equipment(folders).and_then(|_| it.split(folders)));
        let (mut config, _) = self.or_problem("config", loaded)?;
        let file = folders.config_file();
        let absent = if file.exists() { "" } else { " is not there, and none is needed" };
        self.add("config", Level::Ok, format!("{}{absent}", file.display()));
        for problem in OmpSettings::load(&folders.user()).supply(&mut config) {
            self.add("config", Level::Warning, problem);
        }
        self.runners(&config.models);
        let listing = config.models.listing();
        // An agent that hosts every run brings its own models.
        let has_agent = config.models.default_runner.as_ref().is_some_and(|it| config.models.runners.contains_key(it));
        Some(listing).filter(|listing| !has_agent || !listing.providers.is_empty() && listing.problem.is_empty())
    }

    fn runners(&mut self, models: &Models) {
        let installed = models.runners.iter().filter(|(_, runner)| runner.missing.is_none());
        let names: Vec<_> = [NATIVE_RUNNER].into_iter().chain(installed.map(|(name, _)| name.as_str())).collect();
        self.add("runners", Level::Ok, names.join(", "));
        if let Some(Err(failure)) = models.default_runner.clone().map(|name| models.check_runner(name)) {
            self.add("runners", Level::Problem, failure.message);
        }
    }

    async fn server(&mut self, client: &Client) -> Result<ListModelsResponse, Error> {
        let server = client.describe_server(DescribeServerRequest {}).await?;
        let (own, kind) = (env!("CARGO_PKG_VERSION"), if server.team { "a team's server" } else { "a server" });
        if server.version == own {
            self.add("server", Level::Ok, format!("{kind}, version {own}"));
        } else {
            // It would have refused the request if the two had no protocol in common.
            self.add("server", Level::Ok, format!("{kind}, version {}, which works with this {own}", server.version));
        }
        let caller = server.caller.unwrap_or_default();
        let token = format!("{} has the role {}", caller.name, caller.role().name());
        match caller.role() {
            Role::Runner | Role::Admin => self.add("token", Level::Ok, token),
            _ => self.add(
                "token",
                Level::Warning,
                format!("{token}, which cannot start runs. Ask an admin for a runner's"),
            ),
        }
        if server.team {
            let workers = client.list_workers(ListWorkersRequest {}).await?.workers;
            let profiles: Vec<_> = workers.into_iter().filter(|it| !it.draining).filter_map(|it| it.profile).collect();
            let mut runners: Vec<_> = profiles.iter().flat_map(|profile| profile.runners.clone()).collect();
            runners.sort();
            runners.dedup();
            match profiles.len() {
                0 => self.add("workers", Level::Problem, "there is none, so calls would wait. Start `convoke worker`"),
                count => self.add("workers", Level::Ok, format!("{count}, with the runners {}", runners.join(", "))),
            }
        }
        Ok(client.list_models(ListModelsRequest {}).await?)
    }

    fn models(&mut self, models: &ListModelsResponse) {
        let ready: Vec<_> = models.providers.iter().map(|offer| offer.name.as_str()).collect();
        if !models.problem.is_empty() {
            return self.add("model", Level::Problem, &models.problem);
        }
        self.add("keys", Level::Ok, format!("set, or not needed, for {}. --live tries the models", ready.join(", ")));
        self.add("model", Level::Ok, &models.model);
        for tier in &models.tiers {
            match (tier.model.as_str(), tier.problem.as_str()) {
                ("", _) => {}
                (model, "") => self.add("model", Level::Ok, format!("{model} for the tier {}", tier.name)),
                (_, problem) => {
                    let message =
                        format!("the tier {0}: {problem}. Or change it: convoke models set {0} MODEL", tier.name);
                    self.add("model", Level::Problem, message);
                }
            }
        }
    }

    /// One run for each model, since a rejected key ends a whole run.
    async fn call_each(&mut self, target: &Target, models: &ListModelsResponse, cwd: &str) -> Result<(), Error> {
        let usable = models.tiers.iter().filter(|tier| tier.problem.is_empty()).map(|tier| &tier.model);
        let names: std::collections::BTreeSet<_> = usable.chain([&models.model]).filter(|it| !it.is_empty()).collect();
        let client = target.client_with_worker()?;
        for name in names {
            if self.or_problem("live", call(&client, name, cwd).await).is_some() {
                self.add("live", Level::Ok, format!("{name} answered"));
            }
        }
        Ok(())
    }

    fn git(&mut self, cwd: &str) {
        let git = |arguments: &[&str]| {
            let output = Command::new("git").args(arguments).current_dir(cwd).output().ok()?;
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        let needs = "worktrees, code-review and team workspaces need";
        match (git(&["--version"]), git(&["rev-parse", "--show-toplevel"]), git(&["rev-parse", "--verify", "HEAD"])) {
            (None, ..) => self.add("git", Level::Warning, format!("it is not on PATH, and {needs} it. Install git")),
            (_, None, _) => self.add(
                "git",
                Level::Warning,
                format!("this folder is in no repository, which {needs}. `git init` makes one"),
            ),
            (_, _, None) => {
                self.add("git", Level::Warning, "the repository has no commit, which worktrees need. Make one")
            }
            (Some(version), Some(root), _) => self.add("git", Level::Ok, format!("{version}, in {root}")),
        }
    }

    fn definitions(&mut self, folders: &Folders, cwd: &str) -> Result<(), Error> {
        let workflows = own_workflows(cwd)?.list(false).workflows;
        let usable = workflows.iter().filter(|workflow| workflow.problem.is_none() && !workflow.shadowed).count();
        self.add("workflows", Level::Ok, format!("{usable} can be run by name"));
        for (name, problem) in workflows.iter().filter_map(|it| Some((&it.name, it.problem.as_ref()?))) {
            self.add("workflows", Level::Warning, format!("mend or delete {name}: {problem}"));
        }
        for fault in broken_agent_types(Path::new(cwd), &folders.user()) {
            self.add("agents", Level::Warning, fault);
        }
        Ok(())
    }
}

async fn call(client: &Client, model: &str, cwd: &str) -> Result<(), Error> {
    let script = Script { path: "<doctor>".into(), source: PROBE.into(), meta_json: None };
    let request = StartRunRequest {
        workflow: Some(WorkflowSource { source: Some(Source::Script(script)) }),
        cwd: cwd.into(),
        options: Some(RunOptions {
            args_json: Some(json!(model).to_string()),
            runner: Some(NATIVE_RUNNER.into()),
            headless: true,
            ..Default::default()
        }),
        ..Default::default()
    };
    let run_id = client.start_once(request).await?.run_id;
    client.follow(&run_id, u64::MAX, true).try_for_each(async |_| Ok(())).await?;
    let run = client.outcome(&run_id).await?;
    client.delete_run(DeleteRunRequest { run_id, discard_work: false }).await?;
    let failure = run.error.or_else(|| run.failures.into_iter().find_map(|failed| failed.failure));
    let cause = failure.map(|failure| failure.message).or(run.pause.map(|pause| pause.detail));
    cause.map_or(Ok(()), |cause| Err(Error::failed(format!("{model}: {cause}"))))
}

impl Finding {
    fn line(&self, palette: Palette) -> String {
        let level = match self.level {
            Level::Ok => palette.good("ok     "),
            Level::Warning => palette.warn("warning"),
            Level::Problem => palette.bad("problem"),
        };
        format!("{level}  {:<9}  {}", self.check, text::indent(&self.message, &" ".repeat(20)).trim_start())
    }
}
