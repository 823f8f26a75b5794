//! Failures as errors that a script can catch, and whatever a script throws as a failure.

use convoke_proto::{ErrorCode, Failure, ItemFailed, Location};
use rquickjs::{Ctx, Object, Promise, Result, Value};
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::sites::Site;
use super::values::{self, MAX_LINE_BYTES};
use crate::script::Request;

/// Why a function that a script called could not do its work.
pub(super) enum Fault {
    /// Script code threw on the way, for instance a getter.
    Threw(rquickjs::Error),
    Refused(Failure),
}

impl From<rquickjs::Error> for Fault {
    fn from(error: rquickjs::Error) -> Self {
        Self::Threw(error)
    }
}

pub(super) fn misuse(message: impl Into<String>) -> Fault {
    Fault::Refused(Failure::new(ErrorCode::InvalidArgument, message))
}

/// What is kept with each of our errors, where a script can neither change nor forge it.
#[derive(Serialize, Deserialize)]
struct Seal {
    code: i32,
    delivered: bool,
    /// Absent when the error's own stack shows the place.
    location: Option<Box<Location>>,
}

pub(super) struct Explained {
    pub(super) failure: Failure,
    /// It is the outcome of a call, so the run core knows of it already.
    pub(super) delivered: bool,
}

impl Host {
    /// The error with which a call's failure rejects its promise.
    pub(super) fn delivered_error<'js>(
        &self,
        ctx: &Ctx<'js>,
        failure: &Failure,
        site: Option<Site>,
        label: Option<&str>,
    ) -> Result<Value<'js>> {
        let location = failure.location.clone().or_else(|| self.locate(site?));
        let seal = Seal { code: failure.code, delivered: true, location };
        self.error(ctx, failure, &seal, Some(site.map_or(String::new(), Site::to_frame)), label)
    }

    fn error<'js>(
        &self,
        ctx: &Ctx<'js>,
        failure: &Failure,
        seal: &Seal,
        stack: Option<String>,
        label: Option<&str>,
    ) -> Result<Value<'js>> {
        let seal = serde_json::to_string(seal).expect("a seal is plain data");
        self.kernel(ctx, "error")?.call((failure.code().name(), failure.message.as_str(), seal, stack, label))
    }

    /// The value that a fault throws. An interrupt stays in flight.
    pub(super) fn thrown<'js>(&self, ctx: &Ctx<'js>, fault: Fault) -> Result<Value<'js>> {
        match fault {
            Fault::Threw(error) if error.is_exception() && !self.meter.is_breached() => Ok(ctx.catch()),
            Fault::Threw(error) => Err(error),
            Fault::Refused(failure) => {
                let seal = Seal { code: failure.code, delivered: false, location: failure.location.clone() };
                self.error(ctx, &failure, &seal, None, None)
            }
        }
    }

    pub(super) fn throw(&self, ctx: &Ctx<'_>, fault: Fault) -> rquickjs::Error {
        self.thrown(ctx, fault).map_or_else(|error| error, |thrown| ctx.throw(thrown))
    }

    pub(super) fn rejected<'js>(&self, ctx: &Ctx<'js>, fault: Fault) -> Result<Promise<'js>> {
        let thrown = self.thrown(ctx, fault)?;
        let (promise, _, reject) = ctx.promise()?;
        reject.call::<_, ()>((thrown,))?;
        Ok(promise)
    }

    /// Describes anything that was thrown. Never throws.
    pub(super) fn explain<'js>(&self, ctx: &Ctx<'js>, thrown: &Value<'js>) -> Explained {
        let seal = self.kernel(ctx, "sealOf").and_then(|seal_of| seal_of.call::<_, Option<String>>((thrown,)));
        let seal: Option<Seal> =
            seal.map_err(|_| ctx.catch()).ok().flatten().and_then(|seal| serde_json::from_str(&seal).ok());
        let message = match thrown.as_object().and_then(|error| Some((field(error, "name")?, field(error, "message")?)))
        {
            Some((name, message)) if message.is_empty() => name,
            Some((name, message)) if seal.is_some() || name == "Error" => message,
            Some((name, message)) => format!("{name}: {message}"),
            None => format!("The script threw {}", values::show(&self.meter, thrown)),
        };
        let seal = seal.unwrap_or(Seal { code: ErrorCode::ScriptError.into(), delivered: false, location: None });
        let failure = Failure {
            code: seal.code,
            message: values::shorten(message, MAX_LINE_BYTES),
            location: seal.location.or_else(|| self.location_of(ctx, thrown)),
            ..Failure::default()
        };
        Explained { failure, delivered: seal.delivered }
    }

    /// Whether an error ends only its own item of `parallel` or `pipeline`. If so, it is reported.
    /// `origin` is an error made where the combinator was called.
    pub(super) fn absorb<'js>(&self, ctx: &Ctx<'js>, thrown: Value<'js>, label: String, origin: &Value<'js>) -> bool {
        let Explained { mut failure, delivered } = self.explain(ctx, &thrown);
        if delivered {
            return matches!(failure.code(), ErrorCode::SchemaNoncompliance | ErrorCode::CheckpointTimeout);
        }
        if failure.code() != ErrorCode::ScriptError {
            return false;
        }
        failure.location = failure.location.or_else(|| self.location_of(ctx, origin));
        let bytes = prost::Message::encoded_len(&failure);
        self.send(Request::ItemFailed(ItemFailed { label, failure: Some(failure) }), bytes);
        true
    }
}

fn field(error: &Object, key: &str) -> Option<String> {
    let text = error.get::<_, Value>(key).and_then(|value| value.into_string().map(values::text).transpose());
    text.map_err(|_| error.ctx().catch()).ok()?
}
