//! From the command line to the JSON that a script sees as `args`.

use convoke_coordinator::json::args_from_text;

use crate::exit::Error;

/// `--args` is JSON when it parses as JSON, and text unless it looks like broken JSON.
pub(crate) fn from_flag(flag: &str) -> Result<String, Error> {
    let Some(path) = flag.strip_prefix('@') else { return args_from_text(flag, "--args").map_err(Error::refused) };
    let text = std::fs::read_to_string(path).map_err(|error| {
        Error::refused(format!(
            "cannot read the args file {path}: {error}. For text that starts with @, pass it as a JSON string"
        ))
    })?;
    args_from_text(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), path).map_err(Error::refused)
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
