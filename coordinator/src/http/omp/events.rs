//! omp's one stream of events about every run.
//!
//! The list of runs says which journals have grown, and each of those is then read from where this client left it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::{Duration, Instant},
};

use axum::{http::HeaderMap, response::sse::Event};
use convoke_proto::{
    self as proto, AgentStatus, ListedRun, RunStatus, control_service_server::ControlService, now_ms, run_event::Kind,
};
use futures::{TryStreamExt, stream, stream::BoxStream};
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::{
    shapes::{AgentRecord, Fault, Said, Snapshot, Usage, call_id, cut, duration_ms, keep_last, phase_titles},
    summaries,
};
use crate::{
    Control,
    http::{Session, error::Reply, sse},
    json::{Answer, Embedded, filled, time},
    script,
};

const PING: Duration = Duration::from_secs(15);
/// A snapshot repeats every agent, so a run's snapshots are at least this far apart for each agent that it has.
const SNAPSHOT_GAP: Duration = Duration::from_millis(5);
/// Events hold prompts and transcripts, so a client that is far behind gets them this many at a time.
const EVENTS_PER_BATCH: usize = 500;
/// What a pushed snapshot keeps of each agent and of the log.
const PROMPT_CHARS: usize = 400;
const HISTORY_ENTRIES: usize = 6;
const HISTORY_CHARS: usize = 2_000;
const LOG_LINES: usize = 200;

struct Feed {
    session: Session,
    list: BoxStream<'static, Result<proto::WatchRunsResponse, Status>>,
    runs: HashMap<String, ListedRun>,
    /// The start of the newest run that the client knows of.
    newest_ms: u64,
    /// The runs that had not finished when the client last heard of them.
    open: BTreeMap<String, Followed>,
    /// The runs that have news for the client.
    behind: VecDeque<String>,
    next_ping: tokio::time::Instant,
}

#[derive(Default)]
struct Followed {
    cursor: u64,
    at_rest: bool,
    /// For snapshots, by agent.
    said: HashMap<u32, Said>,
    last_snapshot: Option<Instant>,
    snapshot_is_stale: bool,
    /// The rest of what was last read, with its events in reverse.
    untold: Option<proto::WatchRunResponse>,
}

/// Follow every run, in omp's events
///
/// `hello`, `ping`, `runs`, `snapshot`, `agentStart`, `agentHistory`, `agentUsage`, `agentEnd`, `phase`, `log`,
/// `tokenUsage`, `complete`, `error`, `paused`, `resumed` and `stopped`. The stream resumes from `Last-Event-ID`.
#[utoipa::path(get, path = "/api/events", tag = "omp", responses((status = OK, body = String, content_type = "text/event-stream")))]
pub(super) async fn stream_events(session: Session, headers: HeaderMap) -> Reply {
    let resumed = sse::last_event_id(&headers).map(|id| read_id(id).ok_or_else(|| sse::foreign_id(id))).transpose()?;
    let mut list = session.call(Control::watch_runs, proto::WatchRunsRequest::default()).await?;
    let first = list.try_next().await?.unwrap_or_default();
    let (newest_ms, open) = resumed.unwrap_or_else(|| {
        let runs = || first.runs.iter().filter_map(|listed| Some((listed.run.as_ref()?, listed.cursor)));
        let open = runs().filter(|(run, _)| !run.status().is_finished()).map(|(run, cursor)| {
            (
                run.run_id.clone(),
                Followed { cursor, at_rest: run.status() != RunStatus::Running, ..Followed::default() },
            )
        });
        (runs().map(|(run, _)| run.started_at_ms).max().unwrap_or_default(), open.collect())
    });
    let next_ping = tokio::time::Instant::now() + PING;
    let mut feed = Feed { session, list, runs: HashMap::new(), newest_ms, open, behind: VecDeque::new(), next_ping };
    let hello = feed.take_list("hello", first, true);
    let rest = stream::try_unfold(feed, async |mut feed| Ok(feed.next().await?.map(|events| (events, feed))));
    sse::respond(futures::StreamExt::chain(stream::iter([Ok(vec![hello])]), rest))
}

