//! The web tools, against a server on loopback. Other addresses are only classified, and never connected to.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    response::{Html, IntoResponse, Redirect, Response},
};
use serde_json::{Value, json};

use super::*;
use crate::tools::{Arguments, Reply};

/// Keeps each request as text.
struct Site {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start(answer: impl Fn(&str, u16) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (port, requests) = (site.port, site.requests.clone());
        let handler = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            requests.lock().unwrap().push(format!("{uri} {headers:?} {}", String::from_utf8_lossy(&body)));
            answer(uri.path(), port)
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn web(config: &str) -> Web {
    let key = |name: &str| ["BRAVE_API_KEY", "TAVILY_API_KEY"].contains(&name).then(|| "the-key".to_owned());
    Web::new(&toml::from_str(config).unwrap(), key).unwrap()
}

async fn fetch(web: &Web, arguments: Value) -> Reply {
    web.fetch(&Arguments::new(&arguments).unwrap()).await
}

async fn search(site: &Site, engine: &str) -> Reply {
    let web = web(&format!("search = '{engine}'\nsearch_url = '{}'", site.url("/")));
    web.search(&Arguments::new(&json!({ "query": "a&b=c é" })).unwrap()).await
}

const OPEN: &str = "allow_hosts = ['127.0.0.1']";

#[test]
fn only_public_addresses_pass_however_they_are_spelt() {
    let passes = |host: &str| Guard::new(Vec::new()).check(&parse_url(&format!("http://{host}/")).unwrap()).is_ok();
    let closed = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 0.0.0.0 10.1.2.3 100.64.0.1 169.254.169.254 172.31.0.1 \
        192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 example.com@10.0.0.1 [::] [::1] [::10.0.0.1] [::ffff:10.0.0.1] \
        [64:ff9b::10.0.0.1] [2002:7f00:1::] [2001::1] [2001:db8::1] [fd00::1] [fe80::1] [ff02::1]";
    let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.1.1.1 [::ffff:1.1.1.1] [64:ff9b::1.1.1.1] [2606:4700::1]";
    assert_eq!(closed.split_whitespace().find(|host| passes(host)), None);
    assert_eq!(public.split_whitespace().find(|host| !passes(host)), None);

    let guard = Guard::new(Vec::new());
    assert!(guard.check(&parse_url("file:///etc/passwd").unwrap()).is_err());
    assert!(guard.admit(&Host::Domain("a.test".into()), [[1, 1, 1, 1].into(), [10, 0, 0, 1].into()]).is_err());
}

#[tokio::test]
async fn the_guard_holds_for_names_redirects_and_a_proxy() {
    let site = Site::start(|_, port| Redirect::to(&format!("http://localhost:{port}/secret")).into_response()).await;
    let by_name = format!("http://localhost:{}/secret", site.port);
    let proxied = format!("proxy = '{}'", site.url(""));
    for (config, url) in [("", site.url("/secret")), ("", by_name.clone()), (OPEN, site.url("/")), (&proxied, by_name)]
    {
        let refusal = fetch(&web(config), json!({ "url": url })).await.unwrap_err();
        assert!(refusal.contains("is not a public address"), "{refusal}");
    }
    assert!(matches!(&site.requests()[..], [only] if only.starts_with("/ ")));
}

#[tokio::test]
async fn a_page_becomes_text_with_links_that_can_be_followed() {
    let site = Site::start(|path, _| match path {
        "/old" => Redirect::to("/docs/page").into_response(),
        "/docs/page" => {
            Html("<script>x()</script><nav>Menu</nav><h1>Title</h1><p>See <a href='more'>this</a> caf&eacute;")
                .into_response()
        }
        "/latin" => ([("content-type", "text/plain; charset=ISO-8859-1")], &b"caf\xe9"[..]).into_response(),
        "/gbk" => ([("content-type", "text/html")], &b"<META charset='GBK'><p>\xd6\xd0\xce\xc4"[..]).into_response(),
        "/deep" => Html(format!("<p>top{}", "<b>".repeat(20_000))).into_response(),
        "/huge" => "word ".repeat(2 << 20).into_response(),
        "/binary" => (&b"\0\x01"[..]).into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        _ => (StatusCode::NOT_FOUND, "gone").into_response(),
    });
    let (site, web) = (site.await, web(OPEN));
    let get = |path: &str| fetch(&web, json!({ "url": site.url(path) }));

    let expected =
        format!("{} (200 OK)\n\n# Title\n\nSee [this]({}) café", site.url("/docs/page"), site.url("/docs/more"));
    assert_eq!(get("/old").await.unwrap(), expected);
    assert!(get("/latin").await.unwrap().ends_with("café"));
    assert!(get("/gbk").await.unwrap().ends_with("中文"));
    assert!(get("/deep").await.unwrap().contains("top"));
    let huge = get("/huge").await.unwrap();
    assert!(huge.contains("Only its first 5 MiB") && huge.ends_with("[Continue with offset=48000.]"));
    assert!(fetch(&web, json!({ "url": site.url("/latin"), "offset": 2 })).await.unwrap().ends_with("\nfé"));
    for (path, cause) in [("/binary", "not text"), ("/loop", "more than 10 times"), ("/none", "404 Not Found")] {
        assert!(get(path).await.unwrap_err().contains(cause), "{path}");
    }
}

#[tokio::test]
async fn a_page_that_takes_too_long_to_parse_is_given_up() {
    let (body, url) = ("<div>".repeat(10_000).into_bytes(), parse_url("http://a.test/").unwrap());
    let read = page::readable_within(std::time::Duration::ZERO, body, "text/html".into(), url).await;
    assert!(read.unwrap_err().contains("too tangled"));
}

#[test]
fn a_parse_ends_when_nobody_waits_for_it_or_its_tree_is_huge() {
    let (url, pieces) = (parse_url("http://a.test/").unwrap(), std::cell::Cell::new(0));
    let read =
        |html: String, is_wanted: &dyn Fn() -> bool| page::readable(html.as_bytes(), "text/html", &url, is_wanted);
    assert!(read("<div>".repeat(1 << 20), &|| pieces.replace(pieces.get() + 1) < 5).is_err());
    assert_eq!(pieces.get(), 6);
    let left_open: String = (0..200).map(|id| format!("<b id={id}>")).collect();
    assert!(read(format!("<p>{left_open}{}", "<p>x".repeat(1 << 20)), &|| true).unwrap_err().contains("too tangled"));
}

#[tokio::test]
async fn every_service_is_asked_in_its_own_way_and_answers_alike() {
    let result = |snippet: &str| json!([{ "title": "A title", "url": "https://a.test/?x=1", snippet: "Some\nwords" }]);
    let page = "<div class='result result--ad'><a class='result__a' href='https://ad.test'>Ad</a></div>\
        <div class='result web-result'><a class='result__a' href='/l/?uddg=https%3A%2F%2Fa.test%2F%3Fx%3D1&amp;rut=0'>A \
        <b>title</b></a><a class='result__snippet'>Some words</a></div>";
    let encoded = "q=a%26b%3Dc+%C3%A9";
    for (engine, body, sent) in [
        ("brave", json!({ "web": { "results": result("description") } }).to_string(), [encoded, "token\": \"the-key"]),
        ("tavily", json!({ "results": result("content") }).to_string(), ["\"query\":\"a&b=c é\"", "Bearer the-key"]),
        ("searxng", json!({ "results": result("content") }).to_string(), ["/search?q=a%26b", "format=json"]),
        ("duckduckgo", page.to_owned(), [encoded, "x-www-form-urlencoded"]),
    ] {
        let site = Site::start(move |_, _| body.clone().into_response()).await;
        assert_eq!(search(&site, engine).await.unwrap(), "A title\nhttps://a.test/?x=1\nSome words", "{engine}");
        assert!(sent.iter().all(|part| site.requests()[0].contains(part)), "{:?}", site.requests());
    }
}

#[tokio::test]
async fn a_failed_search_is_not_an_empty_one() {
    let refusing = Site::start(|_, _| (StatusCode::UNAUTHORIZED, "the-key is wrong").into_response()).await;
    let refusal = search(&refusing, "brave").await.unwrap_err();
    assert!(refusal.contains("401") && !refusal.contains("the-key"), "{refusal}");
    let challenging = Site::start(|_, _| Html("<div class='anomaly-modal'>Find the ducks</div>").into_response()).await;
    assert!(search(&challenging, "duckduckgo").await.unwrap_err().contains("BRAVE_API_KEY"));
    let empty = Site::start(|_, _| r#"{"type":"search"}"#.into_response()).await;
    assert_eq!(search(&empty, "brave").await.unwrap(), "No results.");
}
