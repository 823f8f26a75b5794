//! Making up a string that matches a regular expression.

use regex_syntax::hir::{Class, Hir, HirKind};

const MAX_LENGTH: usize = 100_000;

/// A match of at least `min_length` characters, if the pattern has one. Each `variant` tries for another.
pub(super) fn matching(pattern: &str, min_length: usize, variant: usize) -> Option<String> {
    let hir = regex_syntax::parse(pattern).ok()?;
    let shortest = hir.properties().minimum_len()?;
    let mut writer = Writer { text: String::new(), variant, to_add: min_length.saturating_sub(shortest) };
    (shortest.max(min_length) <= MAX_LENGTH).then(|| writer.write(&hir))?;
    // A pattern that is not anchored at its end still matches with padding.
    Some(format!("{:x<min_length$}", writer.text, min_length = min_length.min(usize::from(u16::MAX))))
}

struct Writer {
    text: String,
    /// Spent digit by digit, on each choice in turn.
    variant: usize,
    /// How many characters repetitions must add to the shortest match.
    to_add: usize,
}

impl Writer {
    fn choose<'a, T>(&mut self, choices: &'a [T]) -> Option<&'a T> {
        let choice = choices.get(self.variant.checked_rem(choices.len())?);
        self.variant /= choices.len();
        choice
    }

    fn write(&mut self, hir: &Hir) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
            HirKind::Literal(literal) => self.text += &String::from_utf8_lossy(&literal.0),
            HirKind::Class(Class::Unicode(class)) => {
                let holds = |it: &char| class.iter().any(|range| (range.start()..=range.end()).contains(it));
                let mut plain: Vec<_> = ('a'..='z').chain('0'..='9').chain('A'..='Z').filter(holds).collect();
                if plain.is_empty() {
                    plain.extend(class.iter().map(|range| range.start()));
                }
                let chosen = self.choose(&plain);
                self.text.extend(chosen);
            }
            HirKind::Repetition(repeat) => {
                let each = repeat.sub.properties().minimum_len().unwrap_or(0).max(1);
                let room = repeat.max.map_or(usize::MAX, |max| (max - repeat.min) as usize);
                let extra = self.to_add.div_ceil(each).min(room);
                self.to_add = self.to_add.saturating_sub(extra * each);
                for _ in 0..(repeat.min as usize + extra).min(MAX_LENGTH) {
                    self.write(&repeat.sub);
                }
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(branches) => {
                if let Some(branch) = self.choose(branches) {
                    self.write(branch);
                }
            }
        }
    }
}
