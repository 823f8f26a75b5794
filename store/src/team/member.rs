//! A process's presence in Redis, and the runs and jobs that it holds there.
//!
//! Redis knows that a process lives from its subscription to a channel of its own, and from its renewals. Each renewal
//! also compares what Redis says it holds with what it knows of, which mends whatever a lost reply left behind.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use convoke_proto::{JobSignal, WorkerProfile};
use futures::{FutureExt, StreamExt};
use prost::Message;
use tokio::{
    runtime::Handle,
    sync::{Notify, mpsc, watch},
};
use tokio_util::sync::CancellationToken;

use super::link::{CONNECT_PATIENCE, Link, delays, function, key, within};
use crate::{Result, locked, rows};

const TOKEN_BYTES: usize = 16;
const RENEWAL: Duration = Duration::from_secs(1);

pub(super) struct Member {
    pub(super) id: String,
    pub(super) link: Arc<Link>,
    pub(super) lease: Duration,
    holdings: Mutex<Holdings>,
    renew_now: Notify,
    /// How many renewals Redis has accepted.
    renewals: watch::Sender<u64>,
    runtime: Handle,
}

#[derive(Default)]
struct Holdings {
    /// By name and token. A name is a run's id, followed for a job by a space and its call.
    held: HashMap<(String, Token), Holding>,
    /// Tokens that have been sent with a request whose reply has not been taken in.
    requested: HashSet<Token>,
    renewals_sent: u64,
}

struct Holding {
    /// Only a renewal sent after this one can show that it is lost.
    since: u64,
    signals: mpsc::UnboundedSender<JobSignal>,
    signal_bytes_seen: usize,
}

/// Fences every write for a run or job. It is random, so nothing that Redis forgets can bring an old one back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Token(pub(super) [u8; TOKEN_BYTES]);

/// A worker's part in a membership.
pub(super) struct Working {
    pub(super) profile: WorkerProfile,
    pub(super) draining: CancellationToken,
}

impl Member {
    pub(super) fn new(link: Arc<Link>, lease: Duration) -> Arc<Self> {
        let id = std::iter::repeat_with(|| fastrand::digit(36)).take(12).collect();
        let (holdings, renew_now, renewals) = Default::default();
        Arc::new(Self { id, link, lease, holdings, renew_now, renewals, runtime: Handle::current() })
    }

    /// Stays a member, through any outage, until the token that this gives is cancelled.
    pub(super) fn join(self: &Arc<Self>, working: Option<Working>) -> CancellationToken {
        let (member, stay) = (self.clone(), CancellationToken::new());
        tokio::spawn(stay.clone().run_until_cancelled_owned(async move {
            let mut delay = delays();
            loop {
                let before = *member.renewals.borrow();
                member.attend(working.as_ref()).await.ok();
                if *member.renewals.borrow() > before {
                    delay = delays();
                }
                delay.wait().await;
            }
        }));
        stay
    }

    /// Waits for the next renewal that Redis accepts.
    pub(super) async fn joined(&self) {
        let mut renewals = self.renewals.subscribe();
        self.renew_now.notify_one();
        renewals.changed().await.ok();
    }

    /// Subscribes, and renews until the subscription is gone.
    async fn attend(self: &Arc<Self>, working: Option<&Working>) -> Result<()> {
        let subscribe = async {
            let mut channel = self.link.client.get_async_pubsub().await?;
            channel.subscribe(key("presence", &self.id)).await.map(|()| channel.into_on_message())
        };
        let mut news = within(CONNECT_PATIENCE, subscribe).await.map_err(|error| self.link.unreachable(&error))?;
        let never = CancellationToken::new();
        let draining = working.map_or(&never, |working| &working.draining);
        loop {
            let was_draining = draining.is_cancelled();
            // The subscription stays through a failed renewal, since closing it would give up every job.
            let patience = match self.renew(working).await {
                Ok(true) => RENEWAL.min(self.lease / 3),
                Ok(false) => return Ok(()),
                Err(_) => RENEWAL / 10,
            };
            tokio::select! {
                rung = news.next() => {
                    if rung.is_none() {
                        return Ok(());
                    }
                    while let Some(Some(_)) = news.next().now_or_never() {}
                }
                () = self.renew_now.notified() => {}
                () = draining.cancelled(), if !was_draining => {}
                () = tokio::time::sleep(patience) => {}
            }
        }
    }

