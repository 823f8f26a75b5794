//! One agent's process, and the connection that its sessions share.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use agent_client_protocol::{
    self as acp, ByteStreams, Client, UntypedMessage,
    v1::schema::{RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, SessionUpdate},
    v1::{ConnectionTo, Responder},
};
use convoke_proto::Usage;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{mpsc::UnboundedSender, oneshot};
use tokio_util::{
    compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
};

use super::{
    bridge::BridgedCall,
    config::Runner,
    omp, opencode,
    presets::{Preset, Setting},
};
use crate::{
    sandbox::{Host, Policy, Program, Service},
    sync::{blocking, locked},
    tools::ToolScope,
};

const PROTOCOL_VERSION: u64 = 1;
/// Agents keep some memory for each session that they have had, and not all of them can close one.
const MOST_SESSIONS: usize = 128;

/// What reaches a session while its agent works.
pub(super) enum Event {
    Update(Box<SessionUpdate>),
    Permission(Box<RequestPermissionRequest>, Responder<RequestPermissionResponse>),
    /// Codex says only in passing that a turn has failed, and then ends it as usual.
    TurnFailed,
    ToolsListed,
    Call(BridgedCall),
}

pub(super) enum AgentError {
    Answered(acp::Error),
    /// What became of the process.
    Lost(String),
}

/// An agent's own record of a session, for what it leaves out of ACP.
#[derive(Default)]
pub(super) struct Log {
    /// Of the whole session.
    pub(super) usage: Usage,
    /// The status and message of the last request, if it failed.
    pub(super) error: Option<(Option<u16>, String)>,
}

/// Dropping it kills the process.
pub(super) struct Agent {
    pub(super) preset: Option<Preset>,
    pub(super) policy: Arc<Policy>,
    pub(super) can_close_sessions: bool,
    scratch: TempDir,
    server: Option<opencode::Server>,
    service: Arc<Service>,
    connection: ConnectionTo<acp::Agent>,
    sessions: Arc<Mutex<Sessions>>,
    ended: CancellationToken,
}

#[derive(Default)]
struct Sessions {
    listeners: HashMap<String, UnboundedSender<Event>>,
    present: usize,
    ever: usize,
    /// It takes no new session, and is killed when the last one leaves.
    retired: bool,
    /// It has ended with a request unanswered.
    lost: bool,
}

/// One session's place at an agent.
pub(super) struct Seat<'a> {
    pub(super) agent: &'a Agent,
    pub(super) id: String,
}

