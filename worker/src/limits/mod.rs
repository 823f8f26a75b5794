//! A provider's limits, shared by every process on one store.
//!
//! Each process has one clerk for a provider. It queues that process's requests and visits the store for all of them
//! at once, so the traffic does not grow with the number that wait.

mod ledger;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use convoke_proto::ProviderStatus;
use convoke_store::{SharedState, StoreError};
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::ledger::Verdict;
use self::ledger::{Ledger, Micros, Obstacle, Plan, RENEWAL, Returned, Visit};
use crate::providers::Limits;

/// How often a clerk that waits on another process looks again, since the store cannot wake it.
const POLL: Micros = 15_000;
const OUTAGE_POLL: Micros = 100_000;

pub(crate) struct Limiter(mpsc::UnboundedSender<Errand>);

enum Errand {
    Queue(Waiter),
    Return(Returned),
    Flush(oneshot::Sender<()>),
}

struct Waiter {
    tokens: u64,
    news: mpsc::UnboundedSender<Turn>,
    clerk: mpsc::UnboundedSender<Errand>,
    told: Option<String>,
}

pub(crate) enum Turn {
    /// What the request waits for.
    Waiting(String),
    Go(Permit),
    StoreFailed(String),
}

/// A place in the queue, which is given up when this is dropped.
pub(crate) struct Ticket(mpsc::UnboundedReceiver<Turn>);

/// The right to make one request. Dropping it hands it back.
pub(crate) struct Permit {
    clerk: mpsc::UnboundedSender<Errand>,
    returned: Returned,
}

impl Limiter {
    pub(crate) fn new(provider: &str, limits: Limits, state: Arc<dyn SharedState>) -> Self {
        let (sender, errands) = mpsc::unbounded_channel();
        let clerk = Clerk {
            provider: provider.to_owned(),
            process: fastrand::u64(..),
            limits,
            state,
            queue: VecDeque::new(),
            in_flight: 0,
            returned: Vec::new(),
            listed: false,
            store_was_away: false,
        };
        tokio::spawn(clerk.serve(errands));
        Self(sender)
    }

    /// Queues a request of about this many tokens.
    pub(crate) fn queue(&self, tokens: u64) -> Ticket {
        let (news, turns) = mpsc::unbounded_channel();
        self.0.send(Errand::Queue(Waiter { tokens, news, clerk: self.0.clone(), told: None })).ok();
        Ticket(turns)
    }

    /// Waits until the store knows of every permit and ticket dropped so far, so that an exit leaves none to expire.
    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        self.0.send(Errand::Flush(done)).ok();
        flushed.await.ok();
    }
}

impl Ticket {
    pub(crate) async fn next(&mut self) -> Turn {
        self.0.recv().await.expect("a clerk answers every ticket before it lets go of it")
    }
}

impl Permit {
    /// Hands the permit back, with the tokens that the request really used if that is known.
    pub(crate) fn settle(mut self, verdict: Verdict, tokens: Option<u64>) {
        self.returned.verdict = verdict;
        self.returned.tokens = tokens.unwrap_or(self.returned.estimated_tokens);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.clerk.send(Errand::Return(self.returned)).ok();
    }
}

struct Clerk {
    provider: String,
    process: u64,
    limits: Limits,
    state: Arc<dyn SharedState>,
    queue: VecDeque<Waiter>,
    in_flight: u32,
    returned: Vec<Returned>,
    listed: bool,
    store_was_away: bool,
}

impl Clerk {
    async fn serve(mut self, mut errands: mpsc::UnboundedReceiver<Errand>) {
        let mut patience = None;
        loop {
            let first = tokio::select! {
                errand = errands.recv() => match errand {
                    None => return,
                    errand => errand,
                },
                () = tokio::time::sleep(Duration::from_micros(patience.unwrap_or(0))), if patience.is_some() => None,
            };
            let mut flushes = Vec::new();
            for errand in first.into_iter().chain(std::iter::from_fn(|| errands.try_recv().ok())) {
                match errand {
                    Errand::Queue(waiter) => self.queue.push_back(waiter),
                    Errand::Return(returned) => self.returned.push(returned),
                    Errand::Flush(done) => flushes.push(done),
                }
            }
            patience = self.attend().await;
            for done in flushes {
                done.send(()).ok();
            }
        }
    }

