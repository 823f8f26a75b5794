//! The providers that this process can reach, from `config.toml` and the environment.

mod builtin;
mod config;
mod loan;
mod models;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use convoke_proto::{ErrorCode, Failure, Model, ProviderOffer};
use reqwest::Url;

use self::builtin::{BUILTINS, Builtin};
pub(crate) use self::models::{ModelFacts, Reasoning};
pub use self::{
    builtin::USUAL_KEY_VARIABLES,
    config::{Api, ModelConfig, ProviderConfig, ProviderConfigError},
    loan::{LentModel, Loan},
};

#[derive(Clone)]
pub struct Providers {
    /// In order of preference for the default model.
    list: Vec<Provider>,
    overrides: BTreeMap<String, ModelFacts>,
    successor: Arc<Mutex<Option<Arc<Self>>>>,
}

// No `Debug`, since it holds a key.
#[derive(Clone)]
pub(crate) struct Provider {
    pub name: String,
    pub api: Api,
    /// An address from the environment may be unusable. That is an error only for calls to this provider.
    pub base_url: Result<Url, String>,
    /// Absent for a keyless server.
    pub key_variable: Option<String>,
    pub key: Option<String>,
    pub limits: Limits,
    models: Vec<String>,
    builtin: Option<&'static Builtin>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Limits {
    pub concurrent: Option<u32>,
    pub requests_per_minute: Option<u64>,
    pub tokens_per_minute: Option<u64>,
}

