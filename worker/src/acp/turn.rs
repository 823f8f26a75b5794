//! One prompt, from sending it until the agent's turn is over and paid for.

use std::{pin::pin, time::Duration};

use agent_client_protocol::v1::schema::{PromptResponse, StopReason};
use convoke_proto::{ErrorCode, Reply, Usage, transcript_entry::Kind};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    agent::{AgentError, Event},
    bridge::BridgedCall,
    faults, permission,
    presets::Preset,
    session::Session,
    transcript,
};
use crate::{
    control::{Doing, Halt, failure},
    model::FaultKind,
    native::DEFAULT_STALL,
    schema::OUTPUT_TOOL,
    sync::blocking,
    text::{clip, one_line},
    tools::{self, Toolbox},
};

/// A command may be silent for as long as it runs.
const TOOL_SILENCE: Duration = Duration::from_secs(3700);
/// An agent reports its usage when its turn ends, so it is given this long to end one that we have no more use for.
const WIND_DOWN: Duration = Duration::from_secs(30);
pub(super) const CANCEL_WAIT: Duration = Duration::from_secs(5);

type Running<'a> = FuturesUnordered<BoxFuture<'a, Result<(), Halt>>>;

enum Step {
    Event(Event),
    ToolEnded(Result<(), Halt>),
    Answered(Result<Value, AgentError>),
    Silence(Duration),
    LongWait((String, u64)),
}

impl<'a> Session<'a> {
    /// What the agent said last, unless the turn failed.
    pub(super) async fn turn(&mut self, prompt: String) -> Result<Reply, Halt> {
        let (seat, calls_before) = (self.seat, self.transcript.tool_calls);
        let mut asking =
            pin!(seat.request("session/prompt", json!({ "prompt": [{ "type": "text", "text": prompt }] })));
        let (answer, halt) = match self.follow(&mut asking).await {
            Ok(Some(answer)) => (Some(answer), None),
            cut_short => {
                seat.cancel();
                let answer = tokio::select! {
                    answer = timeout(CANCEL_WAIT, asking) => answer.ok(),
                    () = self.refuse_everything() => None,
                };
                if answer.is_none() {
                    seat.agent.retire();
                }
                (answer, cut_short.err())
            }
        };
        let answer = answer.map(|answer| {
            let answer = answer.map_err(|error| error.halt(self.runner))?;
            serde_json::from_value::<PromptResponse>(answer)
                .map_err(|error| failure(format!("{} ended its turn in an unknown way: {error}", self.runner.name)))
        });
        let (is_omp, log) = (seat.agent.preset == Some(Preset::Omp), seat.log().await);

        let ended = answer.as_ref().and_then(|answer| answer.as_ref().ok());
        let mut reply = self.transcript.end_turn();
        reply.truncated = ended.is_some_and(|it| it.stop_reason == StopReason::MaxTokens);
        let has_failed = self.turn_failed || log.as_ref().is_some_and(|log| log.error.is_some());
        let has_worked = self.transcript.tool_calls > calls_before
            || !has_failed && ended.is_some_and(|it| it.stop_reason != StopReason::Cancelled);
        let usage = self.usage_of(ended, log.as_ref().map(|log| log.usage), has_worked);
        self.save_steps().await?;
        self.record.save_request((reply != Reply::default()).then(|| Kind::Reply(reply.clone())), usage).await?;

        let name = &self.runner.name;
        match (halt, answer) {
            (Some(halt @ (Halt::Cancelled | Halt::Storage(_))), _) => Err(halt),
            // What came after a valid answer cannot spoil it.
            _ if self.is_settled() => Ok(reply),
            (Some(halt), _) => Err(halt),
            (None, Some(Err(halt))) => match log.and_then(|log| log.error) {
                Some((status, said)) => Err(faults::of_provider(self.runner, status, &said)),
                None => Err(halt),
            },
            (None, None) => Ok(reply),
            (None, Some(Ok(ended))) => match (ended.stop_reason, log.map(|log| log.error)) {
                (StopReason::Refusal, _) => {
                    Err(failure(format!("{name} declined to answer: {}", one_line(&clip(&reply.text, 500)))))
                }
                (_, Some(Some((status, said)))) => Err(faults::of_provider(self.runner, status, &said)),
                _ if self.turn_failed => Err(faults::of_provider(self.runner, None, &reply.text)),
                (StopReason::EndTurn, None) if is_omp => Err(failure(format!(
                    "{name} kept no record of the session, so its answer cannot be told from an error. It said: {}",
                    one_line(&clip(&reply.text, 500))
                ))),
                (StopReason::EndTurn | StopReason::MaxTokens, _) => Ok(reply),
                (StopReason::MaxTurnRequests, _) => {
                    Err(failure(format!("{name} reached its limit of turns. Give it a smaller task")))
                }
                _ => Err(failure(format!("{name} broke its turn off before it had finished"))),
            },
        }
    }

