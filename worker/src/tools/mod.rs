//! The tools that Convoke gives an agent.

mod arguments;
mod bash;
mod command_rules;
mod definitions;
mod edit;
mod extras;
mod glob;
mod grep;
mod image;
mod limits;
mod mcp;
mod output;
mod read;
mod rewrite;
mod shared;
mod skills;
#[cfg(test)]
mod tests;
mod walk;
mod web;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use arguments::Arguments;
use convoke_proto::{AgentSpec, ErrorCode, Image, Job, Sandbox, ToolLimits};
use convoke_store::{LeaseHandle, StoreError};
use definitions::Tool;
pub(crate) use definitions::ToolDefinition;
use extras::Extras;
pub use extras::SharedTools;
use limits::Limits;
pub(crate) use limits::is_narrowed;
pub use mcp::McpServerConfig;
use serde_json::Value;
pub(crate) use skills::{NAME as SKILL_TOOL, SKILL_FILES, SKILL_FOLDERS};
use tokio_util::sync::CancellationToken;
pub use web::WebConfig;

use crate::{
    control::{Control, Doing, Halt},
    sandbox::{Host, Policy},
    site::{Place, Preview},
};

/// Where a session works, and what it may do there.
#[derive(Clone, Debug)]
pub(crate) struct ToolScope {
    pub(crate) run_id: String,
    /// The writable root.
    pub(crate) workspace: PathBuf,
    /// Where relative paths and commands start.
    pub(crate) cwd: PathBuf,
    pub(crate) limits: ToolLimits,
    pub(crate) sandbox: Sandbox,
    /// The workspace outlasts the call, so a process that was started in it may stay for the next.
    pub(crate) is_lasting: bool,
}

impl ToolScope {
    pub(crate) fn of(job: &Job, spec: &AgentSpec, place: &Place) -> Self {
        Self {
            run_id: job.run_id.clone(),
            workspace: place.workspace.clone(),
            cwd: place.cwd.clone(),
            limits: spec.tools.clone().unwrap_or_default(),
            sandbox: job.sandbox.clone().unwrap_or_default(),
            is_lasting: place.is_lasting,
        }
    }

    /// The same for the sessions that have the same sandbox, and so may share a process.
    pub(crate) fn key(&self) -> String {
        format!("{:?}", (&self.run_id, &self.workspace, &self.cwd, self.limits.read_only, &self.sandbox))
    }

    /// This blocks.
    pub(crate) fn policy(&self, host: Arc<Host>) -> Result<Policy, String> {
        Policy::new(host, &self.run_id, &self.workspace, &self.cwd, self.limits.read_only, &self.sandbox)
    }
}

#[derive(Debug)]
pub(crate) struct ToolOutput {
    pub(crate) text: String,
    pub(crate) is_error: bool,
    pub(crate) image: Option<Image>,
}

/// What a tool tells the model. An error says how to do better.
type Reply = Result<String, String>;

/// One session's tools. Dropping it kills whatever their commands left running.
pub(crate) struct Toolbox {
    gate: Arc<Gate>,
    limits: Limits,
    lease: Arc<dyn LeaseHandle>,
    background: bash::Background,
    extras: Option<Extras>,
}

impl Toolbox {
    pub(crate) fn new(host: Arc<Host>, scope: ToolScope, lease: Arc<dyn LeaseHandle>) -> Self {
        let limits = Limits::new(&scope.limits);
        let gate = Gate::new(host, scope);
        Self { gate, limits, lease, background: bash::Background::default(), extras: None }
    }

    /// Adds the web tools, the user's skills and the tools of their MCP servers. Gives what the agent should be told of
    /// servers that are down. If its definition asks for one of those, the call fails instead.
    pub(crate) async fn equip(
        &mut self,
        shared: &Arc<SharedTools>,
        preview: &Preview,
        control: &mut Control,
    ) -> Result<Vec<String>, Halt> {
        let extras = control.during(Doing::Delay, Extras::gather(shared, &self.gate, &self.limits, preview)).await?;
        let notes = self.extras.insert(extras).failures().map(|(server, why)| {
            let fault = format!("the MCP server {server:?} could not be started: {why}");
            match self.limits.asks_for_server(server) {
                true => Err(Halt::failed(ErrorCode::AgentExecutionError, fault)),
                false => Ok(format!("Some tools are missing, because {fault}")),
            }
        });
        notes.collect()
    }

    /// The tools that the limits leave, always in the same order.
    pub(crate) fn definitions(&self) -> Vec<&ToolDefinition> {
        let own = Tool::ALL.into_iter().filter(|&tool| self.offers(tool)).map(|tool| tool.definition());
        own.chain(self.extras.iter().flat_map(|extras| extras.definitions(&self.limits))).collect()
    }

    /// A bad call is an output with `is_error` set. Dropping the future kills the call's command.
    pub(crate) async fn call(&self, name: &str, arguments: &Value) -> Result<ToolOutput, StoreError> {
        let mut image = None;
        let reply = match (Tool::named(name).filter(|&tool| self.offers(tool)), &self.extras) {
            (Some(tool), _) => match Arguments::new(arguments) {
                Ok(arguments) => Some(self.run(tool, arguments, &mut image).await?),
                Err(refusal) => Some(Err(refusal)),
            },
            (None, Some(extras)) => extras.call(&self.gate, &self.limits, name, arguments, &mut image).await,
            (None, None) => None,
        };
        let reply = reply.unwrap_or_else(|| Err(self.lacks(name)));
        let is_error = reply.is_err();
        Ok(ToolOutput { text: output::capped(reply.unwrap_or_else(|error| error)), is_error, image })
    }

