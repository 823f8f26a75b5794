//! Setting a new session's mode, model and effort.

use convoke_proto::{AgentSpec, Effort, ErrorCode};
use serde_json::{Value, json};

use super::{
    agent::{AgentError, Seat},
    config::Runner,
    presets::Preset,
};
use crate::{control::Halt, text::clip};

/// A setting of a session, as the agent offers it.
struct Offer<'a> {
    /// Absent for the list of models that agents gave before ACP had settings.
    id: Option<&'a str>,
    /// Each value, with its name for people.
    choices: Vec<(&'a str, &'a str)>,
}

/// Whether a value, with its name, is the one that is wanted.
type Fit<'a> = &'a dyn Fn(&str, &str) -> bool;

impl<'a> Offer<'a> {
    fn among(session: &'a Value, category: &str) -> Option<Self> {
        let option = items(&session["configOptions"]).find(|it| it["category"] == category || it["id"] == category)?;
        let ungrouped = items(&option["options"]).flat_map(|it| items(&it["options"]).chain([it]));
        Some(Self { id: option["id"].as_str(), choices: choices(ungrouped, "value") })
    }

    fn of_models(session: &'a Value) -> Self {
        let older = || Self { id: None, choices: choices(items(&session["models"]["availableModels"]), "modelId") };
        Self::among(session, "model").unwrap_or_else(older)
    }

    /// The value that is meant: by its own spelling or its name, else without its provider, else by a word such as
    /// `opus`. A name that could mean several means none.
    fn model(&self, wanted: &str) -> Option<&'a str> {
        let words = |text: &str| text.split(['/', '-', ' ']).map(str::to_lowercase).collect::<Vec<_>>();
        let is_family = !wanted.contains(|c: char| c.is_ascii_digit());
        let fits: [Fit; 4] = [
            &|value, _| value.eq_ignore_ascii_case(wanted),
            &|_, name| name.eq_ignore_ascii_case(wanted),
            &|value, _| match (value.split_once('/'), wanted.split_once('/')) {
                (Some((_, id)), _) => id.eq_ignore_ascii_case(wanted),
                (None, wanted) => wanted.is_some_and(|(_, id)| id.eq_ignore_ascii_case(value)),
            },
            &|value, _| is_family && words(wanted).iter().all(|word| words(value).contains(word)),
        ];
        fits.iter().find_map(|fits| match self.choices.iter().filter(|it| fits(it.0, it.1)).collect::<Vec<_>>()[..] {
            [only] => Some(only.0),
            _ => None,
        })
    }

    /// The nearest level that it has. Thinking is turned off only if that was asked for.
    fn effort(&self, wanted: Effort) -> Option<&'a str> {
        let levels = self.choices.iter().filter_map(|&(value, _)| Some((value, Effort::from_name(value)?)));
        let levels = levels.filter(|&(_, level)| level != Effort::Off || wanted == Effort::Off);
        levels.min_by_key(|&(_, level)| (level as i32).abs_diff(wanted as i32)).map(|(value, _)| value)
    }

    async fn set(&self, seat: &Seat<'_>, value: &str) -> Result<Value, AgentError> {
        match self.id {
            Some(id) => seat.request("session/set_config_option", json!({ "configId": id, "value": value })).await,
            None => seat.request("session/set_model", json!({ "modelId": value })).await,
        }
    }
}

/// `session` is the answer to `session/new`.
pub(super) async fn apply(seat: &Seat<'_>, runner: &Runner, spec: &AgentSpec, mut session: Value) -> Result<(), Halt> {
    let halt = |error: AgentError| error.halt(runner);
    let is_to_set = |mode: &&str| {
        session["modes"]["currentModeId"] != *mode
            && items(&session["modes"]["availableModes"]).any(|it| it["id"] == *mode)
    };
    if let Some(mode) = runner.preset.and_then(Preset::mode).filter(is_to_set) {
        seat.request("session/set_mode", json!({ "modeId": mode })).await.map_err(halt)?;
    }
    if let Some(wanted) = spec.model.as_ref().map(ToString::to_string) {
        let offer = Offer::of_models(&session);
        // Claude Code lists only its aliases, and takes full ids too.
        let full_id = || {
            wanted.rsplit('/').next().filter(|id| runner.preset == Some(Preset::Claude) && id.starts_with("claude-"))
        };
        let value = offer.model(&wanted).or_else(full_id).ok_or_else(|| no_model(&runner.name, &wanted, &offer))?;
        let changed = offer.set(seat, value).await.map_err(|error| match error {
            AgentError::Answered(_) if offer.model(&wanted).is_none() => no_model(&runner.name, &wanted, &offer),
            error => halt(error),
        })?;
        // The levels of effort depend on the model.
        if changed["configOptions"].is_array() {
            session = changed;
        }
    }
    if let Some(offer) = Offer::among(&session, "thought_level").filter(|_| spec.effort() != Effort::Unspecified)
        && let Some(level) = offer.effort(spec.effort())
    {
        offer.set(seat, level).await.map_err(halt)?;
    }
    Ok(())
}

fn no_model(runner: &str, wanted: &str, offer: &Offer) -> Halt {
    let values: Vec<_> = offer.choices.iter().map(|choice| choice.0).collect();
    let message = match values.is_empty() {
        true => format!("{runner} offers no choice of model, so it cannot be given {wanted:?}"),
        false => format!(
            "{runner} has no one model named {wanted:?}. It has {}. Names and tiers can be mapped under \
             [runners.{runner}.tiers] in config.toml",
            clip(&values.join(", "), 800)
        ),
    };
    Halt::failed(ErrorCode::ModelNotFound, message)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn choices<'a>(list: impl Iterator<Item = &'a Value>, key: &str) -> Vec<(&'a str, &'a str)> {
    list.filter_map(|it| Some((it[key].as_str()?, it["name"].as_str().unwrap_or_default()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer<'a>(values: &[&'a str]) -> Offer<'a> {
        Offer { id: None, choices: values.iter().map(|&value| (value, "")).collect() }
    }

    #[test]
    fn a_model_is_found_only_where_no_other_could_be_meant() {
        let offer = offer(&["a/gpt-6-mini", "a/claude-opus-5", "a/m1", "b/m1", "b/m2", "sonnet"]);
        let found = ["A/M1", "m2", "opus", "anthropic/sonnet", "m1", "gpt-6", "c/m2"].map(|name| offer.model(name));
        assert_eq!(found, [Some("a/m1"), Some("b/m2"), Some("a/claude-opus-5"), Some("sonnet"), None, None, None]);
    }

    #[test]
    fn effort_goes_to_the_nearest_level() {
        let levels = offer(&["default", "off", "low", "high"]);
        let found = [Effort::Off, Effort::Minimal, Effort::Max].map(|effort| levels.effort(effort));
        assert_eq!(found, [Some("off"), Some("low"), Some("high")]);
        assert_eq!(offer(&["off", "auto"]).effort(Effort::High), None);
    }
}
