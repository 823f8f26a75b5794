use convoke_proto::{Effort, Isolation};

use super::{AgentType, definition::parse};

fn defined(matter: &str) -> AgentType {
    parse(&format!("---\n{matter}\n---\nBe strict.\n")).definition.unwrap_or_else(|it| panic!("{it:?} in {matter}"))
}

#[test]
fn every_way_of_writing_a_definition_means_the_same() {
    let clean =
        defined("tools: Read, Bash(git log -n 1, 2:*)\ndisallowedTools: Edit\neffort: high\nisolation: worktree");
    assert_eq!(clean.tools.allowed, ["Read", "Bash(git log -n 1, 2:*)"]);
    assert_eq!(clean.tools.disallowed, ["Edit"]);
    assert_eq!((&*clean.role, clean.effort, clean.isolation), ("Be strict.", Effort::High, Isolation::Worktree));

    let descriptions = [
        "",
        "description: Use when: the user asks. Examples: <example>Context: x\\nuser: \"hi\"</example>\n",
        "description: Reviews. Examples:\n\n<example>\nContext: a change\nuser: \"review: it\"\nand so on\n</example>\n",
        "description: \"Strict\" reviewer\n  on two lines: really\ncolor: red\n",
        "description: |\n  tools: Write\n# a comment\nmetadata:\n  tools: [Write]\n",
    ];
    let limits = [
        "tools: [Read, 'Bash(git log -n 1, 2:*)'] # few\ndisallowed-tools: [Edit]\nEffort: HIGH\nisolation: Worktree",
        "Tools:\n- Read\n- Bash(git log -n 1, 2:*)\ndisallowed_tools:\n  - Edit\neffort: 'high'\nisolation: worktree",
        "allowed-tools:Read Bash(git log -n 1, 2:*)\ndisallowedTools:\n\t- Edit\neffort : high\n\"isolation\": worktree",
    ];
    for matter in descriptions.iter().flat_map(|first| limits.map(|rest| format!("{first}{rest}"))) {
        assert_eq!(defined(&matter), clean, "{matter}");
        for end in ["\r\n", "\r", "  \n"] {
            let text = format!("\n<!-- ours -->\n---\n{matter}\n---\n\nBe strict.").replace('\n', end);
            assert_eq!(parse(&text).definition.as_ref(), Ok(&clean), "{text}");
        }
    }
}

#[test]
fn a_restriction_that_cannot_be_read_is_a_fault_on_its_line() {
    let faults = [
        ("tools: [Read, Grep", 3),
        ("tools: \"Read", 3),
        ("tools Read", 3),
        ("tool: Read", 3),
        ("disalowedTools: Bash", 3),
        ("disallowedTools: Bash(rm:*, Write", 3),
        ("disallowedTools: Write|Edit", 3),
        ("tools:\n  write: false", 3),
        ("tools: Read\ntools: Bash", 4),
        ("description: Reviews\n  tools: Read", 4),
        ("few: &few [Read]\ntools: *few", 4),
        ("few: &few { tools: Read }\n<<: *few", 4),
        ("color: red\n- tools: Read", 4),
        ("color: red\n{ a: b, tools: Read", 4),
        ("isolation: worktre", 3),
        ("effort: hard", 3),
        ("readOnly: maybe", 3),
    ];
    let fenced = faults.map(|(matter, line)| (format!("---\nname: rev\n{matter}\n---\nBody"), line));
    let unfenced = [
        ("---\nname: rev\ntools: Read\nBody", 1),
        ("name: rev\ntools: Read\n---\nBody", 2),
        ("# Title\n---\nname: rev\ntools: Read\n---\nBody", 4),
        ("---\nname: \"rev\ntools: Read\n---\nBody", 2),
    ];
    for (text, line) in fenced.into_iter().chain(unfenced.map(|(text, line)| (text.to_owned(), line))) {
        let parsed = parse(&text);
        assert_eq!(parsed.name.as_deref(), Some("rev"), "{text}");
        assert_eq!(parsed.definition.map_err(|fault| fault.line), Err(line), "{text}");
    }
}

#[test]
fn only_an_empty_list_means_no_tools() {
    assert_eq!(defined("tools: []").tools.allowed, ["store_get"]);
    assert_eq!(defined("tools: *").tools.allowed, ["*"]);
    assert_eq!(defined("tools:"), defined(""));
    assert_eq!(parse("Be strict.\n").definition, Ok(defined("")));
}

#[test]
fn a_file_can_tighten_the_sandbox_and_never_loosen_it() {
    assert!(defined("permissionMode: plan").tools.read_only && defined("readonly: true").tools.read_only);
    let loose = defined("permissionMode: bypassPermissions\nsandbox: off\nhooks:\n  Stop: [{ command: x }]");
    assert_eq!(loose.notices.len(), 2);
    assert_eq!(AgentType { notices: Vec::new(), ..loose }, defined(""));
}

#[test]
fn aliases_and_nesting_are_never_expanded() {
    let levels: String = (1..60).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for matter in [format!("a0: &a0 x\n{levels}"), format!("a: {}\n", "[".repeat(100_000))] {
        assert_eq!(defined(&format!("{matter}tools: Read")).tools.allowed, ["Read"]);
    }
}

#[test]
fn fuzz_no_text_around_a_restriction_makes_it_vanish() {
    let samples = [
        "name: a\ndescription: Use it: always\nmodel: opus\n",
        "description: |\n  Two\n  lines\ndisallowedTools:\n  - Edit\n  - \"Bash(a, b:*)\"\n",
        "hooks: { a: [&x 1, *x] }\neffort: high # why\nreadOnly: true\n",
    ];
    let words = ["---\n", "<!--", "-->", "\n  ", "\n- ", ": ", "&a ", "*a", "? ", "!!str ", "tools", "...\n"];
    convoke_test_fuzz::texts(1_500, &samples, &words, |matter| {
        let text = format!("---\n{matter}\n---\nBe strict.\n");
        let from_windows = text.replace("\r\n", "\n").replace('\r', "\n").replace('\n', "\r\n");
        assert_eq!(parse(&from_windows).definition, parse(&text).definition);

        let restricted = format!("---\ntools: Read\n{matter}\n---\nBe strict.\n");
        if let Ok(agent) = parse(&restricted).definition {
            assert!(agent.tools.allowed.iter().any(|tool| tool.starts_with("Read")), "{agent:?}");
        }
    });
}
