//! The text that QuickJS compiles, and the way back from its places to the script's.

use oxc_allocator::ArenaVec;
use oxc_ast::ast::{Program, Statement, VariableDeclarator};
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;

/// Text without a line break, and the offset in the script that it goes before.
pub(super) type Insertion = (u32, &'static str);

#[derive(Debug)]
pub(in crate::script) struct Code {
    pub(in crate::script) text: String,
    /// In the order of their offsets.
    insertions: Vec<Insertion>,
}

impl Code {
    /// `script` must have the length and the line breaks of the script's own text.
    pub(super) fn new(script: &str, mut insertions: Vec<Insertion>, epilogue: &str) -> Self {
        insertions.sort_by_key(|&(offset, _)| offset);
        let (mut text, mut copied) = (String::new(), 0);
        for &(offset, inserted) in &insertions {
            text.extend([&script[copied..offset as usize], inserted]);
            copied = offset as usize;
        }
        text.extend([&script[copied..], epilogue]);
        Self { text, insertions }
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
}

/// QuickJS notes its place where it reads a name. It would blame the statement before for a destructuring that
/// fails and for a loop that is interrupted, so these insertions read a name there, to no other effect.
pub(super) fn landmarks(program: &Program) -> Vec<Insertion> {
    let mut landmarks = Landmarks(Vec::new());
    landmarks.visit_program(program);
    landmarks.0
}

struct Landmarks(Vec<Insertion>);

impl<'a> Visit<'a> for Landmarks {
    fn visit_statements(&mut self, statements: &ArenaVec<'a, Statement<'a>>) {
        let loops = statements.iter().filter(|statement| statement.is_iteration_statement());
        self.0.extend(loops.map(|statement| (statement.span().start, "NaN;")));
        walk::walk_statements(self, statements);
    }

    fn visit_variable_declarator(&mut self, declarator: &VariableDeclarator<'a>) {
        if declarator.id.is_destructuring_pattern() && declarator.init.is_some() {
            self.0.push((declarator.span.start, "{}=[NaN],"));
        }
        walk::walk_variable_declarator(self, declarator);
    }
}
