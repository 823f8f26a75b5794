//! Each run's folder: its script, for a model to edit, and its journal and transcripts, for it to read.

use std::{collections::HashMap, fs, path::PathBuf, sync::Arc};

use convoke_proto::{ExportRunRequest, GetRunRequest, Run, WatchRunRequest};
use futures::TryStreamExt;
use tokio::sync::Mutex;
use tonic::{Code, Status};

use super::{Backend, Result};
use crate::export::{self, JOURNAL};

/// Of the folders beyond this many, those whose runs are gone are removed.
const FOLDERS_KEPT: usize = 300;

pub(super) struct Files {
    root: PathBuf,
    /// The state in which each run was last written. Held while writing.
    written: Mutex<HashMap<String, (u64, i32)>>,
}

impl Files {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, written: Mutex::default() }
    }

    /// Writes a run when it is first seen and whenever it has come to rest. Each poll would take quadratic time.
    pub(super) async fn write(&self, backend: &impl Backend, run: &Run) -> Result<PathBuf> {
        let folder =
            export::folder_of(&self.root, &run.run_id).ok_or_else(|| Status::internal("the run has no usable id"))?;
        let (state, mut written) = ((run.updated_at_ms, run.status), self.written.lock().await);
        let is_fresh = written.get(&run.run_id).is_some_and(|last| run.live || *last == state);
        if !(is_fresh && folder.join(JOURNAL).exists()) {
            let private = convoke_store::make_private_folder(&folder);
            private.map_err(|error| Status::internal(format!("cannot create {}: {error}", folder.display())))?;
            export::write(backend.export_run(ExportRunRequest { run_id: run.run_id.clone() }).await?, &folder, false)
                .await?;
            written.insert(run.run_id.clone(), state);
        }
        Ok(folder)
    }

    /// Sees to it that a live run is written at its rest, even if no call asks about it then.
    pub(super) fn keep_up<B: Backend>(self: &Arc<Self>, backend: Arc<B>, run: &Run) {
        let (files, run_id, live) = (self.clone(), run.run_id.clone(), run.live);
        // After an error the next call about the run writes it, and reports what goes wrong.
        tokio::spawn(async move {
            files.prune(&*backend).await;
            if live {
                let news =
                    backend.watch_run(WatchRunRequest { run_id, cursor: u64::MAX, ..Default::default() }).await?;
                let last = news.try_fold(None, async |_, response| Ok(response.run)).await?;
                files.write(&*backend, &last.unwrap_or_default()).await?;
            }
            Ok::<_, Status>(())
        });
    }

    async fn prune(&self, backend: &impl Backend) {
        let mut folders: Vec<_> = fs::read_dir(&self.root).into_iter().flatten().flatten().collect();
        let Some(excess) = folders.len().checked_sub(FOLDERS_KEPT) else { return };
        folders.sort_by_cached_key(|folder| folder.metadata().and_then(|it| it.modified()).ok());
        for folder in &folders[..excess] {
            let request = GetRunRequest { run_id: folder.file_name().display().to_string(), with_agents: false };
            if backend.get_run(request).await.is_err_and(|status| status.code() == Code::NotFound) {
                fs::remove_dir_all(folder.path()).ok();
            }
        }
    }
}
