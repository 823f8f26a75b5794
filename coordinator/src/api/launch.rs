//! Checking a script, and starting a new run of one.

use std::{panic::AssertUnwindSafe, sync::Arc};

use convoke_proto::{
    Caller, CheckScriptRequest, CheckScriptResponse, DRY_RUNNER, Failure, JOURNAL_FORMAT, Limits, Location, Mention,
    NATIVE_RUNNER, OutputPool, Record, Run, RunOptions, RunStarted, Script, Settings, StartRunRequest, WorkflowSource,
    now_ms, record::Kind, workflow_source::Source,
};
use convoke_store::OwnedRun;
use tokio::sync::oneshot;

use super::{
    Control,
    bounds::{check_args, check_limits, check_names},
    error::{Error, Result},
    idempotency::Claim,
};
use crate::{
    catalog::{self, Choice},
    run::{Driver, Launch, Precedent, RunState, observe, on_script_thread},
    script,
};

impl Control {
    pub(super) fn check(&self, request: CheckScriptRequest) -> Result<CheckScriptResponse> {
        let script = self.script_of(request.workflow, &request.cwd)?;
        let (meta, outline) = script::outline(&script)?;

        // With no model set up there is nothing to hold names against, as in a dry run.
        let (model, default_model) = self.models().for_run(None)?;
        let run = RunStarted { model, default_model, runner: DRY_RUNNER.into(), ..RunStarted::default() };
        let check = |choice: Choice<'_>| self.models().choose(choice, None, &run, &mut drop).err();
        let check_model = |name: &str| check(Choice::Named(name));
        let agent_types = self.agent_types(self.client_folder(&request.cwd), request.definitions.as_ref());
        let check_type = |name: &str| match agent_types.find(name) {
            Ok(agent_type) => check_model(agent_type.model.as_ref()?).map(|failure| Failure {
                message: format!("the model of the agent type {name:?}: {}", failure.message),
                ..failure
            }),
            Err(failure) => Some(failure),
        };
        let at = |mention: &Mention, failure: Failure| {
            let location = Location { file: script.path.clone(), line: mention.line, ..Location::default() };
            Failure { location: Some(Box::new(location)), ..failure }
        };
        let in_meta = meta.model.iter().chain(meta.phases.iter().flat_map(|phase| &phase.model));
        let problems = (in_meta.filter_map(|name| check_model(name)))
            .chain(outline.models.iter().filter_map(|it| Some(at(it, check_model(&it.name)?))))
            .chain(outline.tiers.iter().filter_map(|it| Some(at(it, check(Choice::Tier(&it.name))?))))
            .chain(outline.agent_types.iter().filter_map(|it| Some(at(it, check_type(&it.name)?))))
            .collect();
        Ok(CheckScriptResponse { meta_json: meta.json, outline: Some(outline), problems })
    }

    pub(super) async fn start(&self, request: StartRunRequest, caller: Caller) -> Result<Run> {
        let workspace = request.options.as_ref().and_then(|options| options.workspace.as_ref());
        self.usable_folder(&request.cwd, workspace).map(|cwd| self.admit_to_folder(&caller, cwd)).transpose()?;
        self.check_room()?;
        let claim = Claim::new(caller, &request)?;
        self.hear_offers().await?;
        let request = self.blocking(|control| control.bind_start(request)).await?;
        let script = self.script_of(request.workflow, &request.cwd)?;
        let settings = Settings { limits: Some(self.config.limits), ..Settings::default() };
        let defaults = RunStarted {
            cwd: request.cwd,
            runner: self.default_runner(),
            settings: Some(settings),
            ..RunStarted::default()
        };
        let started = self.describe(defaults, script, request.options.unwrap_or_default())?;
        self.create_once(self.with_files(started).await?, claim).await
    }

    pub(super) fn script_of(&self, workflow: Option<WorkflowSource>, cwd: &str) -> Result<Script> {
        match workflow
            .and_then(|it| it.source)
            .ok_or_else(|| Error::invalid("give a script, or the name of a saved workflow"))?
        {
            Source::Script(script) => Ok(script),
            Source::Name(name) => Ok(self.workflows(cwd).runnable(&name)?),
        }
    }

