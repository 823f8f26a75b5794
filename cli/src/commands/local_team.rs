//! `team`: Redis, a coordinator and workers on this machine, as children of one command.

use std::{
    env,
    fs::{File, TryLockError},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::Stdio,
    time::Duration,
};

use clap::Args;
use convoke_coordinator::new_secret;
use futures::future::{join_all, select_all};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use crate::{
    Outcome,
    config::Folders,
    daemon::{self, Interrupts},
    exit::{Error, Exit},
    ui::{self, text},
};

const REDIS_PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const WORKERS_TOKEN: &str = "local-workers";
/// These describe some other server, or would give every worker the same port.
const NOT_INHERITED: [&str; 5] =
    ["CONVOKE_METRICS_LISTEN", "CONVOKE_SERVER", "CONVOKE_SERVER_CA", "CONVOKE_TLS_CERT", "CONVOKE_TLS_KEY"];

#[derive(Args)]
pub(crate) struct TeamArgs {
    /// The coordinator's port on this machine; 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420", value_parser = loopback)]
    listen: SocketAddr,
    /// How many workers to start
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=64))]
    workers: u32,
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let elsewhere = "this team is for one machine, so it listens on 127.0.0.1. For more, run `convoke serve --redis`";
    Some(daemon::address(text)?).filter(|address| address.ip().is_loopback()).ok_or_else(|| elsewhere.into())
}

/// The processes that have been started, each of which needs those before it.
#[derive(Default)]
struct Team {
    redis: Option<Child>,
    coordinator: Option<Child>,
    workers: Vec<Child>,
}

pub(super) async fn team(args: TeamArgs, json: bool) -> Outcome {
    // Inside Convoke's own folder, which agents cannot read.
    let folder = Folders::find()?.state.join("team");
    let mut interrupts = Interrupts::listen()?;
    let mut hangups = signal(SignalKind::hangup()).map_err(Error::failed)?;
    let mut team = Team::default();
    let running = async {
        let server = team.start(&args, &folder).await?;
        announce(&server, &args, &folder, json)?;
        team.first_loss().await
    };
    let ended = tokio::select! {
        ended = running => ended,
        () = interrupts.next() => Ok(Exit::Done),
        _ = hangups.recv() => Ok(Exit::Done),
    };
    team.stop(&mut interrupts).await;
    ended
}

impl Team {
    /// Gives what the coordinator said of itself.
    async fn start(&mut self, args: &TeamArgs, folder: &Path) -> Result<Value, Error> {
        let redis = self.start_redis(folder).await?;
        let mut serve = convoke(&["serve", "--json", "--listen", &args.listen.to_string()])?;
        serve.arg("--blobs").arg(folder.join("blobs")).env("CONVOKE_REDIS_URL", &redis);
        let server =
            announcement(self.coordinator.insert(serve.spawn().map_err(Error::failed)?), "coordinator").await?;

        let url = server["url"].as_str().unwrap_or_default();
        let token = workers_token(url).await?;
        for number in 1..=args.workers {
            let mut worker = convoke(&["worker", "--json", "--server", url, "--name", &format!("local-{number}")])?;
            worker.env("CONVOKE_REDIS_URL", &redis).env("CONVOKE_TOKEN", &token);
            // A line for each agent would bury everything else on this terminal.
            worker.env("CONVOKE_LOG", env::var_os("CONVOKE_LOG").unwrap_or_else(|| "warn".into()));
            self.workers.push(worker.spawn().map_err(Error::failed)?);
        }
        for worker in &mut self.workers {
            announcement(worker, "worker").await?;
        }
        Ok(server)
    }

