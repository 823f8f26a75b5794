//! Providers that an agent host lends for as long as this process lives. Their keys are held in memory alone.

use std::sync::Arc;

use super::{Api, ModelFacts, Provider, Providers, builtin::BUILTINS, models::Prices, parse_url};
use crate::{sandbox::withhold_lent_key, sync::locked};

/// Some models of one provider, which share an address. No `Debug`, since it holds a key.
#[derive(Clone)]
pub struct Loan {
    pub provider: String,
    pub api: Api,
    pub base_url: String,
    pub key: Option<String>,
    pub models: Vec<LentModel>,
}

#[derive(Clone)]
pub struct LentModel {
    pub id: String,
    /// US dollars for a million tokens of input, output, cache reads and cache writes.
    pub prices: Option<[f64; 4]>,
    pub context_window: Option<u64>,
    pub max_output: Option<u32>,
}

impl Providers {
    /// Puts these before the providers of the same names. The user's limits and prices still hold.
    pub fn borrow(&mut self, loans: Vec<Loan>) {
        let mut lent = Vec::new();
        for Loan { provider: name, api, base_url, key, models } in loans {
            key.as_deref().into_iter().for_each(withhold_lent_key);
            for model in &models {
                let facts = || facts(&name, model);
                self.overrides.entry(format!("{name}/{}", model.id)).or_insert_with(facts);
            }
            lent.push(Provider {
                api,
                base_url: parse_url("the address", &base_url),
                key_variable: None,
                key,
                limits: self.get(&name).map(|own| own.limits).unwrap_or_default(),
                models: models.into_iter().map(|model| model.id).collect(),
                builtin: BUILTINS.iter().find(|builtin| builtin.name == name),
                name,
            });
        }
        self.list.retain(|own| lent.iter().all(|it| it.name != own.name));
        self.list.splice(..0, lent);
    }

    /// From now on, a worker that was given these providers starts its sessions on `newer`.
    pub fn supersede(&self, newer: Self) {
        *locked(&self.successor) = Some(Arc::new(newer));
    }

    pub(crate) fn successor(&self) -> Option<Arc<Self>> {
        locked(&self.successor).clone()
    }
}

fn facts(provider: &str, model: &LentModel) -> ModelFacts {
    let mut facts = ModelFacts::built_in(provider, &model.id);
    let lent = model.prices.map(|[input, output, read, write]| Prices {
        input,
        output,
        cache_read: Some(read),
        cache_write: Some(write),
    });
    facts.prices = facts.prices.or(lent);
    facts.context_window = model.context_window.or(facts.context_window);
    facts.max_output = model.max_output.or(facts.max_output);
    facts
}