impl Agent {
    pub(super) async fn start(
        host: Arc<Host>,
        runner: Runner,
        scope: ToolScope,
        own_tools: bool,
    ) -> Result<Self, AgentError> {
        let preset = runner.preset;
        let launched = blocking(move || {
            let cwd = scope.cwd.clone();
            let (policy, mut program, scratch) = prepare(host, &runner, scope, own_tools)?;
            let server = (preset == Some(Preset::OpenCode)).then(|| opencode::Server::arrange(&mut program, &cwd));
            let server = server.transpose().map_err(|error| format!("its server could not be set up: {error}"))?;
            Service::start(&policy, &program).map(|started| (started, Arc::new(policy), scratch, server))
        });
        let ((service, output, input), policy, scratch, server) = launched.await.map_err(AgentError::Lost)?;
        let (service, sessions, ended) =
            (Arc::new(service), Arc::<Mutex<Sessions>>::default(), CancellationToken::new());

        let (hand_over, connected) = oneshot::channel();
        let streams = ByteStreams::new(input.compat_write(), output.compat());
        let (serving, process, end) = (serve(streams, sessions.clone(), hand_over), service.clone(), ended.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = end.cancelled() => process.kill(),
                () = serving => {}
                // Its children may hold its output open. What it wrote before it ended is still read.
                _ = process.ended_a_moment_ago() => {}
            }
            end.cancel();
        });
        let Ok(connection) = connected.await else { return Err(AgentError::Lost(service.fate().await)) };
        let mut agent =
            Self { preset, policy, can_close_sessions: false, scratch, server, service, connection, sessions, ended };

        let greeting = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientInfo": { "name": "convoke", "version": env!("CARGO_PKG_VERSION") },
            // Without this, agents put their warnings in the text of their answers.
            "clientCapabilities": { "session": { "notices": {} } },
        });
        let answer = agent.request("initialize", greeting).await?;
        if answer["protocolVersion"] != PROTOCOL_VERSION {
            let theirs = &answer["protocolVersion"];
            return Err(AgentError::Lost(format!(
                "it speaks version {theirs} of ACP, and Convoke version {PROTOCOL_VERSION}"
            )));
        }
        // Only the preset can tell omp's failures from its answers.
        if answer["agentInfo"]["name"] == "oh-my-pi" && preset != Some(Preset::Omp) {
            return Err(AgentError::Lost("it is omp, so put its command under [runners.omp]".into()));
        }
        agent.can_close_sessions = answer["agentCapabilities"]["sessionCapabilities"]["close"].is_object();
        Ok(agent)
    }

    pub(super) fn takes_sessions(&self) -> bool {
        let sessions = locked(&self.sessions);
        !self.ended.is_cancelled() && !sessions.retired && !sessions.lost
    }

    /// Whether it has crashed, and any of several sessions may be the cause.
    pub(super) fn crashed_in_company(&self) -> bool {
        let sessions = locked(&self.sessions);
        sessions.lost && sessions.ever > 1
    }

    pub(super) fn seat(&self) -> Seat<'_> {
        let mut sessions = locked(&self.sessions);
        (sessions.present, sessions.ever) = (sessions.present + 1, sessions.ever + 1);
        sessions.retired |= sessions.ever >= MOST_SESSIONS;
        Seat { agent: self, id: String::new() }
    }

    pub(super) fn retire(&self) {
        locked(&self.sessions).retired = true;
    }

    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, AgentError> {
        let message = UntypedMessage::new(method, params).map_err(AgentError::Answered)?;
        let answer = self.connection.send_request(message).block_task();
        match self.ended.run_until_cancelled(answer).await {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(error)) if !acp::is_incoming_transport_closed(&error) && !self.ended.is_cancelled() => {
                Err(AgentError::Answered(error))
            }
            _ => {
                locked(&self.sessions).lost = true;
                Err(AgentError::Lost(self.service.fate().await))
            }
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.service.kill();
        self.ended.cancel();
    }
}

impl Seat<'_> {
    /// False if another session has this id, so that their answers could not be told apart.
    pub(super) fn listen(&mut self, id: &str, listener: UnboundedSender<Event>) -> bool {
        let mut sessions = locked(&self.agent.sessions);
        if sessions.listeners.contains_key(id) {
            return false;
        }
        sessions.listeners.insert(id.to_owned(), listener);
        self.id = id.to_owned();
        true
    }

    pub(super) async fn request(&self, method: &str, mut params: Value) -> Result<Value, AgentError> {
        params["sessionId"] = self.id.as_str().into();
        self.agent.request(method, params).await
    }

    pub(super) async fn log(&self) -> Option<Log> {
        let (folder, id) = (self.agent.scratch().to_owned(), self.id.clone());
        match self.agent.preset? {
            Preset::Omp => blocking(move || omp::read(&folder, &id)).await,
            _ => self.agent.server.as_ref()?.log(&id).await,
        }
    }

    /// Returns only if the agent is found to be waiting out a quota, with its reason and its end.
    pub(super) async fn long_wait(&self) -> (String, u64) {
        match &self.agent.server {
            Some(server) => server.long_wait(&self.id).await,
            None => std::future::pending().await,
        }
    }

    pub(super) fn cancel(&self) {
        let message = UntypedMessage::new("session/cancel", json!({ "sessionId": self.id }));
        // An agent that cannot be told has ended already.
        let _ = message.and_then(|message| self.agent.connection.send_notification(message));
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut sessions = locked(&self.agent.sessions);
        sessions.listeners.remove(&self.id);
        sessions.present -= 1;
        if sessions.retired && sessions.present == 0 {
            self.agent.ended.cancel();
        }
    }
}

