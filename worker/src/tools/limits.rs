//! Which tools an agent has, from its allow list and then its deny list.

use convoke_proto::ToolLimits;

use super::{command_rules::CommandRules, definitions::Tool};

pub(super) struct Limits {
    offered: Vec<Tool>,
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
        Self { offered: Tool::ALL.into_iter().filter(offers).collect(), commands }
    }

    pub(super) fn offers(&self, tool: Tool) -> bool {
        self.offered.contains(&tool)
    }
}
