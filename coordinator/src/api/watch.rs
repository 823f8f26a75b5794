//! Following a run: its journal, folded as it grows and sent on as changes.

use std::{
    collections::HashMap,
    sync::{MutexGuard, PoisonError},
};

use convoke_proto::{Record, RunEvent, WatchRunRequest, WatchRunResponse, record::Kind, run_event, script_note};
use convoke_store::Detail;
use futures::{Stream, stream};

use super::{
    Control,
    error::{Error, Result},
    read::present_agent,
};
use crate::run::{Change, RunState};

struct Watcher {
    control: Control,
    run_id: String,
    state: RunState,
    /// The client has seen the events of this many records.
    cursor: u64,
}

impl Control {
    pub(super) async fn watch(
        &self,
        request: WatchRunRequest,
    ) -> Result<impl Stream<Item = Result<WatchRunResponse>> + use<>> {
        let run_id = self.find(&request.run_id).await?.run_id;
        let watcher = Watcher { control: self.clone(), run_id, state: RunState::default(), cursor: request.cursor };
        // Nothing is read until the client asks for more, so a slow client holds up no run and fills no buffer.
        Ok(stream::try_unfold(Some(watcher), async |watcher| {
            let Some(mut watcher) = watcher else { return Ok(None) };
            let (response, owned) = watcher.next().await?;
            Ok(Some((response, owned.then_some(watcher))))
        }))
    }

    pub(super) fn set_fault(&self, run_id: &str, cause: String) {
        self.faults().insert(run_id.to_owned(), cause);
    }

    pub(super) fn take_fault(&self, run_id: &str) -> Option<String> {
        self.faults().remove(run_id)
    }

    fn faults(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watcher {
    /// The next news, and whether more may follow.
    async fn next(&mut self) -> Result<(WatchRunResponse, bool)> {
        let runs = self.control.runs.clone();
        let (records, owned) = loop {
            if self.state.length() > 0 {
                runs.changed(&self.run_id).await;
            }
            let owned = runs.is_owned(&self.run_id).await?;
            let records = runs.read(&self.run_id, self.state.length(), Detail::Outline).await?;
            if !records.is_empty() || !owned {
                break (records, owned);
            }
        };
        if !owned && let Some(cause) = self.control.take_fault(&self.run_id) {
            let run_id = &self.run_id;
            return Err(Error::internal(format!(
                "{cause}\nThe run is interrupted. `convoke resume {run_id}` continues it"
            )));
        }
        let events = self.apply(records, owned);
        let run = self.control.present(if owned { self.state.brief() } else { self.state.view() }, owned);
        Ok((WatchRunResponse { cursor: self.state.length(), events, run: Some(run) }, owned))
    }

    fn apply(&mut self, records: Vec<Record>, owned: bool) -> Vec<RunEvent> {
        let mut events = Vec::new();
        // Each agent is sent once, as it now is, in the place of its last change.
        let mut places = HashMap::new();
        for record in records {
            let change = self.state.apply(&record);
            if self.state.length() <= self.cursor {
                continue;
            }
            let kind = match (change, record.kind) {
                (Change::Agent(number), _) => {
                    places.insert(number, (self.state.length(), record.at_ms));
                    continue;
                }
                (Change::Failure(failed), _) => run_event::Kind::Failure(failed),
                (_, Some(Kind::Notice(notice))) => run_event::Kind::Notice(notice),
                (_, Some(Kind::Note(note))) => match note.kind {
                    Some(script_note::Kind::Log(line)) => run_event::Kind::Log(line),
                    Some(script_note::Kind::Phase(phase)) => run_event::Kind::Phase(phase.title),
                    _ => continue,
                },
                _ => continue,
            };
            events.push((self.state.length(), RunEvent { at_ms: record.at_ms, kind: Some(kind) }));
        }
        events.extend(places.into_iter().map(|(number, (place, at_ms))| {
            let agent = self.state.agent(number).map(|agent| present_agent(agent, owned));
            (place, RunEvent { at_ms, kind: agent.map(run_event::Kind::Agent) })
        }));
        events.sort_by_cached_key(|(place, _)| *place);
        events.into_iter().map(|(_, event)| event).collect()
    }
}
