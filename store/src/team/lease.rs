//! What a job does to Redis. Everything here waits out an outage, for as long as the job is still this worker's.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use convoke_proto::{
    CallRef, ErrorCode, Failure, Job, JobEnd, JobReport, Progress, SharedWrite, TranscriptEntry, job_end,
};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    RedisQueue,
    link::{Link, delays, function, key},
    member::{Hold, Request},
    parcel, reading,
    writer::{Kind, Verdict, Write},
};
use crate::{HeadMove, Lease, LeaseHandle, Result, StoreError, locked, rows};

/// A queued job is led by its call's number and the time that it was queued.
const LEAD_BYTES: usize = size_of::<u32>() + size_of::<u64>();

pub(super) struct RedisLease {
    queue: RedisQueue,
    run_id: String,
    call: u32,
    hold: Hold,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
}

impl RedisLease {
    /// Takes in a claimed job at once, and then reads it. One that cannot be read is failed, and gives no lease.
    pub(super) fn open(
        queue: RedisQueue,
        request: &Request,
        run_id: String,
        mut queued: Vec<u8>,
        slot: OwnedSemaphorePermit,
    ) -> impl Future<Output = Option<Lease>> + use<> {
        let call = queued.first_chunk().map_or(0, |call| u32::from_be_bytes(*call));
        queued.drain(..LEAD_BYTES.min(queued.len()));
        let (hold, signals) = request.hold(format!("{run_id} {call}"));
        let handle = Self { queue, run_id, call, hold, slot: Mutex::new(Some(slot)) };
        async move {
            let job = handle
                .unpack(queued)
                .await
                .map_err(Into::into)
                .and_then(|bytes| rows::decode_compressed::<Job>(&bytes));
            match job {
                Ok(job) => Some(Lease { job, signals, handle: Arc::new(handle) }),
                Err(damage) => {
                    handle.finish(None, failed(format!("its job cannot be read: {damage}"))).await.ok();
                    None
                }
            }
        }
    }

    fn link(&self) -> &Link {
        &self.queue.0.member.link
    }

    async fn insist<T, F: Future<Output = Result<T>>>(&self, mut attempt: impl FnMut() -> F) -> Result<T> {
        let (mut delay, mut warned) = (delays(), false);
        while !self.hold.is_lost() {
            match attempt().await {
                Err(error @ StoreError::Unreachable { .. }) => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!(run = self.run_id, call = self.call, "{error}. The job waits");
                    }
                    delay.wait().await;
                }
                done => return done,
            }
        }
        Err(StoreError::LeaseLost)
    }

    async fn unpack(&self, parcel: Vec<u8>) -> Result<Vec<u8>> {
        self.insist(|| parcel::open(&*self.queue.0.blobs, &self.run_id, parcel.clone())).await
    }

    async fn text(&self, parcel: Vec<u8>) -> Result<String> {
        String::from_utf8(self.unpack(parcel).await?).map_err(|error| self.link().damaged(&self.run_id, error.into()))
    }

    /// False if the head has moved on.
    async fn write(&self, kind: Kind, bytes: Vec<u8>) -> Result<bool> {
        let ends = matches!(kind, Kind::End | Kind::Merge { .. });
        let body = self.insist(|| parcel::pack(&*self.queue.0.blobs, &self.run_id, bytes.clone())).await?;
        let write = Write { kind, job: self.hold.name().into(), call: self.call, token: self.hold.token(), body };
        let verdict = self.queue.0.writer.write(write).await;
        if verdict == Verdict::LeaseLost || (ends && verdict == Verdict::Made) {
            self.hold.forget();
        }
        if ends && verdict != Verdict::HeadMoved {
            locked(&self.slot).take();
        }
        if verdict == Verdict::LeaseLost { Err(StoreError::LeaseLost) } else { Ok(verdict == Verdict::Made) }
    }

    async fn send(&self, kind: Kind, progress: Option<Progress>, end: Option<JobEnd>) -> Result<bool> {
        self.write(kind, rows::encode_compressed(&JobReport { call: self.call, progress, end })).await
    }
}

#[async_trait]
impl LeaseHandle for RedisLease {
    async fn transcript(&self, call: &CallRef) -> Result<Vec<TranscriptEntry>> {
        self.insist(|| reading::transcript(self.link(), &*self.queue.0.blobs, call, 0)).await
    }

    async fn save(&self, entries: &[TranscriptEntry]) -> Result<()> {
        self.write(Kind::Transcript { entries: entries.len() }, reading::batch(entries)).await.map(drop)
    }

    async fn put_shared(&self, key: &str, value_json: &str) -> Result<()> {
        self.write(Kind::Value { key: key.into() }, value_json.into()).await.map(drop)
    }

    async fn get_shared(&self, key: &str) -> Result<Option<String>> {
        let get = function("get_value").arg(&self.run_id).arg(key).take();
        match self.insist(|| self.link().call(&get)).await? {
            Some(parcel) => self.text(parcel).await.map(Some),
            None => Ok(None),
        }
    }

    async fn shared_writes(&self) -> Result<Vec<SharedWrite>> {
        let list = function("values_of").arg(&self.run_id).arg(self.call).take();
        let mut found: Vec<(String, u64, Vec<u8>)> = self.insist(|| self.link().call(&list)).await?;
        found.sort();
        let mut writes = Vec::with_capacity(found.len());
        for (key, version, parcel) in found {
            writes.push(SharedWrite { key, version, value_json: self.text(parcel).await? });
        }
        Ok(writes)
    }

    async fn report(&self, progress: Progress) -> Result<()> {
        self.send(Kind::Progress, Some(progress), None).await.map(drop)
    }

    async fn finish(&self, progress: Option<Progress>, end: JobEnd) -> Result<()> {
        // This store waits out whatever may pass, so what is left is damage, which the call's next job would meet too.
        let end = if let Some(job_end::Kind::StorageFailed(cause)) = end.kind { failed(cause) } else { end };
        self.send(Kind::End, progress, Some(end)).await.map(drop)
    }

    async fn head(&self) -> Result<Option<String>> {
        let get = redis::cmd("HGET").arg(key("run", &self.run_id)).arg("head").take();
        self.insist(|| self.link().call(&get)).await
    }

    async fn finish_merged(&self, head: HeadMove, progress: Option<Progress>, end: JobEnd) -> Result<bool> {
        self.send(Kind::Merge { from: head.from.unwrap_or_default(), to: head.to }, progress, Some(end)).await
    }
}

fn failed(message: String) -> JobEnd {
    JobEnd { kind: Some(job_end::Kind::Outcome(Failure::new(ErrorCode::AgentExecutionError, message).into())) }
}
