//! Runs scripts in QuickJS: outcomes go in one at a time, and requests come out.

mod calls;
mod collation;
mod errors;
mod globals;
mod host;
mod json;
mod meter;
mod options;
mod pool;
mod rejections;
mod schema;
mod sites;
mod urls;
mod values;

use std::rc::Rc;

use convoke_proto::{ErrorCode, Failure, ItemFailed, Outcome};
use rquickjs::{Context, Ctx};

use self::host::Host;
use self::meter::Meter;
pub(crate) use self::meter::STACK_BYTES;
pub use self::meter::SandboxLimits;
use super::{BudgetReading, Request, Workflow};
pub use pool::MemoryPool;

/// How many log lines are kept from a stretch that broke a limit.
const LAST_WORDS: usize = 100;

/// One run's script and its children. It must stay on a thread with [`STACK_BYTES`] of stack.
pub(crate) struct Engine {
    host: Rc<Host>,
    context: Context,
}

impl Engine {
    pub(crate) fn new(limits: SandboxLimits, cwd: &str) -> Result<Self, Failure> {
        let boot = || {
            let meter = Meter::new(limits);
            let runtime = meter.runtime()?;
            let engine = Self { host: Rc::new(Host::new(meter)), context: Context::full(&runtime)? };
            let host = engine.host.clone();
            runtime.set_host_promise_rejection_tracker(Some(Box::new(move |_, promise, reason, is_handled| {
                host.track_rejection(promise, reason, is_handled);
            })));
            engine.context.with(|ctx| globals::install(&engine.host, &ctx, cwd))?;
            Ok(engine)
        };
        boot().map_err(|error: rquickjs::Error| {
            Failure::new(ErrorCode::ScriptLimitExceeded, format!("The script engine could not start: {error}"))
        })
    }

    pub(crate) fn start(
        &mut self,
        workflow: &Workflow,
        args_json: Option<&str>,
        budget: BudgetReading,
    ) -> Vec<Request> {
        self.step(budget, |host, ctx| host.start(ctx, workflow, args_json))
    }

    /// Ends a call. A recoverable failure gives the script null, and any other throws.
    pub(crate) fn settle(&mut self, call: u32, outcome: &Outcome, budget: BudgetReading) -> Vec<Request> {
        self.step(budget, |host, ctx| host.settle(ctx, call, outcome))
    }

    /// Runs the workflow that a [`Request::Child`] asked for. The call ends when that workflow does.
    pub(crate) fn start_child(&mut self, call: u32, workflow: &Workflow, budget: BudgetReading) -> Vec<Request> {
        self.step(budget, |host, ctx| host.start_child(ctx, call, workflow))
    }

    /// The error for a script that has not ended although no call is open.
    pub(crate) fn stalled(&self) -> Failure {
        let message = "The script waits for a promise that nothing can settle: no call is open, and there are no \
                       timers. Look for a `new Promise` that is never resolved.";
        Failure::new(ErrorCode::ScriptStalled, message)
    }

    /// The script's own errors that nothing has handled, oldest first.
    pub(crate) fn unhandled_rejections(&mut self) -> Vec<ItemFailed> {
        if self.host.meter.is_breached() {
            return Vec::new();
        }
        self.context.with(|ctx| self.host.meter.measure(&self.context, || self.host.unhandled_rejections(&ctx)))
    }

    /// Does `work`, then runs the script until it can only wait.
    fn step(
        &mut self,
        budget: BudgetReading,
        work: impl for<'js> FnOnce(&Rc<Host>, &Ctx<'js>) -> rquickjs::Result<()>,
    ) -> Vec<Request> {
        let host = &self.host;
        if host.meter.is_breached() {
            return Vec::new();
        }
        host.budget.set(budget);
        self.context.with(|ctx| {
            host.meter.measure(&self.context, || {
                if let Err(error) = work(host, &ctx) {
                    host.crash(&ctx, error);
                }
                while let Err(job) = ctx.drain_jobs() {
                    if let Ok(thrown) = job.into_value(&ctx) {
                        host.track_rejection(thrown.clone(), thrown, false);
                    }
                }
            });
            let requests = host.requests.take();
            let Some(failure) = host.meter.failure() else { return requests };
            // How far the script got depends on the machine, so none of these calls may be made.
            let logs = requests.into_iter().filter(|request| matches!(request, Request::Log(_))).take(LAST_WORDS);
            logs.chain([Request::Ended(Err(Failure { location: host.breach_location(&ctx), ..failure }))]).collect()
        })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.host.release();
    }
}
