//! The RPCs, each passed to the function that does the work once its caller has been admitted.

use convoke_proto::{control_service_server::ControlService, *};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

use super::{
    Control, Mode,
    access::{Right, admit},
    error::Result,
    pools::admit_to_pool,
};

type Reply<T> = std::result::Result<Response<T>, Status>;
type Stream<T> = BoxStream<'static, std::result::Result<T, Status>>;

fn reply<T>(result: Result<T>) -> Reply<T> {
    Ok(Response::new(result?))
}

#[tonic::async_trait]
impl ControlService for Control {
    type WatchRunStream = Stream<WatchRunResponse>;
    type WatchRunsStream = Stream<WatchRunsResponse>;
    type WatchAgentStream = Stream<WatchAgentResponse>;
    type ExportRunStream = Stream<ExportRunResponse>;

    async fn check_script(&self, request: Request<CheckScriptRequest>) -> Reply<CheckScriptResponse> {
        admit(&request, Right::Read)?;
        self.hear_offers().await?;
        reply(self.blocking(|control| control.check(request.into_inner())).await)
    }

    async fn start_run(&self, mut request: Request<StartRunRequest>) -> Reply<StartRunResponse> {
        let caller = admit(&request, Right::Run)?;
        admit_to_pool(&mut request.get_mut().options, &caller)?;
        reply(self.start(request.into_inner(), caller).await.map(|run| StartRunResponse { run: Some(run) }))
    }

    async fn resume_run(&self, mut request: Request<ResumeRunRequest>) -> Reply<ResumeRunResponse> {
        let caller = self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        admit_to_pool(&mut request.get_mut().options, &caller)?;
        reply(self.resume(request.into_inner(), caller).await)
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        admit(&request, Right::Read)?;
        reply(self.get(request.into_inner()).await)
    }

    async fn get_agent(&self, request: Request<GetAgentRequest>) -> Reply<GetAgentResponse> {
        admit(&request, Right::Read)?;
        reply(self.agent(request.into_inner()).await)
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        admit(&request, Right::Read)?;
        reply(self.list(request.into_inner()).await)
    }

    async fn watch_run(&self, request: Request<WatchRunRequest>) -> Reply<Self::WatchRunStream> {
        admit(&request, Right::Read)?;
        reply(self.watch(request.into_inner()).await.map(|responses| responses.err_into().boxed()))
    }

    async fn watch_runs(&self, request: Request<WatchRunsRequest>) -> Reply<Self::WatchRunsStream> {
        admit(&request, Right::Read)?;
        reply(Ok(self.watch_list(request.into_inner()).err_into().boxed()))
    }

    async fn watch_agent(&self, request: Request<WatchAgentRequest>) -> Reply<Self::WatchAgentStream> {
        admit(&request, Right::Read)?;
        reply(self.follow_agent(request.into_inner()).await.map(|responses| responses.err_into().boxed()))
    }

    async fn get_source(&self, request: Request<GetSourceRequest>) -> Reply<GetSourceResponse> {
        admit(&request, Right::Read)?;
        reply(self.source(&request.get_ref().run_id).await)
    }

    async fn diff_work(&self, request: Request<DiffWorkRequest>) -> Reply<DiffWorkResponse> {
        admit(&request, Right::Read)?;
        reply(self.diff(request.into_inner()).await.map(|files| DiffWorkResponse { files }))
    }

    async fn export_run(&self, request: Request<ExportRunRequest>) -> Reply<Self::ExportRunStream> {
        admit(&request, Right::Read)?;
        reply(self.export(request.into_inner()).await.map(|responses| responses.err_into().boxed()))
    }

