//! A connection to Redis that is made again when it breaks, and the Lua functions that are called through it.

use std::{
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, ErrorKind, FromRedisValue, IntoConnectionInfo, Pipeline,
    RedisError, RedisResult, ServerErrorKind, aio::MultiplexedConnection, io::tcp::TcpSettings,
};

use crate::{Result, StoreError, locked, rows::Damage};

/// The version of the layout in `lua/keys.lua`.
const FORMAT: u32 = 1;

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
pub(super) const REPLY_PATIENCE: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_millis(250);

pub(super) const IS_REPLICA: &str = "is a replica, which takes no writes. Give Convoke its primary";

const LUA: &str = concat!(
    include_str!("lua/keys.lua"),
    include_str!("lua/values.lua"),
    include_str!("lua/jobs.lua"),
    include_str!("lua/members.lua"),
    include_str!("lua/runs.lua"),
);

/// Named after its source, so that two releases can share a Redis during an upgrade.
static LIBRARY: LazyLock<String> = LazyLock::new(|| format!("convoke_{:08x}", crc32fast::hash(LUA.as_bytes())));

/// A call of one of our functions, to which its arguments are added.
pub(super) fn function(name: &str) -> Cmd {
    let mut call = Cmd::with_capacity(32, 1024);
    call.arg("FCALL").arg(format!("{}_{name}", *LIBRARY)).arg(0);
    call
}

/// One of the keys of `lua/keys.lua`, for the reads that need no function.
pub(super) fn key(kind: &str, name: &str) -> String {
    format!("convoke:{kind}:{name}")
}

pub(super) struct Link {
    pub(super) client: Client,
    current: Mutex<Option<Arc<MultiplexedConnection>>>,
    connecting: tokio::sync::Mutex<()>,
    /// So that an outage is logged once.
    away: AtomicBool,
}

