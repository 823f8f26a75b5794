//! DeepSeek Harness's `cordis.patch.yml`, a YAML list that applies to all of its profiles.
//!
//! The file may hold `!!js` expressions and comments, so it is not parsed: the plugin is one marked line.

use std::path::Path;

use serde_json::Value;

use crate::{exit::Error, settings_file::rewrite};

const MARK: &str = "# convoke setup dsh";
/// DSH refuses a file that holds no list.
const EMPTY: &str = "[]";

/// Makes DSH load the plugin in `folder` or, if it is not `wanted`, no longer. Says whether the file changed.
pub(super) fn register(folder: &Path, wanted: bool) -> Result<bool, Error> {
    let entry = Value::from(folder.join("dsh/index.ts").display().to_string());
    let row = wanted.then(|| format!("- insert: [{{ id: convoke, name: {entry} }}] {MARK}"));
    rewrite(&folder.with_file_name("cordis.patch.yml"), |old| with_row(old, row.as_deref()))
}

fn with_row(old: &str, row: Option<&str>) -> Result<String, String> {
    let body = old.trim_start_matches('\u{feff}');
    let is_ours = |line: &str| line.trim_end().ends_with(MARK);
    if body.lines().find(|line| is_ours(line)).map(str::trim) == row {
        return Ok(old.into());
    }
    let code = |line: &str| line.split('#').next().unwrap_or_default().trim().to_owned();
    let mut lines: Vec<String> = body.lines().filter(|line| !is_ours(line)).map(str::to_owned).collect();
    let first = lines.iter().position(|line| !["", "---"].contains(&code(line).as_str()));
    match (first, row) {
        (None, _) => lines.push(row.unwrap_or(EMPTY).into()),
        (Some(_), None) => {}
        (Some(at), Some(row)) if code(&lines[at]) == EMPTY => {
            let comment = lines[at].find('#').map(|from| lines[at][from..].to_owned());
            lines.splice(at..=at, comment.into_iter().chain([row.into()]));
        }
        (Some(at), Some(row)) if lines[at].trim_start().starts_with('-') => {
            let indent = lines[at].len() - lines[at].trim_start().len();
            // Before the user's rows, which can then change or disable it.
            let above = lines[..at].iter().rposition(|line| !line.trim_start().starts_with('#')).map_or(0, |it| it + 1);
            lines.insert(above, format!("{:indent$}{row}", ""));
        }
        (Some(_), Some(_)) => return Err("it is not a list of `- ` items. Write it as one, and try again".into()),
    }
    let end = if old.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(format!("{}{}{end}", &old[..old.len() - body.len()], lines.join(end)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_row_comes_and_goes_and_the_rest_stays() {
        let row = format!("- ours {MARK}");
        for (old, added, removed) in [
            ("", "ROW\n", "[]\n"),
            ("# mine\n[] # none yet\n", "# mine\n# none yet\nROW\n", "# mine\n# none yet\n[]\n"),
            ("---\n# why\n- id: !!js x\n", "---\nROW\n# why\n- id: !!js x\n", "---\n# why\n- id: !!js x\n"),
            ("\u{feff}  - id: a\r\n", "\u{feff}  ROW\r\n  - id: a\r\n", "\u{feff}  - id: a\r\n"),
            ("- older # convoke setup dsh\n- id: a", "ROW\n- id: a\n", "- id: a\n"),
        ] {
            let new = with_row(old, Some(&row)).unwrap();
            assert_eq!(new, added.replace("ROW", &row));
            assert_eq!(with_row(&new, Some(&row)).unwrap(), new);
            assert_eq!(with_row(&new, None).unwrap(), removed);
        }
        assert_eq!(with_row("", None).unwrap(), "");
        assert!(with_row("[{ id: a }]", Some(&row)).is_err());
    }
}
