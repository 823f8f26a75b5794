//! Commands from other processes. SQLite cannot wake a process, so one thread looks on behalf of all its runs.

use std::{
    io,
    sync::{Arc, Weak},
    thread,
};

use convoke_proto::Command;

use super::{Shared, database::decode};
use crate::{Inbound, Result, locked, runs::POLL};

/// Goes on for as long as the store is open.
pub(super) fn deliver_in_background(store: &Arc<Shared>) -> io::Result<()> {
    let store = Arc::downgrade(store);
    let deliver_all = move || {
        thread::sleep(POLL);
        while let Some(delivered) = Weak::upgrade(&store).map(|store| deliver(&store)) {
            // They stay where they are, for the next look.
            delivered.inspect_err(|error| tracing::debug!(%error, "could not read the commands")).ok();
            thread::sleep(POLL);
        }
    };
    thread::Builder::new().name("store-commands".into()).spawn(deliver_all).map(drop)
}

fn deliver(store: &Shared) -> Result<()> {
    const ADDRESSED: &str = "SELECT key, id FROM runs WHERE key IN (SELECT run FROM commands)";
    if locked(&store.owned).is_empty() {
        return Ok(());
    }
    // Looking first keeps an idle process from taking the write lock twenty times a second.
    let addressed: Vec<(i64, String)> = (store.database)
        .read(|db| db.prepare_cached(ADDRESSED)?.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect())?;
    for (key, run_id) in addressed {
        let Some(inbox) = locked(&store.owned).get(&run_id).map(|presence| presence.inbox.clone()) else { continue };
        for command in take(store, key)? {
            // An owner that is leaving misses the command.
            inbox.send(Inbound::Command(command)).ok();
        }
    }
    Ok(())
}

fn take(store: &Shared, run: i64) -> Result<Vec<Command>> {
    store.database.write(|db| {
        let commands = db
            .prepare("SELECT command FROM commands WHERE run = ? ORDER BY rowid")?
            .query_map([run], |row| decode(row.get_ref(0)?.as_blob()?))?
            .collect();
        db.execute("DELETE FROM commands WHERE run = ?", [run])?;
        commands
    })
}
