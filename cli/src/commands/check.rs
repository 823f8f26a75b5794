//! `check`.

use std::fmt::Write;

use convoke_coordinator::json;
use convoke_proto::{CheckScriptRequest, CheckScriptResponse, OutlineNode};
use serde_json::Value;

use super::{current_folder, upload, workflow_source};
use crate::{
    Outcome,
    client::Target,
    exit::Exit,
    ui::{self, Palette, text},
};

pub(super) async fn check(target: &Target, workflow: &str, json: bool) -> Outcome {
    let cwd = current_folder()?;
    let definitions = upload::is_team(target).await?.then(|| upload::definitions(&cwd)).transpose()?;
    let mut request = CheckScriptRequest { workflow: workflow_source(workflow)?, cwd, definitions };
    let client = target.client_with_models()?;
    client.resolve(&mut request.workflow, &request.cwd).await?;
    let checked = client.check_script(request).await?;
    if json {
        ui::print_json(&json::Checked::from(&checked))?;
    } else {
        ui::print_text(&outline(&checked, Palette::stdout()))?;
    }
    checked.problems.iter().for_each(|problem| ui::complain(&problem.to_string()));
    Ok(if checked.problems.is_empty() { Exit::Done } else { Exit::Refused })
}

fn outline(checked: &CheckScriptResponse, palette: Palette) -> String {
    let meta: Value = serde_json::from_str(&checked.meta_json).unwrap_or_default();
    let field = |name: &str| text::line(meta[name].as_str().unwrap_or_default());
    let mut out = format!("{}: {}\n\n", palette.bold(field("name")), field("description"));
    let Some(outline) = &checked.outline else { return out };
    for node in &outline.nodes {
        write_node(&mut out, node, 0, palette);
    }
    let sites = text::counted(outline.agent_call_sites, "agent() call site");
    let fan_out = if outline.has_dynamic_fanout { "; how many agents run is decided at run time" } else { "" };
    out + &format!("\n{sites}{fan_out}\n")
}

fn write_node(out: &mut String, node: &OutlineNode, depth: usize, palette: Palette) {
    let name = node.name.as_deref().map(|name| format!(" {}", palette.bold(text::line(name)))).unwrap_or_default();
    let detail =
        node.detail.as_deref().map(|detail| format!("  {}", palette.dim(text::fit(detail, 60)))).unwrap_or_default();
    let line = palette.dim(format!("{:>4}", node.line));
    writeln!(out, "{line}  {}{}{name}{detail}", "  ".repeat(depth), node.kind).ok();
    for child in &node.children {
        write_node(out, child, depth + 1, palette);
    }
}
