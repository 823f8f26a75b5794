//! `workflow` and `workflow_control`, the tools that an agent host gives its model. A transport only carries them.

mod control;
mod definitions;
mod files;
mod input;
mod summary;

use std::{path::PathBuf, sync::Arc, time::Duration};

use convoke_proto::{control_service_server::ControlService, resume_run_response::Outcome as Resumed, *};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Status};

use self::{
    definitions::{CONTROL, WORKFLOW},
    files::Files,
    input::{Launch, WorkflowInput},
};
pub use self::{
    definitions::{Definition, definitions},
    summary::{gist, headline, receipt},
};

type Result<T> = std::result::Result<T, Status>;

macro_rules! backend {
    (unary { $($name:ident($request:ty) -> $response:ty;)* } streaming { $($stream:ident($start:ty) -> $item:ty;)* }) => {
        /// The part of the Control service that the tools use. The service itself is called as the local user.
        pub trait Backend: Send + Sync + 'static {
            $(fn $name(&self, request: $request) -> impl Future<Output = Result<$response>> + Send;)*
            $(fn $stream(&self, request: $start) -> impl Future<Output = Result<BoxStream<'static, Result<$item>>>> + Send;)*
        }

        impl<C: ControlService> Backend for C {
            $(async fn $name(&self, request: $request) -> Result<$response> {
                Ok(ControlService::$name(self, Request::new(request)).await?.into_inner())
            })*
            $(async fn $stream(&self, request: $start) -> Result<BoxStream<'static, Result<$item>>> {
                Ok(ControlService::$stream(self, Request::new(request)).await?.into_inner().boxed())
            })*
        }
    };
}

backend! {
    unary {
        start_run(StartRunRequest) -> StartRunResponse;
        resume_run(ResumeRunRequest) -> ResumeRunResponse;
        get_run(GetRunRequest) -> GetRunResponse;
        list_runs(ListRunsRequest) -> ListRunsResponse;
        pause_run(PauseRunRequest) -> PauseRunResponse;
        stop_run(StopRunRequest) -> StopRunResponse;
        answer_checkpoint(AnswerCheckpointRequest) -> AnswerCheckpointResponse;
        list_workflows(ListWorkflowsRequest) -> ListWorkflowsResponse;
        get_workflow(GetWorkflowRequest) -> GetWorkflowResponse;
    }
    streaming {
        watch_run(WatchRunRequest) -> WatchRunResponse;
        export_run(ExportRunRequest) -> ExportRunResponse;
    }
}

/// How a host learns that a run has ended.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Manner {
    /// Its model asks.
    Polled,
    /// The result is put into the conversation, and the run's questions are put to the user.
    Delivered,
    /// Calls wait by default, and a background run is one of the host's own jobs.
    Jobs,
    /// The host ends with its turn, so every call waits.
    Foreground,
}

/// The tools as the host of one project has them.
pub struct HostTools<B> {
    backend: Arc<B>,
    cwd: String,
    files: Arc<Files>,
    manner: Manner,
}

/// What a transport knows of one call.
pub struct Call {
    /// The host no longer waits for the answer.
    pub abandoned: CancellationToken,
    /// A line on how far the run has come.
    pub progress: watch::Sender<String>,
}

/// The same answer twice: a host may show its model either one.
pub struct Reply {
    pub text: String,
    pub details: Value,
    pub is_error: bool,
}

impl<B: Backend> HostTools<B> {
    /// Each run gets a folder in `run_folders`, with files that a model can read and edit.
    pub fn new(backend: B, cwd: String, run_folders: PathBuf, manner: Manner) -> Self {
        Self { backend: Arc::new(backend), cwd, files: Arc::new(Files::new(run_folders)), manner }
    }

    /// `None` if there is no such tool. Drive this to its end: a call that is abandoned still has its run to pause.
    pub async fn call(&self, tool: &str, arguments: Map<String, Value>, call: &Call) -> Option<Reply> {
        match tool {
            WORKFLOW => Some(self.workflow(arguments, call).await.unwrap_or_else(|status| Reply {
                text: status.message().into(),
                details: json!({ "error": { "code": "REFUSED", "message": status.message() } }),
                is_error: true,
            })),
            CONTROL => Some(self.control(arguments, call).await),
            _ => None,
        }
    }

