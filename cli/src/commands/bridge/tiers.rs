//! `/workflows-models`: a menu over omp's `model-tiers.json`.

use std::collections::BTreeMap;

use convoke_coordinator::Models;
use convoke_proto::{ModelPrice, ProviderOffer};
use serde_json::{Map, json};

use super::{Bridge, models::HostModels, preferences::merge_into, protocol::Ask};
use crate::{exit::Error, omp_settings::OmpSettings};

const USUAL: [&str; 3] = ["small", "medium", "big"];

impl Bridge {
    pub(super) async fn edit_tiers(&self) -> Result<String, Error> {
        if self.here.is_none() {
            return Err(Error::refused("A server has tiers of its own, which `convoke models` shows."));
        }
        let host = self.pipe.ask::<HostModels>(Ask::Models { keys: false, conversation: None }).await;
        let host = host.filter(|host| !host.providers.is_empty());
        let host = host.ok_or_else(|| Error::refused("There is no model to choose. Log in to a provider first."))?;
        let user = self.folders.user();
        let saved = OmpSettings::load(&user).tiers;
        let home = user.omp_workflows.ok_or_else(|| Error::refused("there is no home folder. Set HOME"))?;
        let mut tiers = if saved.is_empty() { suggested(&host) } else { saved.clone() };
        loop {
            let own = tiers.keys().map(String::as_str).filter(|name| !USUAL.contains(name));
            let names: Vec<_> = USUAL.into_iter().chain(own).map(str::to_owned).collect();
            let row = |name: &String| format!("{name}: {}", tiers.get(name).map_or("not set", String::as_str));
            let options: Vec<_> =
                names.iter().map(row).chain(["Reset to the suggestions", "Save and exit"].map(Into::into)).collect();
            let title = if tiers == saved { "Model tiers" } else { "Model tiers (not saved)" };
            match self.pipe.select(title, options).await {
                None => return Ok("The tiers are unchanged.".into()),
                Some(place) if place < names.len() => {
                    let name = &names[place];
                    tiers.extend(self.pick_model(&host, name).await.map(|model| (name.clone(), model)));
                }
                Some(place) if place == names.len() => {
                    if self.pipe.select("Replace every tier with its suggestion?", ["No", "Yes"]).await == Some(1) {
                        tiers = suggested(&host);
                    }
                }
                Some(_) => break,
            }
        }
        let file = home.join("model-tiers.json");
        merge_into(&file, Map::from_iter([("tiers".into(), json!(tiers))]))?;
        Ok(format!("Saved the tiers in {}. A tier that Convoke's config.toml sets comes first.", file.display()))
    }

    async fn pick_model(&self, host: &HostModels, tier: &str) -> Option<String> {
        let models: Vec<_> = (host.providers.iter())
            .flat_map(|provider| provider.models.iter().map(|it| (format!("{}/{}", provider.name, it.id), &it.efforts)))
            .collect();
        let names: Vec<_> = models.iter().map(|(name, _)| name.clone()).collect();
        let (name, efforts) = &models[self.pipe.select(&format!("The model for {tier}"), names).await?];
        if efforts.is_empty() {
            return Some(name.clone());
        }
        let levels = [vec!["The provider's default".to_owned()], efforts.to_vec()].concat();
        let level = self.pipe.select(&format!("The thinking level of {name}"), levels).await?;
        Some(level.checked_sub(1).map_or_else(|| name.clone(), |level| format!("{name}:{}", efforts[level])))
    }
}

fn suggested(host: &HostModels) -> BTreeMap<String, String> {
    let offers = host.providers.iter().map(|provider| {
        let priced = provider.models.iter().filter(|model| model.prices[1] > 0.0);
        ProviderOffer {
            name: provider.name.clone(),
            models: provider.models.iter().map(|model| model.id.clone()).collect(),
            prices: priced
                .map(|it| (it.id.clone(), ModelPrice { input: it.prices[0], output: it.prices[1] }))
                .collect(),
            ..ProviderOffer::default()
        }
    });
    let models = Models { offers: offers.collect(), default: host.current.clone(), ..Models::default() };
    let tiers = models.listing().tiers.into_iter().filter(|tier| !tier.suggested.is_empty());
    tiers.map(|tier| (tier.name, tier.suggested)).collect()
}