/// An id is the start of the newest run known, then `,run:cursor` for each open run, with a `!` if it was at rest.
fn read_id(id: &str) -> Option<(u64, BTreeMap<String, Followed>)> {
    let mut parts = id.split(',');
    let newest_ms = parts.next()?.parse().ok()?;
    let open = parts.map(|part| {
        let (run_id, cursor) = part.trim_end_matches('!').split_once(':')?;
        Some((
            run_id.to_owned(),
            Followed { cursor: cursor.parse().ok()?, at_rest: part.ends_with('!'), ..Followed::default() },
        ))
    });
    Some((newest_ms, open.collect::<Option<_>>()?))
}

impl Feed {
    fn id(&self) -> String {
        let open = self
            .open
            .iter()
            .map(|(run_id, it)| format!(",{run_id}:{}{}", it.cursor, if it.at_rest { "!" } else { "" }));
        self.newest_ms.to_string() + &open.collect::<String>()
    }

    fn take_list(&mut self, name: &str, news: proto::WatchRunsResponse, is_first: bool) -> Event {
        let known_ms = self.newest_ms;
        for listed in news.runs.into_iter().rev() {
            let Some(proto::Run { run_id, started_at_ms, .. }) = listed.run.clone() else { continue };
            // An old run comes into the list when a newer one is deleted.
            let fills_a_gap = !news.removed.is_empty() && started_at_ms <= known_ms;
            if if is_first { started_at_ms > known_ms } else { !self.runs.contains_key(&run_id) && !fills_a_gap } {
                self.open.entry(run_id.clone()).or_default();
            }
            if self.open.get(&run_id).is_some_and(|followed| !is_first || followed.cursor != listed.cursor) {
                self.behind.push_back(run_id.clone());
            }
            self.newest_ms = self.newest_ms.max(started_at_ms);
            self.runs.insert(run_id, listed);
        }
        self.runs.retain(|run_id, _| !news.removed.contains(run_id));
        self.open.retain(|run_id, _| self.runs.contains_key(run_id));
        sse::event(name, json!({ "runs": summaries(self.runs.values()) })).id(self.id())
    }

    async fn next(&mut self) -> Result<Option<Vec<Event>>, Status> {
        let mut events = Vec::new();
        if self.behind.is_empty() {
            let owes_snapshot = self.open.values().any(|followed| followed.snapshot_is_stale);
            tokio::select! {
                news = self.list.try_next() => match news? {
                    Some(news) => events.push(self.take_list("runs", news, false)),
                    None => return Ok(None),
                },
                () = tokio::time::sleep(Duration::from_secs(1)), if owes_snapshot => {
                    self.behind.extend(self.open.iter().filter(|(_, it)| it.snapshot_is_stale).map(|(id, _)| id.clone()));
                }
                () = tokio::time::sleep_until(self.next_ping) => {}
            }
        }
        while events.len() < EVENTS_PER_BATCH
            && let Some(run_id) = self.behind.pop_front()
        {
            let Some(mut followed) = self.open.remove(&run_id) else { continue };
            let mut told = Told { session: &self.session, run_id: &run_id, events: Vec::new() };
            match told.catch_up(&mut followed).await {
                Ok(status) if !status.is_some_and(RunStatus::is_finished) => {
                    if status.is_none() {
                        self.behind.push_front(run_id.clone());
                    }
                    self.open.insert(run_id.clone(), followed);
                }
                // A run that is not found was deleted just now.
                Err(status) if status.code() != Code::NotFound => return Err(status),
                _ => {}
            }
            let last = told.events.pop().map(|last| last.id(self.id()));
            events.extend(told.events.into_iter().chain(last));
        }
        if self.next_ping <= tokio::time::Instant::now() {
            self.next_ping = tokio::time::Instant::now() + PING;
            events.push(sse::event("ping", json!({ "t": now_ms() })));
        }
        Ok(Some(events))
    }
}

