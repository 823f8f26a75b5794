//! The tools of a native session.

mod arguments;
mod bash;
mod command_rules;
mod definitions;
mod edit;
mod glob;
mod grep;
mod image;
mod limits;
mod output;
mod read;
mod rewrite;
mod shared;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use arguments::Arguments;
use convoke_proto::{Image, Sandbox, ToolLimits};
use convoke_store::{LeaseHandle, StoreError};
use definitions::Tool;
pub(crate) use definitions::ToolDefinition;
use limits::Limits;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::sandbox::{Host, Policy};

/// Where a session works, and what it may do there.
pub(crate) struct ToolScope {
    pub(crate) run_id: String,
    /// The writable root.
    pub(crate) workspace: PathBuf,
    /// Where relative paths and commands start.
    pub(crate) cwd: PathBuf,
    pub(crate) limits: ToolLimits,
    pub(crate) sandbox: Sandbox,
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
}

impl Toolbox {
    pub(crate) fn new(host: Arc<Host>, scope: ToolScope, lease: Arc<dyn LeaseHandle>) -> Self {
        let limits = Limits::new(&scope.limits);
        let gate = Arc::new(Gate { host, scope, policy: OnceLock::new() });
        Self { gate, limits, lease, background: bash::Background::default() }
    }

    /// The tools that the limits leave, always in the same order.
    pub(crate) fn definitions(&self) -> Vec<&'static ToolDefinition> {
        Tool::ALL.into_iter().filter(|&tool| self.limits.offers(tool)).map(Tool::definition).collect()
    }

    /// A bad call is an output with `is_error` set. Dropping the future kills the call's command.
    pub(crate) async fn call(&self, name: &str, arguments: &Value) -> Result<ToolOutput, StoreError> {
        let mut image = None;
        let reply = match self.admit(name, arguments) {
            Ok((tool, arguments)) => self.run(tool, arguments, &mut image).await?,
            Err(refusal) => Err(refusal),
        };
        let is_error = reply.is_err();
        Ok(ToolOutput { text: output::capped(reply.unwrap_or_else(|error| error)), is_error, image })
    }

    /// As dropping it, but off the async threads.
    pub(crate) async fn close(self) {
        self.background.kill().await;
    }

    fn admit(&self, name: &str, arguments: &Value) -> Result<(Tool, Arguments), String> {
        let Some(tool) = Tool::named(name).filter(|&tool| self.limits.offers(tool)) else {
            let offered: Vec<_> = self.definitions().iter().map(|tool| tool.name).collect();
            return Err(format!("this agent has no tool `{name}`. Its tools include {}", offered.join(", ")));
        };
        Ok((tool, Arguments::new(arguments)?))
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
        })
    }
}

/// Runs one command of the user's as an agent's would be run, for up to an hour. The error is its output.
pub(crate) async fn run_command(host: Arc<Host>, scope: ToolScope, command: &str) -> Result<(), String> {
    let (limits, background) = (Limits::new(&scope.limits), bash::Background::default());
    let gate = Arc::new(Gate { host, scope, policy: OnceLock::new() });
    let arguments = Arguments::new(&serde_json::json!({ "command": command, "timeout": 3600 }))?;
    let reply = bash::bash(&gate, &limits, &background, &arguments).await;
    background.kill().await;
    reply.map(drop)
}

/// Whether it is a file or shell tool.
pub(crate) fn touches_workspace(name: &str) -> bool {
    Tool::named(name).is_some_and(|tool| !tool.uses_store())
}

/// Whether it changes nothing, so that several such calls may run side by side.
pub(crate) fn is_read_only(name: &str) -> bool {
    matches!(Tool::named(name), Some(Tool::Read | Tool::Grep | Tool::Glob | Tool::StoreGet))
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
        let ToolScope { run_id, workspace, cwd, limits, sandbox } = &self.scope;
        let make = || Policy::new(self.host.clone(), run_id, workspace, cwd, limits.read_only, sandbox);
        self.policy.get_or_init(make).as_ref().map_err(Clone::clone)
    }
}

impl Call<'_> {
    fn check_wanted(&self) -> io::Result<()> {
        if self.abandoned.is_cancelled() { Err(io::Error::other("the call was cancelled")) } else { Ok(()) }
    }
}
