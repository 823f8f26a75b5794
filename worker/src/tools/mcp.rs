//! The tools of the user's MCP servers.

use std::{collections::BTreeMap, io::Cursor, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use convoke_proto::Image;
use futures::future::OptionFuture;
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ProtocolVersion, ResourceContents},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::{Reply, ToolDefinition, ToolScope, image, limits::is_workflow_tool};
use crate::{
    sandbox::{Host, Program, Service},
    sync::blocking,
};

pub(super) const PREFIX: &str = "mcp__";

const START_TIMEOUT: Duration = Duration::from_secs(120);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// The least that the providers allow.
const LONGEST_NAME: usize = 64;

/// `[mcp_servers.NAME]` in `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServerConfig {
    command: Vec<String>,
    env: BTreeMap<String, String>,
    pass_env: Vec<String>,
    allow_write: Vec<String>,
    url: Option<String>,
    bearer_token_env: Option<String>,
    /// Each header, and the variable that holds its value.
    header_env: BTreeMap<String, String>,
}

pub(super) struct Server {
    client: RunningService<RoleClient, ()>,
    pub(super) tools: Vec<ServerTool>,
    process: Option<Service>,
}

pub(super) struct ServerTool {
    pub(super) definition: ToolDefinition,
    /// The server's name for it.
    pub(super) name: String,
    /// On the server's word.
    pub(super) only_reads: bool,
}

enum Unconnected {
    /// It may take another way of connecting.
    Refused(String),
    Failed(String),
}

impl From<String> for Unconnected {
    fn from(why: String) -> Self {
        Self::Failed(why)
    }
}

impl McpServerConfig {
    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        match (self.command.is_empty(), &self.url) {
            (false, None) => Ok(()),
            (true, Some(url)) if url.starts_with("http://") || url.starts_with("https://") => Ok(()),
            _ => Err(format!("[mcp_servers.{name}] needs either a `command` or an http or https `url`")),
        }
    }

    pub(super) fn is_program(&self) -> bool {
        self.url.is_none()
    }

    pub(super) fn secret_variables(&self) -> impl Iterator<Item = String> {
        self.pass_env.iter().chain(&self.bearer_token_env).chain(self.header_env.values()).cloned()
    }

    fn http(&self, url: &str) -> Result<StreamableHttpClientTransportConfig, String> {
        let secret = |name: &String| std::env::var(name).map_err(|_| format!("{name} is not set"));
        let headers = self.header_env.iter().map(|(header, variable)| {
            let parsed = header.parse().ok().zip(secret(variable)?.trim().parse().ok());
            parsed.ok_or_else(|| format!("{header:?} with the value of {variable} is not a valid header"))
        });
        let config = StreamableHttpClientTransportConfig::with_uri(url).reinit_on_expired_session(true);
        let config = config.custom_headers(headers.collect::<Result<_, _>>()?);
        Ok(match &self.bearer_token_env {
            Some(variable) => config.auth_header(secret(variable)?.trim()),
            None => config,
        })
    }
}

impl Server {
    /// A command is confined as the agent's own commands are.
    pub(super) async fn start(
        name: &str,
        config: &McpServerConfig,
        host: &Arc<Host>,
        scope: &ToolScope,
    ) -> Result<Self, String> {
        // Many servers end at once on any other first message, so the handshake comes first. MCP 2026-07-28 has none.
        let starting = async {
            match Self::connect(name, config, host, scope, ClientLifecycleMode::Initialize).await {
                Err(Unconnected::Refused(why)) => {
                    let discover =
                        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
                    Self::connect(name, config, host, scope, discover).await.map_err(|_| why)
                }
                connected => connected.map_err(|(Unconnected::Refused(why) | Unconnected::Failed(why))| why),
            }
        };
        let started = timeout(START_TIMEOUT, starting).await;
        started.unwrap_or_else(|_| Err(format!("it did not answer within {} s", START_TIMEOUT.as_secs())))
    }