    /// Gives its URL. The password is new each time, and is never on disk or among arguments.
    async fn start_redis(&mut self, folder: &Path) -> Result<String, Error> {
        let log_path = folder.join("redis.log");
        let unusable = |error: io::Error| Error::refused(format!("{}: {error}", folder.display()));
        convoke_store::make_private_folder(folder).map_err(unusable)?;
        let log = File::options().create(true).append(true).open(&log_path).map_err(unusable)?;
        // Redis inherits the lock with its output, so no second one can write these files, whatever becomes of us.
        log.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::refused(format!("a team is already running in {}", folder.display())),
            TryLockError::Error(error) => unusable(error),
        })?;

        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr()).map_err(Error::failed)?.port();
        let password = new_secret().map_err(Error::failed)?;
        let spawn = |program| {
            let mut redis = child(program);
            redis.arg("-").current_dir(folder).stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            redis.spawn()
        };
        let missing = || Error::refused("a team needs redis-server (7 or later) or valkey-server on PATH. Install one");
        let spawned = REDIS_PROGRAMS.into_iter().map(spawn).find(|it| !it.as_ref().is_err_and(is_missing));
        let redis = self.redis.insert(spawned.ok_or_else(missing)?.map_err(Error::failed)?);
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nrequirepass {password}\nappendonly yes\nsave \"\"\nmaxmemory-policy noeviction\n"
        );
        if let Some(mut input) = redis.stdin.take() {
            input.write_all(settings.as_bytes()).await.map_err(Error::failed)?;
        }
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
            if redis.try_wait().map_err(Error::failed)?.is_some() {
                return Err(Error::refused(format!("Redis did not start. {} says why", log_path.display())));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(format!("redis://:{password}@127.0.0.1:{port}"))
    }

    /// A worker may be drained or killed, to see what happens, but nothing works without the other two.
    async fn first_loss(&mut self) -> Outcome {
        let needed = self.redis.iter_mut().chain(&mut self.coordinator);
        let (_, lost, _) = select_all(needed.map(|process| Box::pin(process.wait()))).await;
        let lost = ["Redis", "the coordinator"][lost];
        Err(Error::failed(format!(
            "{lost} has ended, so the team has stopped. Its runs go on when it is started again"
        )))
    }

    async fn stop(mut self, interrupts: &mut Interrupts) {
        // Without Redis nothing can be handed over, so there is nothing to wait for.
        let mut is_patient = self.redis.as_mut().is_some_and(|redis| matches!(redis.try_wait(), Ok(None)));
        for processes in [&mut self.workers[..], self.coordinator.as_mut_slice()] {
            if is_patient {
                is_patient = tokio::select! {
                    () = end(processes, Signal::TERM) => true,
                    () = interrupts.next() => false,
                };
            }
            end(processes, Signal::KILL).await;
        }
        end(self.redis.as_mut_slice(), Signal::TERM).await;
    }
}

async fn end(processes: &mut [Child], signal: Signal) {
    // One that has been waited for has no id, so a reused id is never signalled.
    for pid in processes.iter().filter_map(|process| Pid::from_raw(process.id()?.cast_signed())) {
        kill_process(pid, signal).ok();
    }
    join_all(processes.iter_mut().map(Child::wait)).await;
}

fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// In a process group of its own, so that Ctrl-C does not take Redis away from workers that are still draining.
fn child(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(0).stdin(Stdio::null());
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    command
}

fn convoke(arguments: &[&str]) -> Result<Command, Error> {
    let mut command = child(env::current_exe().map_err(Error::failed)?);
    command.args(arguments).stdout(Stdio::piped());
    for name in NOT_INHERITED {
        command.env_remove(name);
    }
    Ok(command)
}

/// The line of JSON that a process prints once it is ready. One that fails has said why on standard error.
async fn announcement(process: &mut Child, what: &str) -> Result<Value, Error> {
    let mut line = String::new();
    if let Some(output) = &mut process.stdout {
        BufReader::new(output).read_line(&mut line).await.map_err(Error::failed)?;
    }
    serde_json::from_str(&line).map_err(|_| Error::refused(format!("the team has not started, since a {what} did not")))
}

/// A new one each time, so that it need not be kept anywhere.
async fn workers_token(url: &str) -> Result<String, Error> {
    // The first time, there is none to revoke.
    convoke(&["tokens", "revoke", WORKERS_TOKEN, "--server", url])?.output().await.map_err(Error::failed)?;
    let made = convoke(&["tokens", "create", WORKERS_TOKEN, "--role", "worker", "--server", url])?.output().await;
    let made = made.map_err(Error::failed)?;
    if !made.status.success() {
        let why = String::from_utf8_lossy(&made.stderr);
        return Err(Error::refused(format!("cannot make the workers' token: {}", why.trim())));
    }
    Ok(String::from_utf8_lossy(&made.stdout).trim().to_owned())
}

fn announce(server: &Value, args: &TeamArgs, folder: &Path, json: bool) -> Result<(), Error> {
    ui::say(&format!(
        "\nThe team is up: Redis, a coordinator and {}. In another terminal:\n\n  export CONVOKE_SERVER={}\n  \
         convoke workers\n  convoke run FILE\n\nCtrl-C stops it all. Its runs are kept in {}, and go on at the next start.\n\n",
        text::counted(args.workers as usize, "worker"),
        server["url"].as_str().unwrap_or_default(),
        folder.display()
    ));
    if json { ui::print_json_line(server) } else { Ok(()) }
}
