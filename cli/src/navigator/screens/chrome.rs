//! What surrounds every screen: the trail above it, and the messages and keys below.

use console::measure_text_width;
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Margin, Rect},
    style::Stylize,
    text::{Line, Span},
    widgets::Widget,
};

use super::{Screens, View, list, pager::Pager};
use crate::{
    navigator::paint::{INK, line},
    ui::text,
};

/// Beyond any real window. A host's mistake must not take all the memory.
const LARGEST: u16 = 1000;

impl Screens {
    pub(in crate::navigator) fn draw(&mut self, columns: u16, rows: u16) -> Buffer {
        let area = Rect::new(0, 0, columns.min(LARGEST), rows.min(LARGEST));
        let mut buffer = Buffer::empty(area);
        let summary = match (self.view(), &self.run, &self.agent) {
            (View::Agent, _, Some(agent)) => agent.summary(),
            (View::Run, Some(run), _) => run.summary(),
            _ => Vec::new(),
        };
        let trouble = self.trouble.as_ref().map(|cause| INK.bad(format!("Trying again: {}", text::line(cause))));
        let mut messages = Pager::of(&trouble.into_iter().chain(self.message.clone()).collect::<Vec<_>>().join("\n"));
        let for_messages = messages.lay_out(area.width.saturating_sub(2)).min(usize::from(area.height) / 3) as u16;
        let for_dialog = self.dialog.as_mut().map_or(0, |dialog| dialog.height(area.width));
        let for_dialog = for_dialog.min(area.height.saturating_sub(2 + for_messages));
        let for_summary = (summary.len() as u16).min(area.height.saturating_sub(4 + for_messages + for_dialog));
        let heights =
            [1.into(), for_summary.into(), Constraint::Fill(1), for_dialog.into(), for_messages.into(), 1.into()];
        let [top, heading, body, dialog, notices, foot] = Layout::vertical(heights).areas(area);

        self.draw_trail(&mut buffer, top);
        for (text, row) in summary.iter().zip(heading.rows()) {
            put(&mut buffer, row, text);
        }
        self.draw_body(&mut buffer, body);
        if let Some(open) = &mut self.dialog {
            open.draw(&mut buffer, dialog);
        }
        messages.draw(&mut buffer, notices.inner(Margin::new(1, 0)));
        self.draw_foot(&mut buffer, foot);
        buffer
    }

    fn draw_trail(&self, buffer: &mut Buffer, area: Rect) {
        let steps = [
            Some(INK.bold("Convoke")),
            self.run.as_ref().map(|screen| screen.run.run_id.clone()),
            self.agent.as_ref().map(|screen| format!("#{}", screen.agent.number)),
        ];
        let trail = steps.into_iter().flatten().collect::<Vec<_>>().join(&INK.dim(" › "));
        put(buffer, area, &trail);
        if measure_text_width(&trail) + measure_text_width(&self.server) + 4 <= usize::from(area.width) {
            Line::from(format!("{} ", self.server)).dim().right_aligned().render(area, buffer);
        }
    }

    fn draw_body(&mut self, buffer: &mut Buffer, area: Rect) {
        self.body = area;
        match (&mut self.page, &mut self.agent, &mut self.run) {
            (Some(open), ..) => page(buffer, area, &open.title, &mut open.pager),
            (_, Some(agent), _) if agent.shows_transcript => page(buffer, area, "Transcript", &mut agent.transcript),
            (_, Some(agent), _) => page(buffer, area, "Summary", &mut agent.brief),
            (.., Some(run)) if run.shows_output => page(buffer, area, "Log and result", &mut run.output),
            (.., Some(run)) => run.draw(buffer, area),
            _ => self.home.draw(buffer, area),
        }
    }

    fn draw_foot(&mut self, buffer: &mut Buffer, area: Rect) {
        let search = self.search().clone();
        if self.is_searching {
            return field(buffer, area, " /", &search);
        }
        let (mut hints, last) = match &self.dialog {
            Some(dialog) => (dialog.hints(), None),
            None => (self.hints(), Some("? help")),
        };
        let search = (!search.is_empty() && last.is_some()).then(|| INK.warn(format!("/{}", text::fit(&search, 20))));
        let written = |hints: &[&str]| {
            let hint = |hint: &&str| hint.split_once(' ').map(|(key, does)| format!("{key} {}", INK.dim(does)));
            search.iter().cloned().chain(hints.iter().chain(&last).filter_map(hint)).collect::<Vec<_>>().join("  ")
        };
        while measure_text_width(&written(&hints)) >= usize::from(area.width) && hints.pop().is_some() {}
        put(buffer, area, &written(&hints));
    }
}

fn put(buffer: &mut Buffer, area: Rect, text: &str) {
    line(&text::cut(&format!(" {text}"), area.width.into())).render(area, buffer);
}

/// Where a titled pager's text goes.
pub(super) fn text_area(area: Rect) -> Rect {
    Rect::new(area.x + 1, area.y + 1, area.width.saturating_sub(2), area.height.saturating_sub(1))
}

pub(super) fn page(buffer: &mut Buffer, area: Rect, title: &str, pager: &mut Pager) {
    pager.draw(buffer, text_area(area));
    list::section(buffer, area, title, &pager.position());
}

/// The end of what has been typed, and a cursor.
pub(super) fn field(buffer: &mut Buffer, area: Rect, label: &str, typed: &str) {
    let typed = text::block(typed).replace('\n', "↵").replace('\t', " ");
    let field = Line::from_iter([Span::raw(label), Span::raw(typed), " ".reversed()]);
    if field.width() > usize::from(area.width) { field.right_aligned() } else { field }.render(area, buffer);
}
