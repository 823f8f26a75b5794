//! Reads the arguments of `agent`, `checkpoint` and `phase`.

use convoke_proto::{Effort, ErrorCode, Isolation, Limits, Question, QuestionKind};
use rquickjs::Value;

use super::errors::{Fault, misuse};
use super::host::{Frame, Host};
use super::values::{self, MAX_NAME_BYTES, is_absent, wrong};
use super::{json, schema};
use crate::script::{AgentCall, Request};

const MAX_PROMPT_BYTES: usize = 16 << 20;
const MAX_CHOICE_BYTES: usize = 64 << 10;
const MAX_LIST_ITEMS: usize = 1_000;

pub(super) fn agent<'js>(
    host: &Host,
    frame: &Frame,
    prompt: &Value<'js>,
    options: &Value<'js>,
) -> Result<AgentCall, Fault> {
    let mut call = AgentCall { prompt: read_prompt(prompt, "agent()'s prompt")?, ..AgentCall::default() };
    let mut phase = None;
    for entry in entries(options, "agent()'s options")? {
        let (key, value) = entry?;
        match key.as_str() {
            "timeoutMs" if value.is_null() => call.timeout_ms = Some(None),
            _ if is_absent(&value) => {}
            "label" => call.label = title(&value, "label")?.map(|it| it.trim().to_owned()),
            "phase" => phase = title(&value, "phase")?,
            "schema" => call.schema_json = schema::read(host, value)?,
            "model" => call.model = values::name(&value, "model")?,
            "provider" => call.provider = values::name(&value, "provider")?,
            "tier" => call.tier = values::name(&value, "tier")?,
            "agentType" => call.agent_type = values::name(&value, "agentType")?,
            "runner" => call.runner = values::name(&value, "runner")?,
            "effort" => call.effort = effort(&value)?,
            "isolation" => {
                call.isolation = one_of(&value, "isolation", &[("worktree", Isolation::Worktree)])?.unwrap_or_default();
            }
            "readOnly" => {
                call.read_only |= value.as_bool().ok_or_else(|| wrong("readOnly", "true or false", &value))?
            }
            "sandbox" => call.read_only |= one_of(&value, "sandbox", &[("read-only", ())])?.is_some(),
            "disallowedTools" => call.disallowed_tools = tool_names(&value)?,
            "timeoutMs" => call.timeout_ms = Some(milliseconds(&value, "timeoutMs")?),
            "stallMs" => call.stall_ms = milliseconds(&value, "stallMs")?.filter(|&ms| ms > 0),
            "retries" => call.retries = Some((number(&value, "retries")? as u32).min(Limits::MAX_RETRIES)),
            _ => report_unknown(host, key, Request::UnknownOption),
        }
    }
    call.phase = phase.unwrap_or_else(|| frame.phase.borrow().clone());
    call.meta_model = frame.meta.model_for(&call.phase).cloned();
    Ok(call)
}

pub(super) fn checkpoint<'js>(host: &Host, prompt: &Value<'js>, options: &Value<'js>) -> Result<Question, Fault> {
    let kinds = [("confirm", QuestionKind::Confirm), ("input", QuestionKind::Input), ("select", QuestionKind::Select)];
    let answer = |value: Value<'js>, what| {
        let json = json::write(&host.meter, value, what, MAX_CHOICE_BYTES, ErrorCode::InvalidArgument)?;
        json.ok_or_else(|| misuse(format!("checkpoint()'s {what} cannot hold undefined.")))
    };
    let mut question = Question { prompt: read_prompt(prompt, "checkpoint()'s prompt")?, ..Question::default() };
    let mut kind = None;
    for entry in entries(options, "checkpoint()'s options")? {
        let (key, value) = entry?;
        match key.as_str() {
            _ if is_absent(&value) => {}
            "kind" => kind = one_of(&value, "kind", &kinds)?,
            "choices" => {
                let choices = list(&value, "choices")?.into_iter().map(|choice| answer(choice, "choices"));
                question.choices_json = choices.collect::<Result<_, _>>()?;
            }
            "default" => question.default_json = Some(answer(value, "default")?),
            "headless" => {
                let aborts = one_of(&value, "headless", &[("default", false), ("abort", true)])?;
                question.abort_when_headless = aborts.unwrap_or_default();
            }
            "timeoutMs" => question.timeout_ms = milliseconds(&value, "timeoutMs")?,
            _ => report_unknown(host, format!("checkpoint() has no option {key:?}, so it is ignored."), Request::Log),
        }
    }
    let implied = if question.choices_json.is_empty() { QuestionKind::Confirm } else { QuestionKind::Select };
    question.set_kind(kind.unwrap_or(implied));
    match (question.kind(), &question.default_json) {
        (QuestionKind::Select, _) if question.choices_json.is_empty() => {
            Err(misuse(r#"A select checkpoint needs choices, such as { kind: "select", choices: ["a", "b"] }."#))
        }
        (QuestionKind::Select, Some(default)) if !question.choices_json.contains(default) => {
            Err(misuse(format!("checkpoint()'s default, {default}, must be one of its choices.")))
        }
        (QuestionKind::Confirm, Some(default)) if kind.is_some() && default != "true" && default != "false" => {
            Err(misuse(format!("The default of a confirm checkpoint must be true or false, not {default}.")))
        }
        _ => Ok(question),
    }
}

/// The title and token budget of a `phase` call.
pub(super) fn phase<'js>(name: &Value<'js>, options: &Value<'js>) -> Result<(String, Option<u64>), Fault> {
    let title = title(name, "phase()'s title")?.ok_or_else(|| wrong("phase()'s title", "some text", name))?;
    let mut budget = None;
    for entry in entries(options, "phase()'s options")? {
        let (key, value) = entry?;
        if key == "budget" && !is_absent(&value) {
            budget = Some(number(&value, "phase()'s budget")?).filter(|tokens| tokens.is_finite() && *tokens > 0.0);
        }
    }
    Ok((title, budget.map(|tokens| tokens.ceil() as u64)))
}

