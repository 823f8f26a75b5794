//! Lists of any length, of which only the rows in sight are ever drawn.

use std::ops::Range;

use console::{Alignment, measure_text_width, pad_str};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::{Color, Modifier, Style},
    widgets::Widget,
};

use crate::{
    navigator::{
        keys::Motion,
        paint::{INK, line},
    },
    ui::text,
};

const GAP: usize = 2;
/// Columns are dropped before one that may be cut gets narrower than this.
const READABLE: usize = 22;

/// Where a motion leads in a list, which wraps at its ends.
pub(super) fn moved(at: usize, motion: Motion, length: usize, page: usize) -> usize {
    let last = length.saturating_sub(1);
    match motion {
        Motion::Up => at.checked_sub(1).unwrap_or(last),
        Motion::Down if at >= last => 0,
        Motion::Down => at + 1,
        Motion::PageUp => at.saturating_sub(page.max(1)),
        Motion::PageDown => (at + page.max(1)).min(last),
        Motion::Start => 0,
        Motion::End => last,
    }
}

/// Whether every word of a search is in some field, in any case.
pub(super) fn fits(search: &str, fields: &[&str]) -> bool {
    let fields = fields.join("\n").to_lowercase();
    search.to_lowercase().split_whitespace().all(|word| fields.contains(word))
}

/// How a table gives way to a narrow window.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    /// In the order in which they go.
    pub(super) dropped: &'static [usize],
    /// In the order in which they are cut short.
    pub(super) cut: &'static [usize],
}

impl Columns {
    fn fit(self, widths: &mut [usize], room: usize) {
        let excess = |widths: &[usize]| {
            widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>().saturating_sub(room + GAP)
        };
        for &column in self.dropped {
            if excess(widths) > self.cut.iter().map(|&it| widths[it].saturating_sub(READABLE)).sum::<usize>() {
                widths[column] = 0;
            }
        }
        for least in [READABLE, 1] {
            for &column in self.cut {
                widths[column] -= excess(widths).min(widths[column].saturating_sub(least));
            }
        }
    }
}

/// The part of a list that is in sight.
#[derive(Default)]
pub(super) struct Window {
    top: usize,
    pub(super) height: usize,
}

pub(super) struct Rows {
    pub(super) length: usize,
    pub(super) selected: Option<usize>,
    pub(super) is_focused: bool,
    pub(super) columns: Columns,
}

impl Window {
    pub(super) fn draw<const N: usize>(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        Rows { length, selected, is_focused, columns }: Rows,
        row: impl Fn(usize) -> [String; N],
    ) {
        let rows: Vec<_> = self.scroll(area.height.into(), length, selected).map(row).collect();
        let mut widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0));
        columns.fit(&mut widths, usize::from(area.width).saturating_sub(2));
        for ((position, cells), area) in (self.top..).zip(rows).zip(area.rows()) {
            let is_selected = selected == Some(position);
            let mut out = if is_selected { "› " } else { "  " }.to_owned();
            for (cell, width) in cells.iter().zip(widths).filter(|(_, width)| *width > 0) {
                out += &pad_str(&text::cut(cell, width), width + GAP, Alignment::Left, None);
            }
            line(&out).render(area, buffer);
            if is_selected && is_focused {
                buffer.set_style(area, Style::new().fg(Color::Reset).remove_modifier(Modifier::DIM).reversed());
            }
        }
    }

    fn scroll(&mut self, height: usize, length: usize, selected: Option<usize>) -> Range<usize> {
        if let Some(at) = selected {
            self.top = self.top.max((at + 1).saturating_sub(height)).min(at);
        }
        (self.top, self.height) = (self.top.min(length.saturating_sub(height)), height);
        self.top..length.min(self.top + height)
    }
}

/// Draws a titled rule along the top of an area, and gives the rest.
pub(super) fn section(buffer: &mut Buffer, area: Rect, title: &str, note: &str) -> Rect {
    let note = if note.is_empty() { String::new() } else { format!("{note} ") };
    let rule = INK.dim(format!("{note}{}", "─".repeat(area.width.into())));
    line(&format!("{} {} {rule}", INK.dim("─"), INK.bold(title))).render(area, buffer);
    Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area }
}

/// For the title of a list.
pub(super) fn position(selected: Option<usize>, length: usize) -> String {
    selected.filter(|_| length > 0).map_or_else(|| length.to_string(), |at| format!("{} of {length}", at + 1))
}

/// What stands in the place of an empty list.
pub(super) fn placeholder(buffer: &mut Buffer, area: Rect, text: &str) {
    line(&INK.dim(text::cut(&format!("  {text}"), area.width.into()))).render(area, buffer);
}
