//! What the screens show, followed through outages.

use std::{future::pending, time::Duration};

use convoke_proto::{
    GetRunRequest, ListRunsRequest, ListedRun, Run, SaveLocation, SavedWorkflow, WatchAgentRequest, WatchAgentResponse,
    WatchRunRequest, WatchRunResponse, WatchRunsRequest, WatchRunsResponse,
};
use futures::TryStreamExt;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use crate::client::{
    Client,
    catalog::{merged, own_workflows, team_workflows},
};

/// The newest runs are watched, at a cost that grows with their number. Older ones are read once, and
/// then asked for in turn while they are unfinished.
const WATCHED_RUNS: u32 = 200;
const PAGE: u32 = 1000;
/// A busy run's changes are gathered for this long.
const PACE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
/// Between two rounds of asking for the older runs, and between two of those runs.
const ROUND_GAP: Duration = Duration::from_secs(2);
const RUN_GAP: Duration = Duration::from_millis(20);

#[derive(Clone, PartialEq)]
pub(super) enum Subject {
    Runs,
    Saved { cwd: String },
    Run(String),
    Agent(String, u32),
}

pub(super) enum News {
    /// `afresh` if it replaces all that was known.
    Runs {
        changes: WatchRunsResponse,
        afresh: bool,
    },
    OlderRuns(Vec<ListedRun>),
    /// Each workflow with whether it is the team's.
    Saved(Vec<(SavedWorkflow, bool)>, Vec<SaveLocation>),
    Run(Box<WatchRunResponse>),
    Agent(Box<WatchAgentResponse>),
    /// The run has been deleted.
    Gone(String),
}

pub(super) struct Feed {
    subject: Subject,
    news: mpsc::Receiver<Result<News, String>>,
    trouble: Option<String>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    pub(super) fn start(client: &Client, subject: Subject) -> Self {
        let (out, news) = mpsc::channel(1);
        let source = Source { client: client.clone(), out, cursor: 0 };
        let _task = AbortOnDropHandle::new(tokio::spawn(source.follow(subject.clone())));
        Self { subject, news, trouble: None, _task }
    }

    pub(super) fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Why it is trying again, if it is.
    pub(super) fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    /// Gives nothing when it has met trouble, and never returns once there is no more to tell.
    pub(super) async fn next(&mut self) -> Option<News> {
        let Some(news) = self.news.recv().await else { return pending().await };
        self.trouble = news.as_ref().err().cloned();
        news.ok()
    }
}

struct Source {
    client: Client,
    out: mpsc::Sender<Result<News, String>>,
    /// How much of the journal or transcript has been told.
    cursor: u64,
}

impl Source {
    async fn follow(mut self, subject: Subject) {
        loop {
            let ended = match &subject {
                Subject::Runs => self.runs().await,
                Subject::Saved { cwd } => self.saved(cwd.clone()).await,
                Subject::Run(run_id) => self.run(run_id).await,
                Subject::Agent(run_id, agent) => self.agent(run_id, *agent).await,
            };
            match (ended, &subject) {
                (Ok(()), _) => return,
                (Err(status), Subject::Run(run_id)) if status.code() == Code::NotFound => {
                    return self.tell(News::Gone(run_id.clone())).await;
                }
                (Err(status), _) => drop(self.out.send(Err(status.message().into())).await),
            }
            sleep(RETRY).await;
        }
    }

    async fn tell(&self, news: News) {
        self.out.send(Ok(news)).await.ok();
    }

    async fn runs(&self) -> Result<(), Status> {
        let mut stream = self.client.watch_runs(WatchRunsRequest { limit: WATCHED_RUNS }).await?;
        let changes = stream.try_next().await?.ok_or_else(cut_short)?;
        self.tell(News::Runs { changes, afresh: true }).await;
        let newer = async {
            while let Some(mut changes) = stream.try_next().await? {
                // A run that is only no longer among the newest stays in the list.
                for run_id in std::mem::take(&mut changes.removed) {
                    if self.get(&run_id).await.is_err_and(|status| status.code() == Code::NotFound) {
                        changes.removed.push(run_id);
                    }
                }
                self.tell(News::Runs { changes, afresh: false }).await;
            }
            Err::<(), _>(cut_short())
        };
        tokio::try_join!(newer, self.older_runs()).map(drop)
    }

