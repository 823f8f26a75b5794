//! The Control service as the host tools have it in this binary.

use std::sync::Arc;

use convoke_coordinator::host_tools::Backend;
use convoke_proto::{resume_run_response::Outcome as Resumed, *};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use tonic::Status;

use super::run::Launch;
use crate::{
    client::{
        Client, News,
        catalog::{find_workflow, merged, own_workflows, team_workflows},
    },
    exit::Error,
};

/// Sets a run going, in whichever process is to host it.
pub(super) type Launcher = Arc<dyn Fn(Launch) -> BoxFuture<'static, Result<ResumeRunResponse, Error>> + Send + Sync>;

pub(super) struct Host {
    pub(super) client: Client,
    pub(super) launcher: Launcher,
}

impl Host {
    async fn launch(&self, launch: Launch) -> Result<ResumeRunResponse, Status> {
        (self.launcher)(launch).await.map_err(|error| Status::failed_precondition(error.message))
    }
}

impl Backend for Host {
    async fn start_run(&self, request: StartRunRequest) -> Result<StartRunResponse, Status> {
        let started = self.launch(Launch::Start(request)).await?.outcome;
        let Some(Resumed::Run(run)) = started else { return Err(Status::internal("the run did not start")) };
        Ok(StartRunResponse { run: Some(run) })
    }

    async fn resume_run(&self, request: ResumeRunRequest) -> Result<ResumeRunResponse, Status> {
        self.launch(Launch::Resume(request)).await
    }

    async fn get_run(&self, request: GetRunRequest) -> Result<GetRunResponse, Status> {
        self.client.get_run(request).await
    }

    async fn list_runs(&self, request: ListRunsRequest) -> Result<ListRunsResponse, Status> {
        self.client.list_runs(request).await
    }

    async fn pause_run(&self, request: PauseRunRequest) -> Result<PauseRunResponse, Status> {
        self.client.pause_run(request).await
    }

    async fn stop_run(&self, request: StopRunRequest) -> Result<StopRunResponse, Status> {
        self.client.stop_run(request).await
    }

    async fn answer_checkpoint(&self, request: AnswerCheckpointRequest) -> Result<AnswerCheckpointResponse, Status> {
        self.client.answer_checkpoint(request).await
    }

    async fn list_workflows(&self, request: ListWorkflowsRequest) -> Result<ListWorkflowsResponse, Status> {
        let own = own_workflows(&request.cwd)?.list(request.with_scripts);
        let team = if let Some(remote) = self.client.remote() { team_workflows(remote).await? } else { Vec::new() };
        Ok(ListWorkflowsResponse { workflows: merged(own.workflows, team).into_iter().map(|it| it.0).collect(), ..own })
    }

    async fn get_workflow(
        &self,
        GetWorkflowRequest { name, cwd }: GetWorkflowRequest,
    ) -> Result<GetWorkflowResponse, Status> {
        Ok(GetWorkflowResponse { workflow: Some(find_workflow(self.client.remote(), &name, &cwd).await?) })
    }

    async fn watch_run(
        &self,
        request: WatchRunRequest,
    ) -> Result<BoxStream<'static, Result<WatchRunResponse, Status>>, Status> {
        let news = self.client.follow(&request.run_id, request.cursor, true);
        Ok(news
            .try_filter_map(async |news| Ok(if let News::Run(response) = news { Some(*response) } else { None }))
            .boxed())
    }

    async fn export_run(
        &self,
        request: ExportRunRequest,
    ) -> Result<BoxStream<'static, Result<ExportRunResponse, Status>>, Status> {
        self.client.export_run(request).await
    }
}
