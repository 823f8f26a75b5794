//! Between coloured text, as the rest of the command line writes it, and ratatui's cells.

use std::env;

use ansi_to_tui::IntoText;
use ratatui::{
    buffer::{Buffer, Cell},
    style::{Color, Modifier},
    text::{Line, Span},
};

use crate::ui::Palette;

/// Screens are always drawn in colour. It is taken out, if need be, as they become lines.
pub(super) const INK: Palette = Palette::new(true);

pub(super) fn wants_colour() -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Outside text in it must have been through `ui::text`, so that all of its colours are ours.
pub(super) fn styled(text: &str) -> Vec<Line<'static>> {
    text.into_text().unwrap_or_default().lines
}

pub(super) fn line(text: &str) -> Line<'static> {
    styled(text).into_iter().next().unwrap_or_default()
}

/// Each row with its escape codes, as wide as the buffer.
pub(super) fn lines(buffer: &Buffer) -> Vec<String> {
    let coloured = wants_colour();
    let row = |cells: &[Cell]| {
        let (mut out, mut current, mut column) = (String::new(), (Color::Reset, Modifier::empty()), 0);
        while let Some(cell) = cells.get(column) {
            let look = (if coloured { cell.fg } else { Color::Reset }, cell.modifier);
            if look != current {
                out += &codes(look);
                current = look;
            }
            out += cell.symbol();
            column += Span::raw(cell.symbol()).width().max(1);
        }
        out + "\x1b[0m"
    };
    buffer.content.chunks(usize::from(buffer.area.width).max(1)).map(row).collect()
}

fn codes((colour, modifier): (Color, Modifier)) -> String {
    let colour = match colour {
        Color::Red => ";31",
        Color::Green => ";32",
        Color::Yellow => ";33",
        Color::Cyan => ";36",
        _ => "",
    };
    let effects = [
        (Modifier::BOLD, ";1"),
        (Modifier::DIM, ";2"),
        (Modifier::ITALIC, ";3"),
        (Modifier::UNDERLINED, ";4"),
        (Modifier::REVERSED, ";7"),
    ];
    let effects: String = effects.iter().filter(|(effect, _)| modifier.contains(*effect)).map(|it| it.1).collect();
    format!("\x1b[0{colour}{effects}m")
}
