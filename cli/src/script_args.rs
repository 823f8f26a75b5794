//! From the command line to the JSON that a script sees as `args`.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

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

/// Words alone are one string. With any `key=value` they are an object, with the other words in `_`.
pub(crate) fn from_words(words: &[String]) -> Option<String> {
    let raw = Value::from(words.join(" "));
    let mut object: Map<_, _> =
        words.iter().filter_map(|word| pair(word)).map(|(key, value)| (key.into(), value.into())).collect();
    if object.is_empty() {
        return (!words.is_empty()).then(|| raw.to_string());
    }
    let others: Vec<_> = words.iter().map(String::as_str).filter(|word| pair(word).is_none()).collect();
    object.extend([("_".into(), others.join(" ").into()), ("_raw".into(), raw)]);
    Some(Value::from(object).to_string())
}

/// A sentence or a URL that happens to hold `=` is not a pair.
fn pair(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(key, _)| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[&str]) -> Option<String> {
        from_words(&words.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn words_are_a_string_until_one_is_a_pair() {
        assert_eq!(words(&[]), None);
        assert_eq!(words(&["why is x=1", "https://a.test/?q=2"]).unwrap(), r#""why is x=1 https://a.test/?q=2""#);
        assert_eq!(words(&["a=1", "go", "a=b=c"]).unwrap(), r#"{"a":"b=c","_":"go","_raw":"a=1 go a=b=c"}"#);
    }

    #[test]
    fn a_file_gives_the_same_args_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (saved, args) in [("\u{feff}[1,\r\n2]\r\n", "[1,\n2]"), ("\u{feff}one\r\ntwo", r#""one\ntwo""#)] {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(from_flag(&format!("@{}", file.path().display())).unwrap(), args);
        }
    }
}
