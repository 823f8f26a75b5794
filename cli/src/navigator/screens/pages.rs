//! Text that does not change: a saved workflow, a run's script, and the keys.

use convoke_proto::{SavedWorkflow, now_ms};

use super::{markup, pager::Pager};
use crate::{
    navigator::paint::INK,
    ui::{report, text},
};

type Keys = &'static [(&'static str, &'static str)];

const KEYS: [(&str, Keys); 4] = [
    (
        "Moving",
        &[
            ("↑ ↓  k j", "move, or scroll"),
            ("PgUp PgDn", "by a page; also Ctrl-U, Ctrl-B and Ctrl-D, Ctrl-F, Space"),
            ("Home End  g G", "to the start or the end"),
            ("Enter  →", "open"),
            ("Esc  ←", "clear the search, go back, or leave"),
            ("Tab", "the other list"),
            ("/", "filter a list, or search a text; n and N go through the matches"),
            ("f", "only this folder's runs, or all"),
            ("q  Ctrl-C", "leave; the runs go on"),
        ],
    ),
    (
        "A run",
        &[
            ("o", "its log, failures and result"),
            ("v", "its script and args"),
            ("a", "answer its checkpoint"),
            ("p", "pause"),
            ("c", "continue it, or resume it and reuse its finished work"),
            ("r", "restart it as a new run that reuses nothing"),
            ("x", "stop it, or delete it once it has finished"),
            ("s", "save its script as a workflow"),
        ],
    ),
    (
        "An agent",
        &[
            ("Enter", "its summary, or its whole transcript"),
            ("t", "tail the transcript"),
            ("m", "send it a message"),
            ("X", "cancel it; the script gets null"),
            ("R", "start it again from its prompt"),
        ],
    ),
    ("A saved workflow", &[("x", "delete its file")]),
];

pub(super) struct Page {
    pub(super) title: String,
    pub(super) pager: Pager,
    pub(super) topic: Topic,
}

pub(super) enum Topic {
    Keys,
    Script,
    /// With whether it is the team's.
    Workflow(Box<(SavedWorkflow, bool)>),
}

impl Page {
    pub(super) fn keys() -> Self {
        let group = |(heading, keys): (&str, Keys)| {
            let keys = keys.iter().map(|(keys, does)| format!("  {} {does}\n", INK.busy(format!("{keys:14}"))));
            format!("{}\n{}", INK.bold(heading), keys.collect::<String>())
        };
        Self { title: "Keys".into(), pager: Pager::of(&KEYS.map(group).join("\n")), topic: Topic::Keys }
    }

    pub(super) fn script(run_id: &str, source: &str, args_json: Option<String>) -> Self {
        let args = args_json.map(|json| format!("\n{}\n{}", INK.bold("Args"), markup::value(&json)));
        let pager = Pager::of(&(markup::listing(source) + &args.unwrap_or_default()));
        Self { title: format!("Script of {run_id}"), pager, topic: Topic::Script }
    }

    pub(super) fn workflow(workflow: SavedWorkflow, of_team: bool) -> Self {
        let parts = [
            Some(report::workflow(&workflow, INK)),
            workflow.saved_at_ms.map(|at| INK.dim(format!("Saved {}", text::ago(now_ms().saturating_sub(at)))) + "\n"),
            workflow.problem.as_ref().map(|it| format!("{} {}\n", INK.bad("Broken:"), text::block(&it.to_string()))),
            workflow.script.as_ref().map(|script| markup::listing(&script.source)),
        ];
        let pager = Pager::of(&parts.into_iter().flatten().collect::<Vec<_>>().join("\n"));
        Self { title: "Saved workflow".into(), pager, topic: Topic::Workflow(Box::new((workflow, of_team))) }
    }
}
