//! Keeps a deeply nested script from overflowing the stack.

use std::{panic, thread};

use convoke_proto::{ErrorCode, Failure};
use oxc_ast::AstKind;
use oxc_ast::ast::Program;
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};

use crate::script::source::Source;

const MAX_DEPTH: usize = 500;
/// Counted without regard to strings and comments, so it is set far above what prose leaves open.
const MAX_OPEN_BRACKETS: usize = 1_000;
const BASE_STACK_BYTES: usize = 1 << 20;
const STACK_BYTES_PER_LEVEL: usize = if cfg!(debug_assertions) { 8 << 10 } else { 4 << 10 };

/// Runs `work` on a stack that holds the deepest tree this text could be, since oxc recurses without a limit.
/// The stack is only address space until it is used.
pub(super) fn with_stack_for<T: Send>(
    source: &Source,
    work: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    let stack_bytes = BASE_STACK_BYTES + possible_levels(source)? * STACK_BYTES_PER_LEVEL;
    thread::scope(|scope| {
        let parser = thread::Builder::new().name("parser".into()).stack_size(stack_bytes).spawn_scoped(scope, work);
        let parser = parser.map_err(|error| {
            Failure::new(ErrorCode::ScriptValidationError, format!("There is no room to parse the script: {error}"))
        })?;
        parser.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// Every level of nesting takes an opening bracket, an operator or one of a few keywords.
fn possible_levels(source: &Source) -> Result<usize, Failure> {
    let text = source.text();
    let keywords = ["await", "class", "delete", "do", "else", "in", "new", "typeof", "void", "yield"];
    let mut levels = text.split(|it: char| !it.is_ascii_alphabetic()).filter(|word| keywords.contains(word)).count();
    levels += text.matches("instanceof").count();
    let mut open = 0_usize;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => (open, levels) = (open + 1, levels + 1),
            b')' | b']' | b'}' => open = open.saturating_sub(1),
            b',' | b';' | b'"' | b'\'' | b'_' => {}
            _ => levels += usize::from(byte.is_ascii_punctuation()),
        }
        if open > MAX_OPEN_BRACKETS {
            return Err(too_deep(source, Span::sized(at as u32, 1)));
        }
    }
    Ok(levels)
}

pub(super) fn check(source: &Source, program: &Program) -> Result<(), Failure> {
    let mut gauge = Gauge::default();
    gauge.visit_program(program);
    gauge.too_deep.map_or(Ok(()), |span| Err(too_deep(source, span)))
}

fn too_deep(source: &Source, span: Span) -> Failure {
    source.refuse(span, format!("The script nests more than {MAX_DEPTH} levels deep. Move parts of it into variables."))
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
