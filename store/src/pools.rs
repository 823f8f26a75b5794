//! Output pools: what each of the runs that share a budget has spent of it.

use std::time::Duration;

use async_trait::async_trait;
use convoke_proto::{Limits, PoolSpend};

use crate::Result;

/// A pool is forgotten once nothing has been added to it for this long. A run's journal keeps what the run has seen.
pub(crate) const POOL_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

#[async_trait]
pub trait Pools: Send + Sync + 'static {
    /// Notes all that `spender` has spent, and gives what the others have. A figure only rises, so repeats and late
    /// writes are harmless.
    async fn charge(&self, pool: &str, spender: &str, spent: PoolSpend) -> Result<PoolSpend>;
}

/// Counts are a provider's word. This much ends any budget, and is exact in SQLite and in Lua.
pub(crate) fn storable(output: u64) -> i64 {
    output.min(Limits::MAX_BUDGET) as i64
}
