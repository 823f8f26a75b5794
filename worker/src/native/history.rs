//! One attempt's transcript, folded into what the session needs next. No IO.
//!
//! A live session and one that carries on from saved entries go through the same fold, so they cannot differ.

use convoke_proto::{
    Image, MessageSource, Reply, ToolCall, ToolResult, TranscriptEntry, UserMessage, transcript_entry::Kind,
};

use super::prompt;
use crate::{model::Message, schema::OUTPUT_TOOL, text::clip};

/// Source code and JSON take about this many bytes to a token.
pub(super) const BYTES_PER_TOKEN: u64 = 3;
/// Past 20 in a request, Anthropic takes only smaller images.
const MAX_IMAGES: usize = 20;
/// 16 MB in base64, where Gemini takes a request of 20.
const MAX_IMAGE_BYTES: usize = 12_000_000;
const MAX_REPEATED_FAILURES: u32 = 10;

#[derive(Default)]
pub(crate) struct History {
    /// What the model still sees.
    steps: Vec<Step>,
    /// The latest reply's calls that have been marked as started.
    started: Vec<String>,
    /// The size that the provider last reported, and the bytes added since.
    reported_tokens: u64,
    bytes_since: u64,
    last_failure: Option<blake3::Hash>,
    turn_missed: bool,
    pub entries: u32,
    pub replies: u32,
    pub compactions: u32,
    pub messages_read: u32,
    /// Replies that ended without a valid structured answer, or gave an invalid one.
    pub misses: u32,
    /// How many turns in a row have made the same calls and met only the same errors.
    repeated_failures: u32,
}

enum Step {
    User(String),
    Summary(String),
    Reply(Reply),
    Result(ToolResult),
}

/// The latest reply, while nothing but its tools' results has followed it.
pub(super) struct Turn<'a> {
    pub reply: &'a Reply,
    /// In the order of the calls.
    pub results: Vec<&'a ToolResult>,
}

impl<'a> Turn<'a> {
    pub(super) fn pending(&self) -> &'a [ToolCall] {
        self.reply.tool_calls.get(self.results.len()..).unwrap_or_default()
    }

    pub(super) fn finished(&self) -> impl Iterator<Item = (&'a ToolCall, &'a ToolResult)> {
        self.reply.tool_calls.iter().zip(self.results.iter().copied())
    }
}

impl Step {
    fn message(&self) -> Message<'_> {
        match self {
            Self::User(text) | Self::Summary(text) => Message::User(text),
            Self::Reply(reply) => Message::Reply(reply),
            Self::Result(result) => Message::Result(result),
        }
    }

    fn bytes(&self) -> u64 {
        (match self {
            Self::User(text) | Self::Summary(text) => text.len(),
            Self::Reply(it) => it.text.len() + it.tool_calls.iter().map(|it| it.arguments_json.len()).sum::<usize>(),
            Self::Result(result) => result.output.len() + result.image.as_ref().map_or(0, bytes_of_equal_cost),
        }) as u64
    }
}

impl History {
    pub(super) fn push(&mut self, entry: TranscriptEntry) {
        self.entries += 1;
        match entry.kind {
            Some(Kind::User(message)) => {
                self.messages_read += u32::from(message.source() == MessageSource::Person);
                self.add(Step::User(message.text));
            }
            Some(Kind::Reply(reply)) => {
                self.replies += 1;
                self.started.clear();
                self.turn_missed = reply.tool_calls.is_empty();
                self.misses += u32::from(self.turn_missed);
                self.add(Step::Reply(reply));
                if let Some(tokens) = entry.usage.map(|usage| usage.total()).filter(|tokens| *tokens > 0) {
                    (self.reported_tokens, self.bytes_since) = (tokens, 0);
                }
            }
            Some(Kind::ToolsStarted(started)) => self.started.extend(started.ids),
            Some(Kind::ToolResult(result)) => {
                if result.name == OUTPUT_TOOL && result.is_error && !self.turn_missed {
                    (self.misses, self.turn_missed) = (self.misses + 1, true);
                }
                self.add(Step::Result(result));
                self.count_repeats();
                self.bound_images();
            }
            Some(Kind::ImagesRefused(refused)) => {
                self.leave_out_images(usize::MAX, &prompt::image_refused(&refused.reason))
            }
            // It covers every step before it, but what the agent was told stays word for word.
            Some(Kind::Compaction(compaction)) => {
                self.compactions += 1;
                self.steps.retain(|step| matches!(step, Step::User(_)));
                self.steps.push(Step::Summary(format!("{}\n\n{}", prompt::SUMMARY_HEADING, compaction.summary)));
                self.measure_afresh();
            }
            None => {}
        }
    }

    fn add(&mut self, step: Step) {
        self.bytes_since += step.bytes();
        self.steps.push(step);
    }

    fn measure_afresh(&mut self) {
        (self.reported_tokens, self.bytes_since) = (0, self.steps.iter().map(Step::bytes).sum());
    }

