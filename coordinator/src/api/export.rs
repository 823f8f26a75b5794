//! A run's journal and then its transcripts, read a part at a time, so that no run is too large to export.

use std::{collections::HashMap, sync::Arc};

use convoke_proto::{ExportRunRequest, ExportRunResponse};
use convoke_store::{Detail, Store, StoredRun};
use futures::{Stream, TryStreamExt, stream};

use super::{
    Control,
    error::{Error, Result},
    read::producer,
};
use crate::run::RunState;

const RECORDS_PER_READ: u64 = 4096;
const RECORDS_PER_RESPONSE: usize = 256;
const TRANSCRIPTS_PER_READ: usize = 64;

struct Exporter {
    store: Arc<dyn Store>,
    run: StoredRun,
    state: RunState,
    agents_sent: u32,
}

impl Control {
    pub(super) async fn export(
        &self,
        request: ExportRunRequest,
    ) -> Result<impl Stream<Item = Result<ExportRunResponse>> + use<>> {
        let run = self.find(&request.run_id).await?;
        let exporter = Exporter { store: self.runs.clone(), run, state: RunState::default(), agents_sent: 0 };
        let parts = stream::try_unfold(exporter, async |mut exporter| {
            let part = if exporter.state.length() < exporter.run.length {
                exporter.records().await?
            } else if (exporter.agents_sent as usize) < exporter.state.agents().len() {
                exporter.transcripts().await?
            } else {
                return Ok::<_, Error>(None);
            };
            Ok(Some((stream::iter(part.into_iter().map(Ok::<_, Error>)), exporter)))
        });
        Ok(parts.try_flatten())
    }
}

impl Exporter {
    async fn records(&mut self) -> Result<Vec<ExportRunResponse>> {
        let (run_id, from) = (&self.run.run_id, self.state.length());
        let records = self.store.read_range(run_id, from..from + RECORDS_PER_READ, Detail::Full).await?;
        if records.is_empty() {
            return Err(Error::not_found(format!("{run_id} was deleted while it was being exported")));
        }
        records.iter().for_each(|record| drop(self.state.apply(record)));
        let mut records = records.into_iter().peekable();
        let response = || {
            records.peek()?;
            let records = records.by_ref().take(RECORDS_PER_RESPONSE).collect();
            Some(ExportRunResponse { records, ..ExportRunResponse::default() })
        };
        Ok(std::iter::from_fn(response).collect())
    }

    async fn transcripts(&mut self) -> Result<Vec<ExportRunResponse>> {
        // A reused call's transcript is with the run that produced it.
        let mut by_run = HashMap::<String, (Vec<u32>, Vec<u32>)>::new();
        let agents = (self.agents_sent + 1..).map_while(|number| self.state.agent(number));
        for agent in agents.take(TRANSCRIPTS_PER_READ) {
            let producer = producer(&self.run.run_id, agent);
            let (numbers, calls) = by_run.entry(producer.run_id).or_default();
            numbers.push(agent.number);
            calls.push(producer.call);
            self.agents_sent = agent.number;
        }
        let mut responses = Vec::new();
        for (run_id, (numbers, calls)) in by_run {
            let found = numbers.into_iter().zip(self.store.transcripts(&run_id, calls).await?);
            let spoken = found.filter(|(_, transcript)| !transcript.is_empty());
            responses.extend(spoken.map(|(agent, transcript)| ExportRunResponse {
                records: Vec::new(),
                agent,
                transcript,
            }));
        }
        responses.sort_by_key(|response| response.agent);
        Ok(responses)
    }
}
