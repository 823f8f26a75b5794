//! From the command line to the JSON that a script sees as `args`.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::exit::Error;

/// `--args` is JSON when it parses as JSON, and text unless it looks like broken JSON.
pub(crate) fn from_flag(flag: &str) -> Result<String, Error> {
    let Some(path) = flag.strip_prefix('@') else { return json_or_text(flag, "--args") };
    let text = std::fs::read_to_string(path).map_err(|error| {
        Error::refused(format!(
            "cannot read the args file {path}: {error}. For text that starts with @, pass it as a JSON string"
        ))
    })?;
    json_or_text(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), path)
}

fn json_or_text(text: &str, source: &str) -> Result<String, Error> {
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(text.trim().to_owned()),
        Err(error) if text.trim_start().starts_with(['{', '[']) => Err(Error::refused(format!(
            "{source} starts like JSON but is not: {error}. Mend it or, if it is meant as text, pass it as a JSON string"
        ))),
        Err(_) => Ok(Value::from(text).to_string()),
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
}
