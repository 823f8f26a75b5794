//! Following a run: its journal, folded as it grows and sent on as changes.

use std::time::Duration;

use convoke_proto::{Agent, AgentStatus, AgentTrace, Insight, RunEvent, WatchRunRequest, WatchRunResponse, run_event};
use convoke_store::locked;
use futures::{Stream, stream};

use super::{
    Control,
    error::{Error, Result},
    folds::{Fold, Folded},
    read::{present_agent, queued_for},
};
use crate::run::standings;

/// How often a watcher looks for what the store cannot wake it for.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// Changes within this time go out together.
const GATHER: Duration = Duration::from_millis(50);

struct Watcher {
    control: Control,
    /// With the run's whole id, and with the cursor that the client has reached.
    request: WatchRunRequest,
    fold: Fold,
    /// As of the last response: whether the run was owned, and the fold's generation.
    told: Option<(bool, u32)>,
}

impl Control {
    pub(super) async fn watch(
        &self,
        request: WatchRunRequest,
    ) -> Result<impl Stream<Item = Result<WatchRunResponse>> + use<>> {
        let run_id = self.find(&request.run_id).await?.run_id;
        let fold = self.fold_of(&run_id, request.with_insight);
        let watcher =
            Watcher { control: self.clone(), request: WatchRunRequest { run_id, ..request }, fold, told: None };
        // Nothing is read until the client asks for more, so a slow client holds up no run and fills no buffer.
        Ok(stream::try_unfold(Some(watcher), async |watcher| {
            let Some(mut watcher) = watcher else { return Ok(None) };
            let (response, more) = watcher.next().await?;
            Ok(Some((response, more.then_some(watcher))))
        }))
    }

    pub(super) fn set_fault(&self, run_id: &str, cause: String) {
        locked(&self.faults).insert(run_id.to_owned(), cause);
    }

    pub(super) fn take_fault(&self, run_id: &str) -> Option<String> {
        locked(&self.faults).remove(run_id)
    }
}

impl Watcher {
    /// The next news, and whether more may follow.
    async fn next(&mut self) -> Result<(WatchRunResponse, bool)> {
        let (control, run_id) = (&self.control, &self.request.run_id);
        let (mut folded, owned) = loop {
            match self.told {
                None => {}
                Some((true, _)) => control.runs.changed(run_id, self.request.cursor, GATHER).await,
                Some((false, _)) => {
                    tokio::time::sleep(POLL).await;
                    // A run at rest may be deleted.
                    control.find(run_id).await?;
                }
            }
            let (folded, owned) = control.catch_up(run_id, &self.fold).await?;
            if folded.state.length() != self.request.cursor || self.told != Some((owned, folded.generation)) {
                break (folded, owned);
            }
        };
        if !owned
            && !self.request.until_finished
            && let Some(cause) = control.take_fault(run_id)
        {
            return Err(Error::internal(format!(
                "{cause}\nThe run is interrupted. `convoke resume {run_id}` continues it"
            )));
        }

        let cursor = folded.state.length();
        let rewound =
            cursor < self.request.cursor || self.told.is_some_and(|(_, generation)| generation != folded.generation);
        let finished = folded.state.header().status().is_finished();
        let more = if self.request.until_finished { !finished } else { owned };
        let response = WatchRunResponse {
            cursor,
            events: self.events(&folded, if rewound { 0 } else { self.request.cursor }, owned),
            run: Some(control.present(if more { folded.state.brief() } else { folded.state.view() }, owned)),
            insight: self.request.with_insight.then(|| insight(&folded, owned)).flatten(),
            rewound,
        };
        if !control.keeps_folds {
            folded.forget_events();
        }
        (self.request.cursor, self.told) = (cursor, Some((owned, folded.generation)));
        Ok((response, more))
    }

    /// Each agent is sent once, as it now is, in the place of its last change.
    fn events(&self, folded: &Folded, cursor: u64, owned: bool) -> Vec<RunEvent> {
        let run = folded.state.header();
        let mut changes: Vec<_> = folded.changes_after(cursor).collect();
        // The end of a run, or of its process, changes agents without a record of their own.
        if self.request.with_insight && (run.status().is_finished() || self.told.is_none_or(|(was, _)| was != owned)) {
            let cut_off = |agent: &&Agent| match agent.status() {
                AgentStatus::Running => true,
                AgentStatus::Queued => agent.waiting_for().is_some(),
                AgentStatus::Skipped => agent.ended_at_ms.is_none(),
                _ => false,
            };
            let unsent = folded.state.agents().filter(cut_off).filter(|it| folded.places(it.number).changed <= cursor);
            changes.extend(unsent.map(|agent| (folded.state.length(), run.updated_at_ms, agent.number)));
        }

        let timeline = folded.timeline.as_ref().filter(|_| self.request.with_insight);
        let agents = changes.into_iter().map(|(place, at_ms, number)| {
            let places = folded.places(number);
            let trace = timeline.map(|timeline| AgentTrace {
                just_issued: places.issued > cursor,
                just_started: places.started > cursor,
                ..timeline.trace(number, owned)
            });
            let kind = folded.state.agent(number).map(|agent| run_event::Kind::Agent(present_agent(agent, owned)));
            (place, RunEvent { at_ms, kind, trace: trace.map(Box::new) })
        });
        let mut events: Vec<_> = folded.notes_after(cursor).iter().cloned().chain(agents).collect();
        events.sort_by_cached_key(|(place, _)| *place);
        events.into_iter().map(|(_, event)| event).collect()
    }
}

fn insight(Folded { state, timeline, .. }: &Folded, owned: bool) -> Option<Insight> {
    let timeline = timeline.as_ref()?;
    Some(Insight {
        failure_count: state.failures().count() as u32,
        critical_path: timeline.critical_path(state),
        saved: Some(state.reused_usage()),
        budgets: standings(state),
        pauses: timeline.pauses(state, owned),
        queued_for: queued_for(owned).into(),
    })
}
