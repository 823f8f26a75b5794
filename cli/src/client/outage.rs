//! Calls that outlast a server's restart.

use std::time::{Duration, Instant};

use convoke_proto::{
    GetRunRequest, ListWorkersRequest, Run, RunStatus, StartRunRequest, StopRunRequest, WatchRunRequest,
    WatchRunResponse,
};
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use tonic::{Code, Status};

use super::Client;

/// How long a run is followed through an outage.
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// How long a start or a stop whose answer was lost is sent again.
const RESEND_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) enum News {
    Run(Box<WatchRunResponse>),
    /// The connection has gone or come back.
    Notice(String),
}

impl Client {
    /// Watches a run until it comes to rest. Once the run is `known` to be there, or the server has answered, an outage
    /// only delays the news.
    pub(crate) fn follow(&self, run_id: &str, cursor: u64, known: bool) -> BoxStream<'static, Result<News, Status>> {
        let request = WatchRunRequest { run_id: run_id.into(), cursor, ..WatchRunRequest::default() };
        let follower = Follower { client: self.clone(), request, known, stream: None, outage: None };
        stream::try_unfold(follower, async |mut follower| Ok(follower.next().await?.map(|news| (news, follower))))
            .boxed()
    }

    /// A run that has just been followed to its rest, with its result.
    pub(crate) async fn outcome(&self, run_id: &str) -> Result<Run, Status> {
        let request = || GetRunRequest { run_id: run_id.into(), with_agents: false };
        Ok(persist(|| self.get_run(request())).await?.run.unwrap_or_default())
    }

    /// Starts a run exactly once, even if the answer is lost on the way.
    pub(crate) async fn start_once(&self, mut request: StartRunRequest) -> Result<Run, Status> {
        if self.remote().is_none() {
            return Ok(self.start_run(request).await?.run.unwrap_or_default());
        }
        request = self.bind_here(request).await?;
        if request.idempotency_key.is_empty() {
            let random = || getrandom::u64().map_err(|error| Status::internal(error.to_string()));
            request.idempotency_key = format!("{:016x}{:016x}", random()?, random()?);
        }
        // A server or a store that is down already is reported at once. After this, an outage may hide a start.
        self.list_workers(ListWorkersRequest {}).await?;
        let started =
            Outage::new(RESEND_PATIENCE).retry(|| self.start_run(request.clone())).await.map_err(may_have_started);
        Ok(started?.run.unwrap_or_default())
    }

    /// Stops a run, even if the coordinator that was asked dies first.
    pub(crate) async fn stop_surely(&self, run_id: &str) -> Result<Run, Status> {
        if self.remote().is_some() {
            // As for a start, what is down already is reported at once.
            self.list_workers(ListWorkersRequest {}).await?;
        }
        let stop = || self.stop_run(StopRunRequest { run_id: run_id.into() });
        Ok(Outage::new(RESEND_PATIENCE).retry(stop).await?.run.unwrap_or_default())
    }
}

/// Repeats a call, which must be safe to repeat, for as long as a run would be followed through an outage.
pub(crate) async fn persist<T, F: Future<Output = Result<T, Status>>>(call: impl Fn() -> F) -> Result<T, Status> {
    Outage::new(PATIENCE).retry(call).await
}

fn may_have_started(status: Status) -> Status {
    if status.code() != Code::Unavailable {
        return status;
    }
    Status::unavailable(format!("{}\nThe run may have started: look in `convoke ls` first", status.message()))
}

struct Follower {
    client: Client,
    request: WatchRunRequest,
    /// The server has shown that it has this run.
    known: bool,
    stream: Option<BoxStream<'static, Result<WatchRunResponse, Status>>>,
    outage: Option<Outage>,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<News>, Status> {
        loop {
            let cause = match self.read().await {
                Ok(Some(response)) => {
                    self.known = true;
                    if let Some(run) = &response.run {
                        self.request.run_id.clone_from(&run.run_id);
                    }
                    if response.run.as_ref().is_some_and(|run| self.is_orphaned(run)) {
                        Status::unavailable("the run has lost the server that hosted it")
                    } else if self.outage.take().is_some() {
                        self.stream = self.stream.take().map(|rest| stream::iter([Ok(response)]).chain(rest).boxed());
                        return Ok(Some(News::Notice("Reconnected.".into())));
                    } else {
                        self.request.cursor = self.request.cursor.max(response.cursor);
                        return Ok(Some(News::Run(Box::new(response))));
                    }
                }
                Ok(None) => return Ok(None),
                Err(status) if self.known && status.code() == Code::Unavailable => status,
                Err(status) => return Err(status),
            };
            self.stream = None;
            let Some(outage) = &mut self.outage else {
                self.outage = Some(Outage::new(PATIENCE));
                let minutes = PATIENCE.as_secs() / 60;
                let notice = format!("Lost touch: {}. Trying again for up to {minutes} minutes.", cause.message());
                return Ok(Some(News::Notice(notice)));
            };
            if !outage.wait().await {
                let (cause, id) = (cause.message(), &self.request.run_id);
                return Err(Status::unavailable(format!(
                    "{cause}\nThe run is safe. `convoke watch {id}` follows it again"
                )));
            }
        }
    }

    async fn read(&mut self) -> Result<Option<WatchRunResponse>, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(self.client.watch_run(self.request.clone()).await?),
        };
        stream.try_next().await
    }

    /// Whether the run has lost its server, so that another will take it up.
    fn is_orphaned(&self, run: &Run) -> bool {
        let served = run.settings.as_ref().is_some_and(|settings| settings.served);
        served && run.status() == RunStatus::Interrupted && self.client.remote().is_some()
    }
}

struct Outage {
    ends: Instant,
    delay: Duration,
}

impl Outage {
    fn new(patience: Duration) -> Self {
        Self { ends: Instant::now() + patience, delay: Duration::from_millis(50) }
    }

    /// Waits until it is time for another try, and says whether there is patience for one.
    async fn wait(&mut self) -> bool {
        tokio::time::sleep(self.delay).await;
        self.delay = (self.delay * 2).min(Duration::from_secs(2));
        Instant::now() < self.ends
    }

    async fn retry<T, F: Future<Output = Result<T, Status>>>(mut self, call: impl Fn() -> F) -> Result<T, Status> {
        loop {
            match call().await {
                Err(status) if status.code() == Code::Unavailable && self.wait().await => {}
                answer => return answer,
            }
        }
    }
}
