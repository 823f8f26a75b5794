//! Keys, from the bytes that a terminal sends for them.

use terminput::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

const ESCAPE: u8 = 0x1b;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Key {
    Move(Motion),
    Left,
    Right,
    Enter,
    Esc,
    Tab,
    Backspace,
    Char(char),
    Ctrl(char),
    Paste(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Start,
    End,
}

impl Key {
    /// How it moves, where no text is being typed.
    pub(super) fn motion(&self) -> Option<Motion> {
        Some(match self {
            Self::Move(motion) => *motion,
            Self::Char('k') => Motion::Up,
            Self::Char('j') => Motion::Down,
            Self::Ctrl('u' | 'b') => Motion::PageUp,
            Self::Ctrl('d' | 'f') | Self::Char(' ') => Motion::PageDown,
            Self::Char('g') => Motion::Start,
            Self::Char('G') => Motion::End,
            _ => return None,
        })
    }

    /// Types it at the end of a text.
    pub(super) fn edit(&self, text: &mut String) {
        match self {
            Self::Char(character) => text.push(*character),
            Self::Paste(pasted) => *text += &pasted.replace("\r\n", "\n").replace('\r', "\n"),
            Self::Backspace | Self::Ctrl('h') => drop(text.pop()),
            Self::Ctrl('w') => text.truncate(text.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len()),
            Self::Ctrl('u') => text.clear(),
            _ => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    /// The start of a key whose rest is still to come.
    partial: Vec<u8>,
}

impl Decoder {
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Vec<Key> {
        let mut keys = Vec::new();
        for (position, &byte) in bytes.iter().enumerate() {
            self.partial.push(byte);
            // No key has Alt, so an escape before anything but a sequence is Esc, with the next key close behind it.
            if self.partial == [ESCAPE] && matches!(bytes.get(position + 1), Some(b'[' | b'O')) {
                continue;
            }
            match Event::parse_from(&self.partial) {
                Ok(None) => continue,
                Ok(Some(Event::Key(event))) => keys.extend(key(event)),
                Ok(Some(Event::Paste(text))) => keys.push(Key::Paste(text)),
                Ok(Some(_)) | Err(_) => {}
            }
            self.partial.clear();
        }
        keys
    }
}

fn key(KeyEvent { code, modifiers, kind, .. }: KeyEvent) -> Option<Key> {
    if kind == KeyEventKind::Release || modifiers.intersects(KeyModifiers::ALT | KeyModifiers::SUPER) {
        return None;
    }
    Some(match code {
        KeyCode::Up => Key::Move(Motion::Up),
        KeyCode::Down => Key::Move(Motion::Down),
        KeyCode::PageUp => Key::Move(Motion::PageUp),
        KeyCode::PageDown => Key::Move(Motion::PageDown),
        KeyCode::Home => Key::Move(Motion::Start),
        KeyCode::End => Key::Move(Motion::End),
        KeyCode::Left => Key::Left,
        KeyCode::Right => Key::Right,
        KeyCode::Enter => Key::Enter,
        KeyCode::Esc => Key::Esc,
        KeyCode::Tab => Key::Tab,
        KeyCode::Backspace => Key::Backspace,
        KeyCode::Char(letter) if modifiers.contains(KeyModifiers::CTRL) => Key::Ctrl(letter),
        KeyCode::Char(letter) if modifiers.contains(KeyModifiers::SHIFT) => Key::Char(letter.to_ascii_uppercase()),
        KeyCode::Char(character) => Key::Char(character),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::{Key::*, *};

    #[test]
    fn keys_arrive_together_in_pieces_and_in_kittys_encoding() {
        let mut decoder = Decoder::default();
        assert_eq!(decoder.decode(b"\x1b[A\x1b\x1bq\r\x1b[6"), [Move(Motion::Up), Esc, Esc, Char('q'), Enter]);
        assert_eq!(decoder.decode(b"~\xe5\xae"), [Move(Motion::PageDown)]);
        assert_eq!(decoder.decode(b"\xbd\x1b[200~xy\x1b[201~"), [Char('宽'), Paste("xy".into())]);
        assert_eq!(decoder.decode(b"\x1b[27u\x1b[103;2u\x1b[120;1:3u\x1b[100;5u"), [Esc, Char('G'), Ctrl('d')]);
    }
}
