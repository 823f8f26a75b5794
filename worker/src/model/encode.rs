//! A conversation as genai's messages, arranged so that each adapter sends what its provider requires.

use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_proto::{Image, Reply, ToolCall, ToolResult};
use genai::chat::{self, CacheControl, ChatMessage, ChatOptions, ChatRequest, ContentPart, Tool, ToolResponse};
use serde_json::{Value, json};

use super::{
    Message, Request,
    replay::{self, Part},
};
use crate::providers::Api;

pub(super) fn chat_request(api: Api, request: &Request, options: &mut ChatOptions) -> ChatRequest {
    let mut chat = ChatRequest::default();
    match (request.tools, api, &mut options.extra_body) {
        ([], ..) => {}
        (tools, Api::Anthropic | Api::OpenAiResponses, Some(body)) => {
            body["tools"] = tools.iter().map(|tool| declaration(api, tool)).collect();
        }
        (tools, ..) => chat.tools = Some(tools.to_vec()),
    }
    if api == Api::Anthropic {
        chat.messages = anthropic_messages(request);
        return chat;
    }
    chat.system = Some(request.system.to_owned());
    let mut input = Vec::new();
    for turn in turns(api, request) {
        match (turn, api) {
            (Turn::User(text, _), Api::OpenAiResponses) => input.push(json!({ "role": "user", "content": text })),
            (Turn::Reply(reply), Api::OpenAiResponses) => input.extend(response_items(reply)),
            (Turn::Result(result), Api::OpenAiResponses) => input.push(response_output(result)),
            (Turn::User(text, images), _) => {
                let images = images.iter().map(|it| ContentPart::from_binary_base64(&it.media_type, base64(it), None));
                let parts: Vec<_> = [ContentPart::Text(text)].into_iter().chain(images).collect();
                chat.messages.push(ChatMessage::user(parts));
            }
            (Turn::Reply(reply), _) => chat.messages.push(ChatMessage::assistant(content(reply))),
            (Turn::Result(result), _) => chat.messages.push(ToolResponse::new(&result.id, &result.output).into()),
        }
    }
    if let Some(body) = options.extra_body.as_mut().filter(|_| api == Api::OpenAiResponses) {
        body["input"] = input.into();
    }
    chat
}

/// On these two APIs, genai would turn a tool named `web_search` into the provider's own.
fn declaration(api: Api, Tool { name, description, schema, .. }: &Tool) -> Value {
    let name = name.to_string();
    if api == Api::Anthropic {
        return json!({ "name": name, "description": description, "input_schema": schema });
    }
    // Unless told otherwise, the Responses API makes every optional parameter required, and the model invents values.
    json!({ "type": "function", "name": name, "description": description, "parameters": schema, "strict": false })
}

pub(super) enum Turn<'a> {
    User(String, Vec<&'a Image>),
    Reply(&'a Reply),
    Result(&'a ToolResult),
}

/// Each message alone, but neighbouring user messages together: many chat templates refuse two in a row.
///
/// Where a tool's result can only be text, its image goes in a user message after the last of the reply's results.
pub(super) fn turns<'a>(api: Api, request: &Request<'a>) -> Vec<Turn<'a>> {
    let mut turns = Vec::new();
    for run in request.messages.chunk_by(|_, next| !matches!(next, Message::Reply(_))) {
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for message in run {
            match *message {
                Message::User(text) => texts.push(text.to_owned()),
                Message::Reply(reply) => turns.push(Turn::Reply(reply)),
                Message::Result(result) => {
                    turns.push(Turn::Result(result));
                    if let Some(image) = result.image.as_ref().filter(|_| api != Api::OpenAiResponses) {
                        images.push(image);
                        texts.push(format!("Attached image {} is the tool result {}", images.len(), result.output));
                    }
                }
            }
        }
        if !texts.is_empty() {
            turns.push(Turn::User(texts.join("\n\n"), images));
        }
    }
    turns
}

pub(super) fn base64(image: &Image) -> String {
    BASE64_STANDARD.encode(&image.data)
}

fn response_output(ToolResult { id, output, image, .. }: &ToolResult) -> Value {
    let output = image.as_ref().map_or_else(
        || json!(output),
        |image| {
            let url = format!("data:{};base64,{}", image.media_type, base64(image));
            json!([{ "type": "input_text", "text": output }, { "type": "input_image", "image_url": url }])
        },
    );
    json!({ "type": "function_call_output", "call_id": id, "output": output })
}

fn anthropic_result(ToolResult { id, output, is_error, image, .. }: &ToolResult) -> Value {
    let content = image.as_ref().map_or_else(
        || json!(output),
        |image| {
            let source = json!({ "type": "base64", "media_type": image.media_type, "data": base64(image) });
            json!([{ "type": "text", "text": output }, { "type": "image", "source": source }])
        },
    );
    json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error })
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
                Message::Result(result) => Some(anthropic_result(result)),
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
