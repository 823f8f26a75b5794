//! `worker`.

use std::{net::SocketAddr, time::Duration};

use clap::Args;
use convoke_proto::{DescribeServerRequest, Limits, Role, WorkerProfile};
use futures::TryFutureExt;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use crate::{
    Outcome,
    client::{Client, Remote, Target},
    daemon::{self, LeewayArgs},
    exit::{Error, Exit},
    probes, team,
    ui::{self, text},
};

const CHECK_TOKEN_EVERY: Duration = Duration::from_secs(2);
/// Without a token it can save no edits, so a drain might never end.
const REFUSED_DRAIN: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// The team's Redis. Give a URL that holds a password in the variable, where `ps` does not show it
    #[arg(long, value_name = "URL", env = "CONVOKE_REDIS_URL", hide_env_values = true)]
    redis: String,
    /// How many agents it hosts at once
    #[arg(long, value_name = "N", env = "CONVOKE_SLOTS", default_value_t = 16)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(Limits::MAX_CONCURRENCY)))]
    slots: u32,
    /// What `convoke workers` calls it [default: this machine's name]
    #[arg(long, env = "CONVOKE_WORKER_NAME")]
    name: Option<String>,
    /// Serve /metrics, /healthz and /readyz here, over HTTP and with no token
    #[arg(long, value_name = "ADDR", env = "CONVOKE_METRICS_LISTEN", value_parser = daemon::address)]
    metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    leeway: LeewayArgs,
}

pub(super) async fn work(target: &Target, args: WorkerArgs, json: bool) -> Outcome {
    let missing = || Error::refused("a worker needs its team's server. Name it with --server URL or CONVOKE_SERVER");
    let server = target.remote()?.ok_or_else(missing)?;
    let draining = daemon::prepare()?;
    convoke_telemetry::start_service("convoke-worker");
    check_server(&server).await?;
    let (mut worker, queue) = team::worker(&args.redis, &server, args.slots, args.leeway.into()).await?;
    worker.profile.name = args.name.unwrap_or(worker.profile.name);

    let metrics = match args.metrics_listen {
        Some(address) => Some(probes::serve(address, queue.clone(), draining.clone()).await?),
        None => None,
    };

    announce(queue.id(), &worker.profile, metrics, json)?;
    // On the runtime's own thread, or each job would cross to this one and back.
    let mut working = tokio::spawn(worker.run(queue.clone(), draining.clone()).map_err(|error| error.to_string()));
    let worked = tokio::select! {
        worked = &mut working => worked
            .unwrap_or_else(|crash| Err(crash.to_string()))
            .map_err(|cause| Error::failed(format!("the worker has stopped: {cause}"))),
        refusal = refusal(&server) => {
            draining.cancel();
            timeout(REFUSED_DRAIN, working).await.ok();
            Err(refusal.into())
        }
    };
    // If Redis is away, it notices that this worker has gone when it is back.
    queue.leave().await.ok();
    worked?;
    ui::say("Drained.\n");
    Ok(Exit::Done)
}

/// Most jobs never need the server, so a wrong address or token would otherwise show only hours later.
async fn check_server(server: &Remote) -> Result<(), Error> {
    let described = Client::Remote(server.clone()).describe_server(DescribeServerRequest {}).await?;
    if !described.team {
        return Err(Error::refused("that server has a worker of its own and takes no others. Start it with --redis"));
    }
    match described.caller.unwrap_or_default().role() {
        Role::Worker | Role::Admin => Ok(()),
        _ => {
            let message = "a worker needs a worker's token. Make one with `convoke tokens create NAME --role worker`";
            Err(Error { exit: Exit::Unreachable, message: message.into() })
        }
    }
}

/// Waits until the token is revoked, or the server has no protocol in common with this worker. Redis would go on giving
/// it jobs, which it might misread, and whose files it could not fetch or save.
async fn refusal(server: &Remote) -> Status {
    let client = Client::Remote(server.clone());
    loop {
        sleep(CHECK_TOKEN_EVERY).await;
        match client.describe_server(DescribeServerRequest {}).await {
            Err(status) if matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition) => return status,
            _ => {}
        }
    }
}

fn announce(id: &str, profile: &WorkerProfile, metrics: Option<SocketAddr>, json: bool) -> Result<(), Error> {
    let providers: Vec<_> = profile.providers.iter().map(|offer| offer.name.as_str()).collect();
    ui::say(&format!(
        "Worker {id} has {}. Providers: {}. Runners: {}.\n",
        text::counted(profile.slots as usize, "slot"),
        providers.join(", "),
        profile.runners.join(", ")
    ));
    let metrics = metrics.map(|address| format!("http://{address}/metrics"));
    metrics.iter().for_each(|url| ui::say(&format!("Its metrics are at {url}\n")));
    if json { ui::print_json_line(&json!({ "id": id, "metrics": metrics })) } else { Ok(()) }
}