    /// The first record of a new run: `base`, with a new id, this script and these options.
    pub(super) fn describe(&self, base: RunStarted, script: Script, options: RunOptions) -> Result<RunStarted> {
        check_names(&base.cwd, &script, &options)?;
        let meta = script::parse(&script)?.meta;
        let earlier = (!base.run_id.is_empty()).then(|| base.workspace.clone().unwrap_or_default());
        let workspace = self.workspace_for(&base.cwd, earlier, options.workspace.clone())?;
        let runner = self.runner_for(&base, &options)?;
        let (model, default_model) = match self.models_for(&base, &options) {
            Ok(models) => models,
            // A dry run is how people try things out before their key is set.
            Err(_) if runner == DRY_RUNNER && options.model.is_none() => Default::default(),
            Err(error) => return Err(error),
        };
        if model.is_empty() && runner == NATIVE_RUNNER {
            return Err(Error::refused(&self.models().setup_hint));
        }
        let mut inherited = base.settings.unwrap_or_default();
        // A new run belongs to the turn that starts it. Outside any turn it joins its ancestor's pool, as another.
        inherited.output_pool = (inherited.output_pool.filter(|_| options.output_pool.is_none()))
            .map(|pool| OutputPool { others: None, ..pool });
        let settings = self.settings_with(inherited, &options)?;
        let args_json = options.args_json.or(base.args_json);
        args_json.as_deref().map(check_args).transpose()?;
        let started = RunStarted {
            run_id: run_id(&meta.name, std::iter::repeat_with(|| fastrand::digit(36))),
            name: meta.name,
            description: meta.description,
            phases: meta.phases.into_iter().map(|phase| phase.title).collect(),
            script: Some(script),
            args_json,
            cwd: base.cwd,
            model,
            default_model,
            runner,
            settings: Some(settings),
            reuse: None,
            format: JOURNAL_FORMAT,
            workspace: Some(workspace),
            definitions: options.definitions.or(base.definitions),
            excluded_tools: if options.excluded_tools.is_empty() {
                base.excluded_tools
            } else {
                options.excluded_tools
            },
            ..base
        };
        self.check_ceiling(&started, started.settings.as_ref()).map(|()| started)
    }

    pub(super) fn settings_with(&self, base: Settings, options: &RunOptions) -> Result<Settings> {
        let mut inherited = base.limits.unwrap_or_default();
        if options.no_budget {
            inherited = Limits { token_budget: None, output_budget: None, max_cost: None, ..inherited };
        }
        let limits = options.limits.unwrap_or_default().or(inherited);
        check_limits(&limits)?;
        let mut sandbox = base.sandbox.unwrap_or_default();
        sandbox.off = options.sandbox_off.unwrap_or(sandbox.off);
        sandbox.allow_write.extend(options.allow_write.iter().cloned());
        sandbox.allow_write.sort();
        sandbox.allow_write.dedup();
        let dry_run_delay_ms = options.dry_run_delay_ms.unwrap_or(base.dry_run_delay_ms);
        let given_pool = options.output_pool.clone().filter(|pool| !pool.id.is_empty());
        Ok(Settings {
            output_pool: given_pool.or(base.output_pool.filter(|_| !options.no_budget)),
            limits: Some(limits),
            sandbox: Some(sandbox),
            headless: options.headless,
            dry_run_delay_ms,
            served: self.is_server(),
        })
    }

    /// A ceiling that could not be kept is refused before anything is spent.
    pub(super) fn check_ceiling(&self, run: &RunStarted, settings: Option<&Settings>) -> Result<()> {
        if run.runner != NATIVE_RUNNER || settings.and_then(|settings| settings.limits?.max_cost).is_none() {
            return Ok(());
        }
        let (model, _) = self.models().choose(Choice::Default, None, run, &mut drop)?;
        let problem = model.and_then(|model| catalog::price_problem(&self.is_priced(), &model, &run.runner));
        problem.map_or(Ok(()), |problem| Err(Error::refused(problem)))
    }

    pub(super) fn runner_for(&self, base: &RunStarted, options: &RunOptions) -> Result<String> {
        let check = |name| self.models().check_runner(name);
        let chosen = options.runner.clone().map(check).transpose()?;
        Ok(match (options.dry_run, chosen) {
            (Some(true), _) => DRY_RUNNER.to_owned(),
            (_, Some(chosen)) => chosen,
            (Some(false), None) if base.runner == DRY_RUNNER => check(self.default_runner())?,
            (_, None) if base.runner == DRY_RUNNER => DRY_RUNNER.to_owned(),
            (_, None) => check(base.runner.clone())?,
        })
    }

    fn default_runner(&self) -> String {
        self.models().default_runner.clone().unwrap_or_else(|| NATIVE_RUNNER.to_owned())
    }

