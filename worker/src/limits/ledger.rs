//! The rules of a provider's limits, over the one value that every process shares. No IO.

use std::{collections::BTreeMap, time::Duration};

use convoke_proto::ProviderStatus;
use serde::{Deserialize, Serialize};

use crate::providers::Limits;

/// Microseconds since the Unix epoch.
pub(super) type Micros = u64;

const SECOND: Micros = 1_000_000;
const MINUTE: Micros = 60 * SECOND;
/// How long a process that has died keeps its permits and its place in line.
const EXPIRY: Micros = 4 * SECOND;
pub(super) const RENEWAL: Micros = SECOND;
/// A lowered ceiling lapses when the provider has not pushed back for this long.
const CALM: Micros = 2 * MINUTE;
/// A turn that is taken this late still counts as on time, so that timers do not slow a fast rate.
const TIMER_SLACK: Micros = 50_000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(super) struct Ledger {
    processes: BTreeMap<u64, Process>,
    /// The processes that wait. Each goes to the back when it has been served.
    line: Vec<u64>,
    cool_until: Micros,
    /// Counts the halvings. A refusal of a request sent before the last one is old news.
    cuts: u64,
    throttle: Option<Throttle>,
    next_request: Micros,
    next_token: Micros,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
struct Process {
    in_flight: u32,
    expires: Micros,
}

/// A ceiling on requests in flight that the provider's refusals have set.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Throttle {
    ceiling: u32,
    /// The most that were in flight at a refusal. The ceiling is lifted once it has grown past this.
    before: u32,
    successes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Answered,
    RateLimited(Duration),
    /// The request failed in some other way, or was never made.
    Unknown,
}

/// A request that is no longer in flight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Returned {
    pub cuts: u64,
    pub estimated_tokens: u64,
    pub tokens: u64,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    CoolDown { until: Micros },
    Concurrency,
    RequestRate { until: Micros },
    TokenRate { until: Micros },
    OthersFirst,
}

/// One process's side of a step.
pub(super) struct Visit<'a, W> {
    pub process: u64,
    pub limits: Limits,
    pub now: Micros,
    /// Its requests in flight, counting those in `returned`.
    pub in_flight: u32,
    pub returned: &'a [Returned],
    /// The size in tokens of each request that waits, in order.
    pub waiting: W,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Plan {
    /// How many of the waiting requests may go.
    pub granted: usize,
    pub cuts: u64,
    /// What holds the next one back.
    pub obstacle: Option<Obstacle>,
    /// Whether the ledger lists this process, which must then renew its entry.
    pub listed: bool,
    pub alone: bool,
}

impl Ledger {
    /// Nobody can renew while the store is away, and their requests are in flight all the same.
    pub(super) fn after_outage(&mut self, now: Micros) {
        self.processes.values_mut().for_each(|process| process.expires = now + EXPIRY);
    }

    pub(super) fn step(&mut self, visit: Visit<impl Iterator<Item = u64>>) -> Plan {
        let Visit { process, limits, now, mut in_flight, returned, waiting } = visit;
        let own = self.processes.remove(&process);
        self.processes.retain(|_, other| other.expires > now);
        self.line.retain(|id| *id == process || self.processes.contains_key(id));
        self.throttle.take_if(|_| now > self.cool_until + CALM);
        let elsewhere: u32 = self.processes.values().map(|other| other.in_flight).sum();

        for request in returned {
            self.settle(request, limits, now, elsewhere + in_flight);
        }
        in_flight -= returned.len() as u32;

        let (mut granted, mut obstacle) = (0, None);
        for tokens in waiting {
            obstacle = self.obstacle(process, limits, now, elsewhere + in_flight);
            if obstacle.is_some() {
                break;
            }
            charge(&mut self.next_request, 1, limits.requests_per_minute, now);
            charge(&mut self.next_token, tokens, limits.tokens_per_minute, now);
            self.line.retain(|id| *id != process);
            (granted, in_flight) = (granted + 1, in_flight + 1);
        }
        match obstacle {
            None => self.line.retain(|id| *id != process),
            Some(_) if self.line.contains(&process) => {}
            Some(_) => self.line.push(process),
        }

        // With no limit configured or met, nothing is written.
        let listed = obstacle.is_some() || in_flight > 0 && self.ceiling(limits).is_some();
        if listed {
            let fresh = own.map(|own| own.expires).filter(|expires| *expires > now + EXPIRY - RENEWAL / 2);
            self.processes.insert(process, Process { in_flight, expires: fresh.unwrap_or(now + EXPIRY) });
        }
        Plan { granted, cuts: self.cuts, obstacle, listed, alone: self.processes.len() <= 1 }
    }

