//! One agent's session, written out for people.

use std::borrow::Cow;

use convoke_proto::{GetAgentResponse, MessageSource, Outcome, TranscriptEntry, outcome, transcript_entry::Kind};

use super::{Palette, report, text};

/// Neither its heading nor its body is safe for a terminal yet.
pub(crate) struct Section<'a> {
    pub(crate) heading: String,
    pub(crate) body: Cow<'a, str>,
    pub(crate) form: Form<'a>,
}

/// What a section's body is.
#[derive(PartialEq)]
pub(crate) enum Form<'a> {
    Plain,
    Markdown,
    Json,
    Aside,
    Error,
    Arguments { tool: &'a str },
}

impl<'a> Section<'a> {
    fn new(heading: impl Into<String>, body: impl Into<Cow<'a, str>>, form: Form<'a>) -> Self {
        Self { heading: heading.into(), body: body.into(), form }
    }

    pub(crate) fn prompt(prompt: &'a str) -> Self {
        Self::new("Prompt", prompt, Form::Plain)
    }
}

pub(crate) fn render(detail: &GetAgentResponse, palette: Palette) -> String {
    let agent = detail.agent.clone().unwrap_or_default();
    let [name, facts] = report::agent(&agent, palette);
    let mut out = text::dotted([name, text::line(&agent.phase), text::line(&agent.model), facts]) + "\n";
    let prompt = detail.spec.as_ref().map_or("", |spec| &spec.prompt);
    let prompt = detail.transcript.is_empty().then(|| Section::prompt(prompt));
    let steps = prompt.into_iter().chain(detail.transcript.iter().flat_map(sections));
    for Section { heading, body, .. } in steps.chain(detail.outcome.as_ref().and_then(outcome)) {
        out += &format!("\n{}\n{}", palette.bold(text::line(&heading)), text::indent(&body, "  "));
    }
    out
}

pub(crate) fn sections(entry: &TranscriptEntry) -> Vec<Section<'_>> {
    vec![match &entry.kind {
        Some(Kind::User(message)) => match message.source() {
            MessageSource::Person => Section::new("Message", &message.text, Form::Plain),
            MessageSource::Runner => Section::new("From Convoke", &message.text, Form::Plain),
            _ if entry.attempt > 0 => {
                Section::new(format!("Prompt, attempt {}", entry.attempt + 1), &message.text, Form::Plain)
            }
            _ => Section::prompt(&message.text),
        },
        Some(Kind::Reply(reply)) => {
            let said = [
                Section::new("Reasoning", &reply.reasoning, Form::Aside),
                Section::new("Reply", &reply.text, Form::Markdown),
            ];
            let calls = reply.tool_calls.iter().map(|call| {
                Section::new(format!("Calls {}", call.name), &call.arguments_json, Form::Arguments { tool: &call.name })
            });
            return said.into_iter().filter(|section| !section.body.is_empty()).chain(calls).collect();
        }
        Some(Kind::ToolResult(result)) => {
            let (what, form) = if result.is_error { ("Error", Form::Error) } else { ("Result", Form::Plain) };
            Section::new(format!("{what} from {}", result.name), &result.output, form)
        }
        Some(Kind::Compaction(compaction)) => {
            Section::new("Summary that replaced the earlier turns", &compaction.summary, Form::Markdown)
        }
        Some(Kind::ImagesRefused(refused)) => {
            Section::new("Images left out after a refusal", &refused.reason, Form::Plain)
        }
        Some(Kind::ToolsStarted(_)) | None => return Vec::new(),
    }]
}

pub(crate) fn outcome(outcome: &Outcome) -> Option<Section<'_>> {
    Some(match outcome.result.as_ref()? {
        outcome::Result::Text(answer) => Section::new("Answer", answer, Form::Markdown),
        outcome::Result::ValueJson(answer) => Section::new("Answer", answer, Form::Json),
        outcome::Result::Failure(failure) => {
            Section::new(format!("Failed with {}", failure.code().name()), failure.to_string(), Form::Error)
        }
    })
}
