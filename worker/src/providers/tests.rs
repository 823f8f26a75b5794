use convoke_proto::{Effort, Usage};

use super::*;

fn providers(toml: &str, env: &[(&str, &str)]) -> Result<Providers, String> {
    #[derive(serde::Deserialize)]
    struct Config {
        #[serde(default)]
        providers: BTreeMap<String, ProviderConfig>,
        #[serde(default)]
        models: BTreeMap<String, ModelConfig>,
    }
    let config: Config = toml::from_str(toml).map_err(|error| error.to_string())?;
    let env = |name: &str| env.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned());
    Providers::new(config.providers, config.models, env).map_err(|error| error.to_string())
}

fn model(name: &str) -> Model {
    let (provider, id) = name.split_once('/').unwrap();
    Model { provider: provider.into(), id: id.into() }
}

#[test]
fn with_no_key_there_is_no_default_model() {
    let providers = providers("", &[("OPENAI_API_KEY", " ")]).unwrap();
    assert!(providers.offers().iter().all(|offer| offer.default_model.is_empty()));
    let missing = providers.missing_keys();
    assert_eq!((missing["openai"].as_str(), missing.get("ollama")), ("OPENAI_API_KEY", None));
}

#[test]
fn each_usual_key_is_enough_for_a_default_model() {
    for variable in USUAL_KEY_VARIABLES {
        let providers = providers("", &[(variable, "key\n")]).unwrap();
        let offer = &providers.offers()[0];
        assert!(!offer.default_model.is_empty(), "{variable}");
        assert_eq!(providers.get(&offer.name).unwrap().key.as_deref(), Some("key"));
        for id in offer.families.values().chain([&offer.default_model]).filter(|_| offer.name != "openrouter") {
            assert!(offer.models.contains(id), "{id} is not in the model table");
        }
        for id in &offer.models {
            assert!(ModelFacts::built_in(&offer.name, id).cost(&Usage::default()).is_some(), "{id}");
        }
    }
}

#[test]
fn a_table_adds_a_provider_or_changes_part_of_a_built_in_one() {
    let toml = "[providers.anthropic]\nmax_concurrent = 3\n[providers.local]\napi = 'openai'\n\
                base_url = 'http://127.0.0.1:1/v1'\napi_key_env = 'LOCAL_KEY'\nmodels = ['m1', 'm2']";
    let providers = providers(toml, &[("ANTHROPIC_API_KEY", "a"), ("LOCAL_KEY", "l")]).unwrap();
    let defaults: Vec<_> = providers.offers().into_iter().map(|offer| offer.default_model).collect();
    assert_eq!(defaults, ["m1", "claude-sonnet-5-5", ""]);
    assert_eq!(providers.get("anthropic").unwrap().limits.concurrent, Some(3));
    assert!(["LOCAL_KEY", "GOOGLE_API_KEY"].iter().all(|name| providers.key_variables().contains(&(*name).into())));
}

#[test]
fn addresses_come_from_the_usual_variables() {
    for (host, url) in [
        ("box", "http://box:11434/"),
        (":9", "http://127.0.0.1:9/"),
        ("[::1]", "http://[::1]:11434/"),
        ("https://b", "https://b/"),
    ] {
        let providers = providers("", &[("OLLAMA_HOST", host)]).unwrap();
        assert_eq!(providers.get("ollama").unwrap().base_url.as_ref().unwrap().as_str(), url);
    }
    let api = |env| providers("", env).unwrap().get("openai").unwrap().api;
    assert_eq!((api(&[]), api(&[("OPENAI_BASE_URL", "http://box/v1")])), (Api::OpenAiResponses, Api::OpenAiChat));
}

#[test]
fn a_bad_table_names_its_key() {
    for (toml, expected) in [
        ("[providers.x]\napi = 'openai'", "[providers.x] base_url is missing"),
        ("[providers.x]\nbase_url = 'http://h'", "[providers.x] api is missing"),
        ("[providers.x]\napi = 'chat'", "api must be openai, "),
        ("[providers.openai]\nbase_url = 'localhost:80'", "[providers.openai] base_url must be"),
        ("[providers.openai]\napi_key_env = 'sk-secret'", "not the key itself"),
        ("[providers.groq]\napi_key_env = 'gsk_a1b2c3d4e5f6a1b2c3d4e5f6a1b2c3d4'", "not the key itself"),
        ("[providers.openai]\nmax_concurrent = 0", "nonzero"),
        ("[providers.openai]\napi_key = 'k'", "unknown field `api_key`"),
        ("[models.'gpt-4o']\ninput = 1", "must be named \"provider/id\""),
        ("[models.'openai/new']\ninput = 1", "[models.\"openai/new\"] output is missing"),
        ("[models.'openai/gpt-4o']\ninput = -1", "input must be a price"),
    ] {
        let error = providers(toml, &[]).err().unwrap();
        assert!(error.contains(expected) && !error.contains("sk-secret"), "{error}");
    }
}

#[test]
fn an_api_is_known_in_any_case() {
    let providers = providers("[providers.x]\napi = 'OpenAI_Responses'\nbase_url = 'http://h'", &[]).unwrap();
    assert_eq!(providers.get("x").unwrap().api, Api::OpenAiResponses);
}

#[test]
fn cost_follows_the_table_the_prompt_size_and_overrides() {
    let providers = providers("[models.'openai/gpt-4o']\noutput = 1", &[]).unwrap();
    let cost = |name, input, cache_read| {
        providers.facts(&model(name)).cost(&Usage { input, output: 1000, cache_read, ..Usage::default() })
    };
    assert_eq!(cost("openai/gpt-6.2-sol", 1000, 10_000), Some(0.013));
    assert_eq!(cost("openai/gpt-6.2-sol", 1000, 300_000), Some(0.079));
    assert_eq!(cost("openai/gpt-4o", 1000, 0), Some(0.0035));
    assert_eq!((cost("openai/unheard-of", 1, 0), cost("ollama/gpt-4o", 1, 0)), (None, None));
}

#[test]
fn effort_moves_to_a_level_that_the_model_takes() {
    let effort = |id, asked| ModelFacts::built_in("", id).effort(asked);
    assert_eq!(effort("claude-opus-5-5", Effort::Off), Some(Effort::Low));
    assert_eq!(effort("gemini-3.8-flash", Effort::Max), Some(Effort::High));
    assert_eq!(effort("gpt-4o", Effort::High), None);
    assert_eq!(effort("unheard-of", Effort::Xhigh), Some(Effort::Xhigh));
}
