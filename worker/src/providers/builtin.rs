//! The providers that need no configuration.

use super::Api;

pub(super) struct Builtin {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    pub url_variable: &'static str,
    /// The first that is set holds the key. Empty for a keyless server.
    pub key_variables: &'static [&'static str],
    pub id_prefixes: &'static [&'static str],
    pub families: &'static [(&'static str, &'static str)],
    pub default_model: &'static str,
}

/// The key variables that are enough to run a workflow, with no configuration.
pub const USUAL_KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
    "DEEPSEEK_API_KEY",
    "XAI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
];

const CHAT: Builtin = Builtin {
    name: "",
    api: Api::OpenAiChat,
    base_url: "",
    url_variable: "",
    key_variables: &[],
    id_prefixes: &[],
    families: &[],
    default_model: "",
};

/// In order of preference for the default model.
pub(super) const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY"],
        id_prefixes: &["claude-"],
        families: &[
            ("haiku", "claude-haiku-5-5"),
            ("sonnet", "claude-sonnet-5-5"),
            ("opus", "claude-opus-5-5"),
            ("fable", "claude-fable-5-2"),
        ],
        default_model: "claude-sonnet-5-5",
    },
    Builtin {
        name: "openai",
        api: Api::OpenAiResponses,
        base_url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
        id_prefixes: &["gpt-", "o1", "o3", "o4"],
        default_model: "gpt-6.2-sol",
        ..CHAT
    },
    Builtin {
        name: "gemini",
        api: Api::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        id_prefixes: &["gemini-"],
        default_model: "gemini-3.8-flash",
        ..CHAT
    },
    Builtin {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: "openrouter/auto",
        ..CHAT
    },
    Builtin {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        url_variable: "DEEPSEEK_BASE_URL",
        key_variables: &["DEEPSEEK_API_KEY"],
        id_prefixes: &["deepseek-"],
        default_model: "deepseek-v4-pro",
        ..CHAT
    },
    Builtin {
        name: "xai",
        base_url: "https://api.x.ai/v1",
        url_variable: "XAI_BASE_URL",
        key_variables: &["XAI_API_KEY"],
        id_prefixes: &["grok-"],
        default_model: "grok-4.7",
        ..CHAT
    },
    Builtin {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        url_variable: "GROQ_BASE_URL",
        key_variables: &["GROQ_API_KEY"],
        default_model: "openai/gpt-oss-120b",
        ..CHAT
    },
    Builtin {
        name: "mistral",
        base_url: "https://api.mistral.ai/v1",
        url_variable: "MISTRAL_BASE_URL",
        key_variables: &["MISTRAL_API_KEY"],
        id_prefixes: &["mistral-", "ministral-"],
        default_model: "mistral-medium-latest",
        ..CHAT
    },
    Builtin {
        name: "ollama",
        api: Api::Ollama,
        base_url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        ..CHAT
    },
];
