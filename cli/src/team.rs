//! Team mode: a coordinator or a worker in this process, on Redis.

use std::{
    path::{self, Path},
    sync::Arc,
};

use convoke_coordinator::{Control, ControlConfig, Mode};
use convoke_proto::{blob_service_client::BlobServiceClient, blob_service_server::BlobServiceServer};
use convoke_store::{BlobFolder, RedisQueue, RedisStore};
use convoke_worker::{Leeway, Worker, WorkerConfig, workspace::team::Link};
use tonic::service::Routes;

use crate::{
    client::Remote,
    config::{Config, Folders},
    exit::Error,
    files::{Files, WorkerFiles, depot_in, keep_private},
    neighbours,
};

/// Also gives the services that its workers need.
pub(crate) async fn coordinator(redis: &str, blobs: Option<&Path>) -> Result<(Control, Routes), Error> {
    let folders = Folders::find()?;
    let (config, _) = Config::load(&folders)?.split(&folders)?;
    let blobs = blobs.map_or_else(|| Ok(folders.state.join("blobs")), path::absolute).map_err(Error::refused)?;
    let blobs = BlobFolder::open(&blobs)?;
    let store = RedisStore::open(redis, blobs.clone()).await?;
    keep_private(&folders.state);
    keep_private(blobs.path());
    neighbours::announce(&store, &[folders.private(), vec![blobs.path().to_owned()]].concat()).await?;
    let depot = depot_in(blobs.path());
    let files = Files { depot: depot.clone(), here: None };
    let control = Control::new(Arc::new(store), Arc::new(files), ControlConfig { mode: Mode::Team, ..config });
    Ok((control, Routes::new(BlobServiceServer::new(blobs)).add_service(depot.service())))
}

pub(crate) async fn worker(
    redis: &str,
    server: &Remote,
    slots: u32,
    leeway: Leeway,
) -> Result<(Worker, RedisQueue), Error> {
    let folders = Folders::find()?;
    let config = Config::load(&folders)?;
    let equipment = config.equipment(&folders)?;
    let (config, providers) = config.split(&folders)?;
    let queue = RedisQueue::open(redis, BlobServiceClient::new(server.connection())).await?;
    let files = WorkerFiles::new(&folders, equipment.secret_variables(&providers), Link::new(server.connection()));
    neighbours::keep_hidden(queue.clone(), files.host.clone()).await?;
    let (shared_roots, priced_models) = (Some(leeway.writable.clone()), providers.configured_prices());
    let settings = WorkerConfig { shared_roots, ..files.worker_config(providers, equipment, slots, leeway) };
    let mut worker = Worker::new(settings, Arc::new(queue.clone()));
    worker.profile.model = config.models.default.clone().unwrap_or_default();
    worker.profile.tiers = config.models.tiers.clone();
    worker.profile.priced_models = priced_models;
    Ok((worker, queue))
}
