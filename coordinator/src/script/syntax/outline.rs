//! The shape of a script: which globals it calls, and inside which loops, branches and functions.

use std::collections::HashSet;

use convoke_proto::{Mention, Outline, OutlineNode};
use oxc_ast::AstKind;
use oxc_ast::ast::{Argument, CallExpression, Expression, Program, Statement};
use oxc_ast_visit::Visit;
use oxc_semantic::{IsGlobalReference, Scoping};
use oxc_span::{GetSpan, Span};

use super::{Workflow, literal, meta};
use crate::script::source::Source;

const DETAIL_CHARS: usize = 120;
/// Deeper nodes are listed beside their parents, since protobuf and JSON readers limit nesting.
const MAX_DEPTH: usize = 24;
const CALLS: [&str; 12] = [
    "agent",
    "checkpoint",
    "completenessCheck",
    "gate",
    "judgePanel",
    "loopUntilDry",
    "parallel",
    "phase",
    "pipeline",
    "retry",
    "verify",
    "workflow",
];

pub(super) fn draw(workflow: &Workflow, program: &Program, scoping: &Scoping) -> Outline {
    let mut artist = Artist { source: &workflow.source, scoping, outline: Outline::default(), open: Vec::new() };
    artist.outline.phases = workflow.meta.phases.iter().map(|phase| phase.title.clone()).collect();
    artist.mention_meta_models(program);
    artist.visit_program(program);
    let mut outline = artist.outline;
    outline.nodes = group_by_phase(outline.nodes);
    let mut seen = HashSet::new();
    outline.phases.retain(|title| seen.insert(title.clone()));
    outline
}

struct Artist<'w> {
    source: &'w Source,
    scoping: &'w Scoping,
    outline: Outline,
    /// One entry for each syntax node that is being visited.
    open: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    node: Option<OutlineNode>,
    context: Context,
    /// The part of this syntax node that continues it, such as the `if` of an `else if`.
    continuation: Option<Span>,
}

/// What a syntax node inherits from those around it.
#[derive(Clone, Copy, Default)]
struct Context {
    /// The index in `open` of the nearest scope that has a node.
    parent: Option<usize>,
    depth: usize,
    /// Inside a loop, a branch or a named function.
    dynamic: bool,
    /// It may run any number of times.
    repeats: bool,
    /// Inside the list given to `parallel`, whose functions run once each.
    listed: bool,
}

impl<'a> Visit<'a> for Artist<'_> {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        let (mut context, continues) = self
            .open
            .last()
            .map_or_else(Default::default, |outer| (outer.context, outer.continuation == Some(kind.span())));
        let mut node = match kind {
            AstKind::CallExpression(call) => self.call(call, context),
            _ if continues => None,
            _ => construct(kind),
        };
        let node_kind = node.as_ref().map(|node| node.kind.as_str());
        let is_function = matches!(kind, AstKind::Function(_) | AstKind::ArrowFunctionExpression(_));
        context.dynamic |= matches!(node_kind, Some("loop" | "branch" | "fn"));
        context.repeats |= node_kind == Some("loop") || (is_function && !context.listed && !continues);
        context.listed =
            node_kind == Some("parallel") || (context.listed && matches!(kind, AstKind::ArrayExpression(_)));
        if let Some(node) = &mut node {
            node.dynamic |= context.dynamic;
            node.line = self.source.line_of(kind.span().start);
            node.end_line = self.source.line_of(kind.span().end.saturating_sub(1));
            if context.depth < MAX_DEPTH {
                (context.parent, context.depth) = (Some(self.open.len()), context.depth + 1);
            }
        }
        self.open.push(Scope { node, context, continuation: continuation(kind) });
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        let Some(mut node) = self.open.pop().and_then(|scope| scope.node) else { return };
        if node.children.is_empty() && matches!(node.kind.as_str(), "loop" | "branch" | "fn") {
            return;
        }
        node.children = group_by_phase(node.children);
        let parent = self.open.last().and_then(|outer| outer.context.parent);
        match parent.and_then(|index| self.open[index].node.as_mut()) {
            Some(parent) => parent.children.push(node),
            None => self.outline.nodes.push(node),
        }
    }
}

