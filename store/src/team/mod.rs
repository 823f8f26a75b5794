//! The store of team mode: Redis for what is in motion, and the coordinators' blob folder for what is large or over.
//!
//! Coordinators open a [`RedisStore`] and workers a [`RedisQueue`]. Every change is one of the Lua functions in `lua/`,
//! where `keys.lua` gives the layout.

mod archive;
mod blobs;
mod fleet;
mod lease;
mod link;
mod member;
mod owned_run;
mod parcel;
mod queue;
mod reading;
mod runs;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::Notify;
use tokio_util::sync::DropGuard;

pub use self::{
    blobs::{BlobFolder, Blobs},
    queue::RedisQueue,
};
use self::{link::Link, member::Member};
use crate::{Result, pulse::Listener};

/// How long a silent process keeps its runs and jobs.
const LEASE: Duration = Duration::from_secs(15);

/// A coordinator's handle. While one is open, it also notices dead processes and archives finished runs.
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    link: Arc<Link>,
    member: Arc<Member>,
    folder: BlobFolder,
    /// The runs that this process owns.
    owned: Mutex<HashMap<String, Listener>>,
    untidy: Arc<Notify>,
    _upkeep: DropGuard,
}

impl RedisStore {
    /// Fails at once if Redis cannot be reached, could lose data, or belongs with another blob folder.
    pub async fn open(url: &str, folder: BlobFolder) -> Result<Self> {
        Self::with_lease(url, folder, LEASE).await
    }

    async fn with_lease(url: &str, folder: BlobFolder, lease: Duration) -> Result<Self> {
        let link = Arc::new(Link::open(url).await?);
        upkeep::check_durability(&link).await?;
        upkeep::check_folder(&link, &folder).await?;
        let member = Member::new(link.clone(), lease);
        let open = member.join(None);
        member.joined().await;
        let untidy = Arc::new(Notify::new());
        tokio::spawn(open.clone().run_until_cancelled_owned(upkeep::sweep(link.another(), lease)));
        tokio::spawn(open.clone().run_until_cancelled_owned(upkeep::tidy(
            link.clone(),
            folder.clone(),
            untidy.clone(),
        )));
        Ok(Self(Arc::new(Shared { link, member, folder, owned: Mutex::default(), untidy, _upkeep: open.drop_guard() })))
    }

    pub fn folder(&self) -> &BlobFolder {
        &self.0.folder
    }
}
