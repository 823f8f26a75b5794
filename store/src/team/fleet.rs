//! What Redis knows of the workers, and the values that they share.

use async_trait::async_trait;
use convoke_proto::{PoolSpend, QueueStatus, WorkerProfile, WorkerStatus, now_ms};
use prost::Message;

use super::{
    RedisQueue, RedisStore,
    link::{Link, function},
};
use crate::{
    Fleet, Pools, Result, SharedState, Versioned,
    pools::{POOL_LIFE, storable},
};

#[async_trait]
impl Fleet for RedisStore {
    async fn workers(&self) -> Result<Vec<WorkerStatus>> {
        let found: Vec<(String, Vec<u8>, u32, bool, u64, u64)> =
            self.0.link.call(function("workers").arg(self.0.member.lease.as_millis() as u64)).await?;
        let mut workers: Vec<_> = (found.into_iter())
            .map(|(id, profile, busy, draining, joined_at_ms, seen_at_ms)| WorkerStatus {
                id,
                profile: WorkerProfile::decode(&*profile).ok(),
                busy,
                draining,
                joined_at_ms,
                seen_at_ms,
            })
            .collect();
        workers.sort_by(|a, b| (a.joined_at_ms, &a.id).cmp(&(b.joined_at_ms, &b.id)));
        Ok(workers)
    }

    async fn queues(&self) -> Result<Vec<QueueStatus>> {
        let mut found: Vec<(String, u32, u64)> = self.0.link.call(&function("queues")).await?;
        found.sort();
        let status =
            |(need, depth, oldest)| QueueStatus { need, depth, oldest_wait_ms: now_ms().saturating_sub(oldest) };
        Ok(found.into_iter().map(status).collect())
    }

    async fn drain(&self, worker_id: &str) -> Result<()> {
        self.0.link.call(function("drain").arg(worker_id)).await
    }

    async fn offers(&self) -> Result<Vec<WorkerProfile>> {
        // Each begins with the time that it was made.
        let mut offers: Vec<Vec<u8>> = self.0.link.call(&function("offers")).await?;
        offers.sort();
        Ok(offers.iter().rev().filter_map(|offer| WorkerProfile::decode(offer.get(size_of::<u64>()..)?).ok()).collect())
    }
}

trait Linked: Send + Sync + 'static {
    fn link(&self) -> &Link;
}

impl Linked for RedisStore {
    fn link(&self) -> &Link {
        &self.0.link
    }
}

impl Linked for RedisQueue {
    fn link(&self) -> &Link {
        &self.0.member.link
    }
}

#[async_trait]
impl<T: Linked> SharedState for T {
    async fn load(&self, name: &str) -> Result<Versioned> {
        let (version, bytes) = self.link().call(function("load_state").arg(name)).await?;
        Ok(Versioned { version, bytes })
    }

    async fn swap(&self, name: &str, version: u64, bytes: Vec<u8>) -> Result<bool> {
        self.link().call(function("swap_state").arg(name).arg(version).arg(bytes)).await
    }
}

#[async_trait]
impl Pools for RedisStore {
    async fn charge(&self, pool: &str, spender: &str, spent: PoolSpend) -> Result<PoolSpend> {
        let mut call = function("charge_pool");
        call.arg(pool).arg(spender).arg(storable(spent.output)).arg(spent.unreported).arg(POOL_LIFE.as_millis() as u64);
        let others: Vec<(u64, bool)> = self.link().call(&call).await?;
        Ok(others.into_iter().map(|(output, unreported)| PoolSpend { output, unreported }).sum())
    }
}
