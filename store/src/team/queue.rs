//! A worker's handle: it claims as many jobs as it has free slots, and sleeps in Redis until there are some.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use convoke_proto::WorkerProfile;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Blobs, LEASE,
    lease::RedisLease,
    link::{Link, delays, function, key},
    member::{Member, Working},
    writer::Writer,
};
use crate::{JobBackend, Jobs, Lease, Result, locked};

const JOBS_PER_CLAIM: usize = 256;
/// A worker that dies between its bell and its claim wakes nobody else, so each also looks this often.
const LONGEST_SLEEP_SECONDS: u64 = 1;

#[derive(Clone)]
pub struct RedisQueue(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) member: Arc<Member>,
    pub(super) blobs: Box<dyn Blobs>,
    pub(super) writer: Writer,
    membership: Mutex<Option<DropGuard>>,
}

impl RedisQueue {
    /// Fails at once if Redis cannot be reached. From then on it waits out every outage.
    pub async fn open(url: &str, blobs: impl Blobs) -> Result<Self> {
        Self::with_lease(url, blobs, LEASE).await
    }

    pub(super) async fn with_lease(url: &str, blobs: impl Blobs, lease: Duration) -> Result<Self> {
        let member = Member::new(Arc::new(Link::open(url).await?), lease);
        let writer = Writer::start(member.clone());
        Ok(Self(Arc::new(Shared { member, blobs: Box::new(blobs), writer, membership: Mutex::default() })))
    }

    /// The id that coordinators list this worker under.
    pub fn id(&self) -> &str {
        &self.0.member.id
    }

    /// Gives back any job that is left without counting it as lost, and leaves the fleet.
    pub async fn leave(&self) -> Result<()> {
        locked(&self.0.membership).take();
        self.0.member.link.call(function("leave").arg(self.id())).await
    }

    async fn claim(self, profile: WorkerProfile, draining: CancellationToken, leases: mpsc::UnboundedSender<Lease>) {
        let (member, needs) = (&self.0.member, profile.needs_met());
        let bells: Vec<_> = needs.iter().map(|need| key("bell", need)).collect();
        let (link, slots) = (member.link.another(), Arc::new(Semaphore::new(profile.slots as usize)));
        let mut delay = delays();
        member.joined().await;
        while !leases.is_closed()
            && let Some(Ok(mut free)) = draining.run_until_cancelled(slots.clone().acquire_owned()).await
        {
            let more = slots.available_permits().min(JOBS_PER_CLAIM - 1);
            slots.clone().try_acquire_many_owned(more as u32).into_iter().for_each(|more| free.merge(more));
            // Sent together, so that the claim follows the bell inside Redis, with no round trip between them.
            let (request, mut sleep_then_claim) = (member.request(), redis::pipe());
            sleep_then_claim.cmd("BZPOPMIN").arg(&bells).arg(LONGEST_SLEEP_SECONDS).ignore();
            let claim =
                function("claim").arg(&member.id).arg(&request.token.0).arg(free.num_permits()).arg(&needs).take();
            let claimed = match link
                .pipeline::<(Option<Vec<(String, Vec<Vec<u8>>)>>,)>(sleep_then_claim.add_command(claim))
                .await
            {
                Ok((Some(claimed),)) => claimed,
                Ok((None,)) => {
                    member.joined().await;
                    continue;
                }
                Err(_) => {
                    delay.wait().await;
                    continue;
                }
            };
            delay = delays();
            for (run_id, jobs) in claimed {
                for (job, slot) in jobs.into_iter().zip(std::iter::from_fn(|| free.split(1))) {
                    let arriving = RedisLease::open(self.clone(), &request, run_id.clone(), job, slot);
                    // A job that is dropped goes straight back to its owner.
                    let (leases, draining) = (leases.clone(), draining.clone());
                    let mut handing_on = Box::pin(async move {
                        arriving.await.filter(|_| !draining.is_cancelled()).and_then(|lease| leases.send(lease).ok())
                    });
                    // Only a job that is large enough to be a blob has anything to wait for.
                    if (&mut handing_on).now_or_never().is_none() {
                        tokio::spawn(handing_on);
                    }
                }
            }
        }
    }
}

impl Jobs for RedisQueue {
    fn backend(&self, profile: WorkerProfile, draining: CancellationToken) -> JobBackend {
        let working = Working { profile: profile.clone(), draining: draining.clone() };
        *locked(&self.0.membership) = Some(self.0.member.join(Some(working)).drop_guard());
        let (sender, mut leases) = mpsc::unbounded_channel();
        tokio::spawn(self.clone().claim(profile, draining, sender));
        JobBackend::new(stream::poll_fn(move |context| leases.poll_recv(context)).chain(stream::pending()).boxed())
    }
}
