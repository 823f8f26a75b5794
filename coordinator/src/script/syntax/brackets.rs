//! A quick look at how a script's brackets nest, before oxc is let at it.
//!
//! oxc parses `(a = …)` once as parameters and again as an expression, so its time and memory grow with the depth of
//! parentheses times the length of what they hold.

const MAX_DEPTH: usize = 1_000;
/// The bytes of code, each counted once for every parenthesis around it.
const MAX_WEIGHT: usize = 4 << 20;

/// The offset at which the nesting becomes too much, if it does.
pub(super) fn find_excess(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    // `$` stands for the `${` of a template.
    let mut open = Vec::new();
    let (mut at, mut parentheses, mut weight, mut previous) = (0, 0, 0, b';');
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match (byte, bytes.get(at)) {
            (b'/', Some(b'/')) => at = text[at..].find('\n').map_or(bytes.len(), |end| at + end),
            (b'/', Some(b'*')) => at = text[at + 1..].find("*/").map_or(bytes.len(), |end| at + end + 3),
            _ if byte.is_ascii_whitespace() => {}
            _ => {
                match byte {
                    b'"' | b'\'' => at = skip_to(bytes, at, |rest| rest[0] == byte || rest[0] == b'\n'),
                    // Only a parser can be sure that this is not a division. A wrong guess ends with the line.
                    b'/' if b"(,=:[!&|?{;>".contains(&previous) => {
                        at = skip_to(bytes, at, |rest| b"/\n".contains(&rest[0]))
                    }
                    b'(' | b'[' | b'{' => {
                        open.push(byte);
                        parentheses += usize::from(byte == b'(');
                    }
                    b'`' => at = skip_template(bytes, at, &mut open),
                    b')' | b']' | b'}' => match open.pop() {
                        Some(b'$') => at = skip_template(bytes, at, &mut open),
                        closed => parentheses -= usize::from(closed == Some(b'(')),
                    },
                    _ => {}
                }
                (previous, weight) = (byte, weight + parentheses);
            }
        }
        if open.len() > MAX_DEPTH || weight > MAX_WEIGHT {
            return Some(at - 1);
        }
    }
    None
}

/// The offset just past the first byte that is not escaped and at which `is_end` holds.
fn skip_to(bytes: &[u8], mut at: usize, is_end: impl Fn(&[u8]) -> bool) -> usize {
    while at < bytes.len() && !is_end(&bytes[at..]) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    (at + 1).min(bytes.len())
}

/// Skips the text of a template, up to its end or into its next substitution.
fn skip_template(bytes: &[u8], at: usize, open: &mut Vec<u8>) -> usize {
    let at = skip_to(bytes, at, |rest| rest[0] == b'`' || rest.starts_with(b"${"));
    if !bytes[at - 1..].starts_with(b"${") {
        return at;
    }
    open.push(b'$');
    at + 1
}
