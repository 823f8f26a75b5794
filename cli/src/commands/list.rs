//! `ls`.

use clap::{Args, ValueEnum};
use convoke_coordinator::json;
use convoke_proto::{DescribeServerRequest, ListRunsRequest, ListRunsResponse, Run, RunStatus, now_ms};

use super::current_folder;
use crate::{
    Outcome,
    client::Target,
    exit::Exit,
    ui::{self, Palette, report, text},
};

const LISTED_BY_DEFAULT: u32 = 20;
pub(super) const HEADING: [&str; 8] = ["RUN", "STATUS", "AGENTS", "TOKENS", "COST", "STARTED", "BY", "FOLDER"];

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only the runs started in this folder
    #[arg(long)]
    here: bool,
    /// Only the runs with one of these statuses
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    status: Vec<StatusName>,
    /// Only the runs of the workflow with this name
    #[arg(long)]
    name: Option<String>,
    /// Only the runs that the token with this name started
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Only the runs that you started
    #[arg(long, conflicts_with = "by")]
    mine: bool,
    /// At most this many; 0 for all [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum StatusName {
    Running = RunStatus::Running as isize,
    Paused = RunStatus::Paused as isize,
    Interrupted = RunStatus::Interrupted as isize,
    Completed = RunStatus::Completed as isize,
    Failed = RunStatus::Failed as isize,
    #[value(alias = "stopped")]
    Aborted = RunStatus::Aborted as isize,
}

pub(super) async fn list(target: &Target, args: ListArgs, json: bool) -> Outcome {
    let client = target.client()?;
    let me = if args.mine { client.describe_server(DescribeServerRequest {}).await?.caller } else { None };
    let filter = ListRunsRequest {
        cwd: if args.here { current_folder()? } else { String::new() },
        statuses: args.status.iter().map(|&status| status as i32).collect(),
        name: args.name.unwrap_or_default(),
        started_by: args.by.or(me.map(|caller| caller.name)).unwrap_or_default(),
        ..ListRunsRequest::default()
    };
    let is_filtered = filter != ListRunsRequest::default();
    let limit = args.limit.unwrap_or(if json { 0 } else { LISTED_BY_DEFAULT });
    let ListRunsResponse { runs, next_page_token } = client.list_runs(ListRunsRequest { limit, ..filter }).await?;
    if json {
        return ui::print_json(&runs.iter().map(json::Run::listed).collect::<Vec<_>>()).map(|()| Exit::Done);
    }
    if runs.is_empty() {
        ui::say(if is_filtered {
            "No run fits.\n"
        } else {
            "There are no runs yet. `convoke run <script>` starts one.\n"
        });
        return Ok(Exit::Done);
    }
    let palette = Palette::stdout();
    let heading = HEADING.map(|it| palette.dim(it));
    let rows = [heading].into_iter().chain(runs.iter().map(|run| row(run, palette)));
    ui::print_text(&if runs.iter().any(|run| !run.started_by.is_empty()) {
        text::table(rows)
    } else {
        text::table(
            rows.map(|[id, status, agents, tokens, cost, age, _, cwd]| [id, status, agents, tokens, cost, age, cwd]),
        )
    })?;
    if args.limit.is_none() && !next_page_token.is_empty() {
        ui::say("There are older runs too. `convoke ls -n 0` lists them all.\n");
    }
    Ok(Exit::Done)
}

pub(super) fn row(run: &Run, palette: Palette) -> [String; 8] {
    let (counts, usage) = (run.counts.unwrap_or_default(), run.usage.unwrap_or_default());
    [
        run.run_id.clone(),
        report::status(run, palette),
        format!("{}/{}", counts.done, counts.total),
        text::tokens(usage.total()),
        text::cost(&usage),
        text::ago(now_ms().saturating_sub(run.started_at_ms)),
        text::line(&run.started_by),
        text::line(&run.cwd),
    ]
}