    /// False if Redis sees no subscription.
    async fn renew(self: &Arc<Self>, working: Option<&Working>) -> Result<bool> {
        let mut attend = function("attend");
        attend.arg(&self.id).arg(self.lease.as_millis() as u64);
        match working {
            Some(Working { profile, draining }) => {
                attend.arg(draining.is_cancelled()).arg(profile.encode_to_vec()).arg(profile.needs_met().join(" "))
            }
            None => attend.arg(false).arg("").arg(""),
        };
        let renewal = {
            let mut holdings = locked(&self.holdings);
            holdings.renewals_sent += 1;
            holdings.renewals_sent
        };
        let Some((drain, held)) = self.link.call::<Option<(bool, HashMap<String, Vec<u8>>)>>(&attend).await? else {
            return Ok(false);
        };
        working.filter(|_| drain).inspect(|working| working.draining.cancel());
        for (name, token) in self.reconcile(renewal, held) {
            self.release(&name, token);
        }
        self.renewals.send_modify(|count| *count += 1);
        Ok(true)
    }

    /// Drops what has been lost, passes on new signals, and gives what Redis thinks is held and is not.
    fn reconcile(&self, renewal: u64, in_redis: HashMap<String, Vec<u8>>) -> Vec<(String, Token)> {
        let mut holdings = locked(&self.holdings);
        holdings.held.retain(|(name, token), holding| {
            holding.since >= renewal || in_redis.get(name).is_some_and(|value| value.starts_with(&token.0))
        });
        let mut strays = Vec::new();
        for (name, value) in in_redis {
            let Some((&token, signals)) = value.split_first_chunk() else { continue };
            let held = (name, Token(token));
            if let Some(holding) = holdings.held.get_mut(&held) {
                let unseen = signals.get(holding.signal_bytes_seen..).unwrap_or_default();
                rows::pushed(unseen).into_iter().flatten().for_each(|signal| drop(holding.signals.send(signal)));
                holding.signal_bytes_seen = signals.len();
            } else if !holdings.requested.contains(&held.1) {
                strays.push(held);
            } else if !signals.is_empty() {
                self.renew_now.notify_one();
            }
        }
        strays
    }

    /// A token for one request to take a run or some jobs.
    pub(super) fn request(self: &Arc<Self>) -> Request {
        let token = Token(fastrand::u128(..).to_le_bytes());
        locked(&self.holdings).requested.insert(token);
        Request { member: self.clone(), token }
    }

    /// If this fails, the next renewal finds a stray.
    fn release(&self, name: &str, token: Token) {
        let (link, mut release) = (self.link.clone(), function("release"));
        release.arg(&self.id).arg(name).arg(&token.0);
        let _context = self.runtime.enter();
        let mut sending = Box::pin(async move { link.call::<()>(&release).await.ok() });
        // Begun here, so that it is ahead of whatever this process asks of Redis next.
        if tokio::task::unconstrained(&mut sending).now_or_never().is_none() {
            tokio::spawn(sending);
        }
    }
}

pub(super) struct Request {
    member: Arc<Member>,
    pub(super) token: Token,
}

impl Request {
    /// Takes in something that the request won. Its signals close if it is lost.
    pub(super) fn hold(&self, name: String) -> (Hold, mpsc::UnboundedReceiver<JobSignal>) {
        let (sender, signals) = mpsc::unbounded_channel();
        let (key, is_held) = ((name, self.token), sender.downgrade());
        let mut holdings = locked(&self.member.holdings);
        let holding = Holding { since: holdings.renewals_sent, signals: sender, signal_bytes_seen: 0 };
        holdings.held.insert(key.clone(), holding);
        (Hold { member: self.member.clone(), key, is_held }, signals)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        locked(&self.member.holdings).requested.remove(&self.token);
    }
}

/// A run or a job, which is given back when this is dropped.
pub(super) struct Hold {
    member: Arc<Member>,
    key: (String, Token),
    is_held: mpsc::WeakUnboundedSender<JobSignal>,
}

impl Hold {
    pub(super) fn name(&self) -> &str {
        &self.key.0
    }

    pub(super) fn token(&self) -> Token {
        self.key.1
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_held.strong_count() == 0
    }

    /// For what Redis has already taken back. Says whether it was still thought to be held.
    pub(super) fn forget(&self) -> bool {
        locked(&self.member.holdings).held.remove(&self.key).is_some()
    }

    pub(super) fn release(&self) {
        if self.forget() {
            self.member.release(&self.key.0, self.key.1);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.release();
    }
}
