//! From a model's name, as a script or a person writes it, to a provider and an id.

mod listing;
mod runners;

mod team;

use std::collections::BTreeMap;

use convoke_proto::{DRY_RUNNER, Effort, ErrorCode, Failure, Model, ProviderOffer, RunStarted};

pub use self::runners::RunnerModels;
pub(crate) use self::runners::is_outside_agent;
use super::suggest;

/// Claude Code's names for models, and the tier that each stands for.
const FAMILIES: [(&str, &str); 4] = [("haiku", "small"), ("sonnet", "medium"), ("opus", "big"), ("fable", "big")];

/// The tier, or `inherit`, that one of omp's roles stands for. Its agent definitions write `@smol`, and older ones `pi/smol`.
fn omp_role(name: &str) -> Option<&'static str> {
    match name.strip_prefix('@').or_else(|| name.strip_prefix("pi/"))? {
        "smol" | "tiny" | "commit" => Some("small"),
        "slow" | "plan" | "advisor" => Some("big"),
        "default" | "task" | "vision" => Some("inherit"),
        _ => None,
    }
}

/// The models that can be reached, and the user's names for them.
#[derive(Clone, Debug, Default)]
pub struct Models {
    /// In order of preference.
    pub offers: Vec<ProviderOffer>,
    /// Providers that would be usable, each with the key variable that it lacks.
    pub missing_keys: BTreeMap<String, String>,
    pub default: Option<String>,
    pub tiers: BTreeMap<String, String>,
    pub aliases: BTreeMap<String, String>,
    pub runners: BTreeMap<String, RunnerModels>,
    /// For the runs that name none. Absent means the native one.
    pub default_runner: Option<String>,
    /// What to tell a user who has no model at all.
    pub setup_hint: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Choice<'a> {
    Named(&'a str),
    Tier(&'a str),
    Default,
}

impl Models {
    /// A new run's own model, and the model for its calls that name none. Both are empty if there is no model at all.
    pub fn for_run(&self, chosen: Option<&str>) -> Result<(String, String), Failure> {
        let offered = self.offers.iter().find(|offer| !offer.default_model.is_empty());
        let offered = offered.map(|offer| format!("{}/{}", offer.name, offer.default_model));
        let medium = self.tiers.get("medium").map(String::as_str);
        let configured = self.default.as_deref().or(medium).or(offered.as_deref());
        let Some(own) = chosen.or(configured) else { return Ok(Default::default()) };
        let spell_out = |name: &str| {
            let (model, effort) = self.named(name, configured.unwrap_or_default(), &mut drop)?;
            Ok(if effort == Effort::Unspecified { model.to_string() } else { format!("{model}:{}", effort.name()) })
        };
        Ok((spell_out(own)?, spell_out(chosen.or(medium).unwrap_or(own))?))
    }

    pub(crate) fn choose(
        &self,
        choice: Choice<'_>,
        provider: Option<&str>,
        run: &RunStarted,
        notice: &mut dyn FnMut(String),
    ) -> Result<(Option<Model>, Effort), Failure> {
        // A dry run needs no key, so with no model to check against it shows names as they were written.
        if run.runner == DRY_RUNNER && run.model.is_empty() {
            let written = match choice {
                Choice::Named(name) | Choice::Tier(name) => {
                    Some(name.split_once('/').unwrap_or((provider.unwrap_or(""), name)))
                }
                Choice::Default => None,
            };
            return Ok((
                written.map(|(provider, id)| Model { provider: provider.into(), id: id.into() }),
                Effort::Unspecified,
            ));
        }
        let chosen = match choice {
            Choice::Default => self.exact(&run.default_model),
            Choice::Named(name) => self.named(name, &run.model, notice),
            Choice::Tier(tier) => match self.tiers.get(tier) {
                Some(name) => self.named(name, &run.model, notice),
                None => self.stand_in(&format!("the tier {tier:?}"), tier, &run.model, notice),
            },
        };
        let (model, effort) = match (provider, chosen) {
            (None, chosen) => chosen?,
            (Some(provider), Ok(chosen)) if chosen.0.provider.eq_ignore_ascii_case(provider) => chosen,
            (Some(provider), _) => self.on_provider(provider, choice)?,
        };
        Ok((Some(model), effort))
    }

    fn on_provider(&self, provider: &str, choice: Choice<'_>) -> Result<(Model, Effort), Failure> {
        let offer = self.offer(provider).ok_or_else(|| self.unknown_provider(provider))?;
        match choice {
            Choice::Named(name) => Ok(within(offer, name)),
            _ if !offer.default_model.is_empty() => Ok(within(offer, &offer.default_model)),
            _ => Err(not_found(format!("the provider {provider:?} has no default model. Give the call a `model` too"))),
        }
    }

    /// Resolves any kind of name: an alias, a family, a tier, `inherit`, `provider/id` or a bare id.
    fn named(&self, name: &str, run_model: &str, notice: &mut dyn FnMut(String)) -> Result<(Model, Effort), Failure> {
        let name = name.trim();
        let (base, effort) = split_effort(name);
        let role = omp_role(base).filter(|_| self.exact(base).is_err());
        let (model, own_effort) = if let Some(target) = self.aliases.get(base).or_else(|| self.tiers.get(base)) {
            self.exact(target)?
        } else if role.unwrap_or(base).eq_ignore_ascii_case("inherit") {
            self.exact(run_model)?
        } else if let Some(tier) = role {
            match self.tiers.get(tier) {
                Some(target) => self.exact(target)?,
                None => self.stand_in(&format!("{base:?} (the tier {tier:?})"), tier, run_model, notice)?,
            }
        } else if let Some((family, tier)) = FAMILIES.iter().find(|(family, _)| family.eq_ignore_ascii_case(base)) {
            let own = self.exact(run_model).ok().and_then(|(model, _)| self.offer(&model.provider));
            match (self.tiers.get(*tier), own.filter(|offer| offer.families.contains_key(*family))) {
                (Some(target), _) => self.exact(target)?,
                (None, Some(offer)) => within(offer, family),
                (None, None) => self.stand_in(&format!("{family:?} (the tier {tier:?})"), tier, run_model, notice)?,
            }
        } else {
            return self.exact(name).or_else(|failure| {
                // A server's own ids are unknown to us, except for the ones that the user has written down.
                let written = self.tiers.values().chain(self.aliases.values()).map(String::as_str).chain([run_model]);
                let known = written.filter_map(|name| self.exact(name).ok()).find(|(model, _)| model.id == base);
                known.map(|(model, _)| (model, effort)).ok_or(failure)
            });
        };
        Ok((model, if effort == Effort::Unspecified { own_effort } else { effort }))
    }

    fn stand_in(
        &self,
        what: &str,
        tier: &str,
        run_model: &str,
        notice: &mut dyn FnMut(String),
    ) -> Result<(Model, Effort), Failure> {
        notice(format!(
            "no model is set for {what}, so {run_model} stands in. `convoke models set {tier} MODEL` sets one"
        ));
        self.exact(run_model)
    }

    /// Resolves `provider/id` or a bare id, either with an optional `:effort`.
    fn exact(&self, name: &str) -> Result<(Model, Effort), Failure> {
        if name.is_empty() {
            return Err(not_found(self.setup_hint.clone()));
        }
        let qualified = name.split_once('/').filter(|(_, id)| !id.is_empty());
        if let Some((offer, id)) = qualified.and_then(|(provider, id)| Some((self.offer(provider)?, id))) {
            return Ok(within(offer, id));
        }
        let (id, _) = split_effort(name);
        let listed = self.offers.iter().find(|offer| listed_id(offer, name).or_else(|| listed_id(offer, id)).is_some());
        let claimed = || self.offers.iter().find(|offer| offer.id_prefixes.iter().any(|prefix| id.starts_with(prefix)));
        match (listed.or_else(claimed), qualified) {
            (Some(offer), _) => Ok(within(offer, name)),
            (None, Some((provider, _))) => Err(self.unknown_provider(provider)),
            (None, None) => {
                let hint = suggest(id, self.offers.iter().flat_map(|offer| &offer.models).map(String::as_str));
                Err(not_found(format!(
                    "no configured provider has the model {name:?}.{hint} Write it as provider/id, or map it under [aliases] in config.toml"
                )))
            }
        }
    }

    fn offer(&self, provider: &str) -> Option<&ProviderOffer> {
        self.offers.iter().find(|offer| offer.name.eq_ignore_ascii_case(provider))
    }

    fn unknown_provider(&self, provider: &str) -> Failure {
        not_found(match self.missing_keys.get(&provider.to_lowercase()) {
            Some(variable) => format!("the provider {provider:?} needs a key. Set {variable}"),
            None => {
                let hint = suggest(provider, self.offers.iter().map(|offer| offer.name.as_str()));
                format!("there is no provider {provider:?}.{hint} A new one goes under [providers] in config.toml")
            }
        })
    }
}

/// A provider takes any id, since it may have models that we have not heard of.
fn within(offer: &ProviderOffer, name: &str) -> (Model, Effort) {
    // An id may itself end in something like ":high".
    let (id, effort) = if listed_id(offer, name).is_some() { (name, Effort::Unspecified) } else { split_effort(name) };
    let id = listed_id(offer, id).unwrap_or(id);
    (Model { provider: offer.name.clone(), id: id.to_owned() }, effort)
}

/// The provider's own spelling of an id, a display name ("Claude Opus 4.5") or a family.
fn listed_id<'a>(offer: &'a ProviderOffer, name: &str) -> Option<&'a str> {
    let plain = |byte: u8| if matches!(byte, b' ' | b'.') { b'-' } else { byte.to_ascii_lowercase() };
    let alike = |id: &&String| id.len() == name.len() && id.bytes().map(plain).eq(name.bytes().map(plain));
    let family = || offer.families.iter().find(|(family, _)| alike(family)).map(|(_, id)| id);
    offer.models.iter().find(alike).or_else(family).map(String::as_str)
}

fn split_effort(name: &str) -> (&str, Effort) {
    let split = name.rsplit_once(':').and_then(|(id, level)| Some((id, Effort::from_name(level)?)));
    split.unwrap_or((name, Effort::Unspecified))
}

fn not_found(message: String) -> Failure {
    Failure::new(ErrorCode::ModelNotFound, message)
}

#[cfg(test)]
mod tests;