impl Artist<'_> {
    fn call(&mut self, call: &CallExpression, context: Context) -> Option<OutlineNode> {
        let Expression::Identifier(callee) = call.callee.without_parentheses() else { return None };
        let kind = callee.name.as_str();
        if !CALLS.contains(&kind) || !callee.is_global_reference(self.scoping) {
            return None;
        }
        let argument = |index: usize| call.arguments.get(index).and_then(Argument::as_expression);
        let field = |index, key| literal::string(literal::property(argument(index)?, key)?);
        let first = argument(0).and_then(literal::string);
        let (name, prompt) = match kind {
            "phase" => (first, None),
            "workflow" => (first.or_else(|| field(0, "scriptPath")), None),
            "agent" | "checkpoint" | "verify" => (field(1, "label"), first),
            _ => (None, None),
        };
        let is_list = matches!(argument(0), Some(Expression::ArrayExpression(list))
            if list.elements.iter().all(|item| !item.is_spread()));
        self.outline.has_dynamic_fanout |= match kind {
            "agent" | "verify" | "completenessCheck" | "workflow" => context.repeats,
            "judgePanel" => context.repeats || !is_list,
            "parallel" | "pipeline" => !is_list,
            _ => kind == "loopUntilDry",
        };
        if kind == "phase" {
            self.outline.phases.extend(name.clone());
        } else if kind == "agent" {
            self.outline.agent_call_sites += 1;
            if let Some(options) = argument(1) {
                self.mention_options(options);
            }
        }
        Some(OutlineNode {
            kind: kind.to_owned(),
            dynamic: name.is_none() && prompt.is_none(),
            parallel: matches!(kind, "parallel" | "judgePanel"),
            name,
            detail: prompt.map(|prompt| prompt.chars().take(DETAIL_CHARS).collect()),
            ..OutlineNode::default()
        })
    }

    fn mention_options(&mut self, options: &Expression) {
        let model = self.mention(options, "model");
        let model = match literal::property(options, "provider") {
            None => model,
            Some(_) => model
                .zip(self.mention(options, "provider"))
                .map(|(model, provider)| Mention { name: format!("{}/{}", provider.name, model.name), ..model }),
        };
        self.outline.models.extend(model);
        self.outline.tiers.extend(self.mention(options, "tier"));
        self.outline.agent_types.extend(self.mention(options, "agentType"));
    }

    fn mention_meta_models(&mut self, program: &Program) {
        let Some(meta) = program.body.first().and_then(meta::declared_by) else { return };
        self.outline.models.extend(self.mention(meta, "model"));
        if let Some(Expression::ArrayExpression(phases)) = literal::property(meta, "phases") {
            for phase in phases.elements.iter().filter_map(|phase| phase.as_expression()) {
                self.outline.models.extend(self.mention(phase, "model"));
            }
        }
    }

    fn mention(&self, object: &Expression, key: &str) -> Option<Mention> {
        let value = literal::property(object, key)?;
        let name = literal::string(value)?.trim().to_owned();
        (!name.is_empty()).then(|| Mention { name, line: self.source.line_of(value.span().start) })
    }
}

/// The node for a loop, a branch or a named function. It is dropped later if it holds no call.
fn construct(kind: AstKind) -> Option<OutlineNode> {
    let (kind, name) = match kind {
        AstKind::ForStatement(_)
        | AstKind::ForInStatement(_)
        | AstKind::ForOfStatement(_)
        | AstKind::WhileStatement(_)
        | AstKind::DoWhileStatement(_) => ("loop", None),
        AstKind::IfStatement(_) | AstKind::ConditionalExpression(_) | AstKind::SwitchStatement(_) => ("branch", None),
        AstKind::Function(function) if function.is_declaration() => ("fn", function.name()),
        AstKind::VariableDeclarator(variable) if variable.init.as_ref().is_some_and(Expression::is_function) => {
            ("fn", variable.id.get_identifier_name())
        }
        _ => return None,
    };
    Some(OutlineNode { kind: kind.to_owned(), name: name.map(|name| name.to_string()), ..OutlineNode::default() })
}

fn continuation(kind: AstKind) -> Option<Span> {
    match kind {
        AstKind::IfStatement(branch) => match &branch.alternate {
            Some(Statement::IfStatement(next)) => Some(next.span),
            _ => None,
        },
        // It is called once, after the rest of the script.
        AstKind::ExportDefaultDeclaration(export) => Some(export.declaration.span()),
        _ => None,
    }
}

/// Each phase adopts the siblings that follow it, up to the next phase.
fn group_by_phase(nodes: Vec<OutlineNode>) -> Vec<OutlineNode> {
    let mut grouped: Vec<OutlineNode> = Vec::new();
    for node in nodes {
        match grouped.last_mut() {
            Some(phase) if phase.kind == "phase" && node.kind != "phase" => {
                phase.end_line = phase.end_line.max(node.end_line);
                phase.children.push(node);
            }
            _ => grouped.push(node),
        }
    }
    grouped
}
