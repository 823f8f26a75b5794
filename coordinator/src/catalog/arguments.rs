//! From what a person typed to a script's `args`, by the parameters that its `meta` declares.

use std::{mem::take, path::Path};

use convoke_proto::{RunOptions, Script};
use serde_json::{Map, Value};
use tonic::Status;

use super::diff;
use crate::script;

type Object = Map<String, Value>;

/// `meta.parameters`.
struct Parameters(Object);

/// Leaves the run's final args in `options.args_json`. Doing it again changes nothing.
///
/// A diff is looked for in `repository`, which is absent where the user's files are on another machine. This blocks.
pub fn bind(script: &Script, options: &mut RunOptions, repository: Option<&Path>) -> Result<(), Status> {
    let words = take(&mut options.words);
    if !words.is_empty() && options.args_json.is_some() {
        return Err(Status::invalid_argument("give the args as words or as JSON, not both"));
    }
    let Some(parameters) = Parameters::of(script) else {
        if !words.is_empty() {
            let has_pair = words.iter().any(|word| pair(word).is_some());
            let args: Value = if has_pair { as_omp(&words).into() } else { words.join(" ").into() };
            options.args_json = Some(args.to_string());
        }
        return Ok(());
    };
    let given: Value = serde_json::from_str(options.args_json.as_deref().unwrap_or("null"))
        .map_err(|error| Status::invalid_argument(format!("args are not JSON: {error}")))?;
    let mut args = match &given {
        Value::Object(args) => args.clone(),
        Value::Null => parameters.read_words(&words),
        Value::String(text) => parameters.read_text(text),
        Value::Array(_) => return parameters.check(&Object::new()),
        scalar => parameters.read_text(&scalar.to_string()),
    };
    parameters.fill(&mut args, repository).map_err(Status::failed_precondition)?;
    parameters.check(&args)?;
    if given.as_object() != Some(&args) {
        options.args_json = Some(Value::from(args).to_string());
    }
    Ok(())
}

impl Parameters {
    /// A script that cannot be parsed has none, and is refused by whoever runs it.
    fn of(script: &Script) -> Option<Self> {
        // Most scripts are spared a second parse.
        script.meta_json.as_ref().unwrap_or(&script.source).contains("parameters").then_some(())?;
        match script::parse(script).ok()?.meta.value()["parameters"].take() {
            Value::Object(parameters) => Some(Self(parameters)),
            _ => None,
        }
    }

    /// The parameter whose `field` has this value.
    fn with(&self, field: &str, value: &str) -> Option<&String> {
        self.0.iter().find(|(_, declared)| declared[field] == value).map(|(key, _)| key)
    }

    fn main(&self) -> Option<&String> {
        self.with("words", "all").or(self.with("words", "first"))
    }

    fn read_words(&self, words: &[String]) -> Object {
        let Some(main) = self.main() else { return as_omp(words) };
        // A question may well hold `x=1`, so only a declared key makes a pair.
        let (mut args, plain) = split(words, |key| self.0.contains_key(key));
        let Some((first, others)) = plain.split_first() else { return args };
        let stands_alone = self.0[main]["words"] == "first" || first.contains(char::is_whitespace);
        match self.with("words", "rest").filter(|rest| stands_alone && !args.contains_key(*rest)) {
            Some(rest) if args.contains_key(main) => drop(args.insert(rest.clone(), plain.into())),
            Some(rest) if !others.is_empty() => {
                args.extend([(main.clone(), (*first).into()), (rest.clone(), others.into())]);
            }
            _ => {
                let named = args.get(main).and_then(Value::as_str);
                let text = named.into_iter().chain(plain).collect::<Vec<_>>().join(" ");
                args.insert(main.clone(), text.into());
            }
        }
        args
    }

