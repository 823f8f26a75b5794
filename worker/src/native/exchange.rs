//! Getting one reply: waiting for the provider's limits, and trying again after the faults that pass.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use convoke_proto::{Effort, ErrorCode, Failure, ImagesRefused, QuotaExhausted, Reply, Usage, transcript_entry::Kind};

use super::{history::BYTES_PER_TOKEN, prompt, session::Session};
use crate::{
    control::{Doing, Halt},
    limits::{Permit, Turn, Verdict},
    model::{Fault, FaultKind, Message, Request, Spent},
    providers::Api,
};

pub(crate) const DEFAULT_STALL: Duration = Duration::from_secs(600);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new().with_min_delay(Duration::from_millis(400)).with_jitter();
const AFTER_FAULT: ExponentialBuilder = BACKOFF.with_max_times(5);
/// Long enough in all to outlast a limit that is counted by the minute.
const AFTER_RATE_LIMIT: ExponentialBuilder = BACKOFF.with_max_times(12).with_max_delay(Duration::from_secs(15));

#[derive(Clone, Copy)]
pub(super) enum Ask<'a> {
    NextTurn,
    /// Notes on this account of the session so far.
    Summary(&'a str),
}

pub(super) enum Answer {
    /// Not yet saved.
    Reply(Reply, Usage),
    /// The request is too large for the model, in the provider's words.
    Overflow(String),
}

