use super::*;

fn limits(allowed: &[&str], disallowed: &[&str]) -> ToolLimits {
    let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    ToolLimits { allowed: owned(allowed), disallowed: owned(disallowed), read_only: false }
}

#[tokio::test]
async fn lists_choose_the_tools_in_any_spelling() {
    let world = World::new().await;
    for (limits, expected) in [
        (limits(&["Read", " MultiEdit", "LS", "search", "WebFetch"], &[]), "read edit grep glob"),
        (limits(&["*"], &["BASH", "Write", "store_put"]), "read edit grep glob"),
        (limits(&["read", "bash"], &["Bash(*)"]), "read"),
        (limits(&["Bash(ls:*)", "Edit(docs/**)", "Read"], &["Read(.env)"]), "bash"),
        (ToolLimits { read_only: true, ..limits(&[], &[]) }, "read bash grep glob"),
    ] {
        let agent = world.agent_on(world.host(), ToolScope { limits, ..world.scope("work") });
        let names: Vec<_> = agent.0.definitions().iter().map(|tool| tool.name.as_str()).collect();
        assert_eq!(names.join(" "), format!("{expected} store_put store_get"));
        assert_has(&agent.cannot_write("a").await, "no tool `write`");
    }
}

#[test]
fn an_allowed_command_must_be_plain() {
    let rules = Limits::new(&limits(&["Bash(git diff:*)", "Bash(npm run test:*)", "Bash(pwd)", "Bash(ls *)"], &[]));
    for command in ["git diff", " git  diff HEAD@{1} -- '*.rs' 'a;$b'\n", "npm run test:unit", "pwd", "ls -l *.rs"] {
        assert_eq!(rules.commands.check(command), Ok(()), "{command}");
    }
    let tails =
        ["tool", "; a", " && a", " | a", " > a", " $(a)", " \"`a`\"", " <(a)", "\na", " 'a", " #'\na #'", " & a"];
    let others = ["git", "pwd -P", "lsof", "A=b git diff", ""].map(String::from);
    for command in tails.map(|tail| format!("git diff{tail}")).into_iter().chain(others) {
        assert!(rules.commands.check(&command).is_err(), "{command}");
    }
}

#[tokio::test]
async fn a_denied_command_fails_safe() {
    let world = World::new().await;
    let limits = limits(&[], &["Bash(git push:*)", "Bash(touch *)"]);
    let agent = world.agent_on(world.host(), ToolScope { limits, ..world.scope("work") });
    agent.runs("git status").await;
    for command in
        ["git push", "git -C . push", "env /bin/touch a", "sh -c 'touch a'", "t\\ouch a", "ls; ls", "t{o,}uch"]
    {
        assert_has(&agent.fails(command).await, "this agent");
    }
    assert!(!world.has("work/a"));
}
