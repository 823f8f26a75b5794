//! The state that an engine shares with the functions it gives to scripts.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use convoke_proto::{ErrorCode, Failure};
use rquickjs::context::EvalOptions;
use rquickjs::{Ctx, Function, Object, Persistent, Result, Value};

use super::calls::OpenCall;
use super::errors::Fault;
use super::meter::Meter;
use super::rejections::Rejections;
use super::schema::Schemas;
use super::sites::Files;
use super::{globals, json};
use crate::script::syntax::Meta;
use crate::script::{AgentCall, BudgetReading, Request, Workflow};

const MAX_RESULT_BYTES: usize = 256 << 20;

/// Almost any use of a JavaScript value can run script code, which can call back in. So no cell stays borrowed
/// across one.
pub(super) struct Host {
    pub(super) meter: Rc<Meter>,
    pub(super) budget: Cell<BudgetReading>,
    pub(super) requests: RefCell<Vec<Request>>,
    pub(super) last_call: Cell<u32>,
    pub(super) open_calls: RefCell<HashMap<u32, OpenCall>>,
    pub(super) files: RefCell<Files>,
    pub(super) schemas: RefCell<Schemas>,
    pub(super) unknown_options: RefCell<HashSet<String>>,
    pub(super) rejections: RefCell<Rejections>,
    /// What `prelude/kernel.js` returned.
    pub(super) kernel: RefCell<Option<Persistent<Object<'static>>>>,
    ended: Cell<bool>,
}

/// One running workflow: the top-level script, or a child.
pub(super) struct Frame {
    pub(super) meta: Meta,
    pub(super) phase: RefCell<String>,
    pub(super) is_child: bool,
}

impl Host {
    pub(super) fn new(meter: Rc<Meter>) -> Self {
        let (budget, requests, last_call, open_calls, files, schemas, unknown_options, rejections, kernel, ended) =
            Default::default();
        Self {
            meter,
            budget,
            requests,
            last_call,
            open_calls,
            files,
            schemas,
            unknown_options,
            rejections,
            kernel,
            ended,
        }
    }

    /// Lets go of every JavaScript value. None may outlive the runtime.
    pub(super) fn release(&self) {
        drop((self.open_calls.take(), self.rejections.take(), self.kernel.take()));
    }

    pub(super) fn kernel<'js>(&self, ctx: &Ctx<'js>, function: &str) -> Result<Function<'js>> {
        let kernel = self.kernel.borrow().clone().expect("the kernel is installed before any script runs");
        kernel.restore(ctx)?.get(function)
    }

    /// Queues a request that holds `bytes` of the script's text.
    pub(super) fn send(&self, request: Request, bytes: usize) {
        let boxed = if matches!(request, Request::Agent { .. }) { size_of::<AgentCall>() } else { 0 };
        self.meter.charge(size_of::<Request>() + boxed + bytes);
        if !self.meter.is_breached() {
            self.requests.borrow_mut().push(request);
        }
    }

    pub(super) fn start<'js>(self: &Rc<Self>, ctx: &Ctx<'js>, workflow: &Workflow, args: Option<&str>) -> Result<()> {
        let host = self.clone();
        let returned = move |ctx: Ctx<'js>, value: Value<'js>| {
            let json = host.result_json(&ctx, value)?;
            host.end(Ok(json));
            Result::Ok(())
        };
        let host = self.clone();
        let threw = move |ctx: Ctx<'js>, error: Value<'js>| {
            host.end(Err(host.explain(&ctx, &error).failure));
            host.rejections.borrow_mut().mark_reported(error);
        };
        let (returned, threw) = (Function::new(ctx.clone(), returned)?, Function::new(ctx.clone(), threw)?);
        self.launch(ctx, workflow, args, false, returned, threw)
    }

    pub(super) fn start_child<'js>(self: &Rc<Self>, ctx: &Ctx<'js>, call: u32, workflow: &Workflow) -> Result<()> {
        let Some(open) = self.open_calls.borrow_mut().remove(&call) else { return Ok(()) };
        let host = self.clone();
        let copy = move |ctx: Ctx<'js>, value: Value<'js>| ctx.json_parse(host.result_json(&ctx, value)?);
        let copy = Function::new(ctx.clone(), copy)?;
        let returned = self.kernel(ctx, "compose")?.call((copy, open.resolve.restore(ctx)?))?;
        self.launch(ctx, workflow, open.child_args_json.as_deref(), true, returned, open.reject.restore(ctx)?)
    }

    /// Starts a workflow in a frame of its own. If `returned` throws, `threw` is called too.
    fn launch<'js>(
        self: &Rc<Self>,
        ctx: &Ctx<'js>,
        workflow: &Workflow,
        args_json: Option<&str>,
        is_child: bool,
        returned: Function<'js>,
        threw: Function<'js>,
    ) -> Result<()> {
        let mut options = EvalOptions::default();
        options.filename = Some(self.files.borrow_mut().name(workflow));
        let compiled = ctx.eval_with_options::<Function, _>(workflow.code.text.as_bytes(), options);
        let script = match compiled {
            Ok(script) => script,
            Err(error) => {
                let failure = self.explain(ctx, &self.thrown(ctx, error.into())?).failure;
                let refusal = Failure { code: ErrorCode::ScriptValidationError.into(), ..failure };
                return threw.call((self.thrown(ctx, Fault::Refused(refusal))?,));
            }
        };
        let phase = workflow.meta.phases.first().map_or(String::new(), |phase| phase.title.clone());
        let frame = Rc::new(Frame { meta: workflow.meta.clone(), phase: phase.into(), is_child });
        let own = globals::of_frame(self, ctx, &frame)?;
        own.set("args", args_json.map(|json| ctx.json_parse(json)).transpose()?)?;
        own.set("meta", ctx.json_parse(workflow.meta.json.as_str())?)?;
        self.kernel(ctx, "launch")?.call::<_, Value>((script, own, is_child, returned, threw)).map(drop)
    }

    /// Ends the script because an outcome could not be given to it.
    pub(super) fn crash(&self, ctx: &Ctx<'_>, error: rquickjs::Error) {
        if !error.is_exception() {
            return self.end(Err(Failure::new(ErrorCode::ScriptError, error.to_string())));
        }
        let thrown = ctx.catch();
        if self.meter.is_breached() {
            self.track_rejection(thrown.clone(), thrown, false);
        } else {
            self.end(Err(self.explain(ctx, &thrown).failure));
        }
    }

    fn end(&self, ending: std::result::Result<String, Failure>) {
        if !self.ended.replace(true) {
            let bytes = ending.as_ref().map_or(0, String::len);
            self.send(Request::Ended(ending), bytes);
        }
    }

    fn result_json<'js>(&self, ctx: &Ctx<'js>, value: Value<'js>) -> Result<String> {
        let json = json::write(&self.meter, value, "result", MAX_RESULT_BYTES, ErrorCode::ResultUnserializable);
        Ok(json.map_err(|fault| self.throw(ctx, fault))?.unwrap_or_else(|| "null".to_owned()))
    }
}
