//! The `[providers.NAME]` and `[models."provider/id"]` tables of `config.toml`.

use std::num::{NonZeroU32, NonZeroU64};

use serde::Deserialize;

/// A provider's wire format.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub enum Api {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Gemini,
    Ollama,
}

pub(super) const API_NAMES: &str = "openai, openai-responses, anthropic, gemini or ollama";

impl TryFrom<String> for Api {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().replace(['_', ' '], "-").as_str() {
            "openai" => Ok(Self::OpenAiChat),
            "openai-responses" => Ok(Self::OpenAiResponses),
            "anthropic" => Ok(Self::Anthropic),
            "gemini" => Ok(Self::Gemini),
            "ollama" => Ok(Self::Ollama),
            _ => Err(format!("api must be {API_NAMES}, not {name:?}")),
        }
    }
}

/// One `[providers.NAME]` table. A built-in provider supplies whatever its table leaves out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    pub max_concurrent: Option<NonZeroU32>,
    pub requests_per_minute: Option<NonZeroU64>,
    pub tokens_per_minute: Option<NonZeroU64>,
    /// Ids that scripts may use without naming the provider. The first is its default.
    #[serde(default)]
    pub models: Vec<String>,
}

/// One `[models."provider/id"]` table. Prices are US dollars per million tokens.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub context_window: Option<NonZeroU64>,
    pub max_output: Option<NonZeroU32>,
}

#[derive(Debug, thiserror::Error)]
#[error("[{table}] {problem}")]
pub struct ProviderConfigError {
    table: String,
    problem: String,
}

impl ProviderConfigError {
    pub(super) fn provider(name: &str, problem: impl Into<String>) -> Self {
        Self { table: format!("providers.{name}"), problem: problem.into() }
    }

    pub(super) fn model(name: &str, problem: impl Into<String>) -> Self {
        Self { table: format!("models.{name:?}"), problem: problem.into() }
    }
}