    /// Text is the rest of a slash command's line, or else a diff itself.
    fn read_text(&self, text: &str) -> Object {
        if let Some(key) = self.with("type", "diff").filter(|_| text.trim().contains('\n')) {
            return Object::from_iter([(key.clone(), text.into())]);
        }
        let text = text.trim();
        let on_spaces = || text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let Some(main) = self.main() else {
            let mut args = as_omp(&on_spaces());
            args["_raw"] = text.into();
            return args;
        };
        let has_list = self.with("words", "rest").is_some();
        if has_list && (self.0[main]["words"] == "first" || text.starts_with(['"', '\''])) {
            return self.read_words(&shlex::split(text).unwrap_or_else(on_spaces));
        }
        let has_pair = text.split_whitespace().any(|word| pair(word).is_some_and(|(key, _)| self.0.contains_key(key)));
        if has_pair || text.is_empty() {
            self.read_words(&on_spaces())
        } else {
            Object::from_iter([(main.clone(), text.into())])
        }
    }

    fn fill(&self, args: &mut Object, repository: Option<&Path>) -> Result<(), String> {
        for (key, declared) in &self.0 {
            if let Some(default) = declared.get("default") {
                args.entry(key).or_insert_with(|| default.clone());
            }
        }
        // Split at its commas, a list that was written as JSON would keep its brackets and quotes.
        if let Some(given) = self.with("words", "rest").and_then(|rest| args.get_mut(rest))
            && let Some(list @ Value::Array(_)) = given.as_str().and_then(|text| serde_json::from_str(text).ok())
        {
            *given = list;
        }
        let Some(key) = self.with("type", "diff").filter(|key| args.get(*key).is_none_or(Value::is_null)) else {
            return Ok(());
        };
        let repository = repository.ok_or_else(|| {
            format!("this server cannot see your repository. Pass the diff itself as `{key}`, or use `convoke run`")
        })?;
        let target = self.main().and_then(|main| args.get(main)).filter(|target| !target.is_null());
        let target = target.map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)).unwrap_or_default();
        if target.trim().is_empty()
            && args.get(&format!("{key}Source")).and_then(Value::as_str).is_some_and(|it| !it.is_empty())
        {
            let ask = self.main().map(|main| format!(", or name what to review as `{main}`")).unwrap_or_default();
            return Err(format!("`{key}Source` only says where a given `{key}` came from. Pass the `{key}` too{ask}"));
        }
        let found = diff::find(target.trim(), repository)?;
        args.extend([(key.clone(), found.text.into()), (format!("{key}Source"), found.command.into())]);
        if !found.untracked.is_empty() {
            args.insert("untracked".into(), found.untracked.into());
        }
        Ok(())
    }

    fn check(&self, args: &Object) -> Result<(), Status> {
        let is_missing = |key: &str| match args.get(key) {
            None | Some(Value::Null) => true,
            Some(Value::String(text)) => text.trim().is_empty(),
            Some(Value::Array(items)) => items.is_empty(),
            Some(_) => false,
        };
        let missing = self.0.iter().filter(|(key, declared)| declared["required"] == true && is_missing(key));
        let asks = missing.map(|(key, declared)| {
            let meaning = declared["description"].as_str().map(|it| format!(" ({})", it.trim_end_matches('.')));
            let words = if declared["words"].is_string() { "as plain words or " } else { "" };
            format!("the workflow needs `{key}`{}. Give it {words}as {key}=VALUE", meaning.unwrap_or_default())
        });
        let asks: Vec<_> = asks.collect();
        if asks.is_empty() { Ok(()) } else { Err(Status::invalid_argument(asks.join("\n"))) }
    }
}

/// Each pair as a string, the other words in `_`, and all of them in `_raw`.
fn as_omp(words: &[String]) -> Object {
    let (mut args, plain) = split(words, |_| true);
    args.extend([("_".into(), plain.join(" ").into()), ("_raw".into(), words.join(" ").into())]);
    args
}

/// The pairs that have such a key, and the other words.
fn split(words: &[String], is_key: impl Fn(&str) -> bool) -> (Object, Vec<&str>) {
    let (mut pairs, mut plain) = (Object::new(), Vec::new());
    for word in words {
        match pair(word).filter(|(key, _)| is_key(key)) {
            Some((key, value)) => drop(pairs.insert(key.into(), value.into())),
            None => plain.push(word.as_str()),
        }
    }
    (pairs, plain)
}

