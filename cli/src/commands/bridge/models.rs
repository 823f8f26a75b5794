//! The host's models: which of them the native runner can call on the host's own key, and which only the host can.

use convoke_proto::{Effort, ListModelsRequest, NATIVE_RUNNER};
use convoke_worker::{Api, LentModel, Loan};
use serde::Deserialize;

use super::{Bridge, locked, protocol::Ask};
use crate::{commands::run::Launch, config::Config, exit::Error};

/// No `Debug`, since it holds keys.
#[derive(Deserialize)]
pub(super) struct HostModels {
    /// The runner that starts this host.
    runner: String,
    /// The conversation's, as `provider/id`.
    pub(super) current: Option<String>,
    effort: Option<String>,
    pub(super) providers: Vec<HostProvider>,
}

#[derive(Deserialize)]
pub(super) struct HostProvider {
    pub(super) name: String,
    /// Absent if it was not asked for, or is more than a key or the lack of one.
    login: Option<Login>,
    pub(super) models: Vec<HostModel>,
}

#[derive(Deserialize)]
struct Login {
    key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HostModel {
    pub(super) id: String,
    api: String,
    base_url: Option<String>,
    /// Its requests need headers or a transport that only the host knows.
    #[serde(default)]
    is_special: bool,
    #[serde(default)]
    pub(super) efforts: Vec<String>,
    /// Input, output, cache read and cache write.
    #[serde(default)]
    pub(super) prices: [f64; 4],
    context_window: Option<u64>,
    max_output: Option<u32>,
}

impl HostModel {
    fn route(&self) -> Option<(Api, &str)> {
        let api = match self.api.as_str() {
            "openai-completions" | "openrouter" => Api::OpenAiChat,
            "openai-responses" => Api::OpenAiResponses,
            "anthropic-messages" => Api::Anthropic,
            "google-generative-ai" => Api::Gemini,
            "ollama-chat" => Api::Ollama,
            _ => return None,
        };
        Some((api, self.base_url.as_deref().filter(|url| url.starts_with("http") && !self.is_special)?))
    }
}

impl HostModels {
    fn loans(&self) -> Vec<Loan> {
        let mut loans: Vec<Loan> = Vec::new();
        for HostProvider { name, login, models } in &self.providers {
            // A subscription's token may stand where a key would, but works only in the host's own requests.
            let is_plain = |login: &&Login| !login.key.as_ref().is_some_and(|key| key.starts_with("sk-ant-oat"));
            let Some(Login { key }) = login.as_ref().filter(is_plain) else { continue };
            for (model, (api, url)) in models.iter().filter_map(|model| Some((model, model.route()?))) {
                let lent = LentModel {
                    id: model.id.clone(),
                    // A host writes zeros for a price that it does not know.
                    prices: Some(model.prices).filter(|prices| prices.iter().any(|price| *price > 0.0)),
                    context_window: model.context_window.filter(|it| *it > 0),
                    max_output: model.max_output.filter(|it| *it > 0),
                };
                match loans.iter_mut().find(|it| (&it.provider, it.api, it.base_url.as_str()) == (name, api, url)) {
                    Some(loan) => loan.models.push(lent),
                    None => loans.push(Loan {
                        provider: name.clone(),
                        api,
                        base_url: url.into(),
                        key: key.clone(),
                        models: vec![lent],
                    }),
                }
            }
        }
        loans
    }

    /// The conversation's model with its thinking level, and the runner that can call it.
    fn choice(&self, loans: &[Loan]) -> Option<(&str, String)> {
        let (provider, id) = self.current.as_ref()?.split_once('/')?;
        let lends = |loan: &&Loan| loan.provider == provider && loan.models.iter().any(|model| model.id == id);
        let loan = loans.iter().find(lends);
        // Few servers of this API know a level that means none, and the host sends them no level either.
        // DeepSeek's does, and thinks unless it is told not to.
        let lacks_off = provider != "deepseek" && loan.is_some_and(|it| it.api == Api::OpenAiChat);
        let is_unsaid = |effort: &Effort| *effort == Effort::Off && lacks_off;
        let effort = self.effort().filter(|effort| !is_unsaid(effort));
        Some((if loan.is_some() { NATIVE_RUNNER } else { &self.runner }, spelt(provider, id, effort)))
    }

