//! One agent's session, written out for people.

use convoke_proto::{GetAgentResponse, MessageSource, outcome, transcript_entry::Kind};

use super::{Palette, report, text};

pub(crate) fn render(detail: &GetAgentResponse, palette: Palette) -> String {
    let agent = detail.agent.clone().unwrap_or_default();
    let [name, facts] = report::agent(&agent, palette);
    let mut out = text::dotted([name, text::line(&agent.phase), text::line(&agent.model), facts]) + "\n";
    let mut section = |heading: String, body: &str| {
        out += &format!("\n{}\n{}", palette.bold(text::line(&heading)), text::indent(body, "  "));
    };

    if detail.transcript.is_empty() {
        section("Prompt".into(), detail.spec.as_ref().map_or("", |spec| &spec.prompt));
    }
    for entry in &detail.transcript {
        match &entry.kind {
            Some(Kind::User(message)) => {
                let heading = match message.source() {
                    MessageSource::Person => "Message".into(),
                    MessageSource::Runner => "From Convoke".into(),
                    _ if entry.attempt > 0 => format!("Prompt, attempt {}", entry.attempt + 1),
                    _ => "Prompt".into(),
                };
                section(heading, &message.text);
            }
            Some(Kind::Reply(reply)) => {
                for (heading, body) in [("Reasoning", &reply.reasoning), ("Reply", &reply.text)] {
                    if !body.is_empty() {
                        section(heading.into(), body);
                    }
                }
                for call in &reply.tool_calls {
                    section(format!("Calls {}", call.name), &call.arguments_json);
                }
            }
            Some(Kind::ToolResult(result)) => {
                section(
                    format!("{} from {}", if result.is_error { "Error" } else { "Result" }, result.name),
                    &result.output,
                );
            }
            Some(Kind::Compaction(compaction)) => {
                section("Summary that replaced the earlier turns".into(), &compaction.summary)
            }
            Some(Kind::ImagesRefused(refused)) => section("Images left out after a refusal".into(), &refused.reason),
            Some(Kind::ToolsStarted(_)) | None => {}
        }
    }
    match detail.outcome.as_ref().and_then(|outcome| outcome.result.as_ref()) {
        Some(outcome::Result::Text(answer) | outcome::Result::ValueJson(answer)) => section("Answer".into(), answer),
        Some(outcome::Result::Failure(failure)) => {
            section(format!("Failed with {}", failure.code().name()), &failure.to_string())
        }
        None => {}
    }
    out
}
