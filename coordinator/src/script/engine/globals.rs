//! Binds the host's functions into JavaScript, and loads the prelude that builds the globals from them.

use std::rc::Rc;

use convoke_proto::LimitAccepted;
use rquickjs::function::{IntoJsFunc, Opt, ParamRequirement, Params, Rest};
use rquickjs::{Ctx, Exception, Function, Module, Object, Persistent, Result, Value};

use super::calls::{self, Call};
use super::errors::misuse;
use super::host::{Frame, Host};
use super::meter::Meter;
use super::sites::TRACE_FRAMES;
use super::values::{self, MAX_LINE_BYTES};
use super::{collation, options, urls};
use crate::script::Request;

/// Each file's default export is a function of the host. All but the first two are compiled on first use.
const PRELUDE: [(&str, &str); 8] = [
    ("kernel", include_str!("prelude/kernel.js")),
    ("builtins", include_str!("prelude/builtins.js")),
    ("clone", include_str!("prelude/clone.js")),
    ("combinators", include_str!("prelude/combinators.js")),
    ("date", include_str!("prelude/date.js")),
    ("helpers", include_str!("prelude/helpers.js")),
    ("intl", include_str!("prelude/intl.js")),
    ("url", include_str!("prelude/url.js")),
];

/// An object that is being given the host's functions.
pub(super) struct Natives<'js> {
    object: Object<'js>,
    meter: Rc<Meter>,
}

impl<'js> Natives<'js> {
    fn new(ctx: &Ctx<'js>, host: &Host) -> Result<Self> {
        Ok(Self { object: Object::new_proto(ctx.clone(), None)?, meter: host.meter.clone() })
    }

    pub(super) fn define<P>(&self, name: &str, function: impl IntoJsFunc<'js, P> + 'js) -> Result<()> {
        let function = Function::new(self.object.ctx().clone(), Metered { meter: self.meter.clone(), function })?;
        self.object.set(name, function.with_name(name)?)
    }
}

/// A function that does nothing after a breach. It might otherwise run script code, and swallow the interrupt.
struct Metered<F> {
    meter: Rc<Meter>,
    function: F,
}

impl<'js, P, F: IntoJsFunc<'js, P>> IntoJsFunc<'js, P> for Metered<F> {
    fn param_requirements() -> ParamRequirement {
        F::param_requirements()
    }

    fn call<'a>(&self, params: Params<'a, 'js>) -> Result<Value<'js>> {
        self.meter.check_clock();
        if self.meter.is_breached() {
            return Err(Exception::throw_internal(params.ctx(), "interrupted"));
        }
        self.function.call(params)
    }
}

/// Prepares a new context. `prelude/kernel.js` describes these functions as JavaScript sees them.
pub(super) fn install<'js>(shared: &Rc<Host>, ctx: &Ctx<'js>, cwd: &str) -> Result<()> {
    let natives = Natives::new(ctx, shared)?;
    natives.object.set("cwd", cwd)?;
    natives.object.set("traceFrames", TRACE_FRAMES)?;
    natives.define("compile", |ctx: Ctx<'js>, name: String| compile(&ctx, &name))?;
    let host = shared.clone();
    natives.define("log", move |parts: Rest<Value<'js>>| log(&host, &parts))?;
    let host = shared.clone();
    natives.define("total", move || host.budget.get().total.map(|total| total as f64))?;
    let host = shared.clone();
    natives.define("spent", move || host.budget.get().spent as f64)?;
    let host = shared.clone();
    natives.define("lastCall", move || host.last_call.get())?;
    let host = shared.clone();
    natives.define("acceptLimit", move |first_call: u32| {
        let last_call = host.last_call.get();
        if first_call <= last_call {
            host.send(Request::LimitAccepted(LimitAccepted { first_call, last_call }), 0);
        }
    })?;
    let host = shared.clone();
    natives.define("absorb", move |ctx: Ctx<'js>, error: Value<'js>, label: String, origin: Value<'js>| {
        host.absorb(&ctx, error, label, &origin)
    })?;
    let host = shared.clone();
    natives.define("misuse", move |ctx: Ctx<'js>, message: String| host.thrown(&ctx, misuse(message)))?;
    let host = shared.clone();
    natives.define("wrong", move |ctx: Ctx<'js>, what: String, expected: String, value: Value<'js>| {
        host.thrown(&ctx, values::wrong(&what, &expected, &value))
    })?;
    collation::define(&natives)?;
    urls::define(&natives)?;
    let kernel: Object = compile(ctx, "kernel")?.call((natives.object,))?;
    shared.kernel.replace(Some(Persistent::save(ctx, kernel)));
    Ok(())
}

/// The globals that depend on which workflow calls them. QuickJS has no async context that could tell.
pub(super) fn of_frame<'js>(host: &Rc<Host>, ctx: &Ctx<'js>, frame: &Rc<Frame>) -> Result<Object<'js>> {
    let own = Natives::new(ctx, host)?;
    let or_undefined =
        |ctx: &Ctx<'js>, value: Opt<Value<'js>>| value.0.unwrap_or_else(|| Value::new_undefined(ctx.clone()));
    let calls: [(&str, Call); 3] =
        [("agent", calls::agent), ("checkpoint", calls::checkpoint), ("workflow", calls::workflow)];
    for (name, call) in calls {
        let (host, frame) = (host.clone(), frame.clone());
        own.define(name, move |ctx: Ctx<'js>, first: Opt<Value<'js>>, second: Opt<Value<'js>>| {
            call(&host, &frame, or_undefined(&ctx, first), or_undefined(&ctx, second))
                .or_else(|fault| host.rejected(&ctx, fault))
        })?;
    }
    let (host, frame) = (host.clone(), frame.clone());
    own.define("phase", move |ctx: Ctx<'js>, title: Opt<Value<'js>>, options: Opt<Value<'js>>| {
        let (title, budget) = options::phase(&or_undefined(&ctx, title), &or_undefined(&ctx, options))
            .map_err(|fault| host.throw(&ctx, fault))?;
        let bytes = title.len();
        frame.phase.replace(title.clone());
        host.send(Request::Phase { title, budget }, bytes);
        Result::Ok(())
    })?;
    Ok(own.object)
}

fn log(host: &Host, parts: &[Value]) {
    let mut line = String::new();
    for (index, part) in parts.iter().enumerate() {
        if line.len() > MAX_LINE_BYTES {
            break;
        }
        line.extend([if index == 0 { "" } else { " " }, &values::show(&host.meter, part)]);
    }
    let line = values::shorten(line, MAX_LINE_BYTES);
    let bytes = line.capacity();
    host.send(Request::Log(line), bytes);
}

fn compile<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    let file = PRELUDE.iter().find(|(known, _)| *known == name);
    let (_, code) = file.ok_or_else(|| Exception::throw_reference(ctx, "no such part of the prelude"))?;
    let (module, _) = Module::declare(ctx.clone(), format!("convoke:{name}"), *code)?.eval()?;
    module.get("default")
}
