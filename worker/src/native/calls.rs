//! Running the tool calls of a reply, so that none is ever run twice.

use convoke_proto::{ToolCall, ToolResult, ToolsStarted, TranscriptEntry, transcript_entry::Kind};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{history::Turn, prompt, session::Session};
use crate::{
    control::{Doing, Halt},
    schema::{OUTPUT_TOOL, arguments},
    site::Access,
    tools::{self, ToolOutput},
};

const SIDE_BY_SIDE: usize = 8;

impl Session<'_> {
    /// Deals with the next pending call, or the next several if all of them only read.
    pub(super) async fn run_next_calls(&mut self) -> Result<(), Halt> {
        let Some(turn) = self.record.history.turn() else { return Ok(()) };
        let mut batch = Vec::new();
        for call in turn.pending() {
            match self.prepare(&turn, call) {
                Err(output) if batch.is_empty() => {
                    let step = result(call, output);
                    return Ok(self.record.save([step]).await?);
                }
                Ok(arguments) if batch.is_empty() || tools::is_read_only(&call.name) => {
                    batch.push((ToolCall { arguments_json: String::new(), ..call.clone() }, arguments));
                }
                _ => break,
            }
            if !tools::is_read_only(&call.name) {
                break;
            }
        }

        self.control.proceed()?;
        let ids = batch.iter().map(|(call, _)| call.id.clone()).collect();
        let uses_files = batch.iter().any(|(call, _)| tools::touches_workspace(&call.name));
        let may_edit = uses_files && batch.iter().any(|(call, _)| !tools::is_read_only(&call.name));
        let uses_skill = batch.iter().any(|(call, _)| call.name.eq_ignore_ascii_case(tools::SKILL_TOOL));
        // A skill names its folder, where the agent may go on to run something.
        let access = if may_edit || uses_skill { Access::Write } else { Access::Read };
        if access == Access::Write && self.site.borrows_files() {
            self.toolbox.forget_paths();
        }
        let opened = if uses_files || uses_skill { self.site.open(access, self.control).await? } else { None };
        // What the agent reads ties it to these files, also on another worker.
        let opened = opened.filter(|_| self.record.edits.is_none());
        self.record.save_with([Kind::ToolsStarted(ToolsStarted { ids })], opened).await?;
        let (toolbox, observer) = (&*self.toolbox, &self.record.observer);
        let running = stream::iter(batch)
            .map(|(call, arguments)| async move {
                let observed = observer.tool(&call, &arguments);
                let output = toolbox.call(&call.name, &arguments).await;
                output.inspect(|it| observed.end(&it.text, it.is_error)).map(|it| result(&call, it))
            })
            .buffered(SIDE_BY_SIDE)
            .try_collect::<Vec<_>>();
        let results = self.control.during(Doing::Work, running).await??;
        let edits = if may_edit { self.site.save(&mut self.record.progress, self.control).await? } else { None };
        Ok(self.record.save_with(results, edits).await?)
    }

    /// The arguments to run a call with, or else its result, which needs no tool.
    fn prepare(&self, turn: &Turn, call: &ToolCall) -> Result<Value, ToolOutput> {
        let error = |text: String| ToolOutput { text, is_error: true, image: None };
        if self.record.history.was_started(call) {
            return Err(error(prompt::INTERRUPTED.into()));
        }
        if turn.reply.truncated && turn.reply.tool_calls.last().is_some_and(|last| last.id == call.id) {
            return Err(error(prompt::CUT_OFF.into()));
        }
        let arguments = arguments(call).map_err(error)?;
        match self.schema.filter(|_| call.name == OUTPUT_TOOL).map(|schema| schema.check(&arguments)) {
            None => Ok(arguments),
            Some(Ok(())) => Err(ToolOutput { text: prompt::ACCEPTED.into(), is_error: false, image: None }),
            Some(Err(faults)) => Err(error(prompt::rejected_output(&faults))),
        }
    }

    /// Takes over an earlier run's steps. What they put in that run's shared store is put in this one's.
    pub(super) async fn inherit(&mut self, entries: Vec<TranscriptEntry>) -> Result<(), Halt> {
        let mut calls = &[][..];
        for entry in &entries {
            match &entry.kind {
                Some(Kind::Reply(reply)) => calls = &reply.tool_calls,
                Some(Kind::ToolResult(done)) if !done.is_error && tools::writes_shared(&done.name) => {
                    if let Some(Ok(arguments)) = calls.iter().find(|call| call.id == done.id).map(arguments) {
                        self.toolbox.call(&done.name, &arguments).await?;
                    }
                }
                _ => {}
            }
        }
        self.record.append(entries).await?;
        Ok(self.record.report().await?)
    }
}

fn result(call: &ToolCall, output: ToolOutput) -> Kind {
    let (id, name) = (call.id.clone(), call.name.clone());
    Kind::ToolResult(ToolResult { id, name, output: output.text, is_error: output.is_error, image: output.image })
}