    /// Settles what has come back and grants what can go. Says how soon to do so again.
    async fn attend(&mut self) -> Option<Micros> {
        while self.queue.front().is_some_and(|waiter| waiter.news.is_closed()) {
            self.queue.pop_front();
        }
        let newsworthy = |it: &Returned| matches!(it.verdict, Verdict::RateLimited(_));
        let needs_store = self.listed
            || !self.queue.is_empty()
            || self.returned.iter().any(|it| self.limits.tokens_per_minute.is_some() || newsworthy(it));
        let plan = if needs_store { Some(self.visit().await) } else { None };
        self.store_was_away = matches!(plan, Some(Err(StoreError::Unreachable { .. })));
        if self.store_was_away {
            return Some(OUTAGE_POLL);
        }
        self.in_flight -= self.returned.drain(..).len() as u32;
        let plan = match plan? {
            Ok(plan) => plan,
            Err(error) => {
                for waiter in self.queue.drain(..) {
                    waiter.news.send(Turn::StoreFailed(error.to_string())).ok();
                }
                return self.listed.then_some(RENEWAL);
            }
        };

        self.listed = plan.listed;
        for Waiter { tokens, news, clerk, .. } in self.queue.drain(..plan.granted) {
            self.in_flight += 1;
            let returned = Returned { cuts: plan.cuts, estimated_tokens: tokens, tokens: 0, verdict: Verdict::Unknown };
            news.send(Turn::Go(Permit { clerk, returned })).ok();
        }
        let Some(obstacle) = plan.obstacle else { return plan.listed.then_some(RENEWAL) };
        self.explain(obstacle);
        Some(match obstacle {
            Obstacle::CoolDown { until } | Obstacle::RequestRate { until } | Obstacle::TokenRate { until } => {
                until.saturating_sub(now()).min(RENEWAL)
            }
            Obstacle::Concurrency if plan.alone => RENEWAL,
            Obstacle::Concurrency | Obstacle::OthersFirst => POLL,
        })
    }

    async fn visit(&self) -> Result<Plan, StoreError> {
        let name = ledger_name(&self.provider);
        let began = now();
        loop {
            let stored = self.state.load(&name).await?;
            // Limits are about the last few minutes, so a value that cannot be read is simply begun again.
            let before: Ledger = serde_json::from_slice(&stored.bytes).unwrap_or_default();
            let mut ledger = before.clone();
            if self.store_was_away || now() > began + RENEWAL {
                ledger.after_outage(now());
            }
            let plan = ledger.step(Visit {
                process: self.process,
                limits: self.limits,
                now: now(),
                in_flight: self.in_flight,
                returned: &self.returned,
                waiting: self.queue.iter().map(|waiter| waiter.tokens),
            });
            let bytes = || serde_json::to_vec(&ledger).expect("a ledger is plain data");
            if ledger == before || self.state.swap(&name, stored.version, bytes()).await? {
                return Ok(plan);
            }
        }
    }

    /// Only newcomers and the first in line are told, since each telling is a record in a run's journal.
    fn explain(&mut self, obstacle: Obstacle) {
        let provider = &self.provider;
        let reason = match obstacle {
            Obstacle::CoolDown { .. } => format!("{provider}'s rate limit to cool down"),
            Obstacle::Concurrency => format!("a permit from {provider}, which has all the requests it may in flight"),
            Obstacle::TokenRate { .. } => format!("{provider}'s rate limit on tokens per minute"),
            Obstacle::OthersFirst if self.limits.requests_per_minute.is_none() => {
                format!("{provider}'s rate limit on tokens per minute")
            }
            Obstacle::RequestRate { .. } | Obstacle::OthersFirst => {
                format!("{provider}'s rate limit on requests per minute")
            }
        };
        let mut waiters = self.queue.iter_mut();
        let first = waiters.next().filter(|first| first.told.as_ref() != Some(&reason));
        for waiter in waiters.rev().take_while(|waiter| waiter.told.is_none()).chain(first) {
            waiter.news.send(Turn::Waiting(reason.clone())).ok();
            waiter.told = Some(reason.clone());
        }
    }
}

/// How a provider's limits stand, over all processes.
pub fn provider_status<'a>(
    state: &'a dyn SharedState,
    provider: &'a str,
) -> BoxFuture<'a, Result<ProviderStatus, StoreError>> {
    Box::pin(async move {
        let stored = state.load(&ledger_name(provider)).await?;
        Ok(serde_json::from_slice::<Ledger>(&stored.bytes).unwrap_or_default().status(provider, now()))
    })
}

fn ledger_name(provider: &str) -> String {
    format!("limits/{provider}")
}

fn now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros)
}
