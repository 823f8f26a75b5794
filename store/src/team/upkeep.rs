//! What every coordinator does for the whole team: checks at its start, noticing the dead, and keeping Redis small.

use std::{sync::Arc, time::Duration};

use redis::InfoDict;
use tokio::sync::Notify;

use super::{
    BlobFolder,
    archive::Archive,
    blobs::publish,
    link::{IS_REPLICA, Link, function, key},
    parcel,
    reading::{self, Whereabouts},
};
use crate::{Detail, Result, StoreError, blocking};

const SWEEP_EVERY: Duration = Duration::from_millis(100);
/// For what another coordinator left untidy. This one's own runs are seen to at once.
const TIDY_EVERY: Duration = Duration::from_secs(2);
const ROWS_AT_ONCE: usize = 256;
const TRANSCRIPTS_AT_ONCE: usize = 32;

/// Asks `INFO`, since hosted services often refuse `CONFIG`.
pub(super) async fn check_durability(link: &Link) -> Result<()> {
    let info: InfoDict = link.call(&redis::cmd("INFO")).await?;
    let is = |name, value| info.get::<String>(name).is_some_and(|found| found == value);
    let fault = if is("cluster_enabled", "1") {
        "is part of a cluster, which Convoke cannot use. Give it a single primary"
    } else if is("role", "slave") {
        IS_REPLICA
    } else if is("aof_enabled", "0") {
        "would forget the runs when it restarts. Start it with `--appendonly yes`"
    } else if info.contains_key(&"maxmemory_policy") && !is("maxmemory_policy", "noeviction") {
        "may evict parts of runs when it is full. Start it with `--maxmemory-policy noeviction`"
    } else {
        return Ok(());
    };
    Err(StoreError::Unfit(format!("{} {fault}", link.place())))
}

/// A coordinator with another folder could not read the others' runs, nor they its own.
pub(super) async fn check_folder(link: &Link, folder: &BlobFolder) -> Result<()> {
    const MARK: &str = "convoke:blob-folder";
    let own = folder.id()?;
    if link.call::<Option<String>>(redis::cmd("GET").arg(MARK)).await?.is_none() {
        link.call::<()>(redis::cmd("SETNX").arg(MARK).arg(&own)).await?;
    }
    if link.call::<String>(redis::cmd("GET").arg(MARK)).await? == own {
        return Ok(());
    }
    Err(StoreError::Unfit(format!(
        "{} belongs with another blob folder than {}. Every coordinator needs the same one: pass it with --blobs. If \
         that folder is lost, and the finished runs with it, delete the key {MARK}",
        link.place(),
        folder.path().display()
    )))
}

/// `link` is the sweep's own, so that no reconnection can pass unnoticed.
pub(super) async fn sweep(link: Link, lease: Duration) {
    let mut last_ms = 0u64;
    loop {
        last_ms = link.call(function("sweep").arg(last_ms).arg(lease.as_millis() as u64)).await.unwrap_or(0);
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

pub(super) async fn tidy(link: Arc<Link>, folder: BlobFolder, untidy: Arc<Notify>) {
    // A connection of its own, so that no request waits behind an archive's reads.
    let link = link.another();
    loop {
        while let Ok(Some(run_id)) = link.call::<Option<String>>(&function("next_untidy")).await {
            if let Err(error) = tidy_run(&link, &folder, &run_id).await {
                tracing::warn!(run = run_id, %error, "the run stays in Redis for now");
            }
        }
        tokio::time::timeout(TIDY_EVERY, untidy.notified()).await.ok();
    }
}

/// Every step bears repeating, by this coordinator or by another at the same time.
async fn tidy_run(link: &Link, folder: &BlobFolder, run_id: &str) -> Result<()> {
    if Whereabouts::of(link, run_id).await? == Whereabouts::Redis {
        archive(link, folder, run_id).await?;
    }
    let exists = Whereabouts::of(link, run_id).await? != Whereabouts::Gone;
    while !link.call::<bool>(function("tidy").arg(run_id)).await? {}
    let (folder, id) = (folder.clone(), run_id.to_owned());
    blocking(move || folder.remove_blobs(&id).and_then(|()| if exists { Ok(()) } else { folder.remove_archive(&id) }))
        .await?;
    link.call(function("tidied").arg(run_id).arg(exists)).await
}

async fn archive(link: &Link, folder: &BlobFolder, run_id: &str) -> Result<()> {
    let summary: Vec<u8> = link.call(redis::cmd("HGET").arg(key("run", run_id)).arg("summary")).await?;
    let draft = folder.draft(run_id)?;
    let mut archive = Archive::begin(draft.path(), &summary)?;

    let mut from = 0;
    while let (rows, _) = reading::page(link, folder, run_id, (from, ROWS_AT_ONCE), Detail::Full).await?
        && let Some(last) = rows.last()
    {
        from = last.end;
        archive = blocking(move || rows.iter().try_for_each(|row| archive.add_row(row)).map(|()| archive)).await?;
    }
    let calls: Vec<u32> = link.call(redis::cmd("HKEYS").arg(key("speakers", run_id))).await?;
    for calls in calls.chunks(TRANSCRIPTS_AT_ONCE) {
        let mut read = redis::pipe();
        for call in calls {
            read.cmd("LRANGE").arg(key("transcript", &format!("{run_id}:{call}"))).arg(0).arg(-1);
        }
        let mut batches = Vec::new();
        for (&call, parcels) in calls.iter().zip(link.pipeline::<Vec<Vec<Vec<u8>>>>(&read).await?) {
            for parcel in parcels {
                batches.push((call, parcel::open(folder, run_id, parcel).await?));
            }
        }
        let add =
            move || batches.iter().try_for_each(|(call, batch)| archive.add_batch(*call, batch)).map(|()| archive);
        archive = blocking(add).await?;
    }

    // Nothing is removed until the run is marked, so if it still is not, this copy is whole.
    if Whereabouts::of(link, run_id).await? == Whereabouts::Redis {
        let path = folder.archive_path(run_id)?;
        blocking(move || archive.end().and_then(|()| publish(draft, &path))).await?;
        link.call::<()>(function("set_archived").arg(run_id)).await?;
    }
    Ok(())
}
