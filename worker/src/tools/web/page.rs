//! From a response's body to text that a model can read.

use std::{thread, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    options::{NestingDepthLimit, Options},
};
use tokio::{sync::oneshot, time::timeout};
use url::Url;

const UNREAD: [&str; 9] = ["script", "style", "template", "noscript", "nav", "svg", "img", "iframe", "select"];
/// The converter recurses, and a page can nest without end.
const DEEPEST: usize = 100;
/// HTML requires a page to name its encoding within this many bytes.
const HEAD_BYTES: usize = 1024;

/// Parsing takes time by the square of a page's depth, and cannot be interrupted. So it gets a thread that neither the
/// agent nor the end of the process has to wait for.
pub(super) async fn readable_within(
    limit: Duration,
    body: Vec<u8>,
    content_type: String,
    url: Url,
) -> Result<String, String> {
    let (done, read) = oneshot::channel();
    let reader = thread::Builder::new().spawn(move || drop(done.send(readable(&body, &content_type, &url))));
    reader.map_err(|error| format!("the page could not be read: {error}"))?;
    match timeout(limit, read).await {
        Ok(Ok(text)) => text,
        _ => Err("its markup is too tangled to read. Download it with a command if you need it".into()),
    }
}

fn readable(body: &[u8], content_type: &str, url: &Url) -> Result<String, String> {
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_lowercase();
    let mut metas = head.split("<meta").skip(1).filter(|_| content_type.contains("html"));
    // A page whose `meta` could be read as ASCII is not in UTF-16, whatever that says.
    let declared = metas.find_map(|rest| charset(rest.split('>').next()?)).map(Encoding::output_encoding);
    let (text, ..) = charset(content_type).or(declared).unwrap_or(UTF_8).decode(body);
    if content_type.contains("pdf") || text.contains('\0') {
        return Err(format!("it is not text, but {content_type:?}. Download it with a command if you need it"));
    }
    if content_type.contains("html") { markdown(&text, url.clone()) } else { Ok(text.into_owned()) }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(value.split([';', '"', '\'', ' ', '/']).next()?.as_bytes())
}

fn markdown(html: &str, base: Url) -> Result<String, String> {
    // A link is of use to the model only if it can be fetched as it stands.
    let link = move |handlers: &dyn Handlers, element: &Element| -> Option<HandlerResult> {
        let text = handlers.walk_children(element.node, element.context).content;
        let target = element.node.attr("href").filter(|href| !href.starts_with('#')).and_then(|it| base.join(&it).ok());
        Some(match target.filter(|url| url.scheme().starts_with("http") && !text.trim().is_empty()) {
            Some(target) => format!("[{}]({target})", text.trim()).into(),
            None => text.into(),
        })
    };
    let options = Options { nesting_depth_limit: NestingDepthLimit::Omit(DEEPEST), ..Options::default() };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNREAD.into()).add_handler(vec!["a"], link);
    converter.build().convert(html).map_err(|error| error.to_string())
}
