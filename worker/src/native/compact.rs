//! Replacing a session's steps with notes, when they near or pass the model's context window.

use convoke_proto::{Compaction, ErrorCode, Reply, Usage, transcript_entry::Kind};

use super::{
    exchange::{Answer, Ask},
    history::{BYTES_PER_TOKEN, History},
    prompt,
    session::Session,
};
use crate::{
    control::Halt,
    model::{self, Message},
    providers::Api,
    text::clip,
};

const MAX_COMPACTIONS: u32 = 30;
/// Below this, notes would be no shorter than the steps.
const LEAST_WORTH_COMPACTING: u64 = 6000;
const MAX_ACCOUNT_BYTES: u64 = 600_000;
const MIN_ACCOUNT_BYTES: u64 = 1000;

impl Session<'_> {
    pub(super) fn is_nearly_full(&self) -> bool {
        self.facts.context_window.is_some_and(|window| {
            // When the prompt itself fills most of the window, compacting on every turn would gain nothing.
            let worthwhile = (window / 10).saturating_mul(BYTES_PER_TOKEN).max(LEAST_WORTH_COMPACTING);
            self.size_of(Ask::NextTurn) > window / 5 * 4 && self.record.history.compactable_bytes() >= worthwhile
        })
    }

    /// The provider has said that the last request does not fit.
    pub(super) async fn recover_from_overflow(&mut self, detail: &str) -> Result<(), Halt> {
        if self.record.history.replies().next().is_none() {
            let model = self.model;
            let mut message = format!("the prompt does not fit the context window of {model}: {detail}");
            if self.provider.api == Api::Ollama {
                message += &format!(". Set a larger context_window in [models.\"{model}\"]");
            }
            return Err(Halt::failed(ErrorCode::AgentExecutionError, message));
        }
        self.learn_window(Ask::NextTurn);
        self.compact().await
    }

    pub(super) async fn compact(&mut self) -> Result<(), Halt> {
        if self.record.history.compactions >= MAX_COMPACTIONS {
            let message = format!("the agent filled its context {MAX_COMPACTIONS} times without finishing");
            return Err(Halt::failed(ErrorCode::AgentExecutionError, message));
        }
        let half_window = self.facts.context_window.map_or(u64::MAX, |it| (it / 2).saturating_mul(BYTES_PER_TOKEN));
        let mut room = half_window.clamp(4 * MIN_ACCOUNT_BYTES, MAX_ACCOUNT_BYTES);
        let (notes, usage) = loop {
            let account = account(&self.record.history, room as usize);
            match self.exchange(Ask::Summary(&account)).await? {
                Answer::Reply(reply, usage) if model::refusal(&reply).is_none() => break (reply, usage),
                Answer::Reply(_, usage) => break (Reply::default(), usage),
                Answer::Overflow(_) if room <= MIN_ACCOUNT_BYTES => break (Reply::default(), Usage::default()),
                Answer::Overflow(_) => {
                    self.learn_window(Ask::Summary(&account));
                    room = room.min(account.len() as u64) / 2;
                }
            }
        };
        let summary = summary(&self.record.history, &notes, (room / 2).max(MIN_ACCOUNT_BYTES) as usize);
        let compaction = Compaction { summary, covers: self.record.history.entries };
        Ok(self.record.save_request(Some(Kind::Compaction(compaction)), usage).await?)
    }

    /// The window is smaller than a request that did not fit it.
    fn learn_window(&mut self, refused: Ask) {
        self.facts.context_window = self.facts.context_window.into_iter().chain([self.size_of(refused)]).min();
    }
}

/// Where the notes are missing or unfinished, the steps themselves are cut down to fill the rest of `limit`.
fn summary(history: &History, notes: &Reply, limit: usize) -> String {
    if notes.text.trim().is_empty() {
        return account(history, limit);
    }
    if !notes.truncated {
        return clip(&notes.text, limit).into();
    }
    let begun = clip(&notes.text, limit / 2);
    format!("{begun}\n\n{}\n{}", prompt::NOTES_CUT_OFF, account(history, limit - begun.len()))
}

/// The session as plain text of about `limit` bytes. The longest steps are cut first, and the latest is cut least.
fn account(history: &History, limit: usize) -> String {
    let mut steps = Vec::new();
    for message in history.messages() {
        match message {
            Message::User(text) if prompt::is_guidance(text) => {}
            Message::User(text) => steps.push(("Told", text, 8)),
            Message::Reply(reply) => {
                steps.extend(Some(("Said", reply.text.as_str(), 2)).filter(|_| !reply.text.is_empty()));
                steps.extend(reply.tool_calls.iter().map(|call| (call.name.as_str(), call.arguments_json.as_str(), 1)));
            }
            Message::Result(result) => {
                steps.push((if result.is_error { "Error" } else { "Result" }, &result.output, 1));
                steps.extend(result.image.as_ref().map(|_| ("Note", prompt::IMAGE_DISPLACED, 2)));
            }
        }
    }
    if let Some((_, _, weight)) = steps.last_mut() {
        *weight = 8;
    }
    // A heading and the note of a cut take about this much.
    const OVERHEAD: usize = 48;
    let size =
        |share: usize| steps.iter().map(|(_, text, weight)| text.len().min(share * weight) + OVERHEAD).sum::<usize>();
    let mut share = limit;
    while share > OVERHEAD && size(share) > limit {
        share = share * 3 / 4;
    }
    let lines: Vec<_> =
        steps.iter().map(|(head, text, weight)| format!("[{head}] {}", clip(text, share * weight))).collect();
    clip(&lines.join("\n"), limit).into_owned()
}
