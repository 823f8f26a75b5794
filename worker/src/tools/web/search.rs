//! `web_search`, through whichever service the user has.

use htmd::{HtmlToMarkdown, node::Node};
use reqwest::{Client, RequestBuilder, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::{Web, WebConfig, cause, parse_url, read_capped};
use crate::{
    text::{clip, one_line},
    tools::{Arguments, Reply},
};

const USUAL_RESULTS: usize = 8;
const MOST_RESULTS: usize = 20;
/// Agents search side by side, and the free plans take about one query a second.
const RETRY_SECONDS: [f64; 3] = [1.0, 2.0, 4.0];

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Engine {
    Brave,
    Tavily,
    SearXng,
    DuckDuckGo,
}

pub(super) struct Search {
    engine: Engine,
    url: Url,
    /// An error if the service needs one and it is not set.
    key: Result<String, String>,
}

struct Hit {
    title: String,
    url: String,
    snippet: String,
}

impl Engine {
    /// Its address, and the variables that usually hold its key.
    pub(super) fn usual(self) -> (Option<&'static str>, &'static [&'static str]) {
        match self {
            Self::Brave => {
                (Some("https://api.search.brave.com/res/v1/web/search"), &["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"])
            }
            Self::Tavily => (Some("https://api.tavily.com/search"), &["TAVILY_API_KEY"]),
            Self::SearXng => (None, &[]),
            Self::DuckDuckGo => (Some("https://html.duckduckgo.com/html/"), &[]),
        }
    }
}

impl Search {
    pub(super) fn new(config: &WebConfig, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let variable = |name: &str| variable(name).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let usual_key = |engine: Engine| engine.usual().1.iter().find_map(|name| variable(name));
        let own_url = config.search_url.clone();
        let engine = match config.search {
            Some(engine) => engine,
            None if own_url.is_some() || config.search_key_env.is_some() => {
                return Err(
                    "[web] must say which service that is: search = \"brave\", \"tavily\" or \"searxng\"".into()
                );
            }
            None => [Engine::Brave, Engine::Tavily]
                .into_iter()
                .find(|&engine| usual_key(engine).is_some())
                .or(variable("SEARXNG_URL").map(|_| Engine::SearXng))
                .unwrap_or(Engine::DuckDuckGo),
        };
        let url = own_url.or(engine.usual().0.map(str::to_owned)).or_else(|| variable("SEARXNG_URL"));
        let mut url = parse_url(&url.ok_or("[web] needs search_url, the address of your SearXNG")?)
            .map_err(|error| format!("the search service's address: {error}"))?;
        if engine == Engine::SearXng && !url.path().ends_with("/search") {
            url.set_path(&format!("{}/search", url.path().trim_end_matches('/')));
        }
        let unset = |name: &str| format!("the search service has no key: the user must set {name}");
        let key = match (&config.search_key_env, engine.usual().1.first()) {
            (Some(name), _) => variable(name).ok_or_else(|| unset(name)),
            (None, Some(name)) => usual_key(engine).ok_or_else(|| unset(name)),
            (None, None) => Ok(String::new()),
        };
        Ok(Self { engine, url, key })
    }

    fn request(&self, client: &Client, key: &str, query: &str, count: usize) -> RequestBuilder {
        let get = |pairs: &[(&str, &str)]| {
            let mut url = self.url.clone();
            url.query_pairs_mut().append_pair("q", query).extend_pairs(pairs);
            client.get(url).header(header::ACCEPT, "application/json")
        };
        match self.engine {
            Engine::Brave => {
                get(&[("count", &count.to_string()), ("text_decorations", "false")]).header("x-subscription-token", key)
            }
            Engine::Tavily => {
                client.post(self.url.clone()).bearer_auth(key).json(&json!({ "query": query, "max_results": count }))
            }
            Engine::SearXng if key.is_empty() => get(&[("format", "json")]),
            Engine::SearXng => get(&[("format", "json")]).bearer_auth(key),
            Engine::DuckDuckGo => (client.post(self.url.clone()))
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form_urlencoded::Serializer::new(String::new()).append_pair("q", query).finish()),
        }
    }

    /// `None` if the body is not an answer to a search, such as a page that asks for proof of a person.
    fn hits(&self, body: &str) -> Option<Vec<Hit>> {
        if self.engine == Engine::DuckDuckGo {
            return hits_in_page(body, &self.url);
        }
        let body: Value = serde_json::from_str(body).ok()?;
        let (results, snippet) = match self.engine {
            // Brave leaves `web` out when it has found nothing.
            Engine::Brave if body["type"] == "search" && body["web"].is_null() => return Some(Vec::new()),
            Engine::Brave => (&body["web"]["results"], "description"),
            _ => (&body["results"], "content"),
        };
        let hits = results.as_array()?.iter().map(|result| {
            let [title, url, snippet] =
                ["title", "url", snippet].map(|it| result[it].as_str().unwrap_or("").to_owned());
            Hit { title, url, snippet }
        });
        Some(hits.collect())
    }

    fn failure(&self, what: &str) -> String {
        let advice = match self.engine {
            Engine::DuckDuckGo => "It limits programs. The user can set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL",
            Engine::SearXng => "It must have `json` among its search formats",
            Engine::Brave | Engine::Tavily => "The user can check its key and quota",
        };
        format!("the search failed, so nothing is known of its results: {:?}: {what}. {advice}", self.engine)
    }
}

impl Web {
    pub(in crate::tools) async fn search(&self, arguments: &Arguments) -> Reply {
        let (search, query) = (&self.search, arguments.text("query")?.trim());
        if query.is_empty() {
            return Err("the query is empty".into());
        }
        let count = arguments.count("count")?.unwrap_or(USUAL_RESULTS).min(MOST_RESULTS);
        let client =
            self.searcher.get(|client| self.proxy.iter().cloned().fold(client, |it, proxy| it.proxy(proxy)))?;
        let (key, mut waits) = (search.key.as_ref()?, RETRY_SECONDS.into_iter());
        let response = loop {
            let sent = search.request(client, key, query, count).send().await;
            let response = sent.map_err(|error| search.failure(&cause(error)))?;
            match waits.next().filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS) {
                Some(wait) => {
                    tokio::time::sleep(std::time::Duration::from_secs_f64(wait * (1.0 + fastrand::f64()))).await
                }
                None => break response,
            }
        };
        // The body of a refusal is not passed on, since it may quote the key.
        if response.status() != StatusCode::OK {
            return Err(search.failure(&format!("HTTP {}", response.status())));
        }
        let (body, _) = read_capped(response).await?;
        let hits = search.hits(&String::from_utf8_lossy(&body));
        let hits = hits.ok_or_else(|| search.failure("its answer is not a list of results"))?;
        let shown = hits.iter().filter(|hit| !hit.url.is_empty()).take(count).map(|Hit { title, url, snippet }| {
            format!("{}\n{}\n{}", clip(&one_line(title), 300), one_line(url), clip(&one_line(snippet), 1000))
        });
        Ok(shown.reduce(|all, next| all + "\n\n" + &next).unwrap_or_else(|| "No results.".into()))
    }
}

