//! Output pools: budgets that the runs of one turn share with the conversation that started them.

use convoke_proto::{Caller, ChargePoolRequest, Limits, PoolSpend, RunOptions, Settings};

use super::{
    Control,
    error::{Error, Result},
};

const MAX_ID_BYTES: usize = 128;
/// No run has this id.
const CONVERSATION: &str = "";

impl Control {
    pub(super) async fn charge(&self, request: ChargePoolRequest, caller: &Caller) -> Result<PoolSpend> {
        let pool = own_id(caller, &request.pool_id)?;
        Ok(self.runs.charge(&pool, CONVERSATION, request.spent.unwrap_or_default()).await?)
    }

    /// Notes in a run's settings what the others have spent, which its script can read before any call.
    pub(super) async fn look_at_pool(&self, run_id: &str, settings: &mut Settings) -> Result<()> {
        if let Some(pool) = settings.output_pool.as_mut().filter(|pool| pool.others.is_none()) {
            pool.others = Some(self.runs.charge(&pool.id, run_id, PoolSpend::default()).await?);
        }
        Ok(())
    }
}

/// Checks the pool that a request names, and makes it the caller's own.
pub(super) fn admit_to_pool(options: &mut Option<RunOptions>, caller: &Caller) -> Result<()> {
    let named = options.as_mut().and_then(|options| options.output_pool.as_mut());
    let Some(pool) = named.filter(|pool| !pool.id.is_empty() || pool.total > 0) else { return Ok(()) };
    if !(1..=Limits::MAX_BUDGET).contains(&pool.total) {
        let (most, total) = (Limits::MAX_BUDGET, pool.total);
        return Err(Error::invalid(format!("an output pool's total must be from 1 to {most}, not {total}")));
    }
    (pool.id, pool.others) = (own_id(caller, &pool.id)?, None);
    Ok(())
}

/// Anyone who can see a run can see its pool's id, so that alone must not be enough to spend from it.
fn own_id(caller: &Caller, id: &str) -> Result<String> {
    if !(1..=MAX_ID_BYTES).contains(&id.len()) {
        return Err(Error::invalid(format!("an output pool's id is 1 to {MAX_ID_BYTES} bytes")));
    }
    Ok(format!("{}/{id}", caller.name))
}
