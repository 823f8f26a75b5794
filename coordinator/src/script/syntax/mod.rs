//! Reading a script without running it.

mod brackets;
mod code;
mod envelope;
mod literal;
mod meta;
mod nesting;
mod outline;
mod rewrite;

use std::sync::{Arc, Mutex};

use convoke_proto::{ErrorCode, Failure, Location, Outline, Script};
use convoke_store::locked;
use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_parser::{ParseOptions, Parser};
use oxc_semantic::{Scoping, SemanticBuilder};
use oxc_span::{SourceType, Span};

use self::code::Code;
pub(crate) use self::{meta::Meta, rewrite::with_meta};
use super::source::Source;

pub(crate) const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// A script that is fit to run.
#[derive(Clone, Debug)]
pub(crate) struct Workflow {
    pub(crate) meta: Meta,
    pub(super) source: Arc<Source>,
    /// The script as a function of its globals, with every token on the line where it was written.
    pub(super) code: Arc<Code>,
}

impl Workflow {
    /// The place in the script for a line of its code and a column of bytes, both counted from 1.
    pub(super) fn locate(&self, line: u32, byte_column: u32) -> Location {
        let offset = self.offset_of(line, byte_column);
        self.source.locate(offset..offset)
    }

    /// For a place in the arguments of one of our calls, the place of that call, counted in the same way.
    pub(super) fn call_around(&self, line: u32, byte_column: u32) -> Option<(u32, u32)> {
        let start = self.code.call_around(self.offset_of(line, byte_column))?;
        let line = self.source.line_of(start);
        Some((line, self.code.bytes_into_line(self.source.line_range(line).start, start as usize) as u32 + 1))
    }

    fn offset_of(&self, line: u32, byte_column: u32) -> usize {
        let line = self.source.line_range(line);
        self.code.script_offset(line.start, byte_column.saturating_sub(1) as usize).min(line.end)
    }
}

/// A run's script is parsed to bind its args, to describe it and to run it, so the last one is remembered.
pub(crate) fn parse(script: &Script) -> Result<Workflow, Failure> {
    static LAST: Mutex<Option<(Script, Workflow)>> = Mutex::new(None);
    if let Some((_, workflow)) = locked(&LAST).as_ref().filter(|(parsed, _)| parsed == script) {
        return Ok(workflow.clone());
    }
    let workflow = analyse(script, |workflow, _, _| workflow)?;
    *locked(&LAST) = Some((script.clone(), workflow.clone()));
    Ok(workflow)
}

pub(crate) fn outline(script: &Script) -> Result<(Meta, Outline), Failure> {
    analyse(script, |workflow, program, scoping| (workflow.meta.clone(), outline::draw(&workflow, program, scoping)))
}

/// Checks a script, then lets `finish` read its syntax tree.
fn analyse<T: Send>(
    script: &Script,
    finish: impl FnOnce(Workflow, &Program, &Scoping) -> T + Send,
) -> Result<T, Failure> {
    let bytes = script.source.len() + script.meta_json.as_ref().map_or(0, String::len);
    if bytes > MAX_SCRIPT_BYTES {
        let message = format!(
            "{} has {bytes} bytes, and a script may have {} MiB. Pass large data in args, or let an agent read it.",
            script.path,
            MAX_SCRIPT_BYTES >> 20
        );
        return Err(Failure::new(ErrorCode::ScriptValidationError, message));
    }
    let source = Arc::new(Source::new(&script.path, &script.source));
    let text = envelope::unwrap(source.text());
    nesting::with_stack_for(&source, &text, || {
        let allocator = Allocator::default();
        let options =
            ParseOptions { allow_return_outside_function: true, parse_regular_expression: true, ..Default::default() };
        let parsed = Parser::new(&allocator, &text, SourceType::mjs()).with_options(options).parse();
        let program = &parsed.program;
        nesting::check(&source, program)?;
        let checked = SemanticBuilder::new().with_check_syntax_error(true).build(program);
        if let Some(error) = parsed.diagnostics.errors().chain(checked.diagnostics.errors()).next() {
            // Of a redeclaration's two labels, the later one is the mistake.
            let label = error.labels.iter().max_by_key(|label| (label.primary(), label.offset()));
            let span = label.map_or(Span::empty(0), |label| Span::sized(label.offset(), label.len()));
            let help = error.help.as_ref().map_or(String::new(), |help| format!(". {help}"));
            return Err(source.refuse(span, format!("SyntaxError: {}{help}", error.message.trim_end_matches('.'))));
        }
        let code = envelope::wrap(&source, program)?.into();
        let meta = meta::read(&source, program, script.meta_json.as_deref())?;
        Ok(finish(Workflow { meta, source: source.clone(), code }, program, checked.semantic.scoping()))
    })
}
