//! The calls that a script makes and waits for: `agent`, `checkpoint` and `workflow`.

use convoke_proto::{ErrorCode, Failure, Outcome, outcome};
use rquickjs::{Ctx, Function, Persistent, Promise, Value};

use super::errors::{Fault, misuse};
use super::host::{Frame, Host};
use super::sites::Site;
use super::{json, options, values};
use crate::script::{ChildRef, Request};

const MAX_CHILD_ARGS_BYTES: usize = 64 << 20;

/// A call that has not been settled. It keeps no prompt.
pub(super) struct OpenCall {
    pub(super) resolve: Persistent<Function<'static>>,
    pub(super) reject: Persistent<Function<'static>>,
    pub(super) child_args_json: Option<Box<str>>,
    label: Option<Box<str>>,
    site: Option<Site>,
}

/// One of the three calls: it checks its two arguments and sends a request.
pub(super) type Call = for<'js> fn(&Host, &Frame, Value<'js>, Value<'js>) -> Result<Promise<'js>, Fault>;

pub(super) fn agent<'js>(
    host: &Host,
    frame: &Frame,
    prompt: Value<'js>,
    options: Value<'js>,
) -> Result<Promise<'js>, Fault> {
    let agent = Box::new(options::agent(host, frame, &prompt, &options)?);
    let names =
        [&agent.label, &agent.model, &agent.provider, &agent.tier, &agent.meta_model, &agent.agent_type, &agent.runner];
    let texts = [&agent.prompt, &agent.schema_json, &agent.phase].into_iter().chain(names.into_iter().flatten());
    let bytes = texts.map(String::len).sum::<usize>()
        + agent.disallowed_tools.iter().map(|tool| size_of::<String>() + tool.len()).sum::<usize>();
    let (promise, call, line) = host.open(prompt.ctx(), agent.label.as_deref().map(Box::from), None)?;
    host.send(Request::Agent { call, line, agent }, bytes);
    Ok(promise)
}

pub(super) fn checkpoint<'js>(
    host: &Host,
    _: &Frame,
    prompt: Value<'js>,
    options: Value<'js>,
) -> Result<Promise<'js>, Fault> {
    let question = options::checkpoint(host, &prompt, &options)?;
    let texts = question.choices_json.iter().chain(&question.default_json).chain([&question.prompt]);
    let bytes = texts.map(|text| size_of::<String>() + text.len()).sum();
    let (promise, call, line) = host.open(prompt.ctx(), None, None)?;
    host.send(Request::Checkpoint { call, line, question }, bytes);
    Ok(promise)
}

pub(super) fn workflow<'js>(
    host: &Host,
    frame: &Frame,
    target: Value<'js>,
    args: Value<'js>,
) -> Result<Promise<'js>, Fault> {
    if frame.is_child {
        let message =
            "Workflows nest one level deep, and this one is already a child. Call workflow() from its parent.";
        return Err(Fault::Refused(Failure::new(ErrorCode::ScriptValidationError, message)));
    }
    let child = match target.as_object() {
        Some(object) => values::name(&object.get("scriptPath")?, "workflow()'s scriptPath")?.map(ChildRef::Path),
        None => values::name(&target, "workflow()'s name")?.map(ChildRef::Saved),
    };
    let child = child.ok_or_else(|| misuse(r#"workflow() needs a saved name, or { scriptPath: "child.js" }."#))?;
    let args_json = json::write(&host.meter, args, "args", MAX_CHILD_ARGS_BYTES, ErrorCode::InvalidArgument)?;
    let (ChildRef::Path(name) | ChildRef::Saved(name)) = &child;
    let bytes = name.len() + args_json.as_ref().map_or(0, String::len);
    let (promise, call, _) = host.open(target.ctx(), None, args_json.map(Box::from))?;
    host.send(Request::Child { call, child }, bytes);
    Ok(promise)
}

impl Host {
    /// Numbers a call. Gives its promise, its number, and its line or else 0.
    fn open<'js>(
        &self,
        ctx: &Ctx<'js>,
        label: Option<Box<str>>,
        child_args_json: Option<Box<str>>,
    ) -> rquickjs::Result<(Promise<'js>, u32, u32)> {
        let site = self.caller(ctx);
        let (promise, resolve, reject) = ctx.promise()?;
        let (resolve, reject) = (Persistent::save(ctx, resolve), Persistent::save(ctx, reject));
        let call = self.last_call.get() + 1;
        self.last_call.set(call);
        self.open_calls.borrow_mut().insert(call, OpenCall { resolve, reject, child_args_json, label, site });
        Ok((promise, call, site.map_or(0, |site| site.line)))
    }

    pub(super) fn settle(&self, ctx: &Ctx<'_>, call: u32, outcome: &Outcome) -> rquickjs::Result<()> {
        let Some(open) = self.open_calls.borrow_mut().remove(&call) else { return Ok(()) };
        let value = match &outcome.result {
            Some(outcome::Result::Text(text)) => rquickjs::String::from_str(ctx.clone(), text)?.into_value(),
            Some(outcome::Result::ValueJson(json)) => ctx.json_parse(json.as_str())?,
            Some(outcome::Result::Failure(failure)) if !failure.code().is_recoverable() => {
                let error = self.delivered_error(ctx, failure, open.site, open.label.as_deref())?;
                return open.reject.restore(ctx)?.call((error,));
            }
            Some(outcome::Result::Failure(_)) | None => Value::new_null(ctx.clone()),
        };
        open.resolve.restore(ctx)?.call((value,))
    }
}