    async fn connect(
        name: &str,
        config: &McpServerConfig,
        host: &Arc<Host>,
        scope: &ToolScope,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Unconnected> {
        let (client, process) = if let Some(url) = &config.url {
            let client =
                ().serve_with_lifecycle(StreamableHttpClientTransport::from_config(config.http(url)?), lifecycle).await;
            // The address may hold a secret, and an agent reads this.
            (client.map_err(|error| Unconnected::Refused(error.to_string().replace(url, "its address")))?, None)
        } else {
            let McpServerConfig { command, env, pass_env, allow_write, .. } = config.clone();
            let (host, scope) = (host.clone(), scope.clone());
            let start = move || {
                let policy = scope.policy(host)?.with_state(&allow_write, &[]);
                Service::start(&policy, &Program { command, env, pass_env, folder: None })
            };
            let (process, output, input) = blocking(start).await?;
            match ().serve_with_lifecycle((output, input), lifecycle).await {
                Ok(client) => (client, Some(process)),
                Err(ClientInitializeError::JsonRpcError(error)) => {
                    return Err(Unconnected::Refused(format!("it refused to connect: {}", error.message)));
                }
                Err(_) => return Err(process.fate().await.into()),
            }
        };
        let listed = client.list_all_tools().await.map_err(|error| format!("it did not list its tools: {error}"))?;
        let tools = listed.into_iter().filter(|tool| !is_workflow_tool(&tool.name)).map(|tool| ServerTool {
            definition: ToolDefinition {
                name: offered_name(name, &tool.name),
                description: tool.description.as_deref().unwrap_or(&tool.name).to_owned(),
                parameters: tool.schema_as_json_value(),
            },
            only_reads: tool.annotations.and_then(|it| it.read_only_hint).unwrap_or(false),
            name: tool.name.into(),
        });
        let mut tools: Vec<_> = tools.collect();
        // Providers cache a request's tools only if they come in the same order.
        tools.sort_by(|a, b| a.definition.name.cmp(&b.definition.name));
        tools.dedup_by(|a, b| a.definition.name == b.definition.name);
        Ok(Self { client, tools, process })
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.client.is_closed() && !self.client.is_transport_closed()
    }

    pub(super) async fn call(&self, tool: &ServerTool, arguments: &Value, image: &mut Option<Image>) -> Reply {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
        let answer = tokio::select! {
            biased;
            answer = timeout(CALL_TIMEOUT, self.client.call_tool(request)) => answer,
            // Its children may hold its output open.
            Some(()) = OptionFuture::from(self.process.as_ref().map(Service::ended_a_moment_ago)) => {
                Ok(Err(rmcp::ServiceError::TransportClosed))
            }
        };
        match (answer, &self.process) {
            (Ok(Ok(result)), _) => reply(result, image),
            (Ok(Err(rmcp::ServiceError::McpError(error))), _) => Err(error.message.into()),
            (Ok(Err(rmcp::ServiceError::UnexpectedResponse)), _) => {
                Err("the server's answer is not a tool's result".into())
            }
            (Ok(Err(rmcp::ServiceError::ResponseTooLarge { .. })), _) => {
                Err("the server's answer is too large. Ask for less".into())
            }
            (Ok(Err(_)), Some(process)) => {
                self.client.cancellation_token().cancel();
                let fate = process.fate().await;
                Err(format!("the server is lost: {fate}. This call may have taken effect. The next starts it afresh"))
            }
            (Ok(Err(_)), None) => Err("the server could not be reached, or its answer could not be read".into()),
            (Err(_), _) => Err(format!("the server did not answer within {} s", CALL_TIMEOUT.as_secs())),
        }
    }
}

/// A name that every provider accepts. One that has to be changed ends in a hash, so that it stays apart from others.
fn offered_name(server: &str, tool: &str) -> String {
    let full = format!("{PREFIX}{server}__{tool}");
    let mut name = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name != full || name.len() > LONGEST_NAME {
        name.truncate(LONGEST_NAME - 7);
        name = format!("{name}_{}", &blake3::hash(full.as_bytes()).to_hex()[..6]);
    }
    name
}

fn reply(result: CallToolResult, image: &mut Option<Image>) -> Reply {
    let parts = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Image(found) if image.is_none() => {
            let bytes = BASE64_STANDARD.decode(found.data).unwrap_or_default();
            *image = image::Format::of(&bytes).and_then(|format| format.load(Cursor::new(&bytes)).ok());
            if image.is_some() { "[An image.]" } else { "[An image that cannot be shown.]" }.into()
        }
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[Binary data, left out.]".into(),
        },
        ContentBlock::ResourceLink(link) => link.uri,
        _ => "[Media, left out.]".into(),
    });
    let text = parts.reduce(|all, part| all + "\n" + &part);
    let text = text.or(result.structured_content.map(|it| it.to_string())).unwrap_or_else(|| "[No output.]".into());
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}