    fn effort(&self) -> Option<Effort> {
        Effort::from_name(self.effort.as_deref()?)
    }
}

fn spelt(provider: &str, id: &str, effort: Option<Effort>) -> String {
    format!("{provider}/{id}{}", effort.map(|effort| format!(":{}", effort.name())).unwrap_or_default())
}

impl Bridge {
    /// Brings this process up to date with the host's model and keys, and with the user's settings.
    pub(super) async fn borrow_models(&self, conversation: Option<String>) -> Result<(), Error> {
        let Some((control, providers)) = &self.here else { return Ok(()) };
        let host: Option<HostModels> = self.pipe.ask(Ask::Models { keys: true, conversation }).await;
        let mut loans = host.as_ref().map(HostModels::loans).unwrap_or_default();
        let choice = host.as_ref().and_then(|host| host.choice(&loans));
        // A run under way keeps a provider that the host has since logged out of.
        let mut earlier = locked(&self.loans);
        earlier.retain(|old| loans.iter().all(|new| new.provider != old.provider));
        loans.append(&mut earlier);
        earlier.clone_from(&loans);

        let (config, lent) = Config::load(&self.folders)?.with_loans(loans, choice).split(&self.folders)?;
        providers.supersede(lent);
        control.set_models(config.models, config.is_priced);
        Ok(())
    }

    /// A server has keys of its own. It is told the conversation's model only if it has that, and no tier for the purpose.
    pub(super) async fn choose_team_model(
        &self,
        conversation: Option<String>,
        launch: &mut Launch,
    ) -> Result<(), Error> {
        let Launch::Start(request) = launch else { return Ok(()) };
        let options = request.options.get_or_insert_default();
        if options.model.is_some() || options.runner.is_some() {
            return Ok(());
        }
        let Some(host) = self.pipe.ask::<HostModels>(Ask::Models { keys: false, conversation }).await else {
            return Ok(());
        };
        let Some((provider, id)) = host.current.as_ref().and_then(|it| it.split_once('/')) else { return Ok(()) };
        let team = self.client.list_models(ListModelsRequest {}).await?;
        let has_it =
            team.providers.iter().any(|offer| offer.name == provider && offer.models.iter().any(|it| it == id));
        if has_it && team.tiers.iter().all(|tier| tier.name != "medium" || tier.model.is_empty()) {
            options.model = Some(spelt(provider, id, host.effort().filter(|effort| *effort != Effort::Off)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn choice(login: Value, model: Value, effort: &str) -> (String, String) {
        let host = json!({
            "runner": "omp", "current": "p/a/b", "effort": effort,
            "providers": [{ "name": "p", "login": login, "models": [model] }],
        });
        let host: HostModels = serde_json::from_value(host).unwrap();
        host.choice(&host.loans()).map(|(runner, model)| (runner.into(), model)).unwrap()
    }

    #[test]
    fn only_a_plain_key_on_a_known_api_goes_to_the_native_runner() {
        let model =
            |api: &str, special: bool| json!({ "id": "a/b", "api": api, "baseUrl": "http://x", "isSpecial": special });
        let (key, plain) = (json!({ "key": "k" }), model("openai-completions", false));
        assert_eq!(choice(key.clone(), plain.clone(), "high"), ("native".into(), "p/a/b:high".into()));
        assert_eq!(choice(json!({}), plain.clone(), "off"), ("native".into(), "p/a/b".into()));
        for (login, model) in [
            (Value::Null, plain),
            (json!({ "key": "sk-ant-oat01-x" }), model("anthropic-messages", false)),
            (key.clone(), model("bedrock-converse-stream", false)),
            (key, model("openai-completions", true)),
        ] {
            assert_eq!(choice(login, model, "inherit"), ("omp".into(), "p/a/b".into()));
        }
    }
}
