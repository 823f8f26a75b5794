//! Closer looks: one agent, a run's sources, and its kept work.

use convoke_proto::{
    Agent, AgentSpec, DiffWorkRequest, FileDiff, GetAgentRequest, GetAgentResponse, GetSourceResponse, Outcome,
    WatchAgentRequest, WatchAgentResponse, call_issued::Request, record::Kind,
};
use futures::{Stream, stream};

use super::{
    Control,
    error::{Error, Result},
    folds::{Fold, Places},
    read::{numbered, present_agent, producer},
    watch::POLL,
};

struct AgentWatcher {
    control: Control,
    /// With the run's whole id, and with the cursor that the client has reached.
    request: WatchAgentRequest,
    fold: Fold,
    told: Option<Agent>,
}

impl Control {
    pub(super) async fn agent(&self, request: GetAgentRequest) -> Result<GetAgentResponse> {
        let request = WatchAgentRequest { run_id: request.run_id, agent: request.agent, cursor: 0 };
        let WatchAgentResponse { agent, spec, outcome, transcript, .. } =
            self.agent_watcher(request).await?.next().await?;
        Ok(GetAgentResponse { agent, spec, outcome, transcript })
    }

    pub(super) async fn follow_agent(
        &self,
        request: WatchAgentRequest,
    ) -> Result<impl Stream<Item = Result<WatchAgentResponse>> + use<>> {
        Ok(stream::try_unfold(self.agent_watcher(request).await?, async |mut watcher| {
            if watcher.told.as_ref().is_some_and(|agent| !agent.status().is_open()) {
                return Ok(None);
            }
            Ok(Some((watcher.next().await?, watcher)))
        }))
    }

    async fn agent_watcher(&self, request: WatchAgentRequest) -> Result<AgentWatcher> {
        let run_id = self.find(&request.run_id).await?.run_id;
        let fold = self.fold_of(&run_id, false);
        let (folded, _) = self.catch_up(&run_id, &fold).await?;
        numbered(&folded.state, request.agent)?;
        Ok(AgentWatcher { control: self.clone(), request: WatchAgentRequest { run_id, ..request }, fold, told: None })
    }

    pub(super) async fn source(&self, prefix: &str) -> Result<GetSourceResponse> {
        let run_id = self.find(prefix).await?.run_id;
        let children = self.folded(&run_id).await?.0.children.clone();
        let mut source = GetSourceResponse::default();
        for place in [1].into_iter().chain(children) {
            match self.whole_record(&run_id, place).await? {
                Some(Kind::Started(started)) => (source.script, source.args_json) = (started.script, started.args_json),
                Some(Kind::ChildLoaded(child)) => source.children.extend(child.script),
                _ => {}
            }
        }
        Ok(source)
    }

    pub(super) async fn diff(&self, request: DiffWorkRequest) -> Result<Vec<FileDiff>> {
        let run = self.view(self.find(&request.run_id).await?).await?;
        let kept = run.kept_by(&[request.agent]).map_err(Error::refused)?;
        let worktree = kept.first().and_then(|kept| kept.worktree.clone()).unwrap_or_default();
        self.blocking(move |control| control.workspaces.diff(&worktree).map_err(Error::refused)).await
    }

    /// The record at a place, with its payload.
    pub(super) async fn whole_record(&self, run_id: &str, place: u64) -> Result<Option<Kind>> {
        let Some(position) = place.checked_sub(1) else { return Ok(None) };
        Ok(self.runs.record(run_id, position).await?.and_then(|record| record.kind))
    }
}

impl AgentWatcher {
    async fn next(&mut self) -> Result<WatchAgentResponse> {
        let (control, run_id) = (&self.control, &self.request.run_id);
        loop {
            if self.told.is_some() {
                tokio::time::sleep(POLL).await;
                // The run may have been deleted.
                control.find(run_id).await?;
            }
            let (folded, live) = control.catch_up(run_id, &self.fold).await?;
            let agent = present_agent(numbered(&folded.state, self.request.agent)?, live);
            let places = folded.places(agent.number);
            drop(folded);
            // Read second, so that it is whole if the agent has ended.
            let transcript = control.runs.transcript_from(&producer(run_id, &agent), self.request.cursor).await?;
            if transcript.is_empty() && self.told.as_ref() == Some(&agent) {
                continue;
            }
            let spec = if self.told.is_none() { self.spec(places).await? } else { None };
            let outcome = self.outcome(places).await?;
            self.request.cursor += transcript.len() as u32;
            self.told = Some(agent.clone());
            return Ok(WatchAgentResponse {
                agent: Some(agent),
                spec,
                outcome,
                transcript,
                cursor: self.request.cursor,
            });
        }
    }

    async fn spec(&self, places: Places) -> Result<Option<AgentSpec>> {
        let Some(Kind::Issued(issued)) = self.control.whole_record(&self.request.run_id, places.issued).await? else {
            return Ok(None);
        };
        Ok(if let Some(Request::Agent(spec)) = issued.request { Some(spec) } else { None })
    }

    async fn outcome(&self, places: Places) -> Result<Option<Outcome>> {
        Ok(match self.control.whole_record(&self.request.run_id, places.settled).await? {
            Some(Kind::Settled(settled)) => settled.outcome,
            _ => None,
        })
    }
}
