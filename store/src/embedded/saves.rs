//! Saving transcripts. Sessions that save at about the same time share one commit, which the first of them makes.

use std::{
    mem::take,
    sync::{Arc, Mutex},
};

use rusqlite::{Connection, params};
use tokio::sync::{Mutex as AsyncMutex, oneshot};

use super::{EmbeddedStore, database::Database};
use crate::{Result, StoreError, locked};

#[derive(Default)]
pub(super) struct Saves {
    waiting: Mutex<Vec<Save>>,
    turn: Arc<AsyncMutex<()>>,
}

struct Save {
    run: i64,
    call: u32,
    entries: Vec<Vec<u8>>,
    done: oneshot::Sender<Result<()>>,
}

impl EmbeddedStore {
    pub(super) async fn save_entries(&self, run: i64, call: u32, entries: Vec<Vec<u8>>) -> Result<()> {
        let (done, mut saved) = oneshot::channel();
        locked(&self.0.saves.waiting).push(Save { run, call, entries, done });
        // The other sessions that are ready to run may have something to save too.
        tokio::task::yield_now().await;
        let saved = tokio::select! {
            biased;
            saved = &mut saved => saved,
            turn = self.0.saves.turn.clone().lock_owned() => {
                let (store, saves) = (self.clone(), take(&mut *locked(&self.0.saves.waiting)));
                tokio::task::spawn_blocking(move || {
                    commit(&store.0.database, saves);
                    drop(turn);
                });
                saved.await
            }
        };
        saved.unwrap_or(Err(StoreError::LeaseLost))
    }
}

fn commit(database: &Database, mut saves: Vec<Save>) {
    // The call's next job may have read the transcript by now.
    saves.retain(|save| !save.done.is_closed());
    let together = database.write(|db| saves.iter().try_for_each(|save| save.insert(db)));
    for save in saves {
        // After a failure each is tried alone, so that one too large for the disk fails no other.
        let saved = if together.is_ok() { Ok(()) } else { database.write(|db| save.insert(db)) };
        save.done.send(saved).ok();
    }
}

impl Save {
    fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut insert = db.prepare_cached("INSERT INTO transcripts (run, call, entry) VALUES (?, ?, ?)")?;
        self.entries.iter().try_for_each(|entry| insert.execute(params![self.run, self.call, entry]).map(drop))
    }
}
