//! What a person's words ask for: a workflow, or a budget.

use convoke_proto::Limits;
use serde_json::{Map, Value};

const DEFAULT_WORD: &str = "workflow";
const ENABLED_KEY: &str = "keywordTriggerEnabled";
const WORD_KEY: &str = "keywordTriggerWord";
/// A shorter message is taken for a reply, not a task.
const SUBSTANTIVE_CHARS: usize = 16;

/// The word that makes a message ask for a workflow.
#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub enabled: bool,
    pub word: String,
}

impl Default for Trigger {
    fn default() -> Self {
        Self { enabled: true, word: DEFAULT_WORD.into() }
    }
}

impl Trigger {
    /// From the keys of omp's `settings.json`.
    pub fn from_settings(settings: &Map<String, Value>) -> Self {
        let word = settings.get(WORD_KEY).and_then(Value::as_str).map(str::trim).filter(|word| can_trigger(word));
        let enabled = settings.get(ENABLED_KEY).and_then(Value::as_bool).unwrap_or(true);
        Self { enabled, word: word.unwrap_or(DEFAULT_WORD).into() }
    }

    /// `/workflows-trigger`. Gives what to tell the user, and the settings to save.
    pub fn command(&mut self, args: &str) -> Result<(String, Map<String, Value>), String> {
        let (verb, rest) = args.trim().split_once(char::is_whitespace).unwrap_or((args.trim(), ""));
        let changed: Option<(_, Value)> = match (verb.to_lowercase().as_str(), rest.trim()) {
            ("" | "status", "") => None,
            (switch @ ("on" | "off"), "") => {
                self.enabled = switch == "on";
                Some((ENABLED_KEY, self.enabled.into()))
            }
            ("reset", "") => Some((WORD_KEY, self.set_word(DEFAULT_WORD))),
            ("set", word) if can_trigger(word) => Some((WORD_KEY, self.set_word(word))),
            ("set", _) => {
                return Err("Give one word that does not begin with /, as in /workflows-trigger set swarm.".into());
            }
            _ => return Err("Use /workflows-trigger with on, off, set WORD, reset or status.".into()),
        };
        let state = if self.enabled { "on" } else { "off" };
        let notice = format!("The trigger word is {:?}, and it is {state}.", self.word);
        Ok((notice, changed.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    fn set_word(&mut self, word: &str) -> Value {
        self.word = word.into();
        word.into()
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let has_plural = self.word.eq_ignore_ascii_case(DEFAULT_WORD);
        self.enabled && (mentions(text, &self.word) || (has_plural && mentions(text, "workflows")))
    }
}

fn can_trigger(word: &str) -> bool {
    !word.is_empty() && !word.starts_with('/') && !word.contains(char::is_whitespace)
}

/// Whether `word` stands alone, in any case, rather than in an identifier, a path, a file's name or a flag.
pub(super) fn mentions(text: &str, word: &str) -> bool {
    // Scripts from the CJK blocks on put no spaces between words.
    let is_letter = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let joins = |c: char| is_letter(c) || "_/\\$-".contains(c);
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    text.match_indices(&word).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        let has_extension = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_letter));
        !before.ends_with(joins) && !after.starts_with(joins) && !has_extension
    })
}

pub(super) fn is_substantive(text: &str) -> bool {
    let text = text.trim();
    !text.starts_with('/') && text.chars().nth(SUBSTANTIVE_CHARS - 1).is_some()
}

/// The output tokens that a last word such as `+500k`, `+1.5M` or `+20000` grants.
pub fn budget(text: &str) -> Option<u64> {
    let amount = text.split_whitespace().next_back()?.strip_prefix('+')?.to_ascii_lowercase();
    let (number, zeros) = match (amount.strip_suffix('k'), amount.strip_suffix('m')) {
        (Some(number), _) => (number, 3),
        (_, Some(number)) => (number, 6),
        _ => (amount.as_str(), 0),
    };
    // In digits, since 1.1 times 1000 is not a whole number in floating point.
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.trim_end_matches('0');
    let digits = format!("{whole}{fraction:0<zeros$}");
    let is_whole = fraction.len() <= zeros && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|total| is_whole && (1..=Limits::MAX_BUDGET).contains(total))
}