    async fn pause_run(&self, mut request: Request<PauseRunRequest>) -> Reply<PauseRunResponse> {
        self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.pause(&request.get_ref().run_id).await.map(|run| PauseRunResponse { run: Some(run) }))
    }

    async fn stop_run(&self, mut request: Request<StopRunRequest>) -> Reply<StopRunResponse> {
        let caller = self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.stop(&request.get_ref().run_id, caller).await.map(|run| StopRunResponse { run: Some(run) }))
    }

    async fn answer_checkpoint(
        &self,
        mut request: Request<AnswerCheckpointRequest>,
    ) -> Reply<AnswerCheckpointResponse> {
        self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.answer(request.into_inner()).await.map(|run| AnswerCheckpointResponse { run: Some(run) }))
    }

    async fn control_agent(&self, mut request: Request<ControlAgentRequest>) -> Reply<ControlAgentResponse> {
        self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.command_agent(request.into_inner()).await.map(|()| ControlAgentResponse {}))
    }

    async fn charge_pool(&self, request: Request<ChargePoolRequest>) -> Reply<ChargePoolResponse> {
        let caller = admit(&request, Right::Run)?;
        reply(self.charge(request.into_inner(), &caller).await.map(|it| ChargePoolResponse { spent_by_runs: Some(it) }))
    }

    async fn delete_run(&self, mut request: Request<DeleteRunRequest>) -> Reply<DeleteRunResponse> {
        self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.delete(request.into_inner()).await.map(|run_id| DeleteRunResponse { run_id }))
    }

    async fn discard_work(&self, mut request: Request<DiscardWorkRequest>) -> Reply<DiscardWorkResponse> {
        self.admit_to_run(&mut request, |it| &mut it.run_id).await?;
        reply(self.discard(request.into_inner()).await.map(|discarded| DiscardWorkResponse { discarded }))
    }

    async fn list_workflows(&self, request: Request<ListWorkflowsRequest>) -> Reply<ListWorkflowsResponse> {
        admit(&request, Right::Read)?;
        let ListWorkflowsRequest { cwd, with_scripts } = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&cwd).list(with_scripts))).await)
    }

    async fn get_workflow(&self, request: Request<GetWorkflowRequest>) -> Reply<GetWorkflowResponse> {
        admit(&request, Right::Read)?;
        let GetWorkflowRequest { name, cwd } = request.into_inner();
        let found = self.blocking(move |control| Ok(control.workflows(&cwd).find(&name)?)).await;
        reply(found.map(|workflow| GetWorkflowResponse { workflow: Some(workflow) }))
    }

    async fn save_workflow(&self, request: Request<SaveWorkflowRequest>) -> Reply<SaveWorkflowResponse> {
        admit(&request, Right::Administer)?;
        let request = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&request.cwd).save(&request)?)).await)
    }

    async fn delete_workflow(&self, request: Request<DeleteWorkflowRequest>) -> Reply<DeleteWorkflowResponse> {
        admit(&request, Right::Administer)?;
        let request = request.into_inner();
        reply(self.blocking(move |control| Ok(control.workflows(&request.cwd).delete(&request)?)).await)
    }

    async fn list_models(&self, request: Request<ListModelsRequest>) -> Reply<ListModelsResponse> {
        admit(&request, Right::Read)?;
        self.hear_offers().await?;
        reply(Ok(self.models().listing()))
    }

    async fn describe_server(&self, request: Request<DescribeServerRequest>) -> Reply<DescribeServerResponse> {
        let (version, team) = (env!("CARGO_PKG_VERSION").into(), self.config.mode == Mode::Team);
        reply(Ok(DescribeServerResponse { version, team, caller: request.extensions().get().cloned() }))
    }

    async fn list_workers(&self, request: Request<ListWorkersRequest>) -> Reply<ListWorkersResponse> {
        admit(&request, Right::Read)?;
        reply(self.fleet().await)
    }

    async fn drain_worker(&self, request: Request<DrainWorkerRequest>) -> Reply<DrainWorkerResponse> {
        admit(&request, Right::Administer)?;
        reply(self.drain(&request.get_ref().worker_id).await.map(|it| DrainWorkerResponse { worker: Some(it) }))
    }

    async fn create_token(&self, request: Request<CreateTokenRequest>) -> Reply<CreateTokenResponse> {
        let caller = admit(&request, Right::Administer)?;
        reply(self.issue(request.into_inner(), caller).await)
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Reply<ListTokensResponse> {
        admit(&request, Right::Administer)?;
        reply(self.tokens().await.map(|tokens| ListTokensResponse { tokens }))
    }

    async fn revoke_token(&self, request: Request<RevokeTokenRequest>) -> Reply<RevokeTokenResponse> {
        admit(&request, Right::Administer)?;
        reply(self.revoke(&request.get_ref().name).await.map(|token| RevokeTokenResponse { token: Some(token) }))
    }
}
