//! What can interrupt a job: its signals, its time limit and the worker's shutdown.

use std::{
    future::{Future, pending},
    pin::pin,
    time::Duration,
};

use convoke_proto::{
    Cancel, ErrorCode, Failure, JobEnd, JobSignal, Outcome, QuotaExhausted, Suspend, job_end, job_signal,
};
use convoke_store::StoreError;
use tokio::{
    sync::mpsc::{UnboundedReceiver, error::TryRecvError},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

/// Why a job ends without an answer.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    Failed(Failure),
    Suspended,
    Cancelled,
    Quota(QuotaExhausted),
    Storage(String),
}

impl Halt {
    pub(crate) fn failed(code: ErrorCode, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(code, message))
    }
}

/// A failure of the agent's that has no code of its own.
pub(crate) fn failure(message: impl Into<String>) -> Halt {
    Halt::failed(ErrorCode::AgentExecutionError, message)
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Storage(error.to_string())
    }
}

pub(crate) fn job_end(result: Result<Outcome, Halt>) -> JobEnd {
    let kind = match result {
        Ok(outcome) => job_end::Kind::Outcome(outcome),
        Err(Halt::Failed(failure)) => job_end::Kind::Outcome(failure.into()),
        Err(Halt::Suspended) => job_end::Kind::Suspended(Suspend {}),
        Err(Halt::Cancelled) => job_end::Kind::Cancelled(Cancel {}),
        Err(Halt::Quota(quota)) => job_end::Kind::QuotaExhausted(quota),
        Err(Halt::Storage(cause)) => job_end::Kind::StorageFailed(cause),
    };
    JobEnd { kind: Some(kind) }
}

/// What a job is doing while it awaits something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Doing {
    /// A request or a tool, which a suspension lets finish.
    Work,
    /// A delay, which a suspension cuts short.
    Delay,
    /// A wait for a provider's limits or for the workspace, which is also left out of the time limit.
    Queueing,
    /// Saving finished work, which a suspension lets finish and the time limit leaves out.
    Saving,
}

pub(crate) struct Control {
    signals: UnboundedReceiver<JobSignal>,
    shutdown: CancellationToken,
    suspended: bool,
    timeout: Option<Duration>,
    spent: Duration,
    /// Messages for the model that its transcript does not hold yet.
    pub messages: Vec<String>,
}

impl Control {
    pub(crate) fn new(
        signals: UnboundedReceiver<JobSignal>,
        shutdown: CancellationToken,
        timeout_ms: Option<u64>,
    ) -> Self {
        let timeout = timeout_ms.map(Duration::from_millis);
        Self { signals, shutdown, suspended: false, timeout, spent: Duration::ZERO, messages: Vec::new() }
    }

    /// Counts what the attempt's earlier jobs used of its time limit.
    pub(crate) fn carry_on_from(&mut self, worked_ms: u64) {
        self.spent = Duration::from_millis(worked_ms);
    }

    pub(crate) fn worked_ms(&self) -> u64 {
        self.timeout.map_or(0, |_| self.spent.as_millis() as u64)
    }

    /// Takes in the signals that are waiting, and fails on a cancellation.
    pub(crate) fn receive(&mut self) -> Result<(), Halt> {
        loop {
            match self.signals.try_recv() {
                Err(TryRecvError::Empty) => return Ok(()),
                signal => self.apply(signal.ok())?,
            }
        }
    }

    /// Fails unless the job may start something new.
    pub(crate) fn proceed(&mut self) -> Result<(), Halt> {
        self.receive()?;
        if self.suspended || self.shutdown.is_cancelled() {
            return Err(Halt::Suspended);
        }
        if self.time_left() == Some(Duration::ZERO) { Err(self.timed_out()) } else { Ok(()) }
    }

    /// Awaits `future`, and drops it if the job is interrupted first.
    pub(crate) async fn during<T>(&mut self, doing: Doing, future: impl Future<Output = T>) -> Result<T, Halt> {
        let (began, timed) = (Instant::now(), matches!(doing, Doing::Work | Doing::Delay));
        let left = self.time_left().filter(|_| timed);
        let mut deadline = pin!(async move {
            match left {
                Some(left) => sleep(left).await,
                None => pending().await,
            }
        });
        let mut future = pin!(future);
        let result = loop {
            if self.suspended && matches!(doing, Doing::Delay | Doing::Queueing) {
                break Err(Halt::Suspended);
            }
            tokio::select! {
                biased;
                output = &mut future => break Ok(output),
                signal = self.signals.recv() => self.apply(signal)?,
                () = self.shutdown.cancelled(), if !self.suspended => self.suspended = true,
                () = &mut deadline => break Err(self.timed_out()),
            }
        };
        if timed {
            self.spent += began.elapsed();
        }
        result
    }

    /// Awaits the last steps of a job, which only the loss of its lease cuts short.
    pub(crate) async fn while_leased(&mut self, future: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = future => {}
            () = async { while self.signals.recv().await.is_some() {} } => {}
        }
    }

    /// `None` means that the lease is lost.
    fn apply(&mut self, signal: Option<JobSignal>) -> Result<(), Halt> {
        match signal.ok_or(Halt::Cancelled)?.kind {
            Some(job_signal::Kind::Cancel(_)) => return Err(Halt::Cancelled),
            Some(job_signal::Kind::Suspend(_)) => self.suspended = true,
            Some(job_signal::Kind::Message(text)) => self.messages.push(text),
            None => {}
        }
        Ok(())
    }

    fn time_left(&self) -> Option<Duration> {
        self.timeout.map(|limit| limit.saturating_sub(self.spent))
    }

    fn timed_out(&self) -> Halt {
        let limit = humantime::format_duration(self.timeout.unwrap_or_default());
        Halt::failed(ErrorCode::AgentTimeout, format!("the agent did not finish within its time limit of {limit}"))
    }
}
