//! Small pieces of text: making outside text safe for a terminal, and writing amounts and tables.

use std::fmt::Display;

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use convoke_proto::Usage;

/// Text from a script or a model, with everything that a terminal would obey made visible instead.
pub(crate) fn block(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => safe.push(c),
            c if c.is_control() || reorders(c) => safe += &format!("\\u{:04x}", c as u32),
            c => safe.push(c),
        }
    }
    safe
}

/// The same, on one line.
pub(crate) fn line(text: &str) -> String {
    block(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same, in at most `width` columns.
pub(crate) fn fit(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width * 8)];
    cut(&line(start), width)
}

/// A line that is already safe, and may have colours, in at most `width` columns.
pub(crate) fn cut(line: &str, width: usize) -> String {
    if measure_text_width(line) <= width {
        return line.to_owned();
    }
    // It counts by character, and an emoji can be wider than the sum of its parts.
    let mut tries = (1..=width).rev().map(|width| truncate_str(line, width, "…"));
    tries.find(|cut| measure_text_width(cut) <= width).unwrap_or_default().into_owned()
}

pub(crate) fn indent(text: &str, by: &str) -> String {
    block(text).lines().flat_map(|line| [by, line, "\n"]).collect()
}

pub(crate) fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

pub(crate) fn tokens(count: u64) -> String {
    let (scaled, unit) = match count {
        0..1_000 => return count.to_string(),
        1_000..999_950 => (count as f64 / 1e3, "k"),
        _ => (count as f64 / 1e6, "M"),
    };
    format!("{}{unit}", format!("{scaled:.1}").trim_end_matches(".0"))
}

pub(crate) fn cost(usage: &Usage) -> String {
    let amount = if usage.cost > 0.0 && usage.cost < 0.1 {
        format!("${:.4}", usage.cost)
    } else {
        format!("${:.2}", usage.cost)
    };
    match usage.known_cost() {
        Some(_) => amount,
        None if usage.cost > 0.0 => format!("over {amount}"),
        None => "unknown".into(),
    }
}

/// The cost, where no heading says that it is one.
pub(crate) fn priced(usage: &Usage) -> String {
    if usage.known_cost().is_none() && usage.cost == 0.0 { "cost unknown".into() } else { cost(usage) }
}

/// Tokens and cost, or nothing if nothing was spent.
pub(crate) fn spend(usage: &Usage) -> String {
    if *usage == Usage::default() {
        return String::new();
    }
    let at_least = if usage.unreported { "at least " } else { "" };
    format!("{at_least}{} tokens · {}", tokens(usage.total()), priced(usage))
}

pub(crate) fn duration(ms: u64) -> String {
    match ms / 1000 {
        0..10 => format!("{:.1}s", ms as f64 / 1000.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub(crate) fn ago(ms: u64) -> String {
    match ms / 60_000 {
        0 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..1440 => format!("{} ago", counted(minutes / 60, "hour")),
        minutes => format!("{} ago", counted(minutes / 1440, "day")),
    }
}

/// Joins the parts that are not empty.
pub(crate) fn dotted(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// Lines of aligned cells. A column with nothing in it takes no room.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
    let mut out = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(widths).filter(|(_, width)| *width > 0) {
            out += &pad_str(cell, width + 2, Alignment::Left, None);
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_outside_text_reaches_the_terminal_as_a_command() {
        assert_eq!(block("a\x1b[2J\r\nb\u{9b}\u{202e}\rc"), "a\\u001b[2J\nb\\u009b\\u202e\\u000dc");
        assert_eq!(fit("one\n  two 宽宽宽", 11), "one two 宽…");
        assert!(measure_text_width(&cut(&"❤️".repeat(9), 6)) <= 6);
    }

    #[test]
    fn amounts_are_short_and_an_unknown_price_is_not_zero() {
        assert_eq!([999, 1_000, 45_250, 999_999, 2_000_000].map(tokens), ["999", "1k", "45.2k", "1M", "2M"]);
        assert_eq!(spend(&Usage { input: 110, unpriced: true, ..Usage::default() }), "110 tokens · cost unknown");
        assert_eq!(cost(&Usage { cost: 1.5, unpriced: true, ..Usage::default() }), "over $1.50");
    }
}
