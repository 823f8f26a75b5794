//! `ls` and `show`.

use convoke_coordinator::json;
use convoke_proto::{GetAgentRequest, GetRunRequest, ListRunsRequest, Run, now_ms};
use serde::Serialize;

use super::current_folder;
use crate::{
    Outcome,
    client::Target,
    exit::Exit,
    ui::{self, Palette, report, text, transcript},
};

const LISTED_BY_DEFAULT: u32 = 20;

pub(super) async fn list(target: &Target, here: bool, limit: Option<u32>, json: bool) -> Outcome {
    let client = target.client()?;
    let cwd = if here { current_folder()? } else { String::new() };
    let cut = limit.is_none() && !json;
    let request = ListRunsRequest { cwd, limit: if cut { LISTED_BY_DEFAULT + 1 } else { limit.unwrap_or(0) } };
    let mut runs = client.list_runs(request).await?.runs;
    if json {
        return ui::print_json(&runs.iter().map(json::Run::listed).collect::<Vec<_>>()).map(|()| Exit::Done);
    }
    if runs.is_empty() {
        ui::say("There are no runs yet. `convoke run <script>` starts one.\n");
        return Ok(Exit::Done);
    }
    let more = cut && runs.len() > LISTED_BY_DEFAULT as usize && runs.pop().is_some();
    let palette = Palette::stdout();
    let heading = ["RUN", "STATUS", "AGENTS", "TOKENS", "COST", "STARTED", "FOLDER"].map(|title| palette.dim(title));
    ui::print_text(&text::table([heading].into_iter().chain(runs.iter().map(|run| row(run, palette)))))?;
    if more {
        ui::say("There are older runs too. `convoke ls -n 0` lists them all.\n");
    }
    Ok(Exit::Done)
}

fn row(run: &Run, palette: Palette) -> [String; 7] {
    let (counts, usage) = (run.counts.unwrap_or_default(), run.usage.unwrap_or_default());
    [
        run.run_id.clone(),
        report::status(run, palette),
        format!("{}/{}", counts.done, counts.total),
        text::tokens(usage.total()),
        text::cost(&usage),
        text::ago(now_ms().saturating_sub(run.started_at_ms)),
        text::line(&run.cwd),
    ]
}

pub(super) async fn show_run(target: &Target, run_id: String, json: bool) -> Outcome {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        run: json::Run<'a>,
        agents: Vec<json::Agent<'a>>,
        logs: &'a [String],
    }

    let client = target.client()?;
    let shown = client.get_run(GetRunRequest { run_id, with_agents: true }).await?;
    let run = shown.run.unwrap_or_default();
    if json {
        let agents = shown.agents.iter().map(json::Agent::from).collect();
        ui::print_json(&Shown { run: json::Run::with_result(&run), agents, logs: &shown.logs })?;
    } else {
        ui::print_text(&report::whole(&run, &shown.agents, &shown.logs, Palette::stdout()))?;
        run.result_json.as_deref().map(ui::print_result).transpose()?;
    }
    Ok(Exit::Done)
}

pub(super) async fn show_agent(target: &Target, run_id: String, agent: u32, json: bool) -> Outcome {
    let client = target.client()?;
    let detail = client.get_agent(GetAgentRequest { run_id, agent }).await?;
    if json {
        ui::print_json(&json::AgentDetail::from(&detail))?;
    } else {
        ui::print_text(&transcript::render(&detail, Palette::stdout()))?;
    }
    Ok(Exit::Done)
}
