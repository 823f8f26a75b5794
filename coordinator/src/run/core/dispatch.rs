//! Agent calls on their way to a worker and back.

use convoke_proto::{
    AgentSpec, AgentStatus, CallDispatched, CallProgressed, CallRequeued, CallWaiting, DRY_RUNNER, ErrorCode, Failure,
    Inheritance, Job, JobEnd, JobReport, Origin, Outcome, PauseReason, RunPaused, Suspend, job_end, job_signal,
    record::Kind, worker_for,
};

use super::{Core, Intent, OpenCall, WindDown};
use crate::run::budget;

const MOST_WORKERS_LOST: u32 = 5;

impl Core {
    pub(super) fn enqueue(&mut self, call: u32, spec: AgentSpec, inheritance: Option<&Inheritance>) {
        let carries_on = inheritance.and_then(|inheritance| inheritance.from.clone());
        self.open.insert(call, Box::new(OpenCall { spec, carries_on }));
        self.queue.push_back(call);
    }

    /// Fills the free slots. Budgets are checked here, so only calls in flight can overshoot them.
    pub(super) fn dispatch(&mut self) {
        let slots = self.state.limits().slots() as usize;
        while self.running.len() < slots
            && let Some(call) = self.queue.pop_front()
        {
            // A call that was adopted, or cancelled or restarted while it waited, has left a stale entry behind.
            let Some(open) = self.open.get(&call).filter(|_| !self.running.contains_key(&call)) else { continue };
            if let Some(mut refusal) = budget::refusal(&self.state, &open.spec, &self.catalog.is_priced) {
                if let Some(last) = self.state.agent_of_call(call).and_then(|agent| agent.view.failure.as_ref()) {
                    refusal.message +=
                        &format!(". This was to be a retry, after {}: {}", last.code().name(), last.message);
                }
                self.settle(call, refusal.into(), Origin::Rule);
                continue;
            }
            let warning = budget::warning(&self.state, &open.spec.phase);
            self.commit.jobs.extend(self.job(call, open));
            self.await_job(call);
            self.record(Kind::Dispatched(CallDispatched { call }));
            warning.into_iter().for_each(|warning| self.notice(warning));
        }
    }

    /// Notes that an open call has a job.
    pub(super) fn await_job(&mut self, call: u32) {
        self.running.insert(call, Intent::Keep);
        if let Some(open) = self.open.get(&call).filter(|open| budget::applies(&self.state, &open.spec.phase)) {
            self.funded.entry(open.spec.phase.clone()).or_default().insert(call);
        }
    }

    /// A job may wait long for a worker, and is not in flight meanwhile. Once back, its call is refused like any other.
    pub(super) fn withdraw_unfunded(&mut self) {
        self.funded.retain(|phase, calls| {
            if budget::exhaustion(&self.state, phase).is_some() {
                self.commit.withdrawn.extend(calls.drain());
            }
            !calls.is_empty()
        });
    }

    fn job(&self, call: u32, open: &OpenCall) -> Option<Job> {
        let agent = self.state.agent_of_call(call)?;
        let settings = self.state.header().settings.as_ref();
        let timeout_ms = open.spec.timeout_ms.or(self.state.limits().agent_timeout_ms).filter(|_| !open.spec.untimed);
        Some(Job {
            run_id: self.started.run_id.clone(),
            call,
            agent: agent.view.number,
            attempt: agent.attempt,
            resuming: agent.was_dispatched,
            spec: Some(AgentSpec { timeout_ms, ..open.spec.clone() }),
            cwd: self.started.cwd.clone(),
            sandbox: settings.and_then(|settings| settings.sandbox.clone()),
            dry_run_delay_ms: settings.map_or(0, |settings| settings.dry_run_delay_ms),
            carries_on: open.carries_on.clone().filter(|_| agent.attempt == 0),
            progress: agent.view.progress.as_deref().cloned(),
            messages: agent.messages.clone(),
            traceparent: self.started.traceparent.clone(),
            workspace: self.started.workspace.clone().filter(|_| open.spec.runner != DRY_RUNNER).map(Box::new),
            head: self.state.head().to_owned(),
        })
    }