/// A sentence or a URL that happens to hold `=` is not a pair.
fn pair(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(key, _)| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bound(parameters: &str, words: &[&str], args: Option<Value>) -> Value {
        let source = format!("export const meta = {{ name: 'n', description: 'd', {parameters} }}");
        let script = Script { source, ..Script::default() };
        let words = words.iter().map(ToString::to_string).collect();
        let mut options = RunOptions { words, args_json: args.map(|it| it.to_string()), ..RunOptions::default() };
        if let Err(refusal) = bind(&script, &mut options, None) {
            return json!({ "refused": refusal.message() });
        }
        let once = options.clone();
        bind(&script, &mut options, None).unwrap();
        assert_eq!(options, once);
        options.args_json.map_or(Value::Null, |json| serde_json::from_str(&json).unwrap())
    }

    #[test]
    fn fuzz_any_words_bind_once_and_for_all_or_are_refused() {
        let declared = [
            "",
            "parameters: { n: { type: 'number', default: 1 }, on: { type: 'boolean' } }",
            "parameters: { topic: { required: true, words: 'all' }, n: { type: 'array', words: 'rest' } }",
            "parameters: { topic: { words: 'first' }, n: 1, on: null, d: { type: 'diff', default: '' } }",
        ];
        let samples =
            ["fix the parser n=3 on=true", r#""two words" a,b n=[1,2] topic='x y'"#, r#"{"topic":"a","n":"2"}"#];
        convoke_test_fuzz::texts(100, &samples, &["n=", "topic=", "_raw=", "_=", "d=", "=", "\"\""], |text| {
            for parameters in declared {
                bound(parameters, &text.split(' ').collect::<Vec<_>>(), None);
                bound(parameters, &[], Some(serde_json::from_str(text).unwrap_or_else(|_| text.into())));
            }
        });
    }

    #[test]
    fn without_parameters_words_are_a_string_until_one_is_a_pair() {
        assert_eq!(bound("", &[], None), Value::Null);
        assert_eq!(bound("", &["why is x=1", "https://a.test/?q=2"], None), "why is x=1 https://a.test/?q=2");
        assert_eq!(bound("", &["a=1", "go", "a=b=c"], None), json!({ "a": "b=c", "_": "go", "_raw": "a=1 go a=b=c" }));
    }

    #[test]
    fn defaults_keep_their_type_and_given_values_are_strings() {
        let depth = "parameters: { depth: { type: 'number', default: 3 } }";
        assert_eq!(bound(depth, &[], None), json!({ "depth": 3, "_": "", "_raw": "" }));
        assert_eq!(bound(depth, &["go"], None), json!({ "depth": 3, "_": "go", "_raw": "go" }));
        assert_eq!(
            bound(depth, &[], Some(json!(" a  depth=5 "))),
            json!({ "depth": "5", "_": "a", "_raw": "a  depth=5" })
        );
        assert_eq!(bound(depth, &[], Some(json!({ "x": 1 }))), json!({ "x": 1, "depth": 3 }));
    }

    #[test]
    fn plain_words_go_where_the_parameters_say() {
        let topic = "parameters: { topic: { words: 'all', required: true }, sides: { words: 'rest' } }";
        assert_eq!(bound(topic, &["is", "x=1", "sides=a,b"], None), json!({ "topic": "is x=1", "sides": "a,b" }));
        let listed = json!({ "topic": "two words", "sides": ["a", "b c"] });
        assert_eq!(bound(topic, &["two words", "a", "b c"], None), listed);
        assert_eq!(bound(topic, &[], Some(json!("'two words' a \"b c\""))), listed);
        assert_eq!(bound(topic, &[], Some(json!("it's\ntwo lines"))), json!({ "topic": "it's\ntwo lines" }));
        assert!(bound(topic, &[], Some(json!({ "topic": " " })))["refused"].to_string().contains("needs `topic`"));
        let scope = "parameters: { scope: { words: 'first' }, checks: { words: 'rest' } }";
        assert_eq!(bound(scope, &["src", "a"], None), json!({ "scope": "src", "checks": ["a"] }));
        assert_eq!(bound(scope, &["scope=src", "a"], None), json!({ "scope": "src", "checks": ["a"] }));
        assert_eq!(bound(scope, &["src", r#"checks=["a, b"]"#], None), json!({ "scope": "src", "checks": ["a, b"] }));
    }
}
