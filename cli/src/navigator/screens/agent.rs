//! One agent: a summary, and its whole transcript as it grows.

use std::collections::VecDeque;

use convoke_coordinator::edit_as_diff;
use convoke_proto::{Agent, MessageSource, WatchAgentResponse, transcript_entry::Kind};
use serde_json::Value;

use super::{markup, pager::Pager};
use crate::{
    navigator::paint::INK,
    ui::{
        report, text,
        transcript::{self, Form, Section},
    },
};

/// The summary has this many lines of the prompt and of each of the last steps.
const SUMMARY_LINES: usize = 5;
const SUMMARY_STEPS: usize = 2;

#[derive(Default)]
pub(super) struct AgentScreen {
    pub(super) agent: Agent,
    pub(super) shows_transcript: bool,
    pub(super) transcript: Pager,
    pub(super) brief: Pager,
    prompt: String,
    has_steps: bool,
    last_steps: VecDeque<String>,
}

impl AgentScreen {
    pub(super) fn new(agent: Agent) -> Self {
        let mut screen = Self { agent, ..Self::default() };
        screen.transcript.is_tailing = screen.agent.status().is_open();
        screen
    }

    pub(super) fn hear(&mut self, news: WatchAgentResponse) {
        self.agent = news.agent.unwrap_or_default();
        if let Some(spec) = news.spec {
            self.prompt = spec.prompt;
        }
        for entry in &news.transcript {
            // The summary has the prompt anyway, and no room for what the runner adds to it.
            let is_step = !matches!(&entry.kind, Some(Kind::User(said)) if said.source() != MessageSource::Person);
            for step in transcript::sections(entry).iter().map(render) {
                self.transcript.push(&step);
                self.last_steps.extend(is_step.then(|| shortened(&step)));
                self.has_steps = true;
            }
        }
        self.last_steps.drain(..self.last_steps.len().saturating_sub(SUMMARY_STEPS));

        let prompt = render(&Section::prompt(&self.prompt));
        let outcome = news.outcome.as_ref().and_then(transcript::outcome);
        let ending = outcome.as_ref().map(render).unwrap_or_default();
        self.transcript.end_with(&format!("{}{ending}", if self.has_steps { "" } else { &prompt }));
        self.brief.end_with(&match outcome {
            Some(answer) if answer.form != Form::Error => ending,
            _ => ending + &shortened(&prompt) + &self.last_steps.iter().cloned().collect::<String>(),
        });
    }

    pub(super) fn summary(&self) -> Vec<String> {
        let agent = &self.agent;
        let [name, facts] = report::agent(agent, INK);
        let about = [agent.status().name().into(), text::line(&agent.phase), text::line(&agent.model), facts];
        vec![name, text::dotted(about)]
    }
}

fn render(Section { heading, body, form }: &Section) -> String {
    let each_line = |paint: &dyn Fn(&str) -> String| text::block(body).lines().map(|it| paint(it) + "\n").collect();
    let body: String = match form {
        Form::Plain => text::block(body),
        Form::Markdown => markup::markdown(body),
        Form::Json => markup::value(body),
        Form::Aside => each_line(&|line| INK.dim(line)),
        Form::Error => each_line(&|line| INK.bad(line)),
        Form::Arguments { tool } => arguments(tool, body),
    };
    let body: String = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("{}\n{body}\n", INK.bold(text::line(heading)))
}

/// An edit as a diff, and anything else by name and value, so that a command reads as it was written.
fn arguments(tool: &str, json: &str) -> String {
    let arguments: Value = serde_json::from_str(json).unwrap_or_default();
    if let Some(patch) = edit_as_diff(tool, &arguments) {
        return format!("{}\n{}", text::line(arguments["path"].as_str().unwrap_or_default()), markup::diff(&patch));
    }
    let field = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
        format!("{} {}\n", INK.dim(text::line(name) + ":"), text::block(&value))
    };
    arguments.as_object().map_or_else(|| text::block(json), |fields| fields.iter().map(field).collect())
}

fn shortened(step: &str) -> String {
    const LONGEST_LINE: usize = 300;
    let mut lines = step.trim_end().lines();
    let kept: String = lines.by_ref().take(1 + SUMMARY_LINES).map(|it| text::cut(it, LONGEST_LINE) + "\n").collect();
    match lines.count() {
        0 => kept + "\n",
        more => format!("{kept}  {}\n\n", INK.dim(format!("… {}", text::counted(more, "more line")))),
    }
}
