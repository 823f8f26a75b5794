//! Output pools, as a row for each spender.

use async_trait::async_trait;
use convoke_proto::{PoolSpend, now_ms};
use rusqlite::params;

use super::EmbeddedStore;
use crate::{
    Pools, Result,
    pools::{POOL_LIFE, storable},
};

const RAISE: &str = "INSERT INTO pools (pool, spender, output, unreported, raised_at_ms) VALUES (?1, ?2, ?3, ?4, ?5)
    ON CONFLICT DO UPDATE SET output = max(output, ?3), unreported = max(unreported, ?4), raised_at_ms = ?5";
const EXPIRE: &str = "DELETE FROM pools WHERE raised_at_ms < ?1
    AND NOT EXISTS (SELECT 1 FROM pools AS fresh WHERE fresh.pool = pools.pool AND fresh.raised_at_ms >= ?1)";

#[async_trait]
impl Pools for EmbeddedStore {
    async fn charge(&self, pool: &str, spender: &str, spent: PoolSpend) -> Result<PoolSpend> {
        let (pool, spender) = (pool.to_owned(), spender.to_owned());
        self.blocking(move |store| store.charge_at(&pool, &spender, spent, now_ms())).await
    }
}

impl EmbeddedStore {
    fn charge_at(&self, pool: &str, spender: &str, spent: PoolSpend, now_ms: u64) -> Result<PoolSpend> {
        let mut shares = self.shares(pool)?;
        let known = shares.iter().find(|(name, _)| name == spender).map(|(_, known)| *known);
        let before = known.unwrap_or_default();
        // Most charges only look, and need not wait for other processes' writes.
        if spent.output > before.output || (spent.unreported && !before.unreported) {
            self.0.database.write(|db| {
                if known.is_none() {
                    db.prepare_cached(EXPIRE)?.execute([now_ms as i64 - POOL_LIFE.as_millis() as i64])?;
                }
                let row = params![pool, spender, storable(spent.output), spent.unreported, now_ms as i64];
                db.prepare_cached(RAISE)?.execute(row)
            })?;
            // Of two that charge at once, at least one must see the other, or both would spend what is left.
            shares = self.shares(pool)?;
        }
        Ok(shares.into_iter().filter(|(name, _)| name != spender).map(|(_, share)| share).sum())
    }

    fn shares(&self, pool: &str) -> Result<Vec<(String, PoolSpend)>> {
        self.0.database.read(|db| {
            db.prepare_cached("SELECT spender, output, unreported FROM pools WHERE pool = ?")?
                .query_map([pool], |row| {
                    Ok((row.get(0)?, PoolSpend { output: row.get::<_, i64>(1)? as u64, unreported: row.get(2)? }))
                })?
                .collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_that_charge_at_once_one_sees_the_other() {
        let (folder, start) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(2));
        let store = EmbeddedStore::open(folder.path()).unwrap();
        for output in 1..=200 {
            let charge = |spender| {
                start.wait();
                store.charge_at("pool", spender, PoolSpend { output, unreported: false }, 0).unwrap().output
            };
            let seen = std::thread::scope(|scope| {
                let other = scope.spawn(|| charge("a"));
                [charge("b"), other.join().unwrap()]
            });
            assert!(seen.contains(&output), "{seen:?} at {output}");
        }
    }

    #[test]
    fn a_pool_is_forgotten_whole_once_it_has_lain_idle() {
        let folder = tempfile::tempdir().unwrap();
        let store = EmbeddedStore::open(folder.path()).unwrap();
        let (life, spent) = (POOL_LIFE.as_millis() as u64, PoolSpend { output: 5, unreported: false });
        for (pool, spender, at_ms) in [("idle", "a", 0), ("busy", "a", 0), ("busy", "b", life), ("new", "a", life + 1)]
        {
            store.charge_at(pool, spender, spent, at_ms).unwrap();
        }
        assert_eq!(["idle", "busy", "new"].map(|pool| store.shares(pool).unwrap().len()), [0, 2, 1]);
    }
}
