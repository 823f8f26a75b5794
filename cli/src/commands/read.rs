//! `show`.

use convoke_coordinator::json;
use convoke_proto::{GetAgentRequest, GetRunRequest};
use serde::Serialize;

use super::given_or_newest;
use crate::{
    Outcome,
    client::Target,
    exit::Exit,
    ui::{self, Palette, report, transcript},
};

pub(super) async fn show_run(target: &Target, id: Option<String>, json: bool) -> Outcome {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        run: json::Run<'a>,
        agents: Vec<json::Agent<'a>>,
        logs: &'a [String],
    }

    let client = target.client()?;
    let run_id = given_or_newest(&client, id).await?;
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

pub(super) async fn show_agent(target: &Target, id: Option<String>, agent: u32, json: bool) -> Outcome {
    let client = target.client()?;
    let run_id = given_or_newest(&client, id).await?;
    let detail = client.get_agent(GetAgentRequest { run_id, agent }).await?;
    if json {
        ui::print_json(&json::AgentDetail::from(&detail))?;
    } else {
        ui::print_text(&transcript::render(&detail, Palette::stdout()))?;
    }
    Ok(Exit::Done)
}
