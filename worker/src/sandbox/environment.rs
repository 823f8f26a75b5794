//! The variables that a command sees.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use memchr::memmem;

use crate::sync::locked;

/// A variable that starts with one of these, and has one of [`SECRET_WORDS`] in its name, is a provider's or
/// a search service's key.
const PROVIDERS: &str = "AIHUBMIX AI_GATEWAY ALIYUN ANTHROPIC AZURE_AI AZURE_API AZURE_OPENAI BAIDU BEDROCK BIGMODEL \
    BRAVE CEREBRAS CLAUDE CO CODEX COHERE DASHSCOPE DEEPINFRA DEEPSEEK FIREWORKS GEMINI GOOGLE_API \
    GOOGLE_GENERATIVE_AI GROQ HF HUGGINGFACE HUGGING_FACE KIMI LITELLM MIMO MINIMAX MISTRAL MOONSHOT NEBIUS NVIDIA \
    OLLAMA OPENAI OPENCODE OPENROUTER OPEN_ROUTER PERPLEXITY QWEN REPLICATE REQUESTY SAMBANOVA TAVILY TOGETHER \
    VERTEX XAI ZAI ZHIPU";
const SECRET_WORDS: [&str; 4] = ["KEY", "KEYS", "TOKEN", "SECRET"];
const OTHER_SECRETS: [&str; 8] = [
    "ANTHROPIC_CUSTOM_HEADERS",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CONVOKE_REDIS_URL",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "OMP_WORKFLOW_WEB_TOKEN",
];

/// The settings of this process. Those for telemetry may hold a collector's key, and would make an agent's own programs
/// report under our name.
const OUR_OWN: [&str; 2] = ["CONVOKE_", "OTEL_"];

/// A shorter value is a placeholder such as `none`, which other variables may hold by chance.
const SHORTEST_KEY: usize = 12;

/// Set when Convoke is started from a git hook. They would point an agent's git away from its workspace.
const GIT_LOCATIONS: [&str; 5] = ["GIT_COMMON_DIR", "GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE"];

/// Nobody is there to answer a prompt, close an editor or turn a page.
const UNATTENDED: [(&str, &str); 5] =
    [("GIT_EDITOR", "true"), ("GIT_PAGER", "cat"), ("GIT_TERMINAL_PROMPT", "0"), ("PAGER", "cat"), ("TERM", "dumb")];

/// The keys that an agent host has lent. It may have read them from any variable, which this process then has too.
static LENT_KEYS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(crate) fn withhold_lent_key(key: &str) {
    locked(&LENT_KEYS).insert(key.to_owned());
}

pub(super) type Variables = BTreeMap<OsString, OsString>;

/// The worker's environment, less its secrets.
pub(super) struct Environment {
    kept: Variables,
    withheld: Variables,
}

impl Environment {
    pub(super) fn new(inherited: Vec<(OsString, OsString)>, secret_vars: &[String]) -> Self {
        let (secrets, others): (Vec<_>, Vec<_>) =
            inherited.into_iter().partition(|(name, _)| is_secret(&name.to_string_lossy(), secret_vars));
        let holds_a_key = |value: &OsStr| secrets.iter().any(|(_, key)| holds(value, key.as_bytes()));
        let (kept, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|(name, value)| {
            let name = name.to_string_lossy();
            !OUR_OWN.iter().any(|prefix| name.starts_with(prefix))
                && !GIT_LOCATIONS.contains(&&*name)
                && !holds_a_key(value)
        });
        let kept = kept.into_iter().chain(UNATTENDED.map(|(name, value)| (name.into(), value.into()))).collect();
        Self { kept, withheld: secrets.into_iter().chain(others).collect() }
    }

    /// Those of `names` that commands do not see.
    pub(super) fn withheld(&self, names: &[String]) -> impl Iterator<Item = (OsString, OsString)> {
        let value =
            |name: &OsStr| self.withheld.get(name).or_else(|| self.kept.get(name).filter(|it| holds_lent_key(it)));
        names.iter().filter_map(move |name| Some((name.into(), value(OsStr::new(name))?.clone())))
    }

    pub(super) fn for_command(&self, cwd: &Path, tmpdir: &Path) -> Variables {
        let mut variables = self.kept.clone();
        variables.retain(|_, value| !holds_lent_key(value));
        variables.insert("PWD".into(), cwd.into());
        variables.extend(["TMPDIR", "TMP", "TEMP"].map(|name| (name.into(), tmpdir.into())));
        variables
    }

    /// The variable's value, if it is an absolute path.
    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.kept.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn find_program(&self, name: &str) -> Option<PathBuf> {
        locate(name, |variable| self.kept.get(OsStr::new(variable)).cloned())
    }
}

/// Where this process would find a program.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    locate(name, |variable| std::env::var_os(variable))
}

/// `name` may also be an absolute path, or start with `~/`.
fn locate(name: &str, variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let (name, folders) = match name.strip_prefix("~/") {
        Some(rest) => (rest, variable("HOME")?),
        None if name.starts_with('/') => (name, "/".into()),
        None => (name, variable("PATH")?),
    };
    let folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn holds(value: &OsStr, key: &[u8]) -> bool {
    key.len() >= SHORTEST_KEY && memmem::find(value.as_bytes(), key).is_some()
}

fn holds_lent_key(value: &OsStr) -> bool {
    locked(&LENT_KEYS).iter().any(|key| holds(value, key.as_bytes()))
}

fn is_secret(name: &str, configured: &[String]) -> bool {
    let is_under = |prefix: &str| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('_'));
    let names_a_secret = name.split('_').any(|word| SECRET_WORDS.contains(&word));
    configured.iter().any(|secret| secret == name)
        || OTHER_SECRETS.contains(&name)
        || is_under("OTEL") && name.ends_with("_HEADERS")
        || names_a_secret && (is_under("CONVOKE") || PROVIDERS.split_whitespace().any(is_under))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Api, Loan, Providers};

    #[test]
    fn a_lent_key_is_withheld_whatever_its_variable_is_called() {
        let (key, here) = ("a-key-that-a-host-lends", Path::new("/"));
        let environment = Environment::new(vec![("ODD_NAME".into(), key.into())], &[]);
        let is_seen = || environment.for_command(here, here).contains_key(OsStr::new("ODD_NAME"));
        assert!(is_seen());
        let (provider, base_url) = ("host".into(), "http://127.0.0.1:1".into());
        let loan = Loan { provider, api: Api::Anthropic, base_url, key: Some(key.into()), models: Vec::new() };
        Providers::new(BTreeMap::new(), BTreeMap::new(), |_| None).unwrap().borrow(vec![loan]);
        assert!(!is_seen());
        assert_eq!(environment.withheld(&["ODD_NAME".into()]).count(), 1);
    }
}