    pub(super) fn status(&self, name: &str, now: Micros) -> ProviderStatus {
        let alive = || self.processes.iter().filter(|(_, process)| process.expires > now);
        ProviderStatus {
            name: name.to_owned(),
            cool_until_ms: (self.cool_until > now).then_some(self.cool_until / 1000),
            ceiling: self.throttle.as_ref().filter(|_| now <= self.cool_until + CALM).map(|it| it.ceiling),
            in_flight: alive().map(|(_, process)| process.in_flight).sum(),
            waiting: alive().any(|(id, _)| self.line.contains(id)),
        }
    }

    fn settle(&mut self, request: &Returned, limits: Limits, now: Micros, in_flight: u32) {
        let cost = |tokens| limits.tokens_per_minute.map_or(0, |rate| duration_of(tokens, rate));
        // Capped, so that one absurd count from a provider cannot close it for good.
        self.next_token = (self.next_token.saturating_add(cost(request.tokens).min(10 * MINUTE)))
            .saturating_sub(cost(request.estimated_tokens).min(10 * MINUTE));
        let current = request.cuts == self.cuts;
        match (request.verdict, &mut self.throttle) {
            (Verdict::RateLimited(wait), throttle) => {
                self.cool_until = self.cool_until.max(now + wait.as_micros() as Micros);
                if current {
                    let (ceiling, before) = throttle.as_ref().map_or((u32::MAX, 0), |it| (it.ceiling, it.before));
                    let ceiling = (ceiling.min(in_flight) / 2).max(1);
                    *throttle = Some(Throttle { ceiling, before: before.max(in_flight), successes: 0 });
                    self.cuts += 1;
                }
            }
            (Verdict::Answered, Some(throttle)) if current => {
                throttle.successes += 1;
                if throttle.successes >= throttle.ceiling {
                    throttle.ceiling += throttle.ceiling.div_ceil(8);
                    throttle.successes = 0;
                }
                self.throttle.take_if(|throttle| throttle.ceiling > throttle.before);
            }
            _ => {}
        }
    }

    fn ceiling(&self, limits: Limits) -> Option<u32> {
        self.throttle.iter().map(|throttle| throttle.ceiling).chain(limits.concurrent).min()
    }

    fn obstacle(&self, process: u64, limits: Limits, now: Micros, in_flight: u32) -> Option<Obstacle> {
        let free = self.ceiling(limits).unwrap_or(u32::MAX).saturating_sub(in_flight) as usize;
        let ahead = self.line.iter().take_while(|id| **id != process).count();
        let paced = limits.requests_per_minute.or(limits.tokens_per_minute).is_some();
        if now < self.cool_until {
            Some(Obstacle::CoolDown { until: self.cool_until })
        } else if free <= ahead {
            Some(Obstacle::Concurrency)
        } else if limits.requests_per_minute.is_some() && now < self.next_request {
            Some(Obstacle::RequestRate { until: self.next_request })
        } else if limits.tokens_per_minute.is_some() && now < self.next_token {
            Some(Obstacle::TokenRate { until: self.next_token })
        } else {
            (paced && ahead > 0).then_some(Obstacle::OthersFirst)
        }
    }
}

/// Rates are kept by even spacing, since providers also enforce them over spans far shorter than a minute.
fn charge(next: &mut Micros, amount: u64, per_minute: Option<u64>, now: Micros) {
    if let Some(rate) = per_minute {
        let from = if now - *next < TIMER_SLACK { *next } else { now };
        *next = from + duration_of(amount, rate).min(10 * MINUTE);
    }
}

fn duration_of(amount: u64, per_minute: u64) -> Micros {
    amount.saturating_mul(MINUTE).div_ceil(per_minute)
}
