//! Team mode: a coordinator or a worker in this process, on Redis.

use std::{
    path::{self, Path},
    sync::Arc,
};

use convoke_coordinator::{Control, ControlConfig, Mode};
use convoke_proto::{blob_service_client::BlobServiceClient, blob_service_server::BlobServiceServer};
use convoke_store::{BlobFolder, RedisQueue, RedisStore};
use convoke_worker::{Leeway, Worker};
use tonic::service::Routes;

use crate::{
    client::Remote,
    config::{Config, Folders},
    exit::Error,
    local::LocalFiles,
};

/// Also gives the services that its workers need.
pub(crate) async fn coordinator(redis: &str, blobs: Option<&Path>) -> Result<(Control, Routes), Error> {
    let folders = Folders::find()?;
    let (config, _) = Config::load(&folders)?.split(&folders)?;
    let blobs = blobs.map_or_else(|| Ok(folders.state.join("blobs")), path::absolute).map_err(Error::refused)?;
    let blobs = BlobFolder::open(&blobs)?;
    let store = RedisStore::open(redis, blobs.clone()).await?;
    let files = LocalFiles::new(&folders, Vec::new());
    let control = Control::new(Arc::new(store), Arc::new(files), ControlConfig { mode: Mode::Team, ..config });
    Ok((control, Routes::new(BlobServiceServer::new(blobs))))
}

pub(crate) async fn worker(
    redis: &str,
    server: &Remote,
    slots: u32,
    leeway: Leeway,
) -> Result<(Worker, RedisQueue), Error> {
    let folders = Folders::find()?;
    let (config, providers) = Config::load(&folders)?.split(&folders)?;
    let queue = RedisQueue::open(redis, BlobServiceClient::new(server.connection())).await?;
    let (files, priced_models) = (LocalFiles::new(&folders, providers.key_variables()), providers.configured_prices());
    let mut worker = Worker::new(files.worker_config(providers, slots, leeway), Arc::new(queue.clone()));
    worker.profile.model = config.models.default.clone().unwrap_or_default();
    worker.profile.tiers = config.models.tiers.clone();
    worker.profile.priced_models = priced_models;
    Ok((worker, queue))
}
