//! The tools as a model sees them. The schemas keep to the keywords that every provider accepts.

use std::sync::LazyLock;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct ToolDefinition {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    Read,
    Write,
    Edit,
    Bash,
    Grep,
    Glob,
    StorePut,
    StoreGet,
    WebSearch,
    WebFetch,
}

impl Tool {
    pub(super) const ALL: [Self; 10] = [
        Self::Read,
        Self::Write,
        Self::Edit,
        Self::Bash,
        Self::Grep,
        Self::Glob,
        Self::StorePut,
        Self::StoreGet,
        Self::WebSearch,
        Self::WebFetch,
    ];

    /// Takes any spelling, and the names that other agents give to the same tool.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match &*plain_spelling(name) {
            "read" | "readfile" => Self::Read,
            "write" | "writefile" => Self::Write,
            "edit" | "editfile" | "multiedit" => Self::Edit,
            "bash" | "shell" => Self::Bash,
            "grep" | "search" => Self::Grep,
            "glob" | "find" | "ls" => Self::Glob,
            "storeput" => Self::StorePut,
            "storeget" => Self::StoreGet,
            "websearch" => Self::WebSearch,
            "webfetch" => Self::WebFetch,
            _ => return None,
        })
    }

    pub(super) fn uses_store(self) -> bool {
        matches!(self, Self::StorePut | Self::StoreGet)
    }

    pub(super) fn uses_web(self) -> bool {
        matches!(self, Self::WebSearch | Self::WebFetch)
    }

    pub(super) fn definition(self) -> &'static ToolDefinition {
        static DEFINITIONS: LazyLock<[ToolDefinition; 10]> = LazyLock::new(|| Tool::ALL.map(Tool::define));
        &DEFINITIONS[self as usize]
    }

    fn define(self) -> ToolDefinition {
        let (string, boolean) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
        let text = |description: &str| json!({ "type": "string", "description": description });
        let number = |description: &str| json!({ "type": "integer", "description": description });
        let (name, description, required, properties): (_, _, &[&str], _) = match self {
            Self::Read => (
                "read",
                "Read a text file, see a PNG, JPEG, GIF or WebP image, or list a folder. Each line starts with its \
                 number and a tab, which are not part of the file.",
                &["path"],
                json!({ "path": string, "offset": number("First line, from 1"), "limit": number("Lines; default 2000") }),
            ),
            Self::Write => (
                "write",
                "Create a file, and its folders, or replace all of its content. To change part of a file, use edit.",
                &["path", "content"],
                json!({ "path": string, "content": string }),
            ),
            Self::Edit => (
                "edit",
                "Replace text in a file. old_string must match exactly, indentation included, and only once unless \
                 replace_all is set. The file's line ends are kept.",
                &["path", "old_string", "new_string"],
                json!({ "path": string, "old_string": string, "new_string": string, "replace_all": boolean }),
            ),
            Self::Bash => (
                "bash",
                "Run a command in a new shell in the working folder, with no stdin. Long output is cut in the middle. A \
                 process started with & lives until you finish; redirect its output to a file. Put scratch files in \
                 $TMPDIR, not /tmp.",
                &["command"],
                json!({ "command": string, "timeout": number("Seconds; default 600, at most 3600") }),
            ),
            Self::Grep => (
                "grep",
                "Search the lines of files for a regular expression (ripgrep syntax). Skips what git ignores.",
                &["pattern"],
                json!({
                    "pattern": string,
                    "path": text("File or folder; default the working folder"),
                    "glob": text("Only these files, e.g. *.{ts,tsx}"),
                    "ignore_case": boolean,
                    "context": number("Lines around each match"),
                    "output_mode": { "type": "string", "enum": ["content", "files_with_matches", "count"] },
                    "limit": number("Lines of output; default 200"),
                }),
            ),
            Self::Glob => (
                "glob",
                "List the files that match a pattern such as src/**/*.rs. One without a slash matches names at any \
                 depth. Skips what git ignores.",
                &["pattern"],
                json!({ "pattern": string, "path": text("Folder to look in"), "limit": number("Default 500") }),
            ),
            Self::StorePut => (
                "store_put",
                "Save a value in the store that all agents of this run share.",
                &["key", "value"],
                json!({ "key": string, "value": { "description": "Any JSON value" } }),
            ),
            Self::StoreGet => (
                "store_get",
                "Get a value, as JSON, from the store that all agents of this run share.",
                &["key"],
                json!({ "key": string, "offset": number("First byte, for a long value") }),
            ),
            Self::WebSearch => (
                "web_search",
                "Search the web. Gives titles, addresses and excerpts; read a page with web_fetch before you rely on it.",
                &["query"],
                json!({ "query": string, "count": number("Default 8, at most 20") }),
            ),
            Self::WebFetch => (
                "web_fetch",
                "Get a public web page as Markdown, or another text file as it is.",
                &["url"],
                json!({ "url": string, "offset": number("First byte, for a long page") }),
            ),
        };
        let parameters = json!({ "type": "object", "properties": properties, "required": required });
        ToolDefinition { name: name.into(), description: description.into(), parameters }
    }
}

/// `WebFetch`, `web_fetch` and `web-fetch` are one name.
pub(super) fn plain_spelling(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
