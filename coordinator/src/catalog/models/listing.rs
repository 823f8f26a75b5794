//! The models as a person sees them: what each tier is, and what it could be.

use convoke_proto::{Failure, ListModelsResponse, ProviderOffer, Tier};

use super::{FAMILIES, Models};

const TIERS: [&str; 3] = ["small", "medium", "big"];
/// Whole words of an id. As mere text, "mini" would be found in "gemini".
const WEAK_WORDS: [&str; 6] = ["mini", "flash", "haiku", "nano", "small", "lite"];
const STRONG_WORDS: [&str; 5] = ["opus", "pro", "ultra", "large", "plus"];
/// Beyond this many times the run's price, a model is a special purchase and no default.
const DEAREST: f64 = 6.0;

impl Models {
    pub fn listing(&self) -> ListModelsResponse {
        let (model, problem) = match self.for_run(None) {
            Ok((model, _)) if model.is_empty() => (model, self.setup_hint.clone()),
            Ok((model, _)) => (model, String::new()),
            Err(failure) => (String::new(), failure.message),
        };
        let own = self.tiers.keys().map(String::as_str).filter(|name| !TIERS.contains(name));
        let tier = |name: &str| {
            let set = self.tiers.get(name);
            Tier {
                name: name.into(),
                model: set.cloned().unwrap_or_default(),
                problem: set.and_then(|set| self.exact(set).err()).map(|it| it.message).unwrap_or_default(),
                suggested: self.suggest_for(name, &model).unwrap_or_default(),
            }
        };
        ListModelsResponse {
            tiers: TIERS.into_iter().chain(own).map(tier).collect(),
            model,
            problem,
            aliases: self.aliases.clone(),
            // A team also accepts the names of providers that no worker has a key for.
            providers: self.offers.iter().filter(|it| !self.missing_keys.contains_key(&it.name)).cloned().collect(),
            missing_keys: self.missing_keys.clone(),
        }
    }

    /// Any name of a model as `provider/id`, with its `:effort` if it has one.
    pub fn spell_out(&self, name: &str) -> Result<String, Failure> {
        self.for_run(Some(name)).map(|(model, _)| model)
    }

    /// A model of the run's own provider, so that a suggestion never sends work to another company.
    fn suggest_for(&self, tier: &str, run_model: &str) -> Option<String> {
        let (own, _) = self.exact(run_model).ok().filter(|_| TIERS.contains(&tier))?;
        let offer = self.offer(&own.provider)?;
        let family = FAMILIES.iter().find(|it| it.1 == tier).and_then(|(family, _)| offer.families.get(*family));
        let id = family.or_else(|| beside(offer, &own.id, tier)).unwrap_or(&own.id);
        Some(format!("{}/{id}", offer.name))
    }
}

/// The newest model that is clearly below or above `own`: by price or, where that is unknown, by name.
fn beside<'a>(offer: &'a ProviderOffer, own: &str, tier: &str) -> Option<&'a String> {
    let price = |id: &str| offer.prices.get(id).map(|price| price.output);
    let has_word = |id: &str, words: &[&str]| {
        id.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.iter().any(|it| it.eq_ignore_ascii_case(word)))
    };
    let fits = |id: &&String| match (tier, price(id).zip(price(own)).map(|(other, own)| other / own)) {
        ("small", Some(ratio)) => ratio <= 0.25 || (ratio <= 0.7 && has_word(id, &WEAK_WORDS)),
        ("big", Some(ratio)) => (1.5..=DEAREST).contains(&ratio),
        ("small", None) => has_word(id, &WEAK_WORDS),
        ("big", None) => has_word(id, &STRONG_WORDS) && !has_word(id, &WEAK_WORDS),
        _ => false,
    };
    let maker = |id: &str| id.split(['-', '/']).next().map(str::to_owned);
    let rank = |id: &String| (maker(id) == maker(own), version(id), std::cmp::Reverse(id.len()));
    offer.models.iter().filter(fits).max_by_key(|id| rank(id))
}

/// The first dotted number in an id.
fn version(id: &str) -> Vec<u32> {
    let numbered = id.split('-').find(|part| part.starts_with(|c: char| c.is_ascii_digit())).unwrap_or_default();
    numbered.split('.').map_while(|number| number.parse().ok()).collect()
}