    /// What to tell a conversation of a run that has come to rest. A result that is only data is cut to `data_chars`.
    pub async fn delivery(&self, run_id: &str, data_chars: usize) -> Result<Reply> {
        let mut run = self.get(run_id).await?;
        let (result, receipt) = (run.result_json.take(), receipt(&run));
        let mut reply = self.report(&run, None, Vec::new()).await;
        reply.text += &summary::delivered(&run, result.as_deref(), data_chars);
        reply.details["receipt"] = receipt.into();
        Ok(reply)
    }

    async fn workflow(&self, arguments: Map<String, Value>, call: &Call) -> Result<Reply> {
        let input = WorkflowInput::read(arguments)?;
        let (background, own_file) = (input.background(self.manner)?, input.own_file(&self.cwd));
        let (mut run, mut notes) = match input.launch(&*self.backend, &self.cwd).await? {
            Launch::Start(request) => (self.backend.start_run(request).await?.run.unwrap_or_default(), Vec::new()),
            Launch::Resume(request) => self.resume(request).await?,
        };
        // From here on there is a run, so whatever goes wrong, the answer names it.
        if !background {
            match self.wait(&run.run_id, None, call).await {
                Ok(latest) => run = latest,
                Err(status) => notes.push(format!("lost sight of the run: {}", status.message())),
            }
            // Neither spending unwatched nor throwing work away. A run that has just ended refuses, which is as good.
            if call.abandoned.is_cancelled() {
                let paused = self.backend.pause_run(PauseRunRequest { run_id: run.run_id.clone() }).await;
                run = paused.ok().and_then(|it| it.run).unwrap_or(run);
            }
        }
        self.files.keep_up(self.backend.clone(), &run);
        let mut reply = self.report(&run, own_file, notes).await;
        reply.details["kind"] = if background { "background" } else { "foreground" }.into();
        reply.details["background"] = background.into();
        Ok(reply)
    }

    async fn resume(&self, request: ResumeRunRequest) -> Result<(Run, Vec<String>)> {
        match self.backend.resume_run(request).await? {
            ResumeRunResponse { outcome: Some(Resumed::Run(run)), notes, .. } => Ok((run, notes)),
            _ => Err(Status::internal("the run did not start")),
        }
    }

    /// The run, once it has come to rest or has a question, or once the caller's patience has ended.
    async fn wait(&self, run_id: &str, patience: Option<Duration>, call: &Call) -> Result<Run> {
        let follow = async {
            let mut news = self
                .backend
                .watch_run(WatchRunRequest { run_id: run_id.into(), cursor: u64::MAX, ..Default::default() })
                .await?;
            while let Some(run) = news.try_next().await?.and_then(|response| response.run) {
                call.progress.send_replace(summary::headline(&run));
                if !run.questions.is_empty() && self.manner != Manner::Delivered {
                    break;
                }
            }
            Ok::<_, Status>(())
        };
        tokio::select! {
            followed = follow => followed?,
            () = tokio::time::sleep(patience.unwrap_or(Duration::MAX)) => {}
            () = call.abandoned.cancelled() => {}
        }
        self.get(run_id).await
    }

    async fn get(&self, run_id: &str) -> Result<Run> {
        let request = GetRunRequest { run_id: run_id.into(), with_agents: false };
        Ok(self.backend.get_run(request).await?.run.unwrap_or_default())
    }

    /// All about a run, with its files brought up to date.
    async fn report(&self, run: &Run, own_file: Option<PathBuf>, mut notes: Vec<String>) -> Reply {
        let written = self.files.write(&*self.backend, run).await;
        let folder = written.map_err(|status| notes.push(status.message().into())).ok();
        summary::report(run, folder.as_deref(), own_file, notes, self.manner)
    }
}
