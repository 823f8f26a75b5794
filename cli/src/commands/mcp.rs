//! `mcp`: the host tools, on standard input and output.
//!
//! No run lives in this process, which the host may end at any time. Each has a process of its own, or the server.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use clap::Args;
use convoke_coordinator::host_tools::{self, Call, Definition, HostTools, Manner};
use convoke_worker::is_inside_agent;
use futures::FutureExt;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    },
    service::{RequestContext, ServerInitializeError},
};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{current_folder, run::Launch, tool_backend::Host, upload::WorkspaceFlags};
use crate::{
    Outcome,
    client::Target,
    config::Folders,
    daemon,
    exit::{Error, Exit},
    ui,
};

/// A host that hears nothing for a while takes a call for dead.
const HEARTBEAT: Duration = Duration::from_secs(5);
const LEAST_GAP: Duration = Duration::from_millis(500);
/// How long the pausing of abandoned runs may keep this process from leaving.
const LEAVING: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(crate) struct McpArgs {
    /// The project's folder, for a host that does not start this in it
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    workspace: WorkspaceFlags,
}

pub(super) async fn mcp(target: &Target, McpArgs { cwd, workspace }: McpArgs) -> Outcome {
    if let Some(cwd) = cwd {
        std::env::set_current_dir(&cwd).map_err(|error| Error::refused(format!("--cwd {}: {error}", cwd.display())))?;
    }
    if stdin().is_terminal() {
        ui::say("Waiting for an MCP host on standard input. `convoke setup` registers this with one.\n");
    }
    let (client, target) = (target.client()?, target.clone());
    let launcher = Arc::new(move |mut launch: Launch| {
        let target = target.clone();
        launch.options().workspace = Some((&workspace).into());
        async move { launch.in_background(&target).await }.boxed()
    });
    let host = Host { client, launcher };
    let tools = Arc::new(HostTools::new(host, current_folder()?, Folders::find()?.run_folders(), Manner::Polled));
    let (leaving, calls) = (daemon::prepare()?, TaskTracker::new());
    let server = Server { tools, leaving: leaving.clone(), calls: calls.clone() };
    let serve = async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Error::failed),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(Error::failed(format!("the host does not speak MCP: {error}"))),
        }
    };
    let served = leaving.run_until_cancelled(serve).await;
    leaving.cancel();
    calls.close();
    tokio::time::timeout(LEAVING, calls.wait()).await.ok();
    served.transpose()?;
    // Returning would wait for a read of standard input, which after a signal may never end.
    std::process::exit(Exit::Done as i32)
}

struct Server {
    tools: Arc<HostTools<Host>>,
    leaving: CancellationToken,
    calls: TaskTracker,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("convoke", env!("CARGO_PKG_VERSION")))
            .with_instructions("Runs workflows of many LLM agents, such as deep research, code review and audits.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // An agent of a run starts the servers that its user has registered, and must not start workflows.
        let offered = host_tools::definitions(Manner::Polled).into_iter().filter(|_| !is_inside_agent());
        Ok(ListToolsResult::with_all_items(offered.map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if is_inside_agent() {
            return Err(ErrorData::invalid_params("an agent of a workflow cannot start or control workflows", None));
        }
        let (progress, heard) = watch::channel(String::new());
        let call = Call { abandoned: self.leaving.child_token(), progress };
        let abandon = call.abandoned.clone().drop_guard();
        let (tools, name) = (self.tools.clone(), request.name.clone());
        let work =
            self.calls.spawn(async move { tools.call(&name, request.arguments.unwrap_or_default(), &call).await });
        let reply = tokio::select! {
            reply = work => reply.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
            () = context.ct.cancelled() => return Err(ErrorData::internal_error("the call was cancelled", None)),
            never = report_progress(&context, heard) => match never {},
        };
        abandon.disarm();
        let reply =
            reply.ok_or_else(|| ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None))?;
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.text)]);
        (result.structured_content, result.is_error) = (Some(reply.details), Some(reply.is_error));
        Ok(result.into())
    }
}

fn tool(Definition { name, title, description, input_schema, output_schema }: Definition) -> Tool {
    let object = |schema: Value| Arc::new(schema.as_object().cloned().unwrap_or_default());
    Tool::new(name, description, object(input_schema)).with_title(title).with_raw_output_schema(object(output_schema))
}

async fn report_progress(
    context: &RequestContext<RoleServer>,
    mut heard: watch::Receiver<String>,
) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        // Progress must grow with each notification, which no count of agents does.
        for count in 1_u32.. {
            if let Ok(Err(_ended)) = tokio::time::timeout(HEARTBEAT, heard.changed()).await {
                break;
            }
            let line = heard.borrow_and_update().clone();
            context
                .peer
                .notify_progress(ProgressNotificationParam::new(token.clone(), count.into()).with_message(line))
                .await
                .ok();
            tokio::time::sleep(LEAST_GAP).await;
        }
    }
    std::future::pending().await
}
