//! What a coordinator asks of Redis about runs.

use std::{ops::Range, time::Duration};

use async_trait::async_trait;
use convoke_proto::{CallRef, Command, Record, TranscriptEntry};

use super::{
    RedisStore,
    link::{function, key},
    owned_run::{RedisRun, due_argument},
    parcel::INLINE_ROW_BYTES,
    reading,
};
use crate::{
    Detail, OwnedRun, Result, RunFilter, Runs, StoreError, StoredRun, blocking, locked, rows,
    runs::{POLL, Wake},
};

#[async_trait]
impl Runs for RedisStore {
    async fn create(&self, run_id: &str, cwd: &str, started: Record) -> Result<Box<dyn OwnedRun>> {
        let request = self.0.member.request();
        let mut create = function("create");
        create.arg(run_id).arg(&self.0.member.id).arg(&request.token.0).arg(cwd);
        create.arg(due_argument(Wake::after(&started)));
        let (folder, id) = (self.0.folder.clone(), run_id.to_owned());
        let parts = rows::pack(0, vec![started]).flat_map(|row| [row.outlines, row.payloads]);
        let parcels: Vec<_> =
            blocking(move || parts.map(|it| folder.pack(&id, it, INLINE_ROW_BYTES)).collect()).await?;
        if !self.0.link.call::<bool>(create.arg(parcels)).await? {
            return Err(StoreError::Exists(run_id.into()));
        }
        Ok(RedisRun::boxed(self.clone(), &request, run_id, 1, Vec::new()))
    }

    async fn own(&self, run_id: &str) -> Result<Option<Box<dyn OwnedRun>>> {
        let request = self.0.member.request();
        let won: Option<(u64, Vec<(u32, Option<String>)>)> =
            self.0.link.call(function("own").arg(run_id).arg(&self.0.member.id).arg(&request.token.0)).await?;
        Ok(won.map(|(length, jobs)| RedisRun::boxed(self.clone(), &request, run_id, length, jobs)))
    }

    async fn is_owned(&self, run_id: &str) -> Result<bool> {
        let is_here = locked(&self.0.owned).contains_key(run_id);
        Ok(is_here || self.0.link.call(redis::cmd("HEXISTS").arg(key("run", run_id)).arg("owner")).await?)
    }

    async fn due(&self) -> Result<Vec<String>> {
        self.0.link.call(&function("due")).await
    }

    async fn list(&self, filter: RunFilter) -> Result<Vec<StoredRun>> {
        let mut list = function("list");
        list.arg(filter.id_prefix).arg(filter.cwd.unwrap_or_default());
        list.arg(filter.skip).arg(filter.limit.unwrap_or(u32::MAX));
        let found: Vec<(String, u64, Option<Vec<u8>>, bool)> = self.0.link.call(&list).await?;
        let mut runs = Vec::with_capacity(found.len());
        for (run_id, length, summary, archived) in found {
            let summary = match summary {
                Some(summary) => Some(rows::decode(&summary).map_err(|damage| self.0.link.damaged(&run_id, damage))?),
                None if archived => match self.0.folder.with_archive(&run_id, |archive| archive.summary()).await {
                    Ok(summary) => Some(summary),
                    // It may just have been deleted, and one lost archive must not hide the other runs.
                    Err(error) => {
                        tracing::warn!(%error, "a run is left out of a list");
                        continue;
                    }
                },
                None => None,
            };
            runs.push(StoredRun { run_id, length, summary });
        }
        Ok(runs)
    }

    async fn read_range(&self, run_id: &str, range: Range<u64>, detail: Detail) -> Result<Vec<Record>> {
        reading::journal(&self.0.link, &self.0.folder, run_id, range, detail).await
    }

    async fn changed(&self, run_id: &str, seen: u64, gather: Duration) {
        let pulse = locked(&self.0.owned).get(run_id).cloned();
        match pulse {
            Some(pulse) => pulse.changed(seen, gather).await,
            None if matches!(self.is_owned(run_id).await, Ok(false)) => {}
            None => tokio::time::sleep(POLL).await,
        }
    }

    async fn send(&self, run_id: &str, command: Command) -> Result<()> {
        self.0.link.call(function("send").arg(run_id).arg(rows::encode(&command))).await
    }

    async fn transcript_from(&self, call: &CallRef, from: u32) -> Result<Vec<TranscriptEntry>> {
        reading::transcript(&self.0.link, &self.0.folder, call, from).await
    }

    async fn transcripts(&self, run_id: &str, calls: Vec<u32>) -> Result<Vec<Vec<TranscriptEntry>>> {
        reading::transcripts(&self.0.link, &self.0.folder, run_id, calls).await
    }
}
