//! The one handle that commands have on the Control service, whether that is in this process or on a server.

pub(crate) mod catalog;
mod outage;
mod remote;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use clap::{Args, builder::FalseyValueParser};
use convoke_coordinator::Control;
use convoke_proto::{control_service_server::ControlService, *};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Status};

pub(crate) use self::{
    outage::{News, persist},
    remote::{Remote, given_token},
};
use crate::{exit::Error, local};

/// Where the runs are.
#[derive(Args, Clone)]
#[command(next_help_heading = "Server", next_display_order = 200)]
pub(crate) struct Target {
    /// Work on this server, with the token in CONVOKE_TOKEN
    #[arg(long, global = true, env = "CONVOKE_SERVER", hide_env_values = true, value_name = "URL")]
    server: Option<String>,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, global = true, env = "CONVOKE_SERVER_CA", value_name = "FILE", hide_short_help = true)]
    server_ca: Option<PathBuf>,
    /// Send the token over http:// to another machine, on a network that you trust
    #[arg(long, global = true, env = "CONVOKE_ALLOW_PLAINTEXT", value_parser = FalseyValueParser::new(), hide_short_help = true)]
    allow_plaintext: bool,
    /// One for the whole command, since each costs a handshake and a reading of the certificates.
    #[arg(skip)]
    connection: Arc<OnceLock<Remote>>,
}

impl Target {
    pub(crate) fn url(&self) -> Option<&str> {
        self.server.as_deref().map(str::trim).filter(|url| !url.is_empty())
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.url().is_some()
    }

    /// The server, if one is named. Nothing connects until the first call.
    pub(crate) fn remote(&self) -> Result<Option<Remote>, Error> {
        if let Some(url) = self.url().filter(|_| self.connection.get().is_none()) {
            self.connection.set(Remote::new(url, self.server_ca.as_deref(), self.allow_plaintext)?).ok();
        }
        Ok(self.connection.get().cloned())
    }

    /// The variables that make another process work on the same server. The token is not among them.
    pub(crate) fn as_variables(&self) -> Result<Vec<(&'static str, String)>, Error> {
        let Some(server) = self.remote()?.and(self.server.clone()) else { return Ok(Vec::new()) };
        let authority = self.server_ca.as_ref().and_then(|path| std::path::absolute(path).ok());
        let variables = [
            Some(("CONVOKE_SERVER", server)),
            authority.map(|path| ("CONVOKE_SERVER_CA", path.display().to_string())),
            self.allow_plaintext.then(|| ("CONVOKE_ALLOW_PLAINTEXT", "1".into())),
        ];
        Ok(variables.into_iter().flatten().collect())
    }

    /// For commands that start no agent.
    pub(crate) fn client(&self) -> Result<Client, Error> {
        self.remote_or(local::control)
    }

    /// For commands that start no agent, and need to know the models.
    pub(crate) fn client_with_models(&self) -> Result<Client, Error> {
        self.remote_or(local::control_with_models)
    }

    /// For commands that start agents.
    pub(crate) fn client_with_worker(&self) -> Result<Client, Error> {
        self.remote_or(local::control_with_worker)
    }

    /// For commands that mean nothing without a server.
    pub(crate) fn server(&self, command: &str) -> Result<Client, Error> {
        let missing = || format!("`convoke {command}` works on a server. Name one with --server URL or CONVOKE_SERVER");
        self.remote()?.map(Client::Remote).ok_or_else(|| Error::refused(missing()))
    }

    fn remote_or(&self, local: fn() -> Result<Control, Error>) -> Result<Client, Error> {
        self.remote()?.map_or_else(|| local().map(Client::Local), |remote| Ok(Client::Remote(remote)))
    }
}

#[derive(Clone)]
pub(crate) enum Client {
    Local(Control),
    Remote(Remote),
}

impl Client {
    pub(crate) fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Local(_) => None,
            Self::Remote(remote) => Some(remote),
        }
    }
}

/// Gives `Client` a method for each RPC. A local call is a plain function call, which encodes and copies nothing.
macro_rules! rpcs {
    (unary { $($name:ident($request:ty) -> $response:ty;)* } streaming { $($stream:ident($start:ty) -> $item:ty;)* }) => {
        impl Client {
            $(pub(crate) async fn $name(&self, request: $request) -> Result<$response, Status> {
                let response = match self {
                    Self::Local(control) => control.$name(Request::new(request)).await,
                    Self::Remote(remote) => remote.control().$name(request).await.map_err(|it| remote.explain(it)),
                };
                Ok(response?.into_inner())
            })*

            $(pub(crate) async fn $stream(&self, request: $start) -> Result<BoxStream<'static, Result<$item, Status>>, Status> {
                match self.clone() {
                    Self::Local(control) => Ok(control.$stream(Request::new(request)).await?.into_inner()),
                    Self::Remote(remote) => {
                        let items = remote.control().$stream(request).await.map_err(|it| remote.explain(it))?;
                        Ok(items.into_inner().map_err(move |it| remote.explain(it)).boxed())
                    }
                }
            })*
        }
    };
}

rpcs! {
    unary {
        check_script(CheckScriptRequest) -> CheckScriptResponse;
        start_run(StartRunRequest) -> StartRunResponse;
        resume_run(ResumeRunRequest) -> ResumeRunResponse;
        get_run(GetRunRequest) -> GetRunResponse;
        get_agent(GetAgentRequest) -> GetAgentResponse;
        get_source(GetSourceRequest) -> GetSourceResponse;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        pause_run(PauseRunRequest) -> PauseRunResponse;
        stop_run(StopRunRequest) -> StopRunResponse;
        answer_checkpoint(AnswerCheckpointRequest) -> AnswerCheckpointResponse;
        control_agent(ControlAgentRequest) -> ControlAgentResponse;
        charge_pool(ChargePoolRequest) -> ChargePoolResponse;
        delete_run(DeleteRunRequest) -> DeleteRunResponse;
        discard_work(DiscardWorkRequest) -> DiscardWorkResponse;
        list_workflows(ListWorkflowsRequest) -> ListWorkflowsResponse;
        get_workflow(GetWorkflowRequest) -> GetWorkflowResponse;
        save_workflow(SaveWorkflowRequest) -> SaveWorkflowResponse;
        delete_workflow(DeleteWorkflowRequest) -> DeleteWorkflowResponse;
        list_models(ListModelsRequest) -> ListModelsResponse;
        describe_server(DescribeServerRequest) -> DescribeServerResponse;
        list_workers(ListWorkersRequest) -> ListWorkersResponse;
        drain_worker(DrainWorkerRequest) -> DrainWorkerResponse;
        create_token(CreateTokenRequest) -> CreateTokenResponse;
        list_tokens(ListTokensRequest) -> ListTokensResponse;
        revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
    }
    streaming {
        watch_run(WatchRunRequest) -> WatchRunResponse;
        watch_runs(WatchRunsRequest) -> WatchRunsResponse;
        watch_agent(WatchAgentRequest) -> WatchAgentResponse;
        export_run(ExportRunRequest) -> ExportRunResponse;
    }
}
