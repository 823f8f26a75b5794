use convoke_proto::{Mention, OutlineNode};

use super::*;

/// Such as `phase:Find(loop*(agent*))`, where a star marks a dynamic node.
fn sketch(nodes: &[OutlineNode]) -> String {
    let sketches = nodes.iter().map(|node| {
        let name = node.name.as_ref().map_or(String::new(), |name| format!(":{name}"));
        let children = if node.children.is_empty() { String::new() } else { format!("({})", sketch(&node.children)) };
        format!("{}{name}{}{children}", node.kind, if node.dynamic { "*" } else { "" })
    });
    sketches.collect::<Vec<_>>().join(" ")
}

#[test]
fn calls_nest_under_phases_and_constructs() {
    let body = "await checkpoint('Go?'); log('x');
        phase('Find');
        for (const x of args) { if (x) await agent(x, { label: 'l' }); else if (y) await verify(x); else log(x) }
        while (args) log(1);
        phase('Fix');
        function fix() { return workflow('w') }
        await parallel([() => agent(`a ` + 'b'),
                        () => workflow({ scriptPath: 'c.js' })]);
        phase('Find')";
    let (_, outline) = outline(&script(body)).unwrap();
    assert_eq!(
        sketch(&outline.nodes),
        "checkpoint phase:Find(loop*(branch*(agent:l* verify*))) \
         phase:Fix(fn:fix*(workflow:w*) parallel*(agent workflow:c.js)) phase:Find"
    );
    assert_eq!((outline.phases, outline.agent_call_sites), (vec!["Find".to_owned(), "Fix".to_owned()], 2));
    let parallel = &outline.nodes[2].children[1];
    assert_eq!((parallel.line, parallel.end_line, parallel.parallel), (8, 9, true));
    assert_eq!((parallel.children[0].detail.as_deref(), outline.nodes[2].end_line), (Some("a b"), 9));
}

#[test]
fn a_scripts_own_names_are_not_ours() {
    let body =
        "verify(1); function verify() {} { const agent = f; agent('a') } (gate => gate())(); x.agent('b'); agent('c')";
    assert_eq!(sketch(&outline(&script(body)).unwrap().1.nodes), "agent");
}

#[test]
fn fanout_is_dynamic_when_the_count_is_unknown() {
    for (body, is_dynamic) in [
        ("if (args) agent(args)", false),
        ("parallel([() => agent('a'), async function () { await agent('b') }])", false),
        ("for (const x of args) agent('a')", true),
        ("parallel(args.map(x => () => agent(x)))", true),
        ("parallel([() => args.map(x => agent(x))])", true),
        ("pipeline(args, x => agent(x))", true),
        ("const ask = x => agent(x)", true),
    ] {
        assert_eq!(outline(&script(body)).unwrap().1.has_dynamic_fanout, is_dynamic, "{body}");
    }
}

#[test]
fn literal_models_tiers_and_types_are_listed() {
    let source =
        "export const meta = { name: 'n', description: 'd', model: 'all', phases: [{ title: 'P', model: 'one' }] }
        agent('a', { model: 'opus', tier: 'big', agentType: 'Explore' }); agent('b', { model: '', tier: args });
        agent('c', { provider: 'local', model: 'm' }); agent('d', { provider: args, model: 'm' })";
    let (_, outline) = outline(&file(source)).unwrap();
    let list = |mentions: &[Mention]| {
        mentions.iter().map(|it| format!("{}@{}", it.name, it.line)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(list(&outline.models), "all@1 one@1 opus@2 local/m@3");
    assert_eq!((list(&outline.tiers), list(&outline.agent_types)), ("big@2".into(), "Explore@2".into()));
    assert_eq!(outline.phases, ["P"]);
}

#[test]
fn a_deep_outline_can_be_sent() {
    let (_, outline) = outline(&script(&format!("{}agent('a')", "while (a) ".repeat(300)))).unwrap();
    let bytes = prost::Message::encode_to_vec(&outline);
    assert_eq!(<convoke_proto::Outline as prost::Message>::decode(&bytes[..]).unwrap(), outline);
    assert_eq!(sketch(&outline.nodes).matches("agent").count(), 1);
}

#[test]
fn the_default_export_is_drawn_as_the_body_is() {
    let body = "phase('P'); await agent('a'); for (const x of args) log(x)";
    let (_, plain) = outline(&script(body)).unwrap();
    for export in ["async function", "async function main", "async"] {
        let arrow = if export == "async" { "=>" } else { "" };
        assert_eq!(outline(&script(&format!("export default {export} (args) {arrow} {{ {body} }}"))).unwrap().1, plain);
    }
}
