//! Our tools, as an MCP server for one session.
//!
//! Every agent can start an MCP server by a command, and only some can reach one by HTTP. So the agent is given a
//! command that joins its standard streams to a socket, on which the worker serves the session.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
    sync::{mpsc::UnboundedSender, oneshot},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::agent::Event;
use crate::tools::{ToolDefinition, ToolOutput};

/// Agents put it before our tools' names. It is not `convoke`, which the user may have registered for themselves.
pub(super) const SERVER: &str = "run";
/// The subcommand that calls [`relay`].
const RELAY: &str = "tool-relay";
/// A run's agents share a `TMPDIR`, so each could otherwise reach another's tools.
const TOKEN_VARIABLE: &str = "CONVOKE_RELAY_PASS";
const TOKEN_BYTES: usize = 32;

pub(super) struct BridgedCall {
    pub(super) name: String,
    pub(super) arguments: Value,
    /// Closed if the agent no longer waits.
    pub(super) reply: oneshot::Sender<ToolOutput>,
}

/// Dropping it ends the server, and with it the relay.
pub(super) struct Bridge {
    socket: PathBuf,
    token: String,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Server {
    tools: Arc<Vec<Tool>>,
    session: UnboundedSender<Event>,
}

impl Bridge {
    pub(super) fn open(folder: &Path, tools: Vec<ToolDefinition>, session: UnboundedSender<Event>) -> io::Result<Self> {
        let socket = folder.join(std::iter::repeat_with(|| fastrand::digit(36)).take(7).collect::<String>());
        let listener = UnixListener::bind(&socket)?;
        let token = new_secret()?;

        let tools = tools.into_iter().map(|ToolDefinition { name, description, parameters }| {
            Tool::new(name, description, parameters.as_object().cloned().unwrap_or_default())
        });
        let (server, expected) = (Server { tools: Arc::new(tools.collect()), session }, blake3::hash(token.as_bytes()));
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(server.clone().attend(stream, expected));
            }
        });
        Ok(Self { socket, token, _serving: AbortOnDropHandle::new(serving) })
    }

    /// As `session/new` takes it.
    pub(super) fn server(&self, program: &Path) -> Value {
        json!({
            "name": SERVER,
            "command": program.to_string_lossy(),
            "args": [RELAY, self.socket.to_string_lossy()],
            "env": [{ "name": TOKEN_VARIABLE, "value": self.token }],
        })
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
    }
}

impl Server {
    async fn attend(self, mut stream: UnixStream, expected: blake3::Hash) {
        let mut token = [0; TOKEN_BYTES];
        if stream.read_exact(&mut token).await.is_ok()
            && blake3::hash(&token) == expected
            && let Ok(running) = self.serve(stream).await
        {
            let _ = running.waiting().await;
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let _ = self.session.send(Event::ToolsListed);
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reply, replied) = oneshot::channel();
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let _ = self.session.send(Event::Call(BridgedCall { name: request.name.into(), arguments, reply }));
        let output = context.ct.run_until_cancelled(replied).await.and_then(Result::ok);
        let ToolOutput { text, is_error, image } =
            output.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        let image = image.map(|image| ContentBlock::image(BASE64_STANDARD.encode(image.data), image.media_type));
        let content = [ContentBlock::text(text)].into_iter().chain(image).collect();
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

pub(super) fn new_secret() -> io::Result<String> {
    let mut random = [0; TOKEN_BYTES / 4 * 3];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(BASE64_STANDARD.encode(random))
}

/// Joins this process's standard streams to a session's socket, until either side ends. This blocks.
pub fn relay(socket: &Path) -> io::Result<()> {
    let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
    stream.write_all(std::env::var(TOKEN_VARIABLE).map_err(io::Error::other)?.as_bytes())?;
    let mut upstream = stream.try_clone()?;
    std::thread::spawn(move || pump(io::stdin(), &mut upstream).and_then(|()| upstream.shutdown(Shutdown::Write)));
    pump(stream, io::stdout())
}

/// `io::copy` would splice on Linux, which holds a pipe's lock while it waits and so stalls the other end.
fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut chunk = vec![0; 64 * 1024];
    while let count @ 1.. = from.read(&mut chunk)? {
        to.write_all(&chunk[..count]).and_then(|()| to.flush())?;
    }
    Ok(())
}
