//! The tools that depend on the user's setup: the web, skills and MCP servers.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use convoke_proto::Image;
use serde_json::Value;

use super::{
    Arguments, Gate, Limits, Reply, ToolDefinition,
    mcp::{McpServerConfig, Server, ServerTool},
    skills::{self, Skills},
    web::{Web, WebConfig},
};
use crate::{
    pool::{Pool, Shared},
    site::Preview,
    sync::{blocking, locked},
};

/// What a worker's sessions share. It starts nothing and reads nothing until one of them needs it.
pub struct SharedTools {
    web: Web,
    servers: BTreeMap<String, McpServerConfig>,
    skill_folders: Arc<[PathBuf]>,
    secret_variables: Vec<String>,
    running: Pool<Started>,
    skills: Pool<Skills>,
}

type Started = Result<Server, Outage>;

struct Outage {
    why: String,
    /// The longer it took to fail, the longer agents are spared another try.
    until: Instant,
}

/// What one session has of them.
pub(super) struct Extras {
    shared: Arc<SharedTools>,
    workspace: PathBuf,
    skills: Option<Shared<Skills>>,
    /// As they were at the start, which fixes the session's tools.
    servers: Vec<(String, Shared<Started>)>,
    /// Those that took the place of one that was lost, held so that they last between calls.
    successors: Mutex<BTreeMap<String, Arc<Shared<Started>>>>,
}

impl SharedTools {
    /// `skill_folders` are the user's own, in order of precedence.
    pub fn new(
        web: &WebConfig,
        servers: BTreeMap<String, McpServerConfig>,
        skill_folders: Vec<PathBuf>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        servers.iter().try_for_each(|(name, server)| server.check(name))?;
        Ok(Self {
            secret_variables: servers
                .values()
                .flat_map(|it| it.secret_variables())
                .chain(web.key_variables())
                .collect(),
            web: Web::new(web, variable)?,
            servers,
            skill_folders: skill_folders.into(),
            running: Pool::default(),
            skills: Pool::default(),
        })
    }

    /// Whether a session may start a server in its workspace.
    pub(crate) fn starts_programs(&self) -> bool {
        self.servers.values().any(McpServerConfig::is_program)
    }

    /// The server of that name that sessions behind such a gate share, started if it is not running.
    async fn server(&self, name: &str, Gate { host, scope, .. }: &Gate) -> Shared<Started> {
        let start = async {
            let began = Instant::now();
            let started = Box::pin(Server::start(name, &self.servers[name], host, scope)).await;
            started.map_err(|why| Outage { why, until: Instant::now() + began.elapsed() * 10 })
        };
        let usable = |server: &Started| match server {
            Ok(server) => server.is_connected(),
            Err(outage) => Instant::now() < outage.until,
        };
        let key = format!("{name:?} {}", scope.key());
        self.running.share(key, scope.is_lasting, usable, start).await
    }

    /// What agents' commands must not see.
    pub fn secret_variables(&self) -> &[String] {
        &self.secret_variables
    }
}

impl Extras {
    pub(super) async fn gather(shared: &Arc<SharedTools>, gate: &Gate, limits: &Limits, preview: &Preview) -> Self {
        let scope = &gate.scope;
        let wanted = shared.servers.keys().filter(|name| limits.may_use_server(name));
        let servers = futures::future::join_all(
            wanted.map(|name| async move { (name.clone(), shared.server(name, gate).await) }),
        );
        let find = async {
            let (workspace, cwd, folders) = (preview.root.clone(), preview.cwd.clone(), shared.skill_folders.clone());
            blocking(move || Skills::find(&workspace, &cwd, &folders)).await
        };
        let skills = match limits.allows(skills::NAME) {
            true => Some(
                shared
                    .skills
                    .share(format!("{} {:?}", scope.run_id, preview.cwd), scope.is_lasting, |_| true, find)
                    .await,
            ),
            false => None,
        };
        Self {
            shared: shared.clone(),
            workspace: scope.workspace.clone(),
            skills,
            servers: servers.await,
            successors: Mutex::default(),
        }
    }

    pub(super) fn web(&self) -> &Web {
        &self.shared.web
    }

    /// Each server that could not be started, and why.
    pub(super) fn failures(&self) -> impl Iterator<Item = (&str, &str)> {
        self.servers.iter().filter_map(|(name, server)| Some((name.as_str(), server.as_ref().err()?.why.as_str())))
    }

    pub(super) fn definitions<'a>(&'a self, limits: &'a Limits) -> impl Iterator<Item = &'a ToolDefinition> {
        let skill = self.skills.iter().filter_map(|skills| skills.definition.as_ref());
        skill.chain(self.server_tools(limits).map(|(.., tool)| &tool.definition))
    }

    /// `None` if it has no such tool.
    pub(super) async fn call(
        &self,
        gate: &Gate,
        limits: &Limits,
        name: &str,
        arguments: &Value,
        image: &mut Option<Image>,
    ) -> Option<Reply> {
        if name.eq_ignore_ascii_case(skills::NAME) {
            let skills = self.skills.as_ref().filter(|skills| skills.definition.is_some())?;
            return Some(async { skills.open(&Arguments::new(arguments)?, &self.workspace).await }.await);
        }
        let (name, server, tool) = self.server_tools(limits).find(|(.., tool)| tool.definition.name == name)?;
        if server.is_connected() {
            return Some(Box::pin(server.call(tool, arguments, image)).await);
        }
        let successor = Arc::new(Box::pin(self.shared.server(name, gate)).await);
        locked(&self.successors).insert(name.clone(), successor.clone());
        Some(match &**successor {
            Ok(server) => Box::pin(server.call(tool, arguments, image)).await,
            Err(outage) => Err(format!("the server was lost, and could not be started again: {}", outage.why)),
        })
    }

    fn server_tools<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> impl Iterator<Item = (&'a String, &'a Server, &'a ServerTool)> {
        let servers = self.servers.iter().filter_map(|(name, server)| Some((name, server.as_ref().ok()?)));
        servers.flat_map(move |(name, server)| {
            let offered = server.tools.iter().filter(move |tool| limits.allows_server_tool(name, tool));
            offered.map(move |tool| (name, server, tool))
        })
    }
}
