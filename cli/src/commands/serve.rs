//! `serve`.

use std::{
    fs::{self, OpenOptions},
    io::{self, IsTerminal, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use clap::Args;
use convoke_coordinator::{
    Mode,
    http::{self, Console, WebConfig},
    new_secret,
    server::{AdminToken, Server, Tls},
};
use convoke_telemetry::metrics;
use serde_json::json;
use tonic::service::Routes;

use super::{console, current_folder};
use crate::{
    Outcome,
    client::given_token,
    config::Folders,
    daemon::{self, LeewayArgs},
    exit::{Error, Exit},
    local,
    omp_settings::OmpSettings,
    team, ui,
};

const DEFAULT_PORT: u16 = 7420;

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address and port to listen on; port 0 takes a free one [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR", env = "CONVOKE_LISTEN", value_parser = daemon::address)]
    listen: Option<SocketAddr>,
    /// Be a team's coordinator, on this Redis. Give a URL that holds a password in the variable, where `ps` does not show it
    #[arg(long, value_name = "URL", env = "CONVOKE_REDIS_URL", hide_env_values = true)]
    #[arg(conflicts_with_all = ["permit_write", "permit_sandbox_off"])]
    redis: Option<String>,
    /// The folder for large values and finished runs, which a team's coordinators share [default: in Convoke's own]
    #[arg(long, value_name = "DIR", env = "CONVOKE_BLOBS", requires = "redis")]
    blobs: Option<PathBuf>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "CONVOKE_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", env = "CONVOKE_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond this machine without TLS, because a proxy in front provides it
    #[arg(long)]
    behind_proxy: bool,
    /// Open the console in a browser
    #[arg(long)]
    open: bool,
    #[command(flatten)]
    leeway: LeewayArgs,
}

pub(super) async fn serve(args: ServeArgs, json: bool) -> Outcome {
    let web = OmpSettings::load(&Folders::find()?.user()).web;
    let listen = args.listen.unwrap_or((Ipv4Addr::LOCALHOST, web.port.unwrap_or(DEFAULT_PORT)).into());
    let console = console::files(&web, args.open)?;
    let tls = match args.tls_cert.as_deref().zip(args.tls_key.as_deref()) {
        Some((chain, key)) => Some(load_tls(chain, key).await?),
        None if listen.ip().is_loopback() || args.behind_proxy => None,
        None => {
            return Err(Error::refused(format!(
                "listening on {listen} would take tokens from the network unencrypted. Pass --tls-cert and --tls-key, or \
                 --behind-proxy if a proxy provides TLS"
            )));
        }
    };
    let given = given_token().zip(Some("CONVOKE_TOKEN")).or(web.token.clone().zip(Some("OMP_WORKFLOW_WEB_TOKEN")));
    let given = given.map(|(secret, source)| admin_token(&secret, source).map(|it| (it, secret))).transpose()?;
    let shutdown = daemon::prepare()?;
    convoke_telemetry::start_service("convoke-coordinator");
    metrics::Coordinator::enable();
    if args.redis.as_deref().is_none_or(str::is_empty) {
        metrics::Worker::enable();
    }
    let cannot_listen =
        |error| Error::refused(format!("cannot listen on {listen}: {error}. --listen names another address"));
    let listener = TcpListener::bind(listen).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;

    let (control, services, worker) = match args.redis.as_deref().filter(|url| !url.is_empty()) {
        Some(redis) => team::coordinator(redis, args.blobs.as_deref())
            .await
            .map(|(control, services)| (control, services, None))?,
        None => {
            let (control, worker) = local::embedded(Mode::Served, args.leeway.into(), shutdown.clone())?;
            (control, Routes::new(local::depot(&Folders::find()?).service()), Some(worker))
        }
    };
    tokio::spawn(shutdown.clone().run_until_cancelled_owned(control.clone().keep()));
    let has_console = !matches!(console, Console::Off);
    let local_only = address.ip().is_loopback() && tls.is_none() && !args.behind_proxy;
    let routes = http::router(control.clone(), WebConfig { cwd: current_folder()?, console, local_only });

    let ((admin_token, secret), token_file) = match given {
        Some(token) => (token, None),
        None => {
            let path = Folders::find()?.token_file(address.port());
            let secret = kept_secret(&path).map_err(|error| Error::refused(format!("{}: {error}", path.display())))?;
            ((admin_token(secret.trim(), &path.display().to_string())?, secret), Some(path))
        }
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    // A shared server's output is likely to be a log, which is no place for a token.
    let shows_token = io::stderr().is_terminal() || (local_only && token_file.is_some() && !crate::logs::is_json());
    if has_console && web.announce != Some(false) {
        ui::say(&format!("Console: {}\n", console::url(scheme, address, shows_token.then_some(secret.trim()))));
    }
    if has_console && (args.open || web.open == Some(true)) {
        console::open(&console::url(scheme, address, Some(secret.trim())), ui::say);
    }
    announce(&format!("{scheme}://{address}"), token_file.as_deref(), json)?;
    let served = Server { control, admin_token, services, routes, tls }.serve(listener, shutdown).await;
    served.map_err(|error| Error::failed(format!("the server has stopped: {error}")))?;
    if let Some(worker) = worker {
        worker.await.map_err(Error::failed)?;
    }
    Ok(Exit::Done)
}

fn announce(url: &str, token_file: Option<&Path>, json: bool) -> Result<(), Error> {
    ui::say(&format!("Serving on {url}. Commands reach it with --server {url}\n"));
    if let Some(path) = token_file {
        ui::say(&format!("Its admin token is in {}, where your own commands find it.\n", path.display()));
    }
    if json { ui::print_json_line(&json!({ "url": url, "tokenFile": token_file })) } else { Ok(()) }
}

async fn load_tls(chain: &Path, key: &Path) -> Result<Tls, Error> {
    let read = |path: &Path| {
        let pem = fs::read_to_string(path).map_err(|error| Error::refused(format!("{}: {error}", path.display())))?;
        Ok::<_, Error>(pem.trim_start_matches('\u{feff}').as_bytes().to_vec())
    };
    Tls::from_pem(read(chain)?, read(key)?).await.map_err(|error| {
        Error::refused(format!(
            "{} and {} are not a PEM certificate and its key: {error}",
            chain.display(),
            key.display()
        ))
    })
}

pub(super) fn admin_token(secret: &str, source: &str) -> Result<AdminToken, Error> {
    AdminToken::new(secret).map_err(|why| {
        Error::refused(format!("the token in {source} will not do: {why}. `openssl rand -hex 32` makes a good one"))
    })
}

/// The token is kept across restarts, so that clients and open consoles carry on.
fn kept_secret(path: &Path) -> io::Result<String> {
    match fs::read_to_string(path) {
        Ok(secret) if !secret.trim().is_empty() => return Ok(secret),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let secret = new_secret()?;
    path.parent().map(convoke_store::make_private_folder).transpose()?;
    writeln!(OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?, "{secret}")?;
    Ok(secret)
}
