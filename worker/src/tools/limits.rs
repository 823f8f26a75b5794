//! Which tools an agent has, from its allow list and then its deny list.

use convoke_proto::ToolLimits;

use super::{
    command_rules::CommandRules,
    definitions::{Tool, plain_spelling},
    mcp::{self, ServerTool},
};

pub(super) struct Limits {
    offered: Vec<Tool>,
    written: ToolLimits,
    pub(super) commands: CommandRules,
}

/// `Bash(git diff:*)` is the tool `Bash` with the qualifier `git diff:*`.
struct Entry<'a> {
    name: &'a str,
    qualifier: Option<&'a str>,
}

impl<'a> Entry<'a> {
    fn parse(entry: &'a str) -> Self {
        let (name, qualifier) = entry.trim().split_once('(').unwrap_or((entry, "*"));
        let qualifier = qualifier.strip_suffix(')').unwrap_or(qualifier).trim();
        Self { name: name.trim(), qualifier: Some(qualifier).filter(|it| !matches!(*it, "*" | ":*" | "**")) }
    }

    fn names(&self, tool: Tool) -> bool {
        self.name == "*" || Tool::named(self.name) == Some(tool)
    }
}

/// The qualifier of each entry that names the tool.
fn qualifiers(entries: &[String], tool: Tool) -> Vec<Option<&str>> {
    entries.iter().map(|it| Entry::parse(it)).filter(|it| it.names(tool)).map(|it| it.qualifier).collect()
}

impl Limits {
    pub(super) fn new(limits: &ToolLimits) -> Self {
        let allowed = |tool| if limits.allowed.is_empty() { vec![None] } else { qualifiers(&limits.allowed, tool) };
        let denied = |tool| qualifiers(&limits.disallowed, tool);
        let offers = |&tool: &Tool| match tool {
            Tool::StorePut | Tool::StoreGet => true,
            Tool::Write | Tool::Edit if limits.read_only => false,
            Tool::Bash => !allowed(tool).is_empty() && !denied(tool).contains(&None),
            // Only commands can be told apart, so a qualifier on another tool allows nothing and denies everything.
            _ => allowed(tool).contains(&None) && denied(tool).is_empty(),
        };
        let commands =
            CommandRules::new(allowed(Tool::Bash).into_iter().collect(), denied(Tool::Bash).into_iter().flatten());
        Self { offered: Tool::ALL.into_iter().filter(offers).collect(), written: limits.clone(), commands }
    }

    pub(super) fn offers(&self, tool: Tool) -> bool {
        self.offered.contains(&tool)
    }

    /// For a tool that goes by one name.
    pub(super) fn allows(&self, name: &str) -> bool {
        self.admits(|entry| spelt_alike(entry, name))
    }

    /// Whether any of its tools could be allowed, so that it is worth starting.
    pub(super) fn may_use_server(&self, server: &str) -> bool {
        let whole = |entry: &Entry| entry.name == "*" || names_server(entry.name, server);
        let is_denied = self.written.disallowed.iter().any(|entry| whole(&Entry::parse(entry)));
        !is_denied && (self.admits(|entry| names_server(entry, server)) || self.asks_for_server(server))
    }

    /// Whether the allow list names the server, or one of its tools.
    pub(super) fn asks_for_server(&self, server: &str) -> bool {
        let prefix = format!("{}{server}__", mcp::PREFIX).to_lowercase();
        self.written.allowed.iter().any(|entry| format!("{}__", entry.trim().to_lowercase()).starts_with(&prefix))
    }

    pub(super) fn allows_server_tool(&self, server: &str, tool: &ServerTool) -> bool {
        let full = format!("{}{server}__{}", mcp::PREFIX, tool.name);
        let names_it = |entry: &str| match entry.strip_suffix('*') {
            Some(start) => full.to_lowercase().starts_with(&start.to_lowercase()),
            None => [&full, &tool.definition.name].iter().any(|name| spelt_alike(entry, name)),
        };
        let is_denied_by_own_name = self.written.disallowed.iter().any(|entry| spelt_alike(entry, &tool.name));
        (tool.only_reads || !self.written.read_only)
            && !is_denied_by_own_name
            && self.admits(|entry| names_server(entry, server) || names_it(entry))
    }

    fn admits(&self, names_it: impl Fn(&str) -> bool) -> bool {
        let fits = |entry: &Entry| entry.name == "*" || names_it(entry.name);
        let ToolLimits { allowed, disallowed, .. } = &self.written;
        (allowed.is_empty() || allowed.iter().map(|it| Entry::parse(it)).any(|it| it.qualifier.is_none() && fits(&it)))
            && !disallowed.iter().any(|it| fits(&Entry::parse(it)))
    }
}

fn spelt_alike(one: &str, other: &str) -> bool {
    plain_spelling(one) == plain_spelling(other)
}

/// As `mcp__github`, `mcp__github__*` and `mcp__*` do.
fn names_server(entry: &str, server: &str) -> bool {
    let named = entry.strip_prefix(mcp::PREFIX);
    named.is_some_and(|named| named == "*" || named.strip_suffix("__*").unwrap_or(named).eq_ignore_ascii_case(server))
}

/// No agent has one, so that a workflow cannot start workflows.
pub(super) fn is_workflow_tool(name: &str) -> bool {
    matches!(&*plain_spelling(name), "workflow" | "workflowcontrol")
}

/// Whether the limits ask for more than the sandbox gives by itself.
pub(crate) fn is_narrowed(limits: &ToolLimits) -> bool {
    let is_moot = |entry: &String| {
        let name = Entry::parse(entry).name;
        is_workflow_tool(name) || limits.read_only && matches!(Tool::named(name), Some(Tool::Write | Tool::Edit))
    };
    let allows_all = limits.allowed.is_empty() || limits.allowed.iter().any(|entry| entry.trim() == "*");
    !allows_all || !limits.disallowed.iter().all(is_moot)
}