    /// `None` if the agent works on although the call's answer is settled.
    async fn follow(
        &mut self,
        asking: &mut (impl Future<Output = Result<Value, AgentError>> + Unpin),
    ) -> Result<Option<Result<Value, AgentError>>, Halt> {
        let (mut running, mut calls_when_settled) = (Running::new(), None);
        let mut wind_down = pin!(std::future::pending().left_future());
        let seat = self.seat;
        let mut long_wait = pin!(seat.long_wait());
        loop {
            let stall = self.spec.stall_ms.map_or(DEFAULT_STALL, Duration::from_millis);
            let is_busy = self.transcript.is_running_a_tool() || !running.is_empty();
            let patience = if is_busy { stall.max(TOOL_SILENCE) } else { stall };
            let next = async {
                tokio::select! {
                    // An agent's updates come before its answer, and must be read before it.
                    biased;
                    Some(event) = self.events.recv() => Step::Event(event),
                    Some(ended) = running.next() => Step::ToolEnded(ended),
                    answer = &mut *asking => Step::Answered(answer),
                    wait = &mut long_wait => Step::LongWait(wait),
                    () = &mut wind_down => Step::Silence(WIND_DOWN),
                    () = sleep(patience) => Step::Silence(patience),
                }
            };
            match self.control.during(Doing::Work, next).await? {
                Step::Event(event) => self.take_in(event, &mut running).await?,
                Step::ToolEnded(ended) => ended?,
                Step::Answered(answer) => {
                    // The last of them may have arrived since they were looked for.
                    while let Ok(event) = self.events.try_recv() {
                        self.note(event);
                    }
                    return Ok(Some(answer));
                }
                Step::LongWait((said, until_ms)) => {
                    let kind = FaultKind::Quota { resets_at_ms: Some(until_ms) };
                    return Err(faults::of_kind(self.runner, kind, &said));
                }
                Step::Silence(_) if self.is_settled() => return Ok(None),
                Step::Silence(length) => {
                    let (name, length) = (&self.runner.name, humantime::format_duration(length));
                    return Err(Halt::failed(
                        ErrorCode::AgentTimeout,
                        format!("{name} stalled: it was silent for {length}"),
                    ));
                }
            }
            match calls_when_settled {
                // The report of the call that settled it may arrive after the call itself.
                Some(calls) if self.transcript.tool_calls > calls + 1 => return Ok(None),
                None if self.is_settled() => {
                    calls_when_settled = Some(self.transcript.tool_calls);
                    wind_down.set(sleep(WIND_DOWN).right_future());
                }
                _ => {}
            }
        }
    }

    async fn take_in(&mut self, event: Event, running: &mut Running<'a>) -> Result<(), Halt> {
        match event {
            Event::Permission(request, responder) if !self.is_settled() => {
                let (policy, call) = (self.seat.agent.policy.clone(), self.transcript.describe(request.tool_call));
                let is_allowed = blocking(move || permission::is_within(&policy, &call)).await;
                let _ = responder.respond(permission::answer(&request.options, is_allowed));
            }
            Event::Call(call) if call.name == OUTPUT_TOOL && self.schema.is_some() || self.is_settled() => {
                let _ = call.reply.send(self.judge(call.arguments));
            }
            Event::Call(call) => {
                self.record.wrote_shared |= tools::writes_shared(&call.name);
                running.push(run(self.toolbox, call).boxed());
            }
            event => self.note(event),
        }
        self.save_steps().await?;
        self.record.history.endless_failure().map(failure).map_or(Ok(()), Err)
    }

    /// Takes an event in without letting the agent do anything.
    pub(super) fn note(&mut self, event: Event) {
        match event {
            Event::Update(update) => {
                self.transcript.take_in(*update);
                self.count_unseen_misses();
            }
            Event::Permission(request, responder) => {
                drop(responder.respond(permission::answer(&request.options, false)))
            }
            Event::TurnFailed => self.turn_failed = true,
            Event::ToolsListed => self.has_our_tools = true,
            Event::Call(_) => {}
        }
    }

    async fn refuse_everything(&mut self) {
        while let Some(event) = self.events.recv().await {
            self.note(event);
        }
    }

    async fn save_steps(&mut self) -> Result<(), Halt> {
        self.record.observer.follow(&self.transcript.steps);
        Ok(self.record.save(std::mem::take(&mut self.transcript.steps)).await?)
    }

    /// `logged` is the session's total, from an agent that keeps one.
    fn usage_of(&mut self, ended: Option<&PromptResponse>, logged: Option<Usage>, has_worked: bool) -> Usage {
        let preset = self.runner.preset;
        let reported = ended.and_then(|it| it.usage.as_ref()).map(|it| transcript::tokens(it, preset));
        let unspent = logged.map(|total| total.since(&self.spent));
        let reports_in_part = preset == Some(Preset::OpenCode);
        let tokens = if reports_in_part { unspent.or(reported) } else { reported.or(unspent) }.unwrap_or_default();
        let cost = self.transcript.cost.into_iter().chain(logged.map(|it| it.cost)).fold(self.spent.cost, f64::max);
        let usage = Usage {
            cost: cost - self.spent.cost,
            unpriced: cost == 0.0 && tokens.total() > 0,
            unreported: has_worked && (tokens.total() == 0 || reports_in_part && logged.is_none()),
            ..tokens
        };
        self.spent += usage;
        usage
    }
}

/// The tool is dropped, and so its command killed, if the agent stops waiting.
async fn run(toolbox: &Toolbox, BridgedCall { name, arguments, mut reply }: BridgedCall) -> Result<(), Halt> {
    tokio::select! {
        output = toolbox.call(&name, &arguments) => drop(reply.send(output?)),
        () = reply.closed() => {}
    }
    Ok(())
}
