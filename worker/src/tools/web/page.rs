//! From a response's body to text that a model can read.

use std::{
    thread,
    time::{Duration, Instant},
};

use encoding_rs::{Encoding, UTF_8};
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    options::{NestingDepthLimit, Options},
};
use html5ever::{ParseOpts, parse_document, tendril::TendrilSink};
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use tokio::{sync::oneshot, time::timeout};
use url::Url;

const UNREAD: [&str; 9] = ["script", "style", "template", "noscript", "nav", "svg", "img", "iframe", "select"];
/// The converter recurses, and a page can nest without end.
const DEEPEST: usize = 100;
/// HTML requires a page to name its encoding within this many bytes.
const HEAD_BYTES: usize = 1024;
/// The parser is given this much at a time, since it cannot be interrupted.
const PIECE_BYTES: usize = 256;
/// Tags that are left open are copied into each later paragraph, so a small page can make a huge tree.
const MOST_NODES: usize = 1_000_000;
const COUNT_EVERY: Duration = Duration::from_millis(100);
const TANGLED: &str = "its markup is too tangled to read. Download it with a command if you need it";

/// Parsing takes time by the square of a page's depth. So it gets a thread, which gives up once nobody waits for it.
pub(super) async fn readable_within(
    limit: Duration,
    body: Vec<u8>,
    content_type: String,
    url: Url,
) -> Result<String, String> {
    let (done, read) = oneshot::channel();
    let reader = thread::Builder::new().spawn(move || {
        let text = readable(&body, &content_type, &url, &|| !done.is_closed());
        done.send(text).ok();
    });
    reader.map_err(|error| format!("the page could not be read: {error}"))?;
    match timeout(limit, read).await {
        Ok(Ok(text)) => text,
        _ => Err(TANGLED.into()),
    }
}

pub(super) fn readable(
    body: &[u8],
    content_type: &str,
    url: &Url,
    is_wanted: &dyn Fn() -> bool,
) -> Result<String, String> {
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_lowercase();
    let mut metas = head.split("<meta").skip(1).filter(|_| content_type.contains("html"));
    // A page whose `meta` could be read as ASCII is not in UTF-16, whatever that says.
    let declared = metas.find_map(|rest| charset(rest.split('>').next()?)).map(Encoding::output_encoding);
    let (text, ..) = charset(content_type).or(declared).unwrap_or(UTF_8).decode(body);
    if content_type.contains("pdf") || text.contains('\0') {
        return Err(format!("it is not text, but {content_type:?}. Download it with a command if you need it"));
    }
    if content_type.contains("html") {
        markdown(&parse(&text, is_wanted).ok_or(TANGLED)?, url.clone())
    } else {
        Ok(text.into_owned())
    }
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(value.split([';', '"', '\'', ' ', '/']).next()?.as_bytes())
}

fn parse(mut html: &str, is_wanted: &dyn Fn() -> bool) -> Option<Handle> {
    let (mut parser, mut counted) = (parse_document(RcDom::default(), ParseOpts::default()), Instant::now());
    while !html.is_empty() {
        let (piece, rest) = html.split_at(html.floor_char_boundary(PIECE_BYTES));
        is_wanted().then(|| parser.process(piece.into()))?;
        if counted.elapsed() > COUNT_EVERY {
            counted = (nodes(&parser.tokenizer.sink.sink.document) <= MOST_NODES).then(Instant::now)?;
        }
        html = rest;
    }
    Some(parser.finish().document)
}

fn nodes(root: &Handle) -> usize {
    let (mut count, mut pending) = (0, vec![root.clone()]);
    while let Some(node) = pending.pop() {
        count += 1;
        pending.extend(node.children.borrow().iter().cloned());
        pending.extend(match &node.data {
            NodeData::Element { template_contents, .. } => template_contents.borrow().clone(),
            _ => None,
        });
    }
    count
}

fn markdown(page: &Handle, base: Url) -> Result<String, String> {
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
    converter.build().convert(page).map_err(|error| error.to_string())
}
