//! The HTTP server that `opencode acp` runs beside its ACP connection.
//!
//! Over ACP, opencode reports the tokens of a turn's last request alone, leaves the status out of a provider's error,
//! and is silent while it waits out a quota. Its server tells all three.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    time::Duration,
};

use convoke_proto::{Usage, now_ms};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use super::{agent::Log, bridge::new_secret};
use crate::{model::LONGEST_WAIT, sandbox::Program};

const USER: &str = "convoke";
const PATIENCE: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub(super) struct Server {
    http: reqwest::Client,
    /// With the workspace in its query.
    url: Url,
    password: String,
}

#[derive(Deserialize)]
struct Session {
    id: String,
    cost: f64,
    tokens: Tokens,
}

#[derive(Deserialize)]
struct Tokens {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: Cache,
}

#[derive(Deserialize)]
struct Cache {
    read: u64,
    write: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    message: String,
    /// When it tries again, if it is waiting to.
    next: f64,
}

impl Server {
    /// Tells `program` where to listen. Without a password, anyone on the machine could have it run commands.
    pub(super) fn arrange(program: &mut Program, cwd: &Path) -> io::Result<Self> {
        let (address, password) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?, new_secret()?);
        program.command.extend([format!("--hostname={}", address.ip()), format!("--port={}", address.port())]);
        program.env.insert("OPENCODE_SERVER_USERNAME".into(), USER.into());
        program.env.insert("OPENCODE_SERVER_PASSWORD".into(), password.clone());
        let url = Url::parse_with_params(&format!("http://{address}"), [("directory", cwd.to_string_lossy())]);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build();
        Ok(Self { http: http.map_err(io::Error::other)?, url: url.map_err(io::Error::other)?, password })
    }

    pub(super) async fn log(&self, session: &str) -> Option<Log> {
        let usage = self.family(session).await?.into_iter().map(|Session { cost, tokens, .. }| Usage {
            input: tokens.input,
            output: tokens.output.saturating_add(tokens.reasoning),
            cache_read: tokens.cache.read,
            cache_write: tokens.cache.write,
            cost,
            ..Usage::default()
        });
        let last: Value = self.get(&[session, "message"], &[("limit", "1")]).await.unwrap_or_default();
        let error = &last[0]["info"]["error"]["data"];
        let error = error["statusCode"].as_u64().map(|status| {
            let said = error["responseBody"].as_str().filter(|body| !body.is_empty()).or(error["message"].as_str());
            (status.try_into().ok(), said.unwrap_or_default().to_owned())
        });
        Some(Log { usage: usage.sum(), error })
    }

    /// Returns once the session has begun a wait that is too long for a rate limit, with its reason and its end.
    pub(super) async fn long_wait(&self, session: &str) -> (String, u64) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let mut waits: HashMap<String, Status> = self.get(&["status"], &[]).await.unwrap_or_default();
            waits.retain(|_, status| status.next as u64 > now_ms() + LONGEST_WAIT.as_millis() as u64);
            if !waits.is_empty()
                && let Some(family) = self.family(session).await
                && let Some(Status { message, next }) = family.iter().find_map(|it| waits.remove(&it.id))
            {
                return (message, next as u64);
            }
        }
    }

    /// A session, and those of its subagents.
    async fn family(&self, session: &str) -> Option<Vec<Session>> {
        let (mut family, mut unasked) = (Vec::new(), vec![self.get::<Session>(&[session], &[]).await?]);
        while let Some(session) = unasked.pop() {
            unasked.extend(self.get::<Vec<Session>>(&[&session.id, "children"], &[]).await?);
            family.push(session);
        }
        Some(family)
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Option<T> {
        let mut url = self.url.clone();
        url.path_segments_mut().ok()?.pop_if_empty().push("session").extend(path);
        url.query_pairs_mut().extend_pairs(query);
        let response = self.http.get(url).basic_auth(USER, Some(&self.password)).send().await.ok()?;
        response.error_for_status().ok()?.json().await.ok()
    }
}
