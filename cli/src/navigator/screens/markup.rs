//! Markdown, JSON and diffs from a model, as safe and coloured text.

use console::Style;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::Value;

use crate::{navigator::paint::INK, ui::text};

/// A string is prose. Anything else is laid out as JSON, after its report if it has one.
pub(super) fn value(json: &str) -> String {
    match (serde_json::from_str(json), convoke_coordinator::json::prose(json)) {
        (Ok(Value::String(prose)), _) => markdown(&prose),
        (Ok(Value::Object(mut rest)), Some(report)) => {
            rest.retain(|_, field| *field != report);
            let rest = (!rest.is_empty()).then(|| format!("\n{:#}", Value::Object(rest)));
            markdown(&report) + &text::block(&rest.unwrap_or_default())
        }
        (Ok(value), _) => text::block(&format!("{value:#}")),
        (Err(_), _) => text::block(json),
    }
}

pub(super) fn diff(patch: &str) -> String {
    let paint = |line: &str| match line.chars().next() {
        Some('+') => INK.good(line),
        Some('-') => INK.bad(line),
        Some('@') => INK.dim(line),
        _ => line.to_owned(),
    };
    text::block(patch).lines().map(|line| paint(line) + "\n").collect()
}

/// Source with its lines numbered.
pub(super) fn listing(source: &str) -> String {
    let numbered = |(index, line)| format!("{} {line}\n", INK.dim(format!("{:>4}", index + 1)));
    text::block(source).lines().enumerate().map(numbered).collect()
}

/// Line breaks are kept, so tables and plain text stay as they were written.
pub(super) fn markdown(source: &str) -> String {
    let mut writer = Writer::default();
    Parser::new(source).for_each(|event| writer.take(event));
    writer.out.trim_end().to_owned() + "\n"
}

#[derive(Default)]
struct Writer {
    out: String,
    /// For each open element: its style, and how far it indents.
    open: Vec<(Style, usize)>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    /// Where each open link leads.
    links: Vec<String>,
    is_in_diff: bool,
    /// Nothing follows the item's bullet yet.
    is_after_bullet: bool,
}

impl Writer {
    fn take(&mut self, event: Event) {
        let style = self.open.last().map(|(style, _)| style.clone()).unwrap_or_default();
        match event {
            Event::Start(tag) => self.start(tag, style),
            Event::End(tag) => {
                self.open.pop();
                match tag {
                    TagEnd::List(_) => drop(self.lists.pop()),
                    TagEnd::Link | TagEnd::Image => {
                        let link = self.links.pop().filter(|link| !link.is_empty() && !self.ends_with(link));
                        link.into_iter().for_each(|link| self.write(&format!(" ({link})"), &Style::new().dim()));
                    }
                    TagEnd::CodeBlock => self.is_in_diff = false,
                    _ => {}
                }
            }
            Event::Text(patch) if self.is_in_diff => diff(&patch).split_inclusive('\n').for_each(|line| self.put(line)),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, &style),
            Event::Code(code) => self.write(&code, &style.cyan()),
            Event::SoftBreak | Event::HardBreak => self.out.push('\n'),
            Event::Rule => {
                self.separate(true);
                self.write("───", &style.dim());
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag, style: Style) {
        let opened = match tag {
            Tag::Emphasis => (style.italic(), 0),
            Tag::Strong => (style.bold(), 0),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                (style.underlined(), 0)
            }
            Tag::List(first) => {
                self.separate(self.lists.is_empty());
                self.lists.push(first);
                (style, 0)
            }
            Tag::Item => {
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                let bullet = number.map_or("• ".into(), |number| format!("{number}. "));
                self.is_after_bullet = false;
                self.separate(false);
                self.put(&bullet);
                self.is_after_bullet = true;
                (style, bullet.chars().count())
            }
            block => {
                self.separate(true);
                match block {
                    Tag::Heading { .. } => (style.bold().underlined(), 0),
                    Tag::BlockQuote(_) => (style.italic(), 2),
                    Tag::CodeBlock(kind) => {
                        self.is_in_diff = matches!(kind, CodeBlockKind::Fenced(it) if matches!(&*it, "diff" | "patch"));
                        (style.cyan(), 2)
                    }
                    _ => (style, 0),
                }
            }
        };
        self.open.push(opened);
    }

    fn ends_with(&self, link: &str) -> bool {
        self.out.trim_end_matches("\x1b[0m").ends_with(link)
    }

    fn separate(&mut self, with_blank_line: bool) {
        let ending = if with_blank_line { "\n\n" } else { "\n" };
        while !self.out.is_empty() && !self.is_after_bullet && !self.out.ends_with(ending) {
            self.out.push('\n');
        }
    }

    /// Made safe only here, since the parser turns an entity such as `&#27;` into the character.
    fn write(&mut self, text: &str, style: &Style) {
        for line in text::block(text).split_inclusive('\n') {
            let words = line.trim_end_matches('\n');
            self.put(&(INK.paint(style.clone(), words) + &line[words.len()..]));
        }
    }

    fn put(&mut self, piece: &str) {
        const DEEPEST: usize = 20;
        if self.out.is_empty() || self.out.ends_with('\n') {
            self.out += &" ".repeat(self.open.iter().take(DEEPEST).map(|(_, indent)| indent).sum());
        }
        self.out += piece;
        self.is_after_bullet = false;
    }
}