impl Session<'_> {
    pub(super) async fn exchange(&mut self, ask: Ask<'_>) -> Result<Answer, Halt> {
        let (mut after_fault, mut after_rate_limit) = (AFTER_FAULT.build(), AFTER_RATE_LIMIT.build());
        let mut tries = 0;
        loop {
            let permit = self.permit(self.size_of(ask)).await?;
            self.read_messages().await?;
            let request = self.request(ask);
            let observed = self.record.observer.request(self.provider, &request);
            let (reading, sending) = self.gateway.client.send(&request);
            let reply = self.control.during(Doing::Work, sending).await;
            self.record.progress.worked_ms = self.control.worked_ms();
            let usage = reading.spent().map(|spent| self.priced(spent));
            let counted = usage.map(|usage| self.counted_tokens(&usage));
            observed.end(&reply, &reading, usage);
            tries += 1;

            let fault = match reply {
                Ok(Ok(reply)) => {
                    permit.settle(Verdict::Answered, counted);
                    return Ok(Answer::Reply(reply, usage.unwrap_or(Usage { unreported: true, ..Usage::default() })));
                }
                Ok(Err(fault)) => fault,
                // A request that is cancelled or times out is billed all the same.
                Err(halt) => {
                    drop(permit);
                    if let Some(usage) = usage {
                        self.record.save_request(None, usage).await?;
                    }
                    return Err(halt);
                }
            };
            let backoff = match fault.kind {
                FaultKind::RateLimited => after_rate_limit.next(),
                FaultKind::Transient => after_fault.next(),
                _ => None,
            };
            let wait = fault.retry_after.or(backoff).unwrap_or_default();
            let halt = self.halt_for(&fault, tries);
            let drop_images = matches!(ask, Ask::NextTurn)
                && self.record.history.images().next().is_some()
                && fault.may_be_due_to_images(backoff.is_none());
            // Blown before the permit goes back, or the next in line would send its request.
            if !drop_images && matches!(fault.kind, FaultKind::BadKey | FaultKind::Quota { .. }) {
                self.fuse.get_or_init(|| halt.clone());
            }
            let limited = fault.kind == FaultKind::RateLimited;
            permit.settle(if limited { Verdict::RateLimited(wait) } else { Verdict::Unknown }, counted.or(Some(0)));
            if let Some(usage) = usage {
                self.record.save_request(None, usage).await?;
            }
            match (fault.kind, backoff) {
                _ if fault.is_due_to_reasoning() && self.record.history.forget_signed_reasoning() => {}
                _ if drop_images => {
                    self.record.save([Kind::ImagesRefused(ImagesRefused { reason: fault.detail() })]).await?
                }
                (FaultKind::Overflow, _) => return Ok(Answer::Overflow(fault.detail())),
                (_, None) => return Err(halt),
                // The cool-down holds this request back along with everyone's.
                (FaultKind::RateLimited, _) => {}
                _ => {
                    self.record.wait_for(format!("a retry, after {}: {}", self.provider.name, fault.detail())).await?;
                    self.control.during(Doing::Delay, tokio::time::sleep(wait)).await?;
                }
            }
        }
    }

    async fn permit(&mut self, tokens: u64) -> Result<Permit, Halt> {
        self.may_send()?;
        let mut ticket = self.gateway.limiter.queue(tokens);
        loop {
            match self.control.during(Doing::Queueing, ticket.next()).await? {
                Turn::Waiting(reason) => self.record.wait_for(reason).await?,
                Turn::StoreFailed(cause) => return Err(Halt::Storage(cause)),
                Turn::Go(permit) => {
                    self.may_send()?;
                    self.record.wait_for(String::new()).await?;
                    return Ok(permit);
                }
            }
        }
    }

    fn may_send(&mut self) -> Result<(), Halt> {
        self.control.proceed()?;
        self.fuse.get().map_or(Ok(()), |halt| Err(halt.clone()))
    }

    pub(super) fn size_of(&self, ask: Ask) -> u64 {
        match ask {
            Ask::NextTurn => self.record.history.tokens(self.fixed_bytes),
            Ask::Summary(account) => (prompt::SUMMARY_SYSTEM.len() + account.len()) as u64 / BYTES_PER_TOKEN,
        }
    }

    fn request<'a>(&'a self, ask: Ask<'a>) -> Request<'a> {
        let (system, tools, messages, effort) = match ask {
            Ask::NextTurn => (prompt::SYSTEM, self.tools, self.record.history.messages().collect(), self.spec.effort()),
            Ask::Summary(account) => {
                (prompt::SUMMARY_SYSTEM, &[][..], vec![Message::User(account)], Effort::Unspecified)
            }
        };
        Request {
            model_id: &self.model.id,
            facts: &self.facts,
            effort,
            system,
            tools,
            shared_opening: matches!(messages[..], [Message::User(text), ..] if prompt::is_guidance(text)),
            messages,
            tokens: self.size_of(ask),
            stall: self.spec.stall_ms.map_or(DEFAULT_STALL, Duration::from_millis),
        }
    }

    fn priced(&self, Spent { usage, billed }: Spent) -> Usage {
        // Other servers that report a cost do not say in what currency.
        let cost = self.facts.cost(&usage).or(billed.filter(|_| self.provider.reports_cost()));
        Usage { cost: cost.unwrap_or(0.0), unpriced: cost.is_none(), ..usage }
    }

    /// Anthropic leaves cache reads out of its limit on tokens per minute.
    fn counted_tokens(&self, usage: &Usage) -> u64 {
        usage.total().saturating_sub(if self.provider.api == Api::Anthropic { usage.cache_read } else { 0 })
    }

    /// How the job ends if `fault` is not tried again.
    fn halt_for(&self, fault: &Fault, tries: u32) -> Halt {
        let (model, name, detail) = (self.model, &self.provider.name, fault.detail());
        let intact = |code, message| Halt::Failed(Failure { session_intact: true, ..Failure::new(code, message) });
        match fault.kind {
            FaultKind::Quota { resets_at_ms } => {
                Halt::Quota(QuotaExhausted { detail: format!("{name} has no quota left: {detail}"), resets_at_ms })
            }
            FaultKind::BadKey => intact(
                ErrorCode::ProviderAuthFailed,
                match &self.provider.key_variable {
                    Some(variable) => format!("{name} rejected the key in {variable}: {detail}"),
                    None if self.provider.key.is_some() => format!("{name} rejected your agent host's key: {detail}"),
                    None => {
                        format!("{name} wants a key. Name its variable as api_key_env in [providers.{name}]: {detail}")
                    }
                },
            ),
            FaultKind::NoSuchModel => {
                Halt::failed(ErrorCode::ModelNotFound, format!("{name} has no model {:?}: {detail}", model.id))
            }
            FaultKind::RateLimited | FaultKind::Transient => {
                intact(ErrorCode::AgentExecutionError, format!("{model} failed {tries} times in a row: {detail}"))
            }
            FaultKind::Overflow | FaultKind::Rejected => {
                Halt::failed(ErrorCode::AgentExecutionError, format!("the request to {model} failed: {detail}"))
            }
        }
    }
}
