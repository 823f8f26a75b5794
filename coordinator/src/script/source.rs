//! A script's text, and places in it.

use std::iter;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use convoke_proto::{ErrorCode, Failure, Location};
use oxc_span::Span;

/// A script as an editor shows it: no byte order mark, and every line ends with `\n`.
#[derive(Debug, PartialEq)]
pub(super) struct Source {
    path: String,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub(super) fn new(path: &str, text: &str) -> Self {
        // JavaScript reads all three line ends as `\n`, in template literals too, so this changes no meaning.
        let text = text.trim_start_matches('\u{feff}');
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() };
        let line_starts = iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { path: path.to_owned(), text, line_starts }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The line, counted from 1, that holds a byte.
    pub(super) fn line_of(&self, offset: u32) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset as usize) as u32
    }

    /// The error that refuses this script because of what stands at `span`.
    pub(super) fn refuse(&self, span: Span, message: impl Into<String>) -> Failure {
        let location = self.locate(span.start as usize..span.end as usize);
        Failure { location: Some(location.into()), ..Failure::new(ErrorCode::ScriptValidationError, message) }
    }

    pub(super) fn locate(&self, span: Range<usize>) -> Location {
        let start = self.text.floor_char_boundary(span.start.min(self.text.trim_end().len()));
        let line = self.line_of(start as u32);
        let bounds = self.line_range(line);
        let end = self.text.floor_char_boundary(span.end.clamp(start, bounds.end));
        let snippet = Snippet::source(&self.text[bounds.clone()])
            .line_start(line as usize)
            .annotation(AnnotationKind::Primary.span(start - bounds.start..end - bounds.start));
        Location {
            file: self.path.clone(),
            line,
            column: self.text[bounds.start..start].chars().count() as u32 + 1,
            excerpt: Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]),
        }
    }

    /// The bytes of a line, or of the nearest one that exists.
    pub(super) fn line_range(&self, line: u32) -> Range<usize> {
        let line = line.clamp(1, self.line_starts.len() as u32);
        let end = self.line_starts.get(line as usize).map_or(self.text.len(), |next| next - 1);
        self.line_starts[line as usize - 1]..end
    }
}
