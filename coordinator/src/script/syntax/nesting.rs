//! Keeps a deeply nested script from overflowing the stack.

use std::{panic, thread};

use convoke_proto::{ErrorCode, Failure};
use oxc_ast::AstKind;
use oxc_ast::ast::Program;
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};

use super::brackets;
use crate::script::source::Source;

const MAX_DEPTH: usize = 500;
const BASE_STACK_BYTES: usize = 1 << 20;
const STACK_BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 8 << 10 } else { 4 << 10 };

/// Runs `work` on a stack that holds the deepest tree this text could be, since oxc recurses without a limit.
/// The stack is only address space until it is used.
pub(super) fn with_stack_for<T: Send>(
    source: &Source,
    text: &str,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    if let Some(at) = brackets::find_excess(text) {
        return Err(too_deep(source, Span::sized(at as u32, 1)));
    }
    let stack_bytes = BASE_STACK_BYTES + possible_levels(text) * STACK_BYTES_PER_LEVEL;
    thread::scope(|scope| {
        let parser = thread::Builder::new().name("parser".into()).stack_size(stack_bytes).spawn_scoped(scope, work);
        let parser = parser.map_err(|error| {
            Failure::new(ErrorCode::ScriptValidationError, format!("There is no room to parse the script: {error}"))
        })?;
        parser.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// Every level of nesting takes an opening bracket, an operator or one of a few keywords.
fn possible_levels(text: &str) -> usize {
    let is_keyword = |word: &&[u8]| {
        matches!(
            *word,
            b"await"
                | b"class"
                | b"delete"
                | b"do"
                | b"else"
                | b"in"
                | b"instanceof"
                | b"new"
                | b"typeof"
                | b"void"
                | b"yield"
        )
    };
    let is_mark = |byte: &u8| {
        byte.is_ascii_punctuation() && !matches!(byte, b')' | b']' | b'}' | b',' | b';' | b'"' | b'\'' | b'_')
    };
    text.as_bytes().split(|it| !it.is_ascii_alphabetic()).filter(is_keyword).count()
        + text.bytes().filter(is_mark).count()
}

pub(super) fn check(source: &Source, program: &Program) -> Result<(), Failure> {
    let mut gauge = Gauge::default();
    gauge.visit_program(program);
    gauge.too_deep.map_or(Ok(()), |span| Err(too_deep(source, span)))
}

fn too_deep(source: &Source, span: Span) -> Failure {
    source.refuse(
        span,
        format!("The script nests too deeply (at most {MAX_DEPTH} levels). Move parts of it into variables."),
    )
}

#[derive(Default)]
struct Gauge {
    depth: usize,
    too_deep: Option<Span>,
}

/// `a + b + c` is a deep tree, but nobody would call it nested.
fn levels(kind: AstKind) -> usize {
    usize::from(!matches!(kind, AstKind::BinaryExpression(_) | AstKind::LogicalExpression(_)))
}

impl<'a> Visit<'a> for Gauge {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        self.depth += levels(kind);
        if self.depth > MAX_DEPTH {
            self.too_deep.get_or_insert(kind.span());
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        self.depth -= levels(kind);
    }
}
