//! A request, read the same way whatever its wire format.

use std::{collections::BTreeMap, time::Instant};

use axum::http::request::Parts;
use serde_json::Value;

use crate::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Api {
    pub const ALL: [Self; 5] = [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini, Self::Ollama];

    /// As `config.toml` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }

    fn at(path: &str) -> Option<Self> {
        let endings = ["/chat/completions", "/responses", "/messages", ":streamGenerateContent", "/api/chat"];
        Self::ALL.into_iter().zip(endings).find(|(_, ending)| path.ends_with(ending)).map(|(api, _)| api)
    }
}

#[derive(Debug)]
pub struct Request {
    pub api: Api,
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub raw: String,
    pub body: Value,
    pub model: String,
    pub system: String,
    /// All of the user's text.
    pub prompt: String,
    /// The first `<<tag>>` in the user's text, without its brackets.
    pub tag: String,
    /// How many replies the conversation holds already.
    pub turn: usize,
    /// Every tool result in the conversation.
    pub results: Vec<String>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub at: Instant,
    /// Its place among all requests, from 1.
    pub number: usize,
    /// Its place among the requests with its tag, from 1.
    pub nth_of_tag: usize,
    /// How many requests awaited their replies when it arrived, itself included.
    pub active: usize,
}

impl Request {
    /// Plays the replies in turn, then answers with the last tool result.
    pub fn steps(&self, replies: &[Reply]) -> Reply {
        let last_result = || Reply::text(self.results.last().map_or("done", String::as_str));
        replies.get(self.turn).cloned().unwrap_or_else(last_result)
    }

    pub(crate) fn parse(head: &Parts, raw: String) -> Option<Self> {
        let (api, body) = (Api::at(head.uri.path())?, serde_json::from_str::<Value>(&raw).ok()?);
        let in_path = || Some(head.uri.path().rsplit_once("/models/")?.1.rsplit_once(':')?.0);
        let model = body["model"].as_str().or_else(in_path)?.to_owned();
        let headers =
            head.headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_ref()).into()));
        let declarations = body["tools"][0].get("functionDeclarations").unwrap_or(&body["tools"]);
        let tools =
            items(declarations).iter().map(|tool| text(&tool.get("function").unwrap_or(tool)["name"])).collect();

        let mut system =
            text(&body["system"]) + &text(&body["instructions"]) + &text(&body["systemInstruction"]["parts"]);
        let (mut said, mut results, mut turn, mut in_reply) = (Vec::new(), Vec::new(), 0, false);
        for message in ["messages", "input", "contents"].into_iter().flat_map(|key| items(&body[key])) {
            let content = ["content", "parts", "output"].into_iter().find_map(|key| message.get(key));
            let content = content.unwrap_or(&Value::Null);
            let was_in_reply = std::mem::take(&mut in_reply);
            match message["role"].as_str().or(message["type"].as_str())? {
                "system" | "developer" => system += &text(content),
                "tool" | "function_call_output" => results.push(text(content)),
                "user" => {
                    said.push(text(content));
                    results.extend(items(content).iter().filter_map(|part| {
                        let anthropic = part.get("content").filter(|_| part["type"] == "tool_result");
                        anthropic.or(part.pointer("/functionResponse/response/content")).map(text)
                    }));
                }
                // One reply may take several messages or items.
                _ => (turn, in_reply) = (turn + usize::from(!was_in_reply), true),
            }
        }
        said.retain(|text| !text.is_empty());
        let prompt = said.join("\n");
        let tags = prompt.split("<<").skip(1).filter_map(|rest| Some(rest.split_once(">>")?.0));
        let tag = tags.into_iter().find(|tag| !tag.is_empty() && !tag.contains(['<', '>'])).unwrap_or("").to_owned();
        Some(Self {
            api,
            path: head.uri.to_string(),
            headers: headers.collect(),
            raw,
            body,
            model,
            system,
            prompt,
            tag,
            turn,
            results,
            tools,
            at: Instant::now(),
            number: 0,
            nth_of_tag: 0,
            active: 0,
        })
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text in a list of parts.
fn text(content: &Value) -> String {
    let parts = || items(content).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
    content.as_str().map_or_else(parts, str::to_owned)
}