fn hits_in_page(html: &str, base: &Url) -> Option<Vec<Hit>> {
    let tree = HtmlToMarkdown::new().html_to_tree(html).ok()?;
    let is =
        |node: &Node, class: &str| node.attr("class").is_some_and(|it| it.split_whitespace().any(|it| it == class));
    let (mut hits, mut is_answer) = (Vec::new(), false);
    for node in descendants(tree.root()) {
        is_answer |= is(&node, "result") || is(&node, "no-results");
        if !is(&node, "result") || is(&node, "result--ad") {
            continue;
        }
        let Some(link) = node.find(|it| is(it, "result__a")) else { continue };
        let Some(target) = link.attr("href").and_then(|href| base.join(&href).ok()) else { continue };
        let unwrapped = target.query_pairs().find(|(name, _)| name == "uddg").map(|(_, url)| url.into_owned());
        let snippet = node.find(|it| is(it, "result__snippet")).map(text_of).unwrap_or_default();
        hits.push(Hit { title: text_of(link), url: unwrapped.unwrap_or_else(|| target.to_string()), snippet });
    }
    is_answer.then_some(hits)
}

fn text_of(node: Node) -> String {
    descendants(node).filter(|it| it.tag_name().is_none()).filter_map(|it| Some(it.text()?.to_string())).collect()
}

/// In the order of the page.
fn descendants(root: Node) -> impl Iterator<Item = Node> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(std::iter::successors(node.last_child(), Node::prev_sibling));
        Some(node)
    })
}
