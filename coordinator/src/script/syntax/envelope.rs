//! Turns a script file into a function. Text is overwritten with as many bytes, so that places stay put.

use std::ops::Range;

use convoke_proto::Failure;
use oxc_ast::AstKind;
use oxc_ast::ast::{ExportDefaultDeclaration, ExportDefaultDeclarationKind, Program, Statement};
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};

use super::code::{Code, Insertion};
use super::meta;
use crate::script::source::Source;

/// Stands before the script, on its first line. The globals belong to an outer function so that they can be shadowed.
const PROLOGUE: &str = "(({agent,args,budget,checkpoint,completenessCheck,console,cwd,gate,\
    judgePanel,log,loopUntilDry,meta,parallel,phase,pipeline,process,retry,verify,workflow},$call$,$fn$$)=>\
    async function(){";
/// Takes the place of the `export` of a default export that has no name.
const KEEP_DEFAULT: &str = "$fn$$=";

/// Blanks out a Markdown fence around the whole text, and a shebang.
pub(super) fn unwrap(text: &str) -> String {
    let mut code = text.to_owned();
    let opening = first_line(text);
    let language = text[opening.clone()].trim_start_matches('`');
    let fence = &text[opening.start..opening.end - language.len()];
    let is_script = ["", "js", "javascript", "mjs"].iter().any(|it| language.trim().eq_ignore_ascii_case(it));
    if fence.len() >= 3
        && is_script
        && let Some(body) = text[opening.end..].trim_end().strip_suffix(fence)
    {
        blank(&mut code, opening.end + body.len()..text.len());
        blank(&mut code, opening);
    }
    let line = first_line(&code);
    if code[line.clone()].starts_with("#!") {
        blank(&mut code, line);
    }
    code
}

/// The first line that is not blank, without its indent.
fn first_line(text: &str) -> Range<usize> {
    let rest = text.trim_start();
    let start = text.len() - rest.len();
    start..start + rest.find('\n').unwrap_or(rest.len())
}

fn blank(code: &mut String, range: Range<usize>) {
    let spaces: String = code[range.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
    code.replace_range(range, &spaces);
}

/// A function that takes the script's globals and returns its body as an async function.
pub(super) fn wrap(source: &Source, program: &Program) -> Result<Code, Failure> {
    let mut imports = FirstImport(None);
    imports.visit_program(program);
    if let Some(span) = imports.0 {
        let message = "A script cannot import modules. Use its globals, and let agents read files and run commands.";
        return Err(source.refuse(span, message));
    }
    let mut code = program.source_text.to_owned();
    let mut insertions = vec![(0, PROLOGUE)];
    let mut epilogue = String::new();
    for statement in &program.body {
        let start = statement.span().start as usize;
        match statement {
            Statement::ExportDefaultDeclaration(export) if epilogue.is_empty() => {
                epilogue = format!(";return $call$({})", keep_default(source, export, &mut code, &mut insertions)?);
            }
            _ if meta::declared_by(statement).is_some() => blank(&mut code, start..start + "export".len()),
            _ if statement.is_module_declaration() => {
                let message = "A script may export only `const meta` and one default function. Remove this `export`.";
                return Err(source.refuse(statement.span(), message));
            }
            _ => {}
        }
    }
    Ok(Code::new(&code, program, insertions, &format!("\n{epilogue}}})")))
}

/// Rewrites a default export as a plain statement, and returns the name that then holds it.
fn keep_default<'a>(
    source: &Source,
    export: &ExportDefaultDeclaration<'a>,
    code: &mut String,
    insertions: &mut Vec<Insertion>,
) -> Result<&'a str, Failure> {
    let start = export.span.start as usize;
    blank(code, start..export.declaration.span().start as usize);
    match &export.declaration {
        ExportDefaultDeclarationKind::FunctionDeclaration(function) => match &function.id {
            Some(id) => return Ok(id.name.as_str()),
            // As an expression it would run on into the next statement.
            None => insertions.push((export.span.end, ";")),
        },
        ExportDefaultDeclarationKind::ClassDeclaration(_) | ExportDefaultDeclarationKind::ObjectExpression(_) => {
            return Err(source.refuse(export.span, "The default export must be a function, which is given args."));
        }
        _ => {}
    }
    code.replace_range(start..start + KEEP_DEFAULT.len(), KEEP_DEFAULT);
    Ok(KEEP_DEFAULT.trim_end_matches('='))
}

struct FirstImport(Option<Span>);

impl<'a> Visit<'a> for FirstImport {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        if matches!(kind, AstKind::ImportDeclaration(_) | AstKind::ImportExpression(_) | AstKind::ImportMeta(_)) {
            self.0.get_or_insert(kind.span());
        }
    }
}