/// This blocks.
fn prepare(
    host: Arc<Host>,
    runner: &Runner,
    mut scope: ToolScope,
    own_tools: bool,
) -> Result<(Policy, Program, TempDir), String> {
    let config = &runner.config;
    let state = runner.preset.map(|preset| preset.state(&host)).unwrap_or_default();
    let names = runner.preset.map_or(&[][..], Preset::settings);
    let settings: Vec<PathBuf> = state.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect();
    let writable = state.iter().map(|folder| folder.display().to_string()).chain(config.allow_write.clone());
    // Our tools do their work outside its process, so a tool of its own that stayed on could still change nothing.
    scope.limits.read_only |= !own_tools;
    let policy = scope.policy(host)?.with_state(&writable.collect::<Vec<_>>(), &settings);

    let unprepared = |error| format!("its files could not be written: {error}");
    let scratch =
        tempfile::Builder::new().prefix("a").rand_bytes(5).tempdir_in(policy.tmpdir()?).map_err(unprepared)?;
    let mut program = Program { command: runner.command(), pass_env: config.pass_env.clone(), ..Program::default() };
    if let Some(preset) = runner.preset {
        let setting = Setting {
            scratch: scratch.path(),
            workspace: &scope.workspace,
            cwd: &scope.cwd,
            own_tools,
            state: &state,
            project_settings: config.project_settings,
        };
        preset.prepare(&mut program, &setting).map_err(|error| match error.kind() {
            io::ErrorKind::Other => error.to_string(),
            _ => unprepared(error),
        })?;
    }
    program.env.extend(config.env.clone());
    Ok((policy, program, scratch))
}

/// Hands each of the agent's messages to its session, until the agent's output ends.
async fn serve(
    streams: impl acp::ConnectTo<Client> + 'static,
    sessions: Arc<Mutex<Sessions>>,
    hand_over: oneshot::Sender<ConnectionTo<acp::Agent>>,
) {
    let listener = move |id: &str| locked(&sessions).listeners.get(id).cloned();
    let asked = listener.clone();
    let served = Client
        .v1()
        .on_receive_notification(
            async move |message: UntypedMessage, _| {
                let (method, mut params) = message.into_parts();
                let listener = params["sessionId"].as_str().and_then(&listener).filter(|_| method == "session/update");
                if let Some((listener, event)) = listener.and_then(|it| Some((it, event_of(params["update"].take())?)))
                {
                    let _ = listener.send(event);
                }
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder: Responder<RequestPermissionResponse>, _| {
                match asked(&request.session_id.0) {
                    Some(listener) => drop(listener.send(Event::Permission(Box::new(request), responder))),
                    None => responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Cancelled))?,
                }
                Ok(())
            },
            acp::on_receive_request!(),
        )
        // The library would otherwise hold on to a request that names a session, for a handler that never comes.
        .on_receive_request(
            async |_: UntypedMessage, responder: Responder<Value>, _| {
                responder.respond_with_error(acp::Error::method_not_found())
            },
            acp::on_receive_request!(),
        )
        .connect_with(streams, async |connection: ConnectionTo<acp::Agent>| {
            let _ = hand_over.send(connection.clone());
            connection.incoming_closed().await;
            Ok(())
        });
    if let Err(error) = served.await {
        tracing::debug!(%error, "the connection to an agent broke");
    }
}

/// A kind of update that is newer than the library is passed over.
fn event_of(update: Value) -> Option<Event> {
    if update["_meta"]["codex"]["threadStatus"]["type"] == "systemError" {
        return Some(Event::TurnFailed);
    }
    serde_json::from_value(update).ok().map(Event::Update)
}