    pub(super) fn models_for(&self, base: &RunStarted, options: &RunOptions) -> Result<(String, String)> {
        // An outside agent has its own names for models, so a run's model does not go with it to another runner.
        let runner = self.runner_for(base, options)?;
        let is_foreign =
            runner != base.runner && [&runner, &base.runner].iter().any(|it| catalog::is_outside_agent(it));
        if options.model.is_none() && !base.model.is_empty() && !is_foreign {
            return Ok((base.model.clone(), base.default_model.clone()));
        }
        if catalog::is_outside_agent(&runner) {
            return Ok((options.model.clone().unwrap_or_default(), options.model.clone().unwrap_or_default()));
        }
        if runner == DRY_RUNNER && catalog::is_outside_agent(options.runner.as_ref().unwrap_or(&base.runner)) {
            return Ok(Default::default());
        }
        Ok(self.models().for_run(options.model.as_deref())?)
    }

    pub(super) async fn create(&self, mut started: RunStarted, precedent: Option<Precedent>) -> Result<Run> {
        let (run_id, cwd) = (started.run_id.clone(), started.cwd.clone());
        self.admit_files(&started).await?;
        self.look_at_pool(&run_id, started.settings.get_or_insert_default()).await?;
        // A resumed run has a trace of its own.
        let first = first_record(RunStarted { traceparent: observe::new_trace(), ..started });
        let run = self.runs.create(&run_id, &cwd, first.clone()).await?;
        self.host(run, vec![first], precedent)
    }

    /// Runs a script as far as it gets with no live call, and stores nothing. Also says how it failed, if it did.
    pub(super) async fn rehearse(
        &self,
        journal: Vec<Record>,
        precedent: Option<Precedent>,
    ) -> Result<(RunState, Option<Failure>)> {
        let launch = self.launch(journal, precedent);
        let (sender, rehearsed) = oneshot::channel();
        on_script_thread(move || drop(sender.send(launch.rehearse()))).map_err(Error::internal)?;
        Ok(rehearsed.await.map_err(Error::internal)??)
    }

    fn launch(&self, journal: Vec<Record>, precedent: Option<Precedent>) -> Launch {
        let catalog = match journal.first().and_then(|first| first.kind.as_ref()) {
            Some(Kind::Started(started)) => self.catalog(started),
            _ => self.catalog(&RunStarted::default()),
        };
        Launch { journal, precedent, catalog, sandbox: self.config.sandbox }
    }

    /// Gives a run its thread, and returns the run as it stands.
    pub(super) fn host(
        &self,
        run: Box<dyn OwnedRun>,
        journal: Vec<Record>,
        precedent: Option<Precedent>,
    ) -> Result<Run> {
        let view = Run { live: true, ..RunState::fold(&journal).view() };
        observe::hosted(&view.run_id, journal.last());
        let launch = self.launch(journal, precedent);
        let (control, runtime) = (self.clone(), tokio::runtime::Handle::current());
        let (run_id, cwd, began_at_ms) = (view.run_id.clone(), view.cwd.clone(), now_ms());
        self.take_fault(&run_id);
        let stopwatch = Arc::default();
        if self.is_server() {
            self.stretches.watch(&run_id, Arc::downgrade(&stopwatch));
        }
        self.note_hosted(&run_id, true);
        on_script_thread(move || {
            let _span = tracing::info_span!("run", id = run_id).entered();
            let (workspaces, pools) = (control.workspaces.clone(), control.runs.clone());
            // The driver owns the run until the end of this thread, so that watchers find all of this done.
            let mut driver = Driver { run, workspaces, stopwatch, pools, runtime: runtime.clone() };
            let driven = std::panic::catch_unwind(AssertUnwindSafe(|| driver.drive(launch)));
            match driven.unwrap_or_else(|_| Err("Convoke met a fault of its own".into())) {
                Ok(()) => runtime.block_on(control.prune_after(cwd, began_at_ms)),
                Err(cause) if control.is_server() => {
                    tracing::warn!(cause, "letting go of the run, to be taken up again")
                }
                Err(cause) => control.set_fault(&run_id, cause),
            }
            control.note_hosted(&run_id, false);
        })
        .inspect_err(|_| self.note_hosted(&view.run_id, false))
        .map_err(Error::internal)?;
        Ok(view)
    }
}

pub(super) fn first_record(started: RunStarted) -> Record {
    Record { at_ms: now_ms(), kind: Some(Kind::Started(Box::new(started))) }
}

/// The workflow's name, then random characters. It is safe as a file name and in a git branch's name.
pub(super) fn run_id(name: &str, random: impl Iterator<Item = char>) -> String {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut slug = words.join("-");
    slug.truncate(40);
    let slug = Some(slug.trim_end_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("workflow");
    let random: String = random.take(10).collect();
    format!("{slug}-{random}")
}
