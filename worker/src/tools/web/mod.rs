//! `web_fetch` and `web_search`.

mod fetch;
mod guard;
mod page;
mod search;
#[cfg(test)]
mod tests;

use std::{error::Error, sync::OnceLock, time::Duration};

use guard::Guard;
use reqwest::{Client, ClientBuilder, Response, redirect};
use search::{Engine, Search};
use serde::Deserialize;
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Counted after decompression.
const MOST_BYTES: usize = 5 << 20;
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; Convoke/", env!("CARGO_PKG_VERSION"), ")");

/// `[web]` in `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    search: Option<Engine>,
    search_url: Option<String>,
    search_key_env: Option<String>,
    allow_hosts: Vec<String>,
    proxy: Option<String>,
}

pub(super) struct Web {
    guard: Guard,
    proxy: Option<reqwest::Proxy>,
    search: Search,
    fetcher: LazyClient,
    searcher: LazyClient,
}

/// Making a client reads the system's certificates, which most runs never need.
#[derive(Default)]
struct LazyClient(OnceLock<Result<Client, String>>);

impl WebConfig {
    pub(super) fn key_variables(&self) -> impl Iterator<Item = String> {
        let usual = [Engine::Brave, Engine::Tavily].into_iter().flat_map(|engine| engine.usual().1);
        usual.map(|&name| name.to_owned()).chain(self.search_key_env.clone())
    }
}

impl Web {
    pub(super) fn new(config: &WebConfig, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let host = |name: &String| {
            let host = Host::parse(name.trim()).or_else(|_| Host::parse(&format!("[{name}]")));
            host.map_err(|_| {
                format!("[web] allow_hosts takes names and addresses, with no scheme or port, not {name:?}")
            })
        };
        let proxy = config.proxy.as_deref().map(reqwest::Proxy::all).transpose();
        Ok(Self {
            guard: Guard::new(config.allow_hosts.iter().map(host).collect::<Result<_, _>>()?),
            proxy: proxy.map_err(|_| "[web] proxy must be an address such as http://proxy:3128")?,
            search: Search::new(config, variable)?,
            fetcher: LazyClient::default(),
            searcher: LazyClient::default(),
        })
    }
}

impl LazyClient {
    fn get(&self, configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<&Client, String> {
        let usual = || Client::builder().user_agent(USER_AGENT).timeout(TIMEOUT).redirect(redirect::Policy::none());
        self.0.get_or_init(|| configure(usual()).build().map_err(cause)).as_ref().map_err(Clone::clone)
    }
}

/// The start of the body, and whether that is all of it.
async fn read_capped(mut response: Response) -> Result<(Vec<u8>, bool), String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend(chunk);
        if body.len() > MOST_BYTES {
            body.truncate(MOST_BYTES);
            return Ok((body, false));
        }
    }
    Ok((body, true))
}

fn cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("there was no whole answer within {} s", TIMEOUT.as_secs());
    }
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    innermost.unwrap_or(&error).to_string()
}

fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let parsed = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
    parsed.map_err(|error| format!("that is not a web address: {error}"))
}
