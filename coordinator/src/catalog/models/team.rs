//! A team's models. Its workers hold the keys, so they say what there is.

use convoke_proto::{ProviderOffer, WorkerProfile};

use super::Models;

impl Models {
    /// These names, for the providers of workers `present` and `past`, each newest first. The coordinator's own
    /// settings come before theirs.
    pub(crate) fn with_workers(&self, present: &[WorkerProfile], past: &[WorkerProfile]) -> Self {
        let workers = present.iter().chain(past);
        let offered = workers.clone().flat_map(|worker| &worker.providers).chain(&self.offers).cloned();
        // A call may name a provider that no worker has yet. It then waits, and says for what.
        let awaited = self.missing_keys.keys().map(|name| ProviderOffer { name: name.clone(), ..Default::default() });
        let mut team = Self { offers: Vec::new(), ..self.clone() };
        for offer in offered {
            team.missing_keys.remove(&offer.name.to_lowercase());
            team.add(offer);
        }
        awaited.for_each(|offer| team.add(offer));
        // A call may likewise wait for a runner. What this machine has installed is beside the point.
        let runners = workers.flat_map(|worker| &worker.runners).filter(|name| super::is_outside_agent(name));
        for name in runners {
            team.runners.entry(name.clone()).or_default();
        }
        team.runners.values_mut().for_each(|runner| runner.missing = None);
        // A retired worker must not go on choosing the models of those that replaced it.
        for worker in present.iter().chain(past.first().filter(|_| present.is_empty())) {
            team.default = team.default.or_else(|| Some(worker.model.clone()).filter(|model| !model.is_empty()));
            for (tier, model) in &worker.tiers {
                team.tiers.entry(tier.clone()).or_insert_with(|| model.clone());
            }
        }
        team.setup_hint = "no worker has offered a model. Start one with a provider's key in its environment, or try \
                           the workflow without a model: --dry-run"
            .into();
        team
    }

    fn add(&mut self, offer: ProviderOffer) {
        if self.offer(&offer.name).is_none() {
            self.offers.push(offer);
        }
    }
}