impl Link {
    pub(super) async fn open(url: &str) -> Result<Self> {
        // The URL is never quoted, since it holds the password.
        let unfit = |error: RedisError| {
            let kind = error.category();
            StoreError::Unfit(format!("the Redis URL cannot be used ({kind}). Write it as redis://:PASSWORD@HOST:6379"))
        };
        let info: ConnectionInfo = url.trim().into_connection_info().map_err(unfit)?;
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true))).map_err(unfit)?;
        let link = Self::to(client);
        link.check_format().await.map(|()| link)
    }

    /// A connection of its own, for a caller that blocks it or must see every break.
    pub(super) fn another(&self) -> Self {
        Self::to(self.client.clone())
    }

    fn to(client: Client) -> Self {
        Self { client, current: Mutex::default(), connecting: Default::default(), away: AtomicBool::default() }
    }

    async fn check_format(&self) -> Result<()> {
        let mut mark = redis::pipe();
        mark.cmd("SETNX").arg("convoke:format").arg(FORMAT).ignore();
        let mut read = redis::cmd("GET");
        read.arg("convoke:format");
        let found = loop {
            match self.connection().await?.query::<Option<u32>>(&read).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::BusyLoading) => {
                    tokio::time::sleep(LONGEST_DELAY).await;
                }
                found => match found.map_err(|error| self.unreachable(&error))? {
                    Some(found) => break found,
                    None => self.pipeline::<()>(&mark).await?,
                },
            }
        };
        if found != FORMAT {
            return Err(StoreError::Unfit(format!(
                "{} holds data in format {found}, and this Convoke uses format {FORMAT}. Upgrade Convoke",
                self.place()
            )));
        }
        match self.call::<redis::Value>(&function("due")).await {
            Err(StoreError::Unreachable { cause, .. }) if cause.contains("unknown command") => Err(StoreError::Unfit(
                format!("{} is too old. Convoke needs Redis 7 or later, or Valkey", self.place()),
            )),
            checked => checked.map(drop),
        }
    }

    pub(super) async fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.exchange(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    pub(super) async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T> {
        self.exchange(|mut connection| async move { commands.query_async(&mut connection).await }).await
    }

    /// Calls until Redis answers, so the command must bear repeating.
    pub(super) async fn insist<T: FromRedisValue>(&self, command: &Cmd) -> T {
        let mut delays = delays();
        loop {
            match self.call(command).await {
                Ok(reply) => return reply,
                Err(_) => delays.wait().await,
            }
        }
    }

    async fn exchange<T, F>(&self, send: impl Fn(MultiplexedConnection) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let connection = self.connection().await?;
        let mut reply = send(connection.handle()).await;
        if reply.as_ref().is_err_and(|error| error.to_string().contains("Function not found")) {
            let source = format!("#!lua name={0}\nlocal LIBRARY = '{0}'\n{LUA}", *LIBRARY);
            reply = match connection.query::<()>(redis::cmd("FUNCTION").arg(&["LOAD", "REPLACE", &source])).await {
                Ok(()) => send(connection.handle()).await,
                Err(error) => Err(error),
            };
        }
        match reply {
            Ok(reply) => {
                if self.away.swap(false, Ordering::Relaxed) {
                    tracing::info!("{} answers again", self.place());
                }
                Ok(reply)
            }
            Err(error) => {
                // After a failover the old primary refuses writes, and its name leads to the new one.
                let demoted = error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly);
                if error.is_io_error() || error.is_unrecoverable_error() || demoted {
                    locked(&self.current).take_if(|current| Arc::ptr_eq(current, &connection.0));
                }
                Err(self.unreachable(&error))
            }
        }
    }

    async fn connection(&self) -> Result<Connection> {
        let current = || locked(&self.current).clone().map(Connection);
        if let Some(current) = current() {
            return Ok(current);
        }
        let connect = async {
            let _alone = self.connecting.lock().await;
            if let Some(current) = current() {
                return Ok(current);
            }
            let config = AsyncConnectionConfig::new().set_connection_timeout(None);
            let config = config.set_response_timeout(Some(REPLY_PATIENCE));
            let made = Arc::new(self.client.get_multiplexed_async_connection_with_config(&config).await?);
            *locked(&self.current) = Some(made.clone());
            Ok(Connection(made))
        };
        within(CONNECT_PATIENCE, connect).await.map_err(|error| self.unreachable(&error))
    }

    pub(super) fn place(&self) -> String {
        format!("Redis at {}", self.client.get_connection_info().addr())
    }

    /// Whatever Redis refuses, it may accept once it has restarted, loaded or been given room, so nothing is final.
    pub(super) fn unreachable(&self, error: &RedisError) -> StoreError {
        let cause = match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
                "it refuses the password. Put the right one in CONVOKE_REDIS_URL".to_owned()
            }
            (_, Some("OOM")) => "it is out of memory. Raise its maxmemory, or stop some runs".to_owned(),
            (_, Some("READONLY")) => format!("it {IS_REPLICA}"),
            _ => error.to_string(),
        };
        let error = StoreError::Unreachable { place: self.place(), cause };
        if !self.away.swap(true, Ordering::Relaxed) {
            tracing::warn!("{error}");
        }
        error
    }

    pub(super) fn damaged(&self, run_id: &str, damage: Damage) -> StoreError {
        StoreError::Corrupt { path: format!("{run_id} in {}", self.place()).into(), cause: damage.to_string() }
    }
}

struct Connection(Arc<MultiplexedConnection>);

impl Connection {
    fn handle(&self) -> MultiplexedConnection {
        (*self.0).clone()
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        command.query_async(&mut self.handle()).await
    }
}

pub(super) async fn within<T>(patience: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let silent = || std::io::Error::new(std::io::ErrorKind::TimedOut, "it does not answer").into();
    tokio::time::timeout(patience, work).await.unwrap_or_else(|_| Err(silent()))
}

/// The waits between the tries of something that is never given up.
pub(super) struct Delays(Duration);

pub(super) fn delays() -> Delays {
    Delays(FIRST_DELAY)
}

impl Delays {
    pub(super) async fn wait(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = (self.0 * 2).min(LONGEST_DELAY);
    }
}
