//! The RPCs, each passed to the function that does the work.

use convoke_proto::{control_service_server::ControlService, *};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

use super::{Control, Mode, error::Result};

type Reply<T> = std::result::Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, std::result::Result<T, Status>>;

fn reply<T>(result: Result<T>) -> Reply<T> {
    Ok(Response::new(result?))
}

#[tonic::async_trait]
impl ControlService for Control {
    type WatchRunStream = Stream<WatchRunResponse>;
    type ExportRunStream = Stream<ExportRunResponse>;

    async fn check_script(&self, request: Request<CheckScriptRequest>) -> Reply<CheckScriptResponse> {
        reply(self.blocking(|control| control.check(request.into_inner())).await)
    }

    async fn start_run(&self, request: Request<StartRunRequest>) -> Reply<StartRunResponse> {
        reply(self.start(request.into_inner()).await.map(|run| StartRunResponse { run: Some(run) }))
    }

    async fn resume_run(&self, request: Request<ResumeRunRequest>) -> Reply<ResumeRunResponse> {
        reply(self.resume(request.into_inner()).await)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        reply(self.get(request.into_inner()).await)
    }

    async fn get_agent(&self, request: Request<GetAgentRequest>) -> Reply<GetAgentResponse> {
        reply(self.agent(request.into_inner()).await)
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        reply(self.list(request.into_inner()).await.map(|runs| ListRunsResponse { runs }))
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Reply<Self::WatchRunStream> {
        reply(self.watch(request.into_inner()).await.map(|responses| responses.err_into().boxed()))
    }

    async fn export_run(&self, request: Request<ExportRunRequest>) -> Reply<Self::ExportRunStream> {
        reply(self.export(request.into_inner()).await.map(|responses| responses.err_into().boxed()))
    }

    async fn pause_run(&self, request: Request<PauseRunRequest>) -> Reply<PauseRunResponse> {
        reply(self.pause(&request.get_ref().run_id).await.map(|run| PauseRunResponse { run: Some(run) }))
    }

    async fn stop_run(&self, request: Request<StopRunRequest>) -> Reply<StopRunResponse> {
        reply(self.stop(&request.get_ref().run_id).await.map(|run| StopRunResponse { run: Some(run) }))
    }

    async fn answer_checkpoint(&self, request: Request<AnswerCheckpointRequest>) -> Reply<AnswerCheckpointResponse> {
        reply(self.answer(request.into_inner()).await.map(|run| AnswerCheckpointResponse { run: Some(run) }))
    }

    async fn control_agent(&self, request: Request<ControlAgentRequest>) -> Reply<ControlAgentResponse> {
        reply(self.command_agent(request.into_inner()).await.map(|()| ControlAgentResponse {}))
    }

    async fn delete_run(&self, request: Request<DeleteRunRequest>) -> Reply<DeleteRunResponse> {
        reply(self.delete(request.into_inner()).await.map(|run_id| DeleteRunResponse { run_id }))
    }

    async fn discard_work(&self, request: Request<DiscardWorkRequest>) -> Reply<DiscardWorkResponse> {
        reply(self.discard(request.into_inner()).await.map(|discarded| DiscardWorkResponse { discarded }))
    }

    async fn list_workflows(&self, request: Request<ListWorkflowsRequest>) -> Reply<ListWorkflowsResponse> {
        let ListWorkflowsRequest { cwd, with_scripts } = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&cwd).list(with_scripts))).await)
    }

    async fn get_workflow(&self, request: Request<GetWorkflowRequest>) -> Reply<GetWorkflowResponse> {
        let GetWorkflowRequest { name, cwd } = request.into_inner();
        let found = self.blocking(move |control| Ok(control.workflows(&cwd).find(&name)?)).await;
        reply(found.map(|workflow| GetWorkflowResponse { workflow: Some(workflow) }))
    }

    async fn save_workflow(&self, request: Request<SaveWorkflowRequest>) -> Reply<SaveWorkflowResponse> {
        let request = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&request.cwd).save(&request)?)).await)
    }

    async fn delete_workflow(&self, request: Request<DeleteWorkflowRequest>) -> Reply<DeleteWorkflowResponse> {
        let request = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&request.cwd).delete(&request)?)).await)
    }

    async fn list_models(&self, _: Request<ListModelsRequest>) -> Reply<ListModelsResponse> {
        reply(Ok(self.config.models.listing()))
    }

    async fn describe_server(&self, request: Request<DescribeServerRequest>) -> Reply<DescribeServerResponse> {
        let (version, team) = (env!("CARGO_PKG_VERSION").into(), self.config.mode == Mode::Team);
        reply(Ok(DescribeServerResponse { version, team, caller: request.extensions().get().cloned() }))
    }

    async fn list_workers(&self, _: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        reply(self.fleet().await)
    }

    async fn drain_worker(&self, request: Request<DrainWorkerRequest>) -> Reply<DrainWorkerResponse> {
        reply(self.drain(&request.get_ref().worker_id).await.map(|it| DrainWorkerResponse { worker: Some(it) }))
    }
}