/// Sends `text` about an unknown option, unless the run has sent it before.
fn report_unknown(host: &Host, text: String, request: fn(String) -> Request) {
    let text = values::shorten(text, MAX_NAME_BYTES);
    if host.unknown_options.borrow_mut().insert(text.clone()) {
        let bytes = 2 * text.len();
        host.send(request(text), bytes);
    }
}

fn entries<'js>(
    options: &Value<'js>,
    what: &str,
) -> Result<impl Iterator<Item = rquickjs::Result<(String, Value<'js>)>> + use<'js>, Fault> {
    let object = options.as_object().filter(|_| !options.is_array() && !options.is_function() && !options.is_promise());
    if object.is_none() && !is_absent(options) {
        return Err(wrong(what, "an object", options));
    }
    let properties = object.map(|object| object.props::<rquickjs::String, Value>()).into_iter().flatten();
    Ok(properties.map(|entry| entry.and_then(|(key, value)| Ok((values::text(key)?, value)))))
}

fn read_prompt(value: &Value, what: &str) -> Result<String, Fault> {
    let prompt = values::text(value.as_string().ok_or_else(|| wrong(what, "a string", value))?.clone())?;
    match prompt.len() {
        0 => Err(misuse(format!("{what} is empty."))),
        1..=MAX_PROMPT_BYTES => Ok(prompt),
        bytes => Err(misuse(format!(
            "{what} has {bytes} bytes, and the limit is {} MiB. Name a file for the agent to read, or split the work.",
            MAX_PROMPT_BYTES >> 20
        ))),
    }
}

/// A label or a phase's title. These are only shown, so numbers will do and long ones are cut.
fn title(value: &Value, what: &str) -> Result<Option<String>, Fault> {
    if !value.is_string() && !value.is_number() {
        return Err(wrong(what, "a string", value));
    }
    let title = values::shorten(values::coerce(value)?, MAX_NAME_BYTES);
    Ok(Some(title).filter(|title| !title.trim().is_empty()))
}

fn one_of<T: Copy>(value: &Value, what: &str, known: &[(&str, T)]) -> Result<Option<T>, Fault> {
    let unknown = || {
        let names: Vec<_> = known.iter().map(|(name, _)| format!("{name:?}")).collect();
        wrong(what, &names.join(" or "), value)
    };
    if !value.is_string() {
        return Err(unknown());
    }
    let Some(given) = values::name(value, what)? else { return Ok(None) };
    known.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given)).map(|&(_, it)| Some(it)).ok_or_else(unknown)
}

fn effort(value: &Value) -> Result<Effort, Fault> {
    match values::name(value, "effort")?.and_then(|name| Effort::from_name(&name)) {
        Some(effort) => Ok(effort),
        None => Ok(one_of(value, "effort", &Effort::LEVELS)?.unwrap_or_default()),
    }
}

/// Numeric strings count, since `key=value` arguments reach a script as strings.
fn number(value: &Value, what: &str) -> Result<f64, Fault> {
    let parsed = if value.is_string() { values::coerce(value)?.trim().parse().ok() } else { value.as_number() };
    parsed.filter(|number| !number.is_nan()).ok_or_else(|| wrong(what, "a number", value))
}

/// `None` is `Infinity`.
fn milliseconds(value: &Value, what: &str) -> Result<Option<u64>, Fault> {
    match number(value, what)? {
        ..0.0 => Err(wrong(what, "0 or more milliseconds", value)),
        // Beyond a century no clock is sure to hold the deadline.
        ms if ms > 3.2e12 => Ok(None),
        ms => Ok(Some(ms.ceil() as u64)),
    }
}

fn list<'js>(value: &Value<'js>, what: &str) -> Result<Vec<Value<'js>>, Fault> {
    let array = value.as_array().ok_or_else(|| wrong(what, "an array", value))?;
    // `Array::len` panics on a length above 2³¹.
    let length: f64 = array.as_object().get("length")?;
    if length > MAX_LIST_ITEMS as f64 {
        return Err(misuse(format!("{what} has {length} items, and the limit is {MAX_LIST_ITEMS}.")));
    }
    Ok((0..length as usize).map(|index| array.get(index)).collect::<Result<_, _>>()?)
}

fn tool_names(value: &Value) -> Result<Vec<String>, Fault> {
    let names = list(value, "disallowedTools")?.into_iter().map(|name| values::name(&name, "Each of disallowedTools"));
    names.filter_map(Result::transpose).collect()
}
