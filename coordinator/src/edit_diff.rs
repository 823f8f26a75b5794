//! A tool call that changes a file, as people read it.

use std::time::Duration;

use serde_json::Value;
use similar::TextDiff;

/// After this long, a diff that is longer than it need be will do.
const DIFF_PATIENCE: Duration = Duration::from_millis(20);

/// What an edit or a write asks for, as a unified diff. An edit's lines count from the text that it replaces.
pub fn edit_as_diff(tool: &str, arguments: &Value) -> Option<String> {
    let text = |name: &str| arguments.get(name)?.as_str();
    let (old, new) = match tool {
        "edit" => text("old_string").zip(text("new_string"))?,
        "write" => ("", text("content")?),
        _ => return None,
    };
    let diff = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old, new);
    Some(diff.unified_diff().missing_newline_hint(false).to_string())
}
