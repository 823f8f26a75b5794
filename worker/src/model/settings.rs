//! Effort and output limits, as each API spells them.

use convoke_proto::Effort;
use genai::chat::ChatOptions;
use serde_json::{Value, json};

use super::Request;
use crate::providers::{Api, Provider, Reasoning};

/// Anthropic demands a limit, so an unknown model gets one that all of its current models allow.
const UNKNOWN_MAX_OUTPUT: u32 = 32_000;
const LEAST_OUTPUT_ROOM: u64 = 4096;
const LEAST_THINKING: u32 = 1024;

pub(super) fn options(provider: &Provider, at_openai: bool, request: &Request) -> ChatOptions {
    let facts = request.facts;
    let effort = facts.effort(request.effort);
    let mut options = ChatOptions::default().with_capture_usage(true);
    let cap = facts.output_cap();
    let mut body = json!({ "model": request.model_id });
    match provider.api {
        Api::OpenAiChat => {
            match effort {
                Some(Effort::Off) if provider.name == "deepseek" => body["thinking"] = json!({ "type": "disabled" }),
                Some(effort) => body["reasoning_effort"] = openai_level(effort).into(),
                None => {}
            }
            if let Some(cap) = cap {
                body[if at_openai { "max_completion_tokens" } else { "max_tokens" }] = cap.into();
            }
        }
        Api::OpenAiResponses => {
            options.max_tokens = cap;
            if let Some(effort) = effort {
                body["reasoning"] = json!({ "effort": openai_level(effort) });
            }
            if facts.reasoning != Reasoning::Never {
                body["include"] = json!(["reasoning.encrypted_content"]);
            }
        }
        Api::Anthropic => anthropic(&mut body, effort, request),
        Api::Gemini => {
            body = json!({});
            if let Some(effort) = effort {
                body["generationConfig"]["thinkingConfig"] = match facts.reasoning {
                    Reasoning::Budget => json!({ "thinkingBudget": thinking_budget(effort).min(24_576) }),
                    _ => json!({ "thinkingLevel": effort.clamp(Effort::Minimal, Effort::High).name().to_uppercase() }),
                };
            }
            if let Some(cap) = cap {
                body["generationConfig"]["maxOutputTokens"] = cap.into();
            }
        }
        // Its settings are in the body that `ollama` makes.
        Api::Ollama => {}
    }
    options.with_extra_body(body)
}

fn anthropic(body: &mut Value, effort: Option<Effort>, request: &Request) {
    let facts = request.facts;
    let room = facts.context_window.map_or(u64::MAX, |window| window.saturating_sub(request.tokens));
    let max_tokens = u64::from(facts.max_output.unwrap_or(UNKNOWN_MAX_OUTPUT)).min(room.max(LEAST_OUTPUT_ROOM)) as u32;
    body["max_tokens"] = max_tokens.into();
    // A Claude that the table lacks is most likely newer than it. Other makers' servers know only budgets.
    let adaptive = match facts.reasoning {
        Reasoning::Unknown => request.model_id.contains("claude-"),
        known => known != Reasoning::Budget,
    };
    match effort {
        None => {}
        Some(Effort::Off) => body["thinking"] = json!({ "type": "disabled" }),
        Some(effort) if adaptive => {
            body["thinking"] = json!({ "type": "adaptive" });
            body["output_config"] = json!({ "effort": effort.max(Effort::Low).name() });
        }
        Some(effort) => {
            let budget = thinking_budget(effort).min(max_tokens / 4 * 3).max(LEAST_THINKING);
            body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
        }
    }
}

fn openai_level(effort: Effort) -> &'static str {
    if effort == Effort::Off { "none" } else { effort.name() }
}

fn thinking_budget(effort: Effort) -> u32 {
    match effort {
        Effort::Unspecified | Effort::Off => 0,
        Effort::Minimal => LEAST_THINKING,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
        Effort::Xhigh => 32_768,
        Effort::Max => 48_000,
    }
}
