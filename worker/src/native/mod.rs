//! The runner that hosts a session in the worker itself.

mod calls;
mod compact;
mod exchange;
mod gateway;
mod history;
mod prompt;
mod record;
mod session;

use std::{path::PathBuf, sync::Arc};

use convoke_proto::{AgentSpec, ErrorCode, Isolation, Job, MessageSource, Outcome, Progress};
use convoke_store::{LeaseHandle, SharedState};
use genai::chat::Tool;
use serde_json::Value;

use self::{gateway::Gateways, history::user, record::Record, session::Session};
use crate::{
    Api, Providers, WorkerConfig,
    control::{Control, Halt},
    sandbox::Host,
    schema::{Dialect, OUTPUT_TOOL, Schemas},
    tools::{ToolScope, Toolbox},
    workspace::{self, Worktrees},
};

pub(crate) struct Native {
    providers: Providers,
    gateways: Gateways,
    host: Arc<Host>,
    worktrees: Worktrees,
}

/// Where a call works.
struct Place {
    workspace: PathBuf,
    cwd: PathBuf,
    guidance: Option<String>,
}

impl Native {
    pub(crate) fn new(config: WorkerConfig, state: Arc<dyn SharedState>) -> Self {
        let WorkerConfig { providers, host, worktrees, .. } = config;
        Self { providers, gateways: Gateways::new(state), host, worktrees }
    }

    pub(crate) async fn run(
        &self,
        job: Job,
        spec: AgentSpec,
        mut control: Control,
        handle: Arc<dyn LeaseHandle>,
        schemas: &Schemas,
    ) -> (Progress, Result<Outcome, Halt>) {
        let mut record = Record::new(&job, handle);
        let result = self.converse(&job, &spec, &mut control, &mut record, schemas).await;
        let mut progress = Progress { waiting_for: String::new(), ..record.progress };
        // After any other end, the call's next job carries on in the same worktree.
        if matches!(result, Ok(_) | Err(Halt::Failed(_) | Halt::Cancelled))
            && let Some(worktree) = progress.worktree.take()
        {
            let worktrees = self.worktrees.clone();
            progress.worktree = blocking(move || worktrees.settle(&worktree)).await.map(Box::new);
        }
        (progress, result)
    }

    async fn converse(
        &self,
        job: &Job,
        spec: &AgentSpec,
        control: &mut Control,
        record: &mut Record,
        schemas: &Schemas,
    ) -> Result<Outcome, Halt> {
        let has_transcript = record.load(job).await?;
        control.messages.extend(job.messages.iter().skip(record.history.messages_read as usize).cloned());
        control.proceed()?;
        let model =
            spec.model.as_ref().ok_or_else(|| Halt::failed(ErrorCode::ModelNotFound, "the call has no model"))?;
        let provider = self.providers.serving(model)?;
        let gateway = self.gateways.to(provider)?;
        let fuse = gateway.fuse(&job.run_id);
        let schema = schemas.compile(&spec.schema_json)?;
        let inherited = match job.carries_on.as_ref().filter(|_| !has_transcript) {
            Some(from) => record.inheritance(from, spec.isolation()).await?,
            None => Vec::new(),
        };

        let Place { workspace, cwd, guidance } = self.enter(job, spec, record).await?;
        let location = prompt::location(spec, &cwd);
        let (limits, sandbox) = (spec.tools.clone().unwrap_or_default(), job.sandbox.clone().unwrap_or_default());
        let scope = ToolScope { run_id: job.run_id.clone(), workspace, cwd, limits, sandbox };
        let toolbox = Toolbox::new(self.host.clone(), scope, record.handle.clone());
        let mut tools: Vec<_> =
            toolbox.definitions().iter().map(|it| tool(it.name, it.description, it.parameters.clone())).collect();

        let mut opening: Vec<_> = (guidance.into_iter().chain([location.clone()]).chain(prompt::briefing(spec)))
            .map(|text| user(MessageSource::Runner, text))
            .chain([user(MessageSource::Script, &spec.prompt)])
            .collect();
        if let Some(schema) = &schema {
            let (parameters, lossy) =
                schema.offer(if provider.api == Api::Gemini { Dialect::Gemini } else { Dialect::Common });
            // Last, so that the tools before it stay a prefix that other agents share.
            tools.push(tool(OUTPUT_TOOL, prompt::OUTPUT_TOOL_DESCRIPTION, parameters));
            opening.push(user(MessageSource::Runner, prompt::output_instruction(lossy.then_some(&spec.schema_json))));
        }

        let fixed_bytes = (prompt::SYSTEM.len() + serde_json::to_vec(&tools).map_or(0, |json| json.len())) as u64;
        let mut session = Session {
            spec,
            model,
            provider,
            facts: self.providers.facts(model),
            gateway: &gateway,
            fuse,
            schema: schema.as_deref(),
            toolbox: &toolbox,
            tools,
            fixed_bytes,
            location,
            control,
            record,
        };
        let result = async {
            if !inherited.is_empty() {
                session.inherit(inherited).await?;
            }
            let unopened = session.record.history.entries == 0;
            session.record.save(opening.into_iter().filter(|_| unopened)).await?;
            session.run().await
        };
        let result = result.await;
        toolbox.close().await;
        gateway.limiter.flush().await;

        let mut outcome = result?;
        if record.wrote_shared {
            outcome.writes = record.handle.shared_writes().await?;
        }
        Ok(outcome)
    }

    /// Makes or reopens an isolated call's worktree, and reports it before anything can be written there.
    async fn enter(&self, job: &Job, spec: &AgentSpec, record: &mut Record) -> Result<Place, Halt> {
        let (mut workspace, mut cwd) = (None, PathBuf::from(&job.cwd));
        if spec.isolation() == Isolation::Worktree {
            let (worktrees, existing) = (self.worktrees.clone(), record.progress.worktree.clone());
            let (run_id, agent, label) = (job.run_id.clone(), job.agent, spec.label.clone());
            let prepared = blocking(move || worktrees.prepare(&run_id, agent, &label, &cwd, existing.as_deref())).await;
            let checkout = prepared.map_err(|error| {
                Halt::failed(ErrorCode::AgentExecutionError, format!("the agent could not be isolated: {error}"))
            })?;
            (workspace, cwd) = (Some(PathBuf::from(&checkout.worktree.path)), checkout.cwd);
            record.progress.worktree = Some(Box::new(checkout.worktree));
            record.report().await?;
        }
        Ok(blocking(move || {
            let workspace = workspace.unwrap_or_else(|| workspace::root_of(&cwd));
            Place { guidance: prompt::guidance(&workspace, &cwd), workspace, cwd }
        })
        .await)
    }
}

fn tool(name: &str, description: &str, parameters: Value) -> Tool {
    Tool::new(name).with_description(description).with_schema(parameters)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
