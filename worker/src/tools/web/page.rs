//! From a response's body to text that a model can read.

use encoding_rs::{Encoding, UTF_8};
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    options::{NestingDepthLimit, Options},
};
use url::Url;

const UNREAD: [&str; 9] = ["script", "style", "template", "noscript", "nav", "svg", "img", "iframe", "select"];
/// The converter recurses, and a page can nest without end.
const DEEPEST: usize = 100;

pub(super) fn readable(body: &[u8], content_type: &str, url: &Url) -> Result<String, String> {
    let charset = content_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
    let encoding = charset.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if content_type.contains("pdf") || text.contains('\0') {
        return Err(format!("it is not text, but {content_type:?}. Download it with a command if you need it"));
    }
    if content_type.contains("html") { markdown(&text, url.clone()) } else { Ok(text.into_owned()) }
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