    /// Leaving an image out spoils the provider's cache, so those that the model has seen go down to half the bounds.
    fn bound_images(&mut self) {
        let sizes: Vec<_> = self.images().map(|image| image.data.len()).collect();
        let excess = |share: usize| {
            let fits = |rest: &[usize]| {
                rest.len() <= MAX_IMAGES / share && rest.iter().sum::<usize>() <= MAX_IMAGE_BYTES / share
            };
            (0..sizes.len()).take_while(|&first| !fits(&sizes[first..])).count()
        };
        if excess(1) > 0 {
            let seen = sizes.len() - self.unseen_images().count();
            self.leave_out_images(excess(2).min(seen).max(excess(1)), prompt::IMAGE_DISPLACED);
        }
    }

    /// Puts `note` in place of the oldest `count` images.
    fn leave_out_images(&mut self, count: usize, note: &str) {
        let results = self.steps.iter_mut().filter_map(|it| if let Step::Result(it) = it { Some(it) } else { None });
        for result in results.filter(|result| result.image.is_some()).take(count) {
            result.image = None;
            result.output.extend(["\n", note]);
        }
        self.measure_afresh();
    }

    /// Says whether there was any. This is not saved: a later job is refused once more, which costs nothing.
    pub(super) fn forget_signed_reasoning(&mut self) -> bool {
        let replies = self.steps.iter_mut().filter_map(|it| if let Step::Reply(it) = it { Some(it) } else { None });
        replies.map(|reply| std::mem::take(&mut reply.provider_json).len()).sum::<usize>() > 0
    }

    pub(super) fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages().filter_map(Message::image)
    }

    fn unseen_images(&self) -> impl Iterator<Item = &Image> {
        self.messages().rev().take_while(|it| !matches!(it, Message::Reply(_))).filter_map(Message::image)
    }

    fn count_repeats(&mut self) {
        let Some(turn) = self.turn().filter(|turn| turn.pending().is_empty()) else { return };
        let failure = turn.results.iter().all(|result| result.is_error).then(|| {
            let mut hasher = blake3::Hasher::new();
            for text in turn.finished().flat_map(|(call, result)| [&call.name, &call.arguments_json, &result.output]) {
                hasher.update(text.as_bytes());
            }
            hasher.finalize()
        });
        let earlier = if failure == self.last_failure { self.repeated_failures } else { 0 };
        self.repeated_failures = failure.map_or(0, |_| earlier + 1);
        self.last_failure = failure;
    }

    /// Why the agent must be stopped, if it goes on making one failing call.
    pub(crate) fn endless_failure(&self) -> Option<String> {
        let result = *self.turn().filter(|_| self.repeated_failures >= MAX_REPEATED_FAILURES)?.results.first()?;
        Some(format!(
            "the agent made the same failing {} call {MAX_REPEATED_FAILURES} times in a row: {}",
            clip(&result.name, 100),
            clip(&result.output, 300)
        ))
    }

    pub(super) fn turn(&self) -> Option<Turn<'_>> {
        let mut results = Vec::new();
        for step in self.steps.iter().rev() {
            match step {
                Step::Result(result) => results.push(result),
                Step::Reply(reply) => return Some(Turn { reply, results: results.into_iter().rev().collect() }),
                Step::User(_) | Step::Summary(_) => break,
            }
        }
        None
    }

    pub(super) fn was_started(&self, call: &ToolCall) -> bool {
        self.started.contains(&call.id)
    }

    pub(super) fn messages(&self) -> impl DoubleEndedIterator<Item = Message<'_>> {
        self.steps.iter().map(Step::message)
    }

    pub(super) fn replies(&self) -> impl DoubleEndedIterator<Item = &Reply> {
        self.steps.iter().filter_map(|step| if let Step::Reply(reply) = step { Some(reply) } else { None })
    }

    /// An estimate of the next request's size. `fixed_bytes` is that of the system prompt and the tools.
    pub(super) fn tokens(&self, fixed_bytes: u64) -> u64 {
        let unmeasured = self.bytes_since + if self.reported_tokens == 0 { fixed_bytes } else { 0 };
        self.reported_tokens.saturating_add(unmeasured / BYTES_PER_TOKEN)
    }

    /// The bytes that a compaction would replace. An image that is yet to be seen would only be read again.
    pub(super) fn compactable_bytes(&self) -> u64 {
        let steps = self.steps.iter().filter(|step| matches!(step, Step::Reply(_) | Step::Result(_)));
        steps.map(Step::bytes).sum::<u64>() - self.unseen_images().map(bytes_of_equal_cost).sum::<usize>() as u64
    }
}

/// Providers charge about a token for 750 pixels, and scale large images down.
fn bytes_of_equal_cost(image: &Image) -> usize {
    ((u64::from(image.width) * u64::from(image.height) / 750).clamp(256, 4800) * BYTES_PER_TOKEN) as usize
}

pub(crate) fn user(source: MessageSource, text: impl Into<String>) -> Kind {
    Kind::User(UserMessage { text: text.into(), source: source.into() })
}
