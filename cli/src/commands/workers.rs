//! `workers`.

use clap::Subcommand;
use convoke_coordinator::json;
use convoke_proto::{DrainWorkerRequest, ListWorkersRequest, ListWorkersResponse, QueueStatus, WorkerStatus, now_ms};
use serde_json::{Value, json};

use crate::{
    Outcome,
    client::Target,
    exit::Exit,
    ui::{self, Palette, text},
};

#[derive(Subcommand)]
pub(crate) enum WorkersCommand {
    /// Make a worker take nothing new, hand its jobs over and exit
    Drain {
        /// A worker's id, or the start of one
        id: String,
    },
}

pub(super) async fn workers(target: &Target, command: Option<WorkersCommand>, json: bool) -> Outcome {
    let client = target.server("workers")?;
    if let Some(WorkersCommand::Drain { id }) = command {
        let worker = client.drain_worker(DrainWorkerRequest { worker_id: id }).await?.worker.unwrap_or_default();
        let (id, jobs) = (text::line(&worker.id), text::counted(worker.busy, "job"));
        ui::say(&format!("{id} takes nothing new, and exits once it has handed over its {jobs}.\n"));
        json.then(|| ui::print_json(&as_json(&worker))).transpose()?;
        return Ok(Exit::Done);
    }

    let ListWorkersResponse { workers, queues, .. } = client.list_workers(ListWorkersRequest {}).await?;
    if json {
        let queue = |it: &QueueStatus| json!({ "need": it.need, "depth": it.depth, "oldestWaitMs": it.oldest_wait_ms });
        let (workers, queues): (Value, Value) =
            (workers.iter().map(as_json).collect(), queues.iter().map(queue).collect());
        return ui::print_json(&json!({ "workers": workers, "queues": queues })).map(|()| Exit::Done);
    }
    let palette = Palette::stdout();
    if workers.is_empty() {
        ui::say("There are no workers. `convoke worker` starts one.\n");
    } else {
        let heading = ["WORKER", "HOST", "STATE", "BUSY", "SLOTS", "JOINED", "TAKES"].map(|title| palette.dim(title));
        ui::print_text(&text::table([heading].into_iter().chain(workers.iter().map(|it| worker_row(it, palette)))))?;
    }
    if queues.is_empty() {
        ui::say("No job is waiting for a worker.\n");
    } else {
        let heading = ["QUEUE", "DEPTH", "OLDEST WAIT", ""].map(|title| palette.dim(title));
        let rows = queues.iter().map(|queue| queue_row(queue, &workers, palette));
        let gap = if workers.is_empty() { "" } else { "\n" };
        ui::print_text(&format!("{gap}{}", text::table([heading].into_iter().chain(rows))))?;
    }
    Ok(Exit::Done)
}

fn worker_row(worker: &WorkerStatus, palette: Palette) -> [String; 7] {
    let profile = worker.profile.clone().unwrap_or_default();
    let state = match (worker.draining, worker.busy) {
        (true, _) => palette.warn("draining"),
        (false, 0) => "idle".into(),
        (false, _) => palette.busy("working"),
    };
    [
        text::line(&worker.id),
        text::line(&profile.name),
        state,
        worker.busy.to_string(),
        profile.slots.to_string(),
        text::ago(now_ms().saturating_sub(worker.joined_at_ms)),
        text::line(&profile.needs_met().join(", ")),
    ]
}

fn queue_row(queue: &QueueStatus, workers: &[WorkerStatus], palette: Palette) -> [String; 4] {
    let mut profiles = workers.iter().filter(|worker| !worker.draining).flat_map(|worker| &worker.profile);
    let served = profiles.any(|profile| profile.needs_met().contains(&queue.need));
    let warning = if served { String::new() } else { palette.warn("no worker takes these") };
    [text::line(&queue.need), queue.depth.to_string(), text::duration(queue.oldest_wait_ms), warning]
}

fn as_json(worker: &WorkerStatus) -> Value {
    let profile = worker.profile.clone().unwrap_or_default();
    json!({
        "id": worker.id,
        "name": profile.name,
        "version": profile.version,
        "slots": profile.slots,
        "busy": worker.busy,
        "draining": worker.draining,
        "takes": profile.needs_met(),
        "joinedAt": json::time(worker.joined_at_ms),
        "seenAt": json::time(worker.seen_at_ms),
    })
}
