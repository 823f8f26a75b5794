//! Keeps agents out of the folders of a coordinator that shares their worker's machine.
//!
//! Coordinators list their folders in the store. A path alone could be something else on another machine, so each comes
//! with its inode.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, sync::Arc, time::Duration};

use convoke_store::{SharedState, StoreError};
use convoke_worker::SandboxHost;

const NAME: &str = "coordinator-folders";
/// Containers come and go with new folders, so the oldest are forgotten.
const KEPT: usize = 256;
const LOOK_EVERY: Duration = Duration::from_secs(2);

type Folder = (PathBuf, u64);

pub(crate) async fn announce(store: &dyn SharedState, folders: &[PathBuf]) -> Result<(), StoreError> {
    let own: Vec<_> = folders.iter().filter_map(|path| identify(path.canonicalize().ok()?)).collect();
    loop {
        let (mut all, version) = listed(store).await?;
        if own.iter().all(|folder| all.contains(folder)) {
            return Ok(());
        }
        all.retain(|folder| !own.contains(folder));
        all.extend(own.iter().cloned());
        // A path that is not UTF-8 cannot be written as JSON.
        let all: Vec<_> =
            all.iter().skip(all.len().saturating_sub(KEPT)).filter(|it| it.0.to_str().is_some()).collect();
        if store.swap(NAME, version, serde_json::json!(all).to_string().into()).await? {
            return Ok(());
        }
    }
}

/// Hides those that are there now, and from then on those of coordinators that start later.
pub(crate) async fn keep_hidden(store: impl SharedState + 'static, host: Arc<SandboxHost>) -> Result<(), StoreError> {
    hide(&store, &host).await?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            hide(&store, &host).await.ok();
        }
    });
    Ok(())
}

async fn hide(store: &dyn SharedState, host: &SandboxHost) -> Result<(), StoreError> {
    let here = listed(store).await?.0.into_iter().filter(|folder| identify(folder.0.clone()).as_ref() == Some(folder));
    here.for_each(|(path, _)| host.hide(path));
    Ok(())
}

async fn listed(store: &dyn SharedState) -> Result<(Vec<Folder>, u64), StoreError> {
    let stored = store.load(NAME).await?;
    Ok((serde_json::from_slice(&stored.bytes).unwrap_or_default(), stored.version))
}

fn identify(path: PathBuf) -> Option<Folder> {
    fs::metadata(&path).ok().map(|about| (path, about.ino()))
}
