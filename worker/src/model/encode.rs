//! A conversation as genai's messages, arranged so that each adapter sends what its provider requires.

use convoke_proto::{Reply, ToolCall, ToolResult};
use genai::chat::{self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, Tool, ToolResponse};
use serde_json::{Value, json};

use super::{
    Message, Request,
    replay::{self, Part},
};
use crate::providers::Api;

pub(super) fn chat_request(api: Api, request: &Request, options: &mut ChatOptions) -> ChatRequest {
    // Unless told otherwise, the Responses API makes every optional parameter required, and the model invents values.
    let strict = (api == Api::OpenAiResponses).then_some(false);
    let tools = request.tools.iter().map(|tool| Tool { strict, ..tool.clone() });
    let tools = (!request.tools.is_empty()).then(|| tools.collect());
    let mut chat = ChatRequest { tools, ..ChatRequest::default() };
    if api == Api::Anthropic {
        chat.messages = anthropic_messages(request);
        return chat;
    }
    chat.system = Some(request.system.to_owned());
    let mut input = Vec::new();
    for group in turns(request) {
        match (group[0], api) {
            (Message::User(_), Api::OpenAiResponses) => {
                input.push(json!({ "role": "user", "content": user_text(group) }))
            }
            (Message::Reply(reply), Api::OpenAiResponses) => input.extend(response_items(reply)),
            (Message::Result(ToolResult { id, output, .. }), Api::OpenAiResponses) => {
                input.push(json!({ "type": "function_call_output", "call_id": id, "output": output }));
            }
            (Message::User(_), _) => chat.messages.push(ChatMessage::user(user_text(group))),
            (Message::Reply(reply), _) => chat.messages.push(ChatMessage::assistant(content(reply))),
            (Message::Result(result), _) => chat.messages.push(ToolResponse::new(&result.id, &result.output).into()),
        }
    }
    if let Some(body) = options.extra_body.as_mut().filter(|_| api == Api::OpenAiResponses) {
        body["input"] = input.into();
    }
    chat
}

/// Each message alone, but neighbouring user messages together: many chat templates refuse two in a row.
pub(super) fn turns<'a>(request: &'a Request) -> impl Iterator<Item = &'a [Message<'a>]> {
    request.messages.chunk_by(|a, b| matches!((a, b), (Message::User(_), Message::User(_))))
}

pub(super) fn user_text(turn: &[Message]) -> String {
    let texts = turn.iter().filter_map(|it| if let Message::User(text) = it { Some(*text) } else { None });
    texts.collect::<Vec<_>>().join("\n\n")
}

/// Cache markers go on the system prompt, a shared opening, and the last two user turns: the last is written to the
/// cache, and the one before is where the previous request wrote.
fn anthropic_messages(request: &Request) -> Vec<ChatMessage> {
    let mut messages = vec![ChatMessage::system(request.system).with_options(CacheControl::Ephemeral)];
    let is_reply = |message: &Message| matches!(message, Message::Reply(_));
    let mut user_turns = Vec::new();
    for turn in request.messages.chunk_by(|a, b| !is_reply(a) && !is_reply(b)) {
        if let Message::Reply(reply) = turn[0] {
            // genai moves thinking to the front of a message, and Anthropic joins consecutive messages into one turn.
            let is_thinking = |part: &ContentPart| matches!(part, ContentPart::Custom(_));
            let parts = content(reply);
            let runs = parts.chunk_by(|a, b| is_thinking(a) || !is_thinking(b));
            messages.extend(runs.map(|run| ChatMessage::assistant(run.to_vec())));
            continue;
        }
        let mut blocks: Vec<_> = (turn.iter())
            .filter_map(|message| match message {
                Message::User(text) => {
                    Some(json!({ "type": "text", "text": if text.trim().is_empty() { "(blank)" } else { text } }))
                }
                Message::Result(ToolResult { id, output, is_error, .. }) => {
                    Some(json!({ "type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error }))
                }
                Message::Reply(_) => None,
            })
            .collect();
        if request.shared_opening && user_turns.is_empty() {
            blocks[0]["cache_control"] = json!({ "type": "ephemeral" });
        }
        user_turns.push(messages.len());
        messages.push(ChatMessage::user(blocks.into_iter().map(custom).collect::<Vec<_>>()));
    }
    // A request without tools is a summary's, which no later one extends.
    for &turn in user_turns.iter().rev().take(2).filter(|_| !request.tools.is_empty()) {
        messages[turn].options = Some(CacheControl::Ephemeral.into());
    }
    messages
}

fn content(reply: &Reply) -> Vec<ContentPart> {
    let (mut content, mut calls) = (Vec::new(), reply.tool_calls.iter());
    for part in replay::parts(reply) {
        match part {
            Part::Text { text, mark } => {
                content.extend(mark.map(ContentPart::ThoughtSignature));
                content.push(ContentPart::Text(text));
            }
            Part::Call { mark } => content.extend(calls.next().map(|call| {
                ContentPart::ToolCall(chat::ToolCall {
                    call_id: call.id.clone(),
                    fn_name: call.name.clone(),
                    fn_arguments: arguments(call),
                    thought_signatures: mark.map(|signature| vec![signature]),
                })
            })),
            Part::Block(block) => content.push(custom(block)),
            Part::ReasoningContent => content.push(ContentPart::ReasoningContent(reply.reasoning.clone())),
        }
    }
    content
}

/// genai's Responses adapter reorders reasoning items, and drops each message's phase.
fn response_items(reply: &Reply) -> impl Iterator<Item = Value> {
    let mut calls = reply.tool_calls.iter();
    replay::parts(reply).into_iter().filter_map(move |part| match part {
        Part::Text { text, mark } => {
            // OpenAI takes a shorter form too, but llama.cpp only this one.
            let content = json!([{ "type": "output_text", "text": text }]);
            let mut item = json!({ "type": "message", "role": "assistant", "content": content });
            if let Some(phase) = mark {
                item["phase"] = phase.into();
            }
            Some(item)
        }
        Part::Call { .. } => calls.next().map(|call| {
            let arguments = arguments(call).to_string();
            json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
        }),
        Part::Block(item) => Some(item),
        Part::ReasoningContent => None,
    })
}

/// Providers refuse a history whose arguments are not an object. The call's result tells the model what it sent.
pub(super) fn arguments(call: &ToolCall) -> Value {
    Value::Object(serde_json::from_str(&call.arguments_json).unwrap_or_default())
}

fn custom(block: Value) -> ContentPart {
    ContentPart::from_custom(block, None)
}
