//! From the command line to the JSON that a script sees as `args`.

use std::io::ErrorKind;

use convoke_coordinator::{MAX_ARGS_BYTES, json::args_from_text, read_text};
use convoke_proto::{ErrorCode, GetSourceRequest, Run};

use crate::{client::Client, exit::Error};

/// The value of `--args` that reads them from standard input.
pub(crate) const FROM_STDIN: &str = "@-";

/// `--args` is JSON when it parses as JSON, and text unless it looks like broken JSON.
pub(crate) fn from_flag(flag: &str) -> Result<String, Error> {
    let Some(path) = flag.strip_prefix('@') else { return args_from_text(flag, "--args").map_err(Error::refused) };
    let text = read_text(path.as_ref(), MAX_ARGS_BYTES).map_err(|error| {
        let way_out = match error.kind() {
            ErrorKind::FileTooLarge => ". Pass its path in place of it, for the agents to read",
            ErrorKind::NotFound => ". For text that starts with @, pass it as a JSON string",
            _ => "",
        };
        Error::refused(format!("cannot read the args file {path}: {error}{way_out}"))
    })?;
    // One that starts with a comment, say, would otherwise reach the script as a string.
    if path.to_lowercase().ends_with(".json") {
        let not_json =
            |error| Error::refused(format!("{path} is not JSON: {error}. Mend it, or rename it to pass it as text"));
        serde_json::from_str::<serde::de::IgnoredAny>(&text).map_err(not_json)?;
    }
    args_from_text(&text.replace("\r\n", "\n"), path).map_err(Error::refused)
}

/// For a script that failed where it took `args` for a list or an object. QuickJS says only "not a function".
pub(crate) async fn hint(client: &Client, run: &Run) -> Option<&'static str> {
    let error = run.error.as_ref().filter(|it| it.code() == ErrorCode::ScriptError)?;
    if !error.message.starts_with("TypeError") || !error.to_string().contains("args") {
        return None;
    }
    match client.get_source(GetSourceRequest { run_id: run.run_id.clone() }).await.ok()?.args_json {
        None => Some("the script was given no `args`. Pass words, key=value pairs, or JSON with --args"),
        Some(json) => json.starts_with('"').then_some(
            "the script's `args` was one string. For a list or an object, pass JSON, as in --args '[\"a\", \"b\"]'",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_args_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (saved, args) in [("\u{feff}[1,\r\n2]\r\n", "[1,\n2]"), ("\u{feff}one\r\ntwo", r#""one\ntwo""#)] {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(from_flag(&format!("@{}", file.path().display())).unwrap(), args);
        }
    }

    #[test]
    fn a_json_file_is_never_taken_for_text() {
        let file = tempfile::NamedTempFile::with_suffix(".JSON").unwrap();
        std::fs::write(&file, "// a comment\n{}").unwrap();
        assert!(from_flag(&format!("@{}", file.path().display())).unwrap_err().message.contains("line 1 column 1"));
    }
}
