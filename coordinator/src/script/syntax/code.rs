//! The text that QuickJS compiles, and the way back from its places to the script's.

use oxc_allocator::ArenaVec;
use oxc_ast::ast::{CallExpression, Program, Statement, VariableDeclarator};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};

/// Text without a line break, and the offset in the script that it goes before.
pub(super) type Insertion = (u32, &'static str);

#[derive(Debug)]
pub(in crate::script) struct Code {
    pub(in crate::script) text: String,
    /// In the order of their offsets.
    insertions: Vec<Insertion>,
    /// Where the script calls `agent`, `checkpoint` or `workflow`, in the order that those calls begin.
    calls: Vec<Span>,
}

impl Code {
    /// `script` must have the length and the line breaks of the script's own text.
    pub(super) fn new(script: &str, program: &Program, insertions: Vec<Insertion>, epilogue: &str) -> Self {
        let mut landmarks = Landmarks { insertions, calls: Vec::new() };
        landmarks.visit_program(program);
        let Landmarks { mut insertions, calls } = landmarks;
        insertions.sort_by_key(|&(offset, _)| offset);
        let (mut text, mut copied) = (String::new(), 0);
        for &(offset, inserted) in &insertions {
            text.extend([&script[copied..offset as usize], inserted]);
            copied = offset as usize;
        }
        text.extend([&script[copied..], epilogue]);
        Self { text, insertions, calls }
    }

    /// The script's offset for a place `bytes` into a line of the code. The line begins at `line_start` in the script.
    pub(in crate::script) fn script_offset(&self, line_start: usize, bytes: usize) -> usize {
        let first = self.insertions.partition_point(|&(offset, _)| (offset as usize) < line_start);
        let mut place = line_start + bytes;
        for &(offset, inserted) in self.insertions[first..].iter() {
            let Some(beyond) = place.checked_sub(offset as usize) else { break };
            place -= beyond.min(inserted.len());
        }
        place
    }

    /// The other way: how far into its line of the code the script's `offset` is.
    pub(super) fn bytes_into_line(&self, line_start: usize, offset: usize) -> usize {
        let first = self.insertions.partition_point(|&(at, _)| (at as usize) < line_start);
        let before = self.insertions[first..].iter().take_while(|&&(at, _)| at as usize <= offset);
        offset - line_start + before.map(|(_, inserted)| inserted.len()).sum::<usize>()
    }

    /// The start of the innermost call of ours that holds this offset of the script.
    pub(super) fn call_around(&self, offset: usize) -> Option<u32> {
        let begun = &self.calls[..self.calls.partition_point(|call| call.start as usize <= offset)];
        begun.iter().rfind(|call| offset < call.end as usize).map(|call| call.start)
    }
}

/// QuickJS notes its place where it reads a name. It would blame the statement before for a destructuring that
/// fails and for a loop that is interrupted, so these insertions read a name there, to no other effect. And it would
/// place a call at the last name in its arguments, which may be many lines down.
struct Landmarks {
    insertions: Vec<Insertion>,
    calls: Vec<Span>,
}

impl<'a> Visit<'a> for Landmarks {
    fn visit_statements(&mut self, statements: &ArenaVec<'a, Statement<'a>>) {
        let loops = statements.iter().filter(|statement| statement.is_iteration_statement());
        self.insertions.extend(loops.map(|statement| (statement.span().start, "NaN;")));
        walk::walk_statements(self, statements);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if ["agent", "checkpoint", "workflow"].iter().any(|name| call.callee.is_specific_id(name)) {
            self.calls.push(call.span);
        }
        walk::walk_call_expression(self, call);
    }

    fn visit_variable_declarator(&mut self, declarator: &VariableDeclarator<'a>) {
        if declarator.id.is_destructuring_pattern() && declarator.init.is_some() {
            self.insertions.push((declarator.span.start, "{}=[NaN],"));
        }
        walk::walk_variable_declarator(self, declarator);
    }
}