    async fn older_runs(&self) -> Result<(), Status> {
        let (mut page_token, mut watched, mut unfinished) = (String::new(), WATCHED_RUNS as usize, Vec::new());
        loop {
            let page = self.client.list_runs(ListRunsRequest { limit: PAGE, page_token, ..Default::default() }).await?;
            self.tell(News::OlderRuns(page.runs.iter().map(listed).collect())).await;
            let older = page.runs.into_iter().skip(std::mem::take(&mut watched));
            unfinished.extend(older.filter(|run| !run.status().is_finished()).map(|run| run.run_id));
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return self.see_through(unfinished).await;
            }
        }
    }

    async fn see_through(&self, mut unfinished: Vec<String>) -> Result<(), Status> {
        while !unfinished.is_empty() {
            sleep(ROUND_GAP).await;
            for run_id in std::mem::take(&mut unfinished) {
                let mut changes = WatchRunsResponse::default();
                match self.get(&run_id).await {
                    Ok(run) => {
                        unfinished.extend((!run.status().is_finished()).then_some(run_id));
                        changes.runs.push(listed(&run));
                    }
                    Err(status) if status.code() == Code::NotFound => changes.removed.push(run_id),
                    Err(status) => return Err(status),
                }
                self.tell(News::Runs { changes, afresh: false }).await;
                sleep(RUN_GAP).await;
            }
        }
        Ok(())
    }

    async fn saved(&self, cwd: String) -> Result<(), Status> {
        let listing = tokio::task::spawn_blocking(move || own_workflows(&cwd).map(|own| own.list(true)));
        let own = listing.await.map_err(|error| Status::internal(error.to_string()))??;
        // The user's own are there even while the server is not.
        self.tell(News::Saved(merged(own.workflows.clone(), Vec::new()), own.locations.clone())).await;
        if let Some(remote) = self.client.remote() {
            self.tell(News::Saved(merged(own.workflows, team_workflows(remote).await?), own.locations)).await;
        }
        Ok(())
    }

    async fn run(&mut self, run_id: &str) -> Result<(), Status> {
        let request =
            WatchRunRequest { run_id: run_id.into(), cursor: self.cursor, until_finished: true, with_insight: false };
        let mut stream = self.client.watch_run(request).await?;
        loop {
            let mut news = stream.try_next().await?.ok_or_else(cut_short)?;
            let is_last = news.run.as_ref().is_some_and(|run| run.status().is_finished());
            if is_last {
                news.run = Some(self.get(run_id).await?);
            }
            self.cursor = news.cursor;
            self.tell(News::Run(Box::new(news))).await;
            if is_last {
                return Ok(());
            }
            sleep(PACE).await;
        }
    }

    async fn agent(&mut self, run_id: &str, agent: u32) -> Result<(), Status> {
        let request = WatchAgentRequest { run_id: run_id.into(), agent, cursor: self.cursor as u32 };
        let mut stream = self.client.watch_agent(request).await?;
        loop {
            let news = stream.try_next().await?.ok_or_else(cut_short)?;
            let is_last = news.agent.as_ref().is_some_and(|agent| !agent.status().is_open());
            self.cursor = news.cursor.into();
            self.tell(News::Agent(Box::new(news))).await;
            if is_last {
                return Ok(());
            }
        }
    }

    /// With its result.
    async fn get(&self, run_id: &str) -> Result<Run, Status> {
        let request = GetRunRequest { run_id: run_id.into(), with_agents: false };
        Ok(self.client.get_run(request).await?.run.unwrap_or_default())
    }
}

fn cut_short() -> Status {
    Status::unavailable("the server has closed the connection")
}

/// A run as a list keeps it, without its bulk.
pub(super) fn listed(run: &Run) -> ListedRun {
    let brief = Run { failures: Vec::new(), worktrees: Vec::new(), result_json: None, ..run.clone() };
    ListedRun { run: Some(brief), failure_count: run.failures.len() as u32, cursor: 0 }
}