    /// For when the workspace's path is about to lead somewhere else.
    pub(crate) fn forget_paths(&mut self) {
        let Gate { host, scope, .. } = &*self.gate;
        self.gate = Gate::new(host.clone(), scope.clone());
    }

    /// As dropping it, but off the async threads.
    pub(crate) async fn close(self) {
        self.background.kill().await;
    }

    fn offers(&self, tool: Tool) -> bool {
        self.limits.offers(tool) && (!tool.uses_web() || self.extras.is_some())
    }

    fn lacks(&self, name: &str) -> String {
        let offered: Vec<_> = self.definitions().iter().map(|tool| tool.name.as_str()).collect();
        format!("this agent has no tool `{name}`. Its tools include {}", offered.join(", "))
    }

    async fn run(&self, tool: Tool, arguments: Arguments, image: &mut Option<Image>) -> Result<Reply, StoreError> {
        let gate = &self.gate;
        Ok(match tool {
            Tool::Read => gate.pass(move |call| read::read(call, &arguments)).await.map(|(text, shown)| {
                *image = shown;
                text
            }),
            Tool::Write => gate.pass(move |call| rewrite::write(call, &arguments)).await,
            Tool::Edit => gate.pass(move |call| edit::edit(call, &arguments)).await,
            Tool::Bash => bash::bash(gate, &self.limits, &self.background, &arguments).await,
            Tool::Grep => gate.pass(move |call| grep::grep(call, &arguments)).await,
            Tool::Glob => gate.pass(move |call| glob::glob(call, &arguments)).await,
            Tool::StorePut => shared::put(&*self.lease, &arguments).await?,
            Tool::StoreGet => shared::get(&*self.lease, &arguments).await?,
            Tool::WebSearch | Tool::WebFetch => match &self.extras {
                Some(extras) if tool == Tool::WebSearch => Box::pin(extras.web().search(&arguments)).await,
                Some(extras) => Box::pin(extras.web().fetch(&arguments)).await,
                None => Err(self.lacks(&tool.definition().name)),
            },
        })
    }
}

/// Runs one command of the user's as an agent's would be run, for up to an hour. The error is its output.
pub(crate) async fn run_command(host: Arc<Host>, scope: ToolScope, command: &str) -> Result<(), String> {
    let (limits, background) = (Limits::new(&scope.limits), bash::Background::default());
    let gate = Gate::new(host, scope);
    let arguments = Arguments::new(&serde_json::json!({ "command": command, "timeout": 3600 }))?;
    let reply = bash::bash(&gate, &limits, &background, &arguments).await;
    background.kill().await;
    reply.map(drop)
}

/// Whether it is a file or shell tool, or a server's, which may be either.
pub(crate) fn touches_workspace(name: &str) -> bool {
    is_of_server(name) || Tool::named(name).is_some_and(|tool| !tool.uses_store() && !tool.uses_web())
}

pub(crate) fn is_of_server(name: &str) -> bool {
    name.starts_with(mcp::PREFIX)
}

pub(crate) fn uses_store(name: &str) -> bool {
    Tool::named(name).is_some_and(Tool::uses_store)
}

/// Whether it changes nothing, so that several such calls may run side by side.
pub(crate) fn is_read_only(name: &str) -> bool {
    matches!(
        Tool::named(name),
        Some(Tool::Read | Tool::Grep | Tool::Glob | Tool::StoreGet | Tool::WebSearch | Tool::WebFetch)
    )
}

pub(crate) fn writes_shared(name: &str) -> bool {
    Tool::named(name) == Some(Tool::StorePut)
}

/// The only way from a tool to the machine.
struct Gate {
    host: Arc<Host>,
    scope: ToolScope,
    policy: OnceLock<Result<Policy, String>>,
}

/// What a tool works with on its blocking thread.
struct Call<'a> {
    policy: &'a Policy,
    /// Cancelled once nobody waits for the answer.
    abandoned: &'a CancellationToken,
}

impl Gate {
    fn new(host: Arc<Host>, scope: ToolScope) -> Arc<Self> {
        Arc::new(Self { host, scope, policy: OnceLock::new() })
    }

    async fn pass<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Call<'_>) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let (gate, abandoned) = (self.clone(), CancellationToken::new());
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let task = tokio::task::spawn_blocking(move || {
            let call = Call { policy: gate.policy()?, abandoned: &abandoned };
            call.check_wanted().map_err(|error| error.to_string())?;
            work(&call)
        });
        task.await.map_err(|error| format!("the tool failed: {error}"))?
    }

    fn policy(&self) -> Result<&Policy, String> {
        self.policy.get_or_init(|| self.scope.policy(self.host.clone())).as_ref().map_err(Clone::clone)
    }
}

impl Call<'_> {
    fn check_wanted(&self) -> io::Result<()> {
        if self.abandoned.is_cancelled() { Err(io::Error::other("the call was cancelled")) } else { Ok(()) }
    }
}
