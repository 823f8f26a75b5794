//! The runner that has an outside agent host the session, over the Agent Client Protocol.

mod agent;
mod bridge;
mod config;
mod faults;
mod omp;
mod omp_project;
mod opencode;
mod options;
mod permission;
mod presets;
mod session;
mod transcript;
mod turn;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use convoke_proto::{AgentSpec, ErrorCode, Job, MessageSource, Outcome};
use serde_json::json;
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};

use self::{
    agent::{Agent, AgentError},
    bridge::Bridge,
    config::Runner,
    presets::Preset,
    session::Session,
};
pub use self::{
    bridge::relay,
    config::{RunnerConfig, RunnerState, Runners},
};
use crate::{
    WorkerConfig,
    control::{Control, Doing, Halt, failure},
    native::{Record, prompt},
    pool::Pool,
    sandbox::Host,
    schema::{Dialect, OUTPUT_TOOL, Schema, Schemas},
    site::{Access, Site},
    sync::blocking,
    tools::{self, SharedTools, ToolDefinition, ToolScope, Toolbox},
};

/// The first start of an adapter may include its download.
const START_TIMEOUT: Duration = Duration::from_secs(300);
/// A lack of memory may have been the cause of a crash, and each process takes hundreds of megabytes.
const ALONE_AT_ONCE: usize = 8;

const BEGUN_BEFORE: &str =
    "An earlier try at this task was interrupted. It may have done some of the work, so check before you repeat any.";

pub(crate) struct Acp {
    runners: Runners,
    host: Arc<Host>,
    tools: Arc<SharedTools>,
    agents: Pool<Result<Agent, Halt>>,
    /// Room for the calls that begin again after a crash, each in a process of its own.
    alone: Semaphore,
    /// Read at the start, since it cannot be once an upgrade has replaced the file.
    own_program: io::Result<PathBuf>,
}

/// A call that is ready for its agent.
struct Call<'a> {
    runner: &'a Runner,
    spec: &'a AgentSpec,
    schema: Option<&'a Schema>,
    scope: ToolScope,
    /// An agent's own tools cannot be held to a list. A call with one turns them off, and lends it ours.
    own_tools: bool,
    opening: Vec<(MessageSource, String)>,
    /// The messages that a session has been sent.
    heard: Vec<String>,
}

impl Acp {
    pub(crate) fn new(config: &WorkerConfig) -> Self {
        let (runners, host, tools) = (config.runners.clone(), config.host.clone(), config.tools.clone());
        Self {
            runners,
            host,
            tools,
            agents: Pool::default(),
            alone: Semaphore::new(ALONE_AT_ONCE),
            own_program: std::env::current_exe(),
        }
    }

    pub(crate) async fn run(
        &self,
        job: &Job,
        spec: &AgentSpec,
        control: &mut Control,
        site: &mut Site,
        record: &mut Record,
        schemas: &Schemas,
    ) -> Result<Outcome, Halt> {
        let was_begun = record.load(job).await? || job.carries_on.is_some();
        control.proceed()?;
        let own_tools = !tools::is_narrowed(&spec.tools.clone().unwrap_or_default());
        let runner = self.runner(&spec.runner, own_tools)?;
        let schema = schemas.compile(&spec.schema_json)?;

        let place = site.enter(&mut record.progress, control).await?;
        site.open(Access::Write, control).await?;
        // What an agent does to files cannot be seen from here.
        record.progress.used_workspace = true;
        let scope = ToolScope::of(job, spec, &place);
        let mut toolbox = Toolbox::new(self.host.clone(), scope.clone(), record.handle.clone());
        let notes = if own_tools { Vec::new() } else { toolbox.equip(&self.tools, &place.preview, control).await? };
        record.progress.notices.clone_from(&notes);
        let guidance = match runner.preset.is_some_and(Preset::lacks_guidance) {
            true => blocking(move || prompt::guidance(&place.preview.root, &place.preview.cwd)).await,
            false => None,
        };

        let ours = [prompt::SYSTEM.to_owned()].into_iter().chain(guidance).chain([prompt::location(
            spec,
            &scope.cwd,
            place.is_copy,
        )]);
        let ours = ours
            .chain(notes.iter().map(|it| prompt::missing_tools(it)))
            .chain(was_begun.then(|| BEGUN_BEFORE.to_owned()));
        let mut opening: Vec<_> = ours.map(|text| (MessageSource::Runner, text)).chain(prompt::task(spec)).collect();
        // The new session has seen none of the messages, but the transcript counts each of them once.
        let (read, unread) = job.messages.split_at(job.messages.len().min(record.progress.messages_read as usize));
        opening.extend(read.iter().map(|text| (MessageSource::Runner, text.clone())));
        control.messages.splice(..0, unread.iter().cloned());

        let call = Call { runner, spec, schema: schema.as_deref(), scope, own_tools, opening, heard: Vec::new() };
        let result = self.host_call(call, &toolbox, control, record).await;
        toolbox.close().await;
        result
    }

    fn runner(&self, name: &str, own_tools: bool) -> Result<&Runner, Halt> {
        let refusal = |message| Halt::failed(ErrorCode::InvalidArgument, message);
        let runner =
            self.runners.get(name).ok_or_else(|| refusal(format!("this worker has no runner named {name:?}")))?;
        if !own_tools && runner.preset.is_none() {
            return Err(failure(format!(
                "the runner {name:?} cannot be held to a list of tools, so the agent was not started. Use readOnly alone, \
                 or the native runner or a preset"
            )));
        }
        Ok(runner)
    }

