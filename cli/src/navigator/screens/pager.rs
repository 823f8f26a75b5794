//! Long text that wraps, scrolls, grows at its end and can be searched.

use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::{Color, Style},
    text::{Line, Span},
    widgets::Widget,
};
use textwrap::{Options, WrapAlgorithm};

use crate::navigator::{keys::Motion, paint::styled};

/// Its text may have our colours in it, each of which ends on the line where it began.
#[derive(Default)]
pub(super) struct Pager {
    lines: Vec<String>,
    /// How many of the lines are there for good. The rest are the ending.
    lasting: usize,
    /// The lines so far wrapped, each row with its line's index.
    rows: Vec<(usize, Line<'static>)>,
    size: (usize, usize),
    top: usize,
    /// The row of the match that was last gone to.
    found: Option<usize>,
    pub(super) is_tailing: bool,
    pub(super) search: String,
}

impl Pager {
    pub(super) fn of(text: &str) -> Self {
        let mut pager = Self::default();
        pager.push(text);
        pager
    }

    /// Adds text for good, in the place of the ending.
    pub(super) fn push(&mut self, text: &str) {
        self.end_with(text);
        self.lasting = self.lines.len();
    }

    pub(super) fn end_with(&mut self, text: &str) {
        if !self.lines[self.lasting..].iter().eq(text.lines()) {
            self.lines.truncate(self.lasting);
            self.rows.truncate(self.first_row_of(self.lasting));
            self.lines.extend(text.lines().map(Into::into));
        }
    }

    fn first_row_of(&self, line: usize) -> usize {
        self.rows.partition_point(|(of, _)| *of < line)
    }

    /// Wraps what is new, or everything if the width is, and gives the number of rows.
    pub(super) fn lay_out(&mut self, width: u16) -> usize {
        let mut anchor = None;
        if self.size.0 != usize::from(width) {
            anchor = self.rows.get(self.top).map(|(line, _)| *line);
            (self.size.0, self.rows, self.found) = (width.into(), Vec::new(), None);
        }
        let next = self.rows.last().map_or(0, |(line, _)| line + 1);
        for (index, line) in self.lines.iter().enumerate().skip(next) {
            self.rows.extend(wrap(line, width.into()).into_iter().map(|row| (index, row)));
        }
        self.top = anchor.map_or(self.top, |line| self.first_row_of(line));
        self.rows.len()
    }

    /// Wraps the text for an area, as drawing it there would.
    pub(super) fn fit(&mut self, area: Rect) {
        self.lay_out(area.width);
        self.size.1 = area.height.into();
        self.top = if self.is_tailing { self.last_top() } else { self.top.min(self.last_top()) };
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.size.1)
    }

    pub(super) fn go_to_ending(&mut self) {
        (self.top, self.is_tailing) = (self.first_row_of(self.lasting), false);
    }

    pub(super) fn scroll(&mut self, motion: Motion) {
        let page = self.size.1.saturating_sub(1).max(1);
        (self.top, self.is_tailing) = match motion {
            Motion::Up => (self.top.saturating_sub(1), false),
            Motion::PageUp => (self.top.saturating_sub(page), false),
            Motion::Start => (0, false),
            Motion::Down => (self.top + 1, self.is_tailing),
            Motion::PageDown => (self.top + page, self.is_tailing),
            Motion::End => (usize::MAX, true),
        };
        (self.top, self.found) = (self.top.min(self.last_top()), None);
    }

    /// Goes to the match `step` matches on, round the ends, and says whether there is any. 0 stays on a row that matches.
    pub(super) fn seek(&mut self, step: isize) -> bool {
        let (search, count) = (self.search.to_lowercase(), self.rows.len());
        let from = self.found.map_or(self.top, |row| row + usize::from(step > 0));
        let row = |passed| if step < 0 { from + count - 1 - passed } else { from + passed } % count;
        let matches =
            |row: &usize| !search.is_empty() && self.rows[*row].1.to_string().to_lowercase().contains(&search);
        self.found = (0..count).map(row).find(matches);
        if let Some(row) = self.found {
            self.is_tailing = false;
            if !(self.top..self.top + self.size.1).contains(&row) {
                self.top = row.saturating_sub(self.size.1 / 3);
            }
        }
        self.found.is_some()
    }

    /// Where it is, for a title.
    pub(super) fn position(&self) -> String {
        let (count, bottom) = (self.rows.len(), self.top + self.size.1);
        match self.is_tailing {
            true => "tailing".into(),
            false if count <= self.size.1 => String::new(),
            false => format!("{}–{} of {count}", self.top + 1, bottom.min(count)),
        }
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect) {
        self.fit(area);
        let search = self.search.to_lowercase();
        for ((index, (_, row)), area) in self.rows.iter().enumerate().skip(self.top).zip(area.rows()) {
            row.render(area, buffer);
            let plain = row.to_string().to_lowercase();
            let mark = Style::new().fg(Color::Yellow).reversed();
            let mark = if self.found == Some(index) { mark.bold().underlined() } else { mark };
            let width = |text: &str| Span::raw(text).width() as u16;
            for (at, _) in plain.match_indices(&search).take_while(|_| !search.is_empty()) {
                let place = Rect { x: area.x + width(&plain[..at]), width: width(&search), ..area };
                buffer.set_style(place.intersection(area), mark);
            }
        }
    }
}

/// At least one row. Later rows start under the first's text, past its indent, bullet or number.
fn wrap(line: &str, width: usize) -> Vec<Line<'static>> {
    let line = line.replace('\t', "    ");
    if line.len() <= width && !line.contains('\x1b') {
        return vec![Line::raw(line)];
    }
    let plain = console::strip_ansi_codes(&line);
    let margin = plain.chars().take_while(|c| c.is_ascii_digit() || " .•│".contains(*c)).enumerate();
    let indent = " ".repeat(margin.filter(|(_, c)| *c == ' ').last().map_or(0, |(at, _)| at + 1).min(width / 3));
    let options = Options::new(width.max(2)).subsequent_indent(&indent).wrap_algorithm(WrapAlgorithm::FirstFit);
    let rows = styled(&textwrap::fill(&line, options));
    if rows.is_empty() { vec![Line::default()] } else { rows }
}