    pub(super) fn take_report(&mut self, JobReport { call, mut progress, end }: JobReport) {
        for notice in progress.iter_mut().flat_map(|progress| progress.notices.drain(..)) {
            self.notice(notice);
        }
        let Some(&intent) = self.running.get(&call) else { return };
        if progress.is_some() || matches!(end, Some(JobEnd { kind: Some(job_end::Kind::Outcome(_)) })) {
            self.note_wait(call, None);
        }
        if progress.is_some() {
            let was_reached = budget::ceiling_is_reached(&self.state);
            self.record(Kind::Progressed(CallProgressed { call, progress }));
            // Money is a hard limit: sessions stop at their next turn, and a resume with a higher one carries them on.
            if !was_reached && budget::ceiling_is_reached(&self.state) {
                self.signal_all(&job_signal::Kind::Suspend(Suspend {}));
            }
        }
        let Some(end) = end.and_then(|end| end.kind) else { return };
        self.running.remove(&call);
        if let Some(calls) = self.open.get(&call).and_then(|open| self.funded.get_mut(&open.spec.phase)) {
            calls.remove(&call);
        }
        match end {
            job_end::Kind::Outcome(outcome) if intent == Intent::Keep || outcome.failure().is_none() => {
                self.take_outcome(call, outcome);
            }
            job_end::Kind::QuotaExhausted(quota) => {
                self.take_back(call, intent);
                let reason = PauseReason::UsageLimit.into();
                self.pause(RunPaused { reason, detail: quota.detail, resets_at_ms: quota.resets_at_ms });
            }
            job_end::Kind::StorageFailed(cause) => self.winding_down = Some(WindDown::Abandoning(cause)),
            job_end::Kind::WorkerLost(_) if intent == Intent::Keep => self.take_loss(call),
            _ => self.take_back(call, intent),
        }
    }

    /// Records that a job waits for a worker that meets `need` or, with none, that a worker has it.
    pub(super) fn note_wait(&mut self, call: u32, need: Option<&str>) {
        let waits = self.state.agent_of_call(call).is_some_and(|agent| agent.view.status() == AgentStatus::Queued);
        if self.running.contains_key(&call) && waits != need.is_some() {
            self.record(Kind::Waiting(CallWaiting { call, waiting_for: need.map(worker_for).unwrap_or_default() }));
        }
    }

    /// The job itself may be what kills its workers.
    fn take_loss(&mut self, call: u32) {
        if self.state.agent_of_call(call).is_some_and(|agent| agent.workers_lost + 1 < MOST_WORKERS_LOST) {
            self.notice("a worker was lost. Its agents go on as other workers take them".into());
            return self.requeue(CallRequeued { call, worker_lost: true, ..CallRequeued::default() });
        }
        let message = format!("{MOST_WORKERS_LOST} workers have died or fallen silent while they ran it");
        let failure = Failure { session_intact: true, ..Failure::new(ErrorCode::WorkerLost, message) };
        self.settle(call, failure.into(), Origin::Worker);
    }

    fn take_outcome(&mut self, call: u32, outcome: Outcome) {
        let (Some(open), Some(agent)) = (self.open.get(&call), self.state.agent_of_call(call)) else { return };
        let failure = outcome.failure().cloned();
        if let Some(failure) = &failure
            && failure.code().is_recoverable()
            && agent.view.retries < open.spec.retries.or(self.state.limits().retries).unwrap_or(0)
            && !self.is_ending()
        {
            let (retried, afresh) = (Some(failure.clone()), !failure.session_intact);
            return self.requeue(CallRequeued { call, retried, afresh, worker_lost: false });
        }

        let read = agent.view.progress.as_ref().map_or(0, |progress| progress.messages_read);
        if agent.messages.len() > read as usize {
            self.notice(format!("agent {} ended before it read the last message sent to it", agent.view.number));
        }
        self.settle(call, outcome, Origin::Worker);
        // Every other call would be turned away too, so the script gets no chance to carry on.
        if let Some(failure) = failure.filter(|failure| failure.code() == ErrorCode::ProviderAuthFailed) {
            self.fail(failure);
        }
    }

    /// Deals with a call that has left its worker without an outcome, or has not reached one.
    pub(super) fn take_back(&mut self, call: u32, intent: Intent) {
        match intent {
            Intent::Cancel => {
                self.settle(call, Failure::new(ErrorCode::AgentCancelled, "it was cancelled").into(), Origin::Person);
            }
            Intent::Keep | Intent::Restart => {
                self.requeue(CallRequeued { call, afresh: intent == Intent::Restart, ..CallRequeued::default() });
            }
        }
    }

    fn requeue(&mut self, requeued: CallRequeued) {
        let call = requeued.call;
        if requeued.afresh {
            self.commit.undone_writes.push(call);
        }
        self.record(Kind::Requeued(requeued));
        self.queue.push_front(call);
    }
}