impl Providers {
    pub fn new(
        mut configured: BTreeMap<String, ProviderConfig>,
        models: BTreeMap<String, ModelConfig>,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ProviderConfigError> {
        // Keys get pasted with a line end, and `export KEY=` is how people unset one.
        let env = |name: &str| env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let builtins: Vec<_> = BUILTINS
            .iter()
            .map(|it| (it.name.to_owned(), configured.remove(it.name).unwrap_or_default(), Some(it)))
            .collect();
        let list = (configured.into_iter().map(|(name, config)| (name, config, None)).chain(builtins))
            .map(|(name, config, builtin)| {
                Provider::new(&name, config, builtin, &env).map_err(|why| ProviderConfigError::provider(&name, why))
            })
            .collect::<Result<_, _>>()?;

        let mut providers = Self { list, overrides: BTreeMap::new(), successor: Arc::default() };
        for (name, config) in models {
            let facts = match name.split_once('/').filter(|(provider, _)| providers.get(provider).is_some()) {
                Some((provider, id)) => ModelFacts::built_in(provider, id).overridden(&config),
                None => Err(format!("must be named \"provider/id\", for one of {}", providers.names())),
            };
            let facts = facts.map_err(|why| ProviderConfigError::model(&name, why))?;
            providers.overrides.insert(name, facts);
        }
        Ok(providers)
    }

    /// The providers that have their key or need none, in order of preference for the default model.
    pub fn offers(&self) -> Vec<ProviderOffer> {
        let priced = |offer: ProviderOffer| {
            let price = |id: &String| self.facts(&Model { provider: offer.name.clone(), id: id.clone() }).price();
            let prices = offer.models.iter().filter_map(|id| Some((id.clone(), price(id)?))).collect();
            ProviderOffer { prices, ..offer }
        };
        self.list.iter().filter(|provider| provider.missing_key().is_none()).map(Provider::offer).map(priced).collect()
    }

    /// Each known provider that lacks its key, with the variable that should hold it.
    pub fn missing_keys(&self) -> BTreeMap<String, String> {
        self.list.iter().filter_map(|it| Some((it.name.clone(), it.missing_key()?.to_owned()))).collect()
    }

    pub fn is_priced(&self, model: &Model) -> bool {
        self.facts(model).prices.is_some() || self.get(&model.provider).is_some_and(Provider::reports_cost)
    }

    /// The models that the configuration gives a price, as `provider/id`.
    pub fn configured_prices(&self) -> Vec<String> {
        self.overrides.iter().filter(|(_, facts)| facts.prices.is_some()).map(|(name, _)| name.clone()).collect()
    }

    /// Every variable that may hold a key.
    pub fn key_variables(&self) -> Vec<String> {
        let usual = BUILTINS.iter().flat_map(|builtin| builtin.key_variables).map(|&name| name.to_owned());
        let mut names: Vec<_> = self.list.iter().filter_map(|it| it.key_variable.clone()).chain(usual).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Every variable that may hold a key or an address.
    pub fn variables(&self) -> Vec<String> {
        self.key_variables().into_iter().chain(BUILTINS.iter().map(|it| it.url_variable.to_owned())).collect()
    }

    /// The provider of `model`, if it can be called.
    pub(crate) fn serving(&self, model: &Model) -> Result<&Provider, Failure> {
        // A lent provider may have several addresses, each for some of its models.
        let listing = self.list.iter().find(|it| it.name == model.provider && it.models.contains(&model.id));
        let provider = listing.or_else(|| self.get(&model.provider)).ok_or_else(|| {
            let (name, known) = (&model.provider, self.names());
            let message = format!("{model} names an unknown provider. Add [providers.{name}], or use one of {known}");
            Failure::new(ErrorCode::ModelNotFound, message)
        })?;
        let is_garbled = |key: &String| key.contains(|it: char| !it.is_ascii() || it.is_ascii_control());
        let message = match (&provider.key_variable, &provider.key) {
            (Some(variable), None) => format!("{model} needs a key, and {variable} is not set"),
            (Some(variable), Some(key)) if is_garbled(key) => {
                format!("the key in {variable} has a line break or a character that is not ASCII. Copy it again")
            }
            _ => return Ok(provider),
        };
        Err(Failure { session_intact: true, ..Failure::new(ErrorCode::ProviderAuthFailed, message) })
    }

    pub(crate) fn facts(&self, model: &Model) -> ModelFacts {
        let overridden = self.overrides.get(&model.to_string()).cloned();
        overridden.unwrap_or_else(|| ModelFacts::built_in(&model.provider, &model.id))
    }

    fn get(&self, name: &str) -> Option<&Provider> {
        self.list.iter().find(|provider| provider.name == name)
    }

    fn names(&self) -> String {
        self.list.iter().map(|provider| provider.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl Provider {
    fn new(
        name: &str,
        config: ProviderConfig,
        builtin: Option<&'static Builtin>,
        env: &impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        if name.is_empty() || name.contains('/') {
            return Err("needs a name without \"/\", since models are written provider/id".into());
        }
        let base_url = match (&config.base_url, builtin) {
            (Some(url), _) => Ok(parse_url("base_url", url)?),
            (None, Some(builtin)) => usual_url(builtin, env),
            (None, None) => return Err("base_url is missing. Add one, such as \"http://127.0.0.1:8080/v1\"".into()),
        };
        let api = match (config.api, builtin) {
            (Some(api), _) => api,
            // Servers that stand in for OpenAI all have chat completions, and few have Responses.
            (None, Some(Builtin { api: Api::OpenAiResponses, .. })) if !base_url.as_ref().is_ok_and(is_openai) => {
                Api::OpenAiChat
            }
            (None, Some(builtin)) => builtin.api,
            (None, None) => {
                return Err(format!("api is missing. Set it to {}", config::API_NAMES));
            }
        };
        let key_variable = match config.api_key_env {
            // The value is not quoted, since the usual mistake is to put the key itself here.
            Some(variable) if !is_variable_name(&variable) => {
                return Err("api_key_env must be the name of an environment variable, not the key itself".into());
            }
            Some(variable) => Some(variable),
            None => {
                let usual = builtin.map_or(&[][..], |builtin| builtin.key_variables);
                let required = usual.first().filter(|_| config.base_url.is_none());
                usual.iter().find(|name| env(name).is_some()).or(required).map(|&name| name.to_owned())
            }
        };
        let limits = Limits {
            concurrent: config.max_concurrent.map(u32::from),
            requests_per_minute: config.requests_per_minute.map(u64::from),
            tokens_per_minute: config.tokens_per_minute.map(u64::from),
        };
        let key = key_variable.as_deref().and_then(env);
        Ok(Self { name: name.to_owned(), api, base_url, key_variable, key, limits, models: config.models, builtin })
    }

    fn missing_key(&self) -> Option<&str> {
        self.key_variable.as_deref().filter(|_| self.key.is_none())
    }

    pub(crate) fn reports_cost(&self) -> bool {
        self.name == "openrouter"
    }

    fn offer(&self) -> ProviderOffer {
        let mut offer = ProviderOffer { name: self.name.clone(), models: self.models.clone(), ..Default::default() };
        if let Some(builtin) = self.builtin {
            offer.models.extend(models::ids_of(builtin.name).map(str::to_owned));
            offer.id_prefixes = builtin.id_prefixes.iter().map(|&prefix| prefix.to_owned()).collect();
            offer.families = builtin.families.iter().map(|&(alias, id)| (alias.to_owned(), id.to_owned())).collect();
            offer.default_model = builtin.default_model.to_owned();
        }
        if let Some(first) = self.models.first() {
            offer.default_model.clone_from(first);
        }
        offer
    }
}

pub(crate) fn is_openai(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".openai.azure.com"))
}

fn is_variable_name(name: &str) -> bool {
    // Some keys, such as Groq's, would be valid names.
    let looks_like_a_key = name.len() > 30 && name.contains(char::is_lowercase) && name.contains(char::is_numeric);
    !looks_like_a_key
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

fn parse_url(setting: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("{setting} must be an address that begins with http:// or https://"))
}

fn usual_url(builtin: &Builtin, env: &impl Fn(&str) -> Option<String>) -> Result<Url, String> {
    let text = env(builtin.url_variable).unwrap_or_else(|| builtin.base_url.to_owned());
    if builtin.api != Api::Ollama || text.contains("://") {
        return parse_url(builtin.url_variable, &text);
    }
    // Ollama's own variable may leave out the scheme, the host and the port.
    let host = if text.starts_with(':') { "127.0.0.1" } else { "" };
    let port = if text.rsplit(']').next().is_some_and(|end| end.contains(':')) { "" } else { ":11434" };
    parse_url(builtin.url_variable, &format!("http://{host}{}{port}", text.trim_end_matches('/')))
}
