//! Reading the pages.

use std::{fs, path::Path};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
pub(super) struct Page {
    /// Its path from the repository's root.
    pub(super) name: String,
    pub(super) blocks: Vec<Block>,
    /// The code within sentences and tables.
    pub(super) spans: Vec<String>,
    pub(super) links: Vec<String>,
    pub(super) anchors: Vec<String>,
}

pub(super) struct Block {
    pub(super) language: String,
    /// Its fence says what it needs that a test lacks, as in "sh needs Docker".
    pub(super) cannot_run: bool,
    /// Where the reader saves it, from its fence or from a comment on its first line.
    pub(super) path: Option<String>,
    pub(super) text: String,
}

pub(super) fn pages() -> Vec<Page> {
    let root = Path::new(ROOT);
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let at_root = ["README.md", "README.zh.md", "CONTRIBUTING.md"].map(|name| root.join(name));
    at_root.into_iter().chain(docs).map(|path| Page::read(&path)).collect()
}

impl Page {
    pub(super) fn read(path: &Path) -> Self {
        let mut page = Self { name: path.strip_prefix(ROOT).unwrap_or(path).display().to_string(), ..Self::default() };
        let (source, mut text, mut fence) = (fs::read_to_string(path).unwrap(), String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    (text, fence) = (String::new(), info.into_string())
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Text(part) => text += &part,
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block::new(&fence, &text, &page.name)),
                _ => {}
            }
        }
        page
    }
}

impl Block {
    fn new(fence: &str, text: &str, page: &str) -> Self {
        let (language, note) = fence.split_once(' ').unwrap_or((fence, ""));
        let is_alias = ["bash", "shell", "console", "zsh", "javascript"].contains(&language);
        assert!(!is_alias, "{page}: a `{language}` block would escape the tests. Write `sh` or `js`");
        let cannot_run = note.starts_with("needs ");
        let comment = text.lines().next().and_then(|line| line.strip_prefix("// ")).filter(|it| it.ends_with(".js"));
        let path = comment.or(Some(note)).filter(|path| !path.is_empty() && !cannot_run).map(str::to_owned);
        Self { language: language.into(), cannot_run, path, text: text.into() }
    }
}

/// As GitHub makes them.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-' && it != '_', "")
}