    /// One session can crash the process that many share. Each then begins again alone, so that only the cause fails.
    async fn host_call(
        &self,
        mut call: Call<'_>,
        toolbox: &Toolbox,
        control: &mut Control,
        record: &mut Record,
    ) -> Result<Outcome, Halt> {
        let (name, scope) = (&call.runner.name, &call.scope);
        record.wait_for(format!("{name} to start")).await?;
        let key = format!("{name} {} {}", call.own_tools, scope.key());
        let is_usable = |agent: &Result<Agent, Halt>| agent.as_ref().is_ok_and(Agent::takes_sessions);
        let shared = control
            .during(Doing::Delay, self.agents.share(key, scope.is_lasting, is_usable, self.start(&call)))
            .await?;
        let agent = shared.as_ref().map_err(Halt::clone)?;
        match self.converse(agent, &mut call, toolbox, control, record).await {
            Err(Halt::Failed(failure))
                if failure.code() == ErrorCode::AgentExecutionError && agent.crashed_in_company() =>
            {
                drop(shared)
            }
            result => return result,
        }

        record.wait_for(format!("{name} to start again, after a crash")).await?;
        let _room = control.during(Doing::Queueing, self.alone.acquire()).await?;
        let agent = control.during(Doing::Delay, self.start(&call)).await??;
        let again = [BEGUN_BEFORE.to_owned()].into_iter().chain(call.heard.drain(..));
        call.opening.extend(again.map(|text| (MessageSource::Runner, text)));
        self.converse(&agent, &mut call, toolbox, control, record).await
    }

    async fn start(&self, &Call { runner, ref scope, own_tools, .. }: &Call<'_>) -> Result<Agent, Halt> {
        let start = || Agent::start(self.host.clone(), runner.clone(), scope.clone(), own_tools);
        let starting = async {
            match start().await {
                // Something else may have taken its port since that was chosen.
                Err(AgentError::Lost(_)) if runner.preset == Some(Preset::OpenCode) => start().await,
                started => started,
            }
        };
        timeout(START_TIMEOUT, starting).await.map_err(|_| too_slow(runner))?.map_err(|error| error.halt(runner))
    }

    async fn converse(
        &self,
        agent: &Agent,
        call: &mut Call<'_>,
        toolbox: &Toolbox,
        control: &mut Control,
        record: &mut Record,
    ) -> Result<Outcome, Halt> {
        let (mut seat, mut opening) = (agent.seat(), call.opening.clone());
        let Call { runner, spec, schema, ref scope, own_tools, ref mut heard, .. } = *call;

        let lent = toolbox.definitions().into_iter().filter(|tool| !own_tools || tools::uses_store(&tool.name));
        let lent = lent.cloned().map(|mut tool| {
            if let Some(preset) = runner.preset {
                preset.lend(&mut tool);
            }
            tool
        });
        let output = schema.map(|schema| ToolDefinition {
            name: OUTPUT_TOOL.into(),
            description: prompt::OUTPUT_TOOL_DESCRIPTION.into(),
            parameters: schema.offer(Dialect::Common).0,
        });
        let unserved = |error: &io::Error| failure(format!("Convoke's tools could not be served: {error}"));
        let (listener, events) = mpsc::unbounded_channel();
        let bridge = Bridge::open(agent.scratch(), lent.chain(output).collect(), listener.clone());
        let bridge = bridge.map_err(|error| unserved(&error))?;
        let server = bridge.server(self.own_program.as_ref().map_err(unserved)?);
        let mut request = json!({ "cwd": scope.cwd.to_string_lossy(), "mcpServers": [server] });
        if let Some(meta) = runner.preset.and_then(|preset| preset.session_meta(own_tools)) {
            request["_meta"] = meta;
        }

        let result = async {
            let open = async {
                let opened = agent.request("session/new", request).await.map_err(|error| error.halt(runner))?;
                let id = opened["sessionId"]
                    .as_str()
                    .ok_or_else(|| failure(format!("{} opened no session", runner.name)))?;
                if !seat.listen(id, listener) {
                    return Err(failure(format!(
                        "{} gave two sessions the id {id:?}, so their answers would be mixed. Run it with --concurrency 1",
                        runner.name
                    )));
                }
                options::apply(&seat, runner, spec, opened).await
            };
            control.during(Doing::Delay, timeout(START_TIMEOUT, open)).await?.map_err(|_| too_slow(runner))??;
            let mut session = Session {
                runner,
                spec,
                schema,
                seat: &seat,
                events,
                toolbox,
                control,
                record,
                heard,
                transcript: Default::default(),
                spent: Default::default(),
                has_our_tools: false,
                turn_failed: false,
                accepted: None,
                misses: Vec::new(),
            };
            let has_our_tools = session.await_tools(schema.is_some() || !own_tools).await?;
            if !has_our_tools && !own_tools {
                return Err(failure(format!(
                    "{} did not connect to Convoke's tools, so it would have had none",
                    runner.name
                )));
            }
            opening.extend(
                schema.map(|_| (MessageSource::Runner, session::output_instruction(spec, has_our_tools, false))),
            );
            session.record.progress.waiting_for.clear();
            session.run(opening).await
        };
        let result = result.await;

        // A process that has failed may be in a bad state, or hold a login that the user is about to renew.
        let is_refused = |halt: &Halt| matches!(halt, Halt::Failed(it) if it.code() == ErrorCode::ProviderAuthFailed);
        let is_suspect =
            seat.id.is_empty() || result.as_ref().is_err_and(|it| matches!(it, Halt::Quota(_)) || is_refused(it));
        let closing = timeout(turn::CANCEL_WAIT, seat.request("session/close", json!({})));
        if is_suspect || agent.can_close_sessions && closing.await.is_err() {
            agent.retire();
        }
        result
    }
}

fn too_slow(runner: &Runner) -> Halt {
    failure(format!("{} did not start within {} s", runner.name, START_TIMEOUT.as_secs()))
}
