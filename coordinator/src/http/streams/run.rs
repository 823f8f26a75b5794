//! One run, as it changes.

use std::collections::HashMap;

use axum::{extract::Path, http::HeaderMap, response::sse::Event};
use convoke_proto::{
    Caller, WatchRunRequest, WatchRunResponse, control_service_server::ControlService, now_ms, run_event::Kind,
};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{
    rows::{AgentInfo, AgentState, FeedItem},
    view::RunView,
};
use crate::{
    Control,
    http::{Session, error::Reply, sse},
};

/// More than this would keep a browser's main thread busy for too long at a stretch.
const AGENTS_PER_EVENT: usize = 2_000;

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RunUpdate<'a> {
    now: u64,
    /// Drop all that was sent before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reset: bool,
    /// The next event is part of the same change. Only the last part has an id.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    more: bool,
    /// In the first event of a connection, and after a reset.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<RunView<'a>>,
    /// What has changed in `run`. Objects merge key by key, and any other value replaces the old one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<HashMap<String, Value>>)]
    patch: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    added: Vec<AgentInfo<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    states: Vec<AgentState<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    feed: Vec<FeedItem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    critical_path: Option<PathChange<'a>>,
}

/// The path is now its first `keep` agents, and then these.
#[derive(Serialize, ToSchema)]
struct PathChange<'a> {
    keep: usize,
    add: &'a [u32],
}

/// What one client has been sent.
struct Sent {
    caller: Caller,
    resumed: bool,
    run: Option<Value>,
    critical_path: Vec<u32>,
}

/// Follow a run until it has finished
///
/// Each `run` event holds this body. The stream resumes from `Last-Event-ID`.
#[utoipa::path(
    get, path = "/api/streams/runs/{id}", tag = "streams",
    responses((status = OK, body = RunUpdate, content_type = "text/event-stream"))
)]
pub(super) async fn stream_run(session: Session, Path(id): Path<String>, headers: HeaderMap) -> Reply {
    let cursor = sse::cursor(&headers)?;
    let request = WatchRunRequest { run_id: id, cursor, until_finished: true, with_insight: true };
    let news = session.call(Control::watch_run, request).await?;
    let mut sent = Sent { caller: session.caller.clone(), resumed: cursor > 0, run: None, critical_path: Vec::new() };
    sse::respond(news.map_ok(move |news| sent.events(news)))
}

impl Sent {
    fn events(&mut self, news: WatchRunResponse) -> Vec<Event> {
        let (run, insight) = (news.run.unwrap_or_default(), news.insight.unwrap_or_default());
        let reset = news.rewound || !std::mem::replace(&mut self.resumed, true);

        let view = RunView::new(&run, &insight, &self.caller);
        let now = serde_json::to_value(&view).unwrap_or_default();
        let before = self.run.take().filter(|_| !reset);
        let mut update = match &before {
            Some(before) => RunUpdate { patch: patch(before, &now), ..RunUpdate::default() },
            None => RunUpdate { reset, run: Some(view), ..RunUpdate::default() },
        };
        self.run = Some(now);

        let agents = news.events.iter().filter_map(|event| match (&event.kind, &event.trace) {
            (Some(Kind::Agent(agent)), Some(trace)) => Some((agent, &**trace)),
            _ => None,
        });
        let mut agents: Vec<_> = agents.collect();
        agents.sort_unstable_by_key(|(agent, _)| agent.number);
        let phases: HashMap<_, _> = run.phases.iter().enumerate().map(|(at, phase)| (&phase.title, at)).collect();
        let mut events = Vec::new();
        for (agent, trace) in agents {
            if update.states.len() == AGENTS_PER_EVENT {
                events.push(sse::event("run", RunUpdate { now: now_ms(), more: true, ..std::mem::take(&mut update) }));
            }
            if trace.just_issued {
                let phase = phases.get(&agent.phase).copied().unwrap_or_default();
                update.added.push(AgentInfo::new(agent, trace, phase, run.started_at_ms));
            }
            update.states.push(AgentState::new(agent, trace, &insight.queued_for, run.started_at_ms));
        }

        let (old, new) = (if before.is_some() { &self.critical_path[..] } else { &[] }, &insight.critical_path);
        let keep = old.iter().zip(new).take_while(|(old, new)| old == new).count();
        update.critical_path = (old != new).then(|| PathChange { keep, add: &new[keep..] });
        update.feed = news.events.iter().filter_map(FeedItem::of).collect();
        events.push(sse::event("run", RunUpdate { now: now_ms(), ..update }).id(news.cursor.to_string()));
        self.critical_path.clone_from(new);
        events
    }
}

/// What turns `old` into `new`, given that no key is ever removed.
fn patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return (old != new).then(|| new.clone()) };
    let changed = new.iter().filter_map(|(key, new)| {
        let change = old.get(key).map_or_else(|| Some(new.clone()), |old| patch(old, new));
        Some((key.clone(), change?))
    });
    Some(changed.collect::<Map<_, _>>()).filter(|changed| !changed.is_empty()).map(Value::Object)
}