/// The events of one run.
struct Told<'a> {
    session: &'a Session,
    run_id: &'a str,
    events: Vec<Event>,
}

impl Told<'_> {
    fn tell(&mut self, name: &str, mut data: Value) {
        // omp leaves out what it does not know. Only a result can be null.
        if let Some(fields) = data.as_object_mut() {
            fields.retain(|name, value| name == "result" || !value.is_null());
        }
        data["runId"] = self.run_id.into();
        self.events.push(sse::event(name, data));
    }

    /// Gives the run's status, unless more is left to tell.
    async fn catch_up(&mut self, followed: &mut Followed) -> Result<Option<RunStatus>, Status> {
        let mut news = match followed.untold.take() {
            Some(news) => news,
            None => self.read(followed).await?,
        };
        let mut spent = false;
        while let Some(event) = news.events.pop() {
            match event.kind {
                Some(Kind::Agent(agent)) if agent.status() != AgentStatus::Queued => {
                    let said = self.said(agent.number).await?;
                    self.tell_of_agent(&agent, &event.trace.unwrap_or_default(), &said);
                    followed.said.insert(agent.number, shortened(said));
                    spent = true;
                }
                Some(Kind::Log(message) | Kind::Notice(message)) => self.tell("log", json!({ "message": message })),
                Some(Kind::Phase(title)) => self.tell("phase", json!({ "title": title })),
                _ => {}
            }
            if self.events.len() >= EVENTS_PER_BATCH && !news.events.is_empty() {
                followed.untold = Some(news);
                return Ok(None);
            }
        }
        let run = news.run.unwrap_or_default();
        let status = run.status();
        if spent {
            self.tell("tokenUsage", json!({ "usage": Usage::from(run.usage.unwrap_or_default()) }));
        }

        let gap = SNAPSHOT_GAP * run.counts.unwrap_or_default().total;
        followed.snapshot_is_stale =
            status == RunStatus::Running && followed.last_snapshot.is_some_and(|last| last.elapsed() < gap);
        if !followed.snapshot_is_stale {
            self.tell_snapshot(followed).await?;
        }
        match status {
            RunStatus::Paused | RunStatus::Interrupted if !followed.at_rest => {
                let pause = run.pause.as_ref();
                let reason = pause.map_or("interrupted", |pause| pause.reason().name());
                let (hint, error) =
                    (pause.and_then(|it| it.resets_at_ms).map(time), pause.and_then(|it| filled(&it.detail)));
                self.tell("paused", json!({ "reason": reason, "resetHint": hint, "error": error }));
            }
            RunStatus::Completed => self.tell_result().await?,
            RunStatus::Failed => {
                let error = run.error.unwrap_or_default();
                let code = error.code().name();
                self.tell(
                    "error",
                    json!({ "error": { "name": "WorkflowError", "code": code, "message": error.message } }),
                );
            }
            RunStatus::Aborted => self.tell("stopped", json!({})),
            _ => {}
        }
        (followed.cursor, followed.at_rest) = (news.cursor, status != RunStatus::Running);
        Ok(Some(status))
    }

    async fn read(&mut self, followed: &Followed) -> Result<proto::WatchRunResponse, Status> {
        let (run_id, cursor) = (self.run_id.to_owned(), followed.cursor);
        let request = proto::WatchRunRequest { run_id, cursor, until_finished: true, with_insight: true };
        let mut news = self.session.call(Control::watch_run, request).await?.try_next().await?.unwrap_or_default();
        news.events.reverse();
        let went_on =
            |run: &proto::Run| matches!(run.status(), RunStatus::Running | RunStatus::Completed | RunStatus::Failed);
        if followed.at_rest && news.run.as_ref().is_some_and(went_on) {
            self.tell("resumed", json!({}));
        }
        Ok(news)
    }

    async fn said(&self, agent: u32) -> Result<Said, Status> {
        let request = proto::GetAgentRequest { run_id: self.run_id.into(), agent };
        self.session.call(Control::get_agent, request).await.map(Said::from)
    }

    fn tell_of_agent(&mut self, agent: &proto::Agent, trace: &proto::AgentTrace, said: &Said) {
        let (id, phase, model) = (call_id(self.run_id, agent), filled(&agent.phase), filled(&agent.model));
        let mut tell = |name: &str, mut data: Value| {
            (data["id"], data["agentId"]) = (id.as_str().into(), agent.number.into());
            (data["label"], data["phase"]) = (agent.label.as_str().into(), phase.into());
            self.tell(name, data);
        };
        let (ended, usage) = (!agent.status().is_open(), Usage::from(agent.usage()));
        // A reused or skipped agent never starts, but clients expect each end to have a start.
        if trace.just_started || (ended && agent.started_at_ms.is_none()) {
            tell("agentStart", json!({ "prompt": cut(&said.prompt, PROMPT_CHARS), "model": model }));
        }
        if !said.history.is_empty() {
            tell(
                "agentHistory",
                json!({ "history": &said.history[said.history.len().saturating_sub(super::HISTORY_ENTRIES)..] }),
            );
        }
        if agent.usage().total() > 0 {
            tell("agentUsage", json!({ "tokenUsage": usage }));
        }
        if ended {
            let mut end = json!(Fault::from(agent));
            let worktree = agent.progress.as_ref().and_then(|it| filled(&it.worktree.as_ref()?.path));
            (end["result"], end["worktree"]) = (json!(said.outcome.as_ref().and_then(Answer::of)), worktree.into());
            (end["tokens"], end["tokenUsage"], end["model"]) =
                (agent.usage().total().into(), json!(usage), model.into());
            tell("agentEnd", end);
        }
    }

    async fn tell_snapshot(&mut self, followed: &mut Followed) -> Result<(), Status> {
        let proto::GetRunResponse { run, agents, mut logs } = self.session.run(self.run_id.into(), true).await?;
        for agent in &agents {
            if agent.status() != AgentStatus::Queued && !followed.said.contains_key(&agent.number) {
                followed.said.insert(agent.number, shortened(self.said(agent.number).await?));
            }
        }
        keep_last(&mut logs, LOG_LINES);
        let records = agents.iter().map(|agent| AgentRecord::new(self.run_id, agent, followed.said.get(&agent.number)));
        self.tell("snapshot", json!({ "snapshot": Snapshot::new(&run.unwrap_or_default(), &logs, records.collect()) }));
        followed.last_snapshot = Some(Instant::now());
        Ok(())
    }

    async fn tell_result(&mut self) -> Result<(), Status> {
        let proto::GetRunResponse { run, agents, logs } = self.session.run(self.run_id.into(), true).await?;
        let run = run.unwrap_or_default();
        let source = proto::GetSourceRequest { run_id: self.run_id.into() };
        let script = self.session.call(Control::get_source, source).await?.script.unwrap_or_default();
        let parsed = tokio::task::spawn_blocking(move || script::parse(&script).map(|workflow| workflow.meta.json));
        let meta = parsed.await.ok().and_then(Result::ok);
        let result = json!({
            "meta": meta.as_deref().map(Embedded),
            "result": run.result_json.as_deref().map(Embedded),
            "logs": logs,
            "phases": phase_titles(&run),
            "agentCount": agents.len(),
            "durationMs": duration_ms(&run),
            "runId": run.run_id,
            "tokenUsage": Usage::from(run.usage.unwrap_or_default()),
        });
        self.tell("complete", json!({ "result": result }));
        Ok(())
    }
}

fn shortened(Said { prompt, mut history, .. }: Said) -> Said {
    keep_last(&mut history, HISTORY_ENTRIES);
    for entry in &mut history {
        (entry.text, entry.diff) = (cut(&entry.text, HISTORY_CHARS).into(), None);
    }
    Said { prompt: cut(&prompt, PROMPT_CHARS).into(), outcome: None, history }
}
