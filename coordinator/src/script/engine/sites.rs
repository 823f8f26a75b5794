//! Finds where in a script a call was made or an error was raised, from QuickJS's stack traces.

use std::collections::HashMap;

use convoke_proto::Location;
use rquickjs::{Ctx, Result, Value};

use super::host::Host;
use super::values;
use crate::script::Workflow;

/// How many frames an error's stack holds.
pub(super) const TRACE_FRAMES: u32 = 16;
/// Stack traces name a file by this and a number. A script can read them, and must not see where it was saved.
const FILE_PREFIX: &str = "workflow#";

/// A place as QuickJS counts it: in the bytes of a workflow's code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Site {
    file: u32,
    pub(super) line: u32,
    column: u32,
}

impl Site {
    /// The innermost frame that is in a script.
    fn in_trace(trace: &str) -> Option<Self> {
        trace.lines().find_map(|frame| {
            let (_, place) = frame.trim_end_matches(')').rsplit_once(FILE_PREFIX)?;
            let mut numbers = place.split(':').map(|number| number.parse().ok());
            Some(Self { file: numbers.next()??, line: numbers.next()??, column: numbers.next()?? })
        })
    }

    pub(super) fn to_frame(self) -> String {
        format!("    at <anonymous> ({FILE_PREFIX}{}:{}:{})\n", self.file, self.line, self.column)
    }
}

/// The scripts that have been started.
#[derive(Default)]
pub(super) struct Files {
    workflows: Vec<Workflow>,
    /// A whole fan-out tends to fail at one place, and an excerpt is slow to lay out.
    located: HashMap<Site, Location>,
}

impl Files {
    /// The name to compile a script under.
    pub(super) fn name(&mut self, workflow: &Workflow) -> String {
        let file = self.workflows.iter().position(|known| known.source == workflow.source).unwrap_or_else(|| {
            self.workflows.push(workflow.clone());
            self.workflows.len() - 1
        });
        format!("{FILE_PREFIX}{file}")
    }

    fn call_around(&self, site: Site) -> Option<Site> {
        let (line, column) = self.workflows.get(site.file as usize)?.call_around(site.line, site.column)?;
        Some(Site { line, column, ..site })
    }

    fn locate(&mut self, site: Site) -> Option<Box<Location>> {
        let workflow = self.workflows.get(site.file as usize)?;
        Some(self.located.entry(site).or_insert_with(|| workflow.locate(site.line, site.column)).clone().into())
    }
}

impl Host {
    /// Where the script called the function that is running now.
    pub(super) fn caller(&self, ctx: &Ctx<'_>) -> Option<Site> {
        let traced = || -> Result<_> {
            let (set_frames, new_error) = (self.kernel(ctx, "setTraceFrames")?, self.kernel(ctx, "Error")?);
            // One frame is enough unless the call came through a helper, and this runs for every call.
            set_frames.call::<_, ()>((1,))?;
            let shallow = new_error.call(());
            set_frames.call::<_, ()>((TRACE_FRAMES,))?;
            match self.site_of(ctx, &shallow?)? {
                None => self.site_of(ctx, &new_error.call(())?),
                site => Ok(site),
            }
        };
        let site = traced().map_err(|_| ctx.catch()).ok()??;
        Some(self.files.borrow().call_around(site).unwrap_or(site))
    }

    /// Where an error was made. Runs none of the script's code.
    pub(super) fn location_of<'js>(&self, ctx: &Ctx<'js>, error: &Value<'js>) -> Option<Box<Location>> {
        self.locate(self.site_of(ctx, error).map_err(|_| ctx.catch()).ok()??)
    }

    pub(super) fn locate(&self, site: Site) -> Option<Box<Location>> {
        self.files.borrow_mut().locate(site)
    }

    fn site_of<'js>(&self, ctx: &Ctx<'js>, error: &Value<'js>) -> Result<Option<Site>> {
        let trace: Value = self.kernel(ctx, "traceOf")?.call((rquickjs::function::This(error.clone()),))?;
        Ok(trace.into_string().map(values::text).transpose()?.and_then(|trace| Site::in_trace(&trace)))
    }
}
