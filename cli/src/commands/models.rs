//! `models`.

use clap::Subcommand;
use convoke_proto::{ListModelsRequest, ListModelsResponse, ProviderOffer, Tier};
use serde_json::{Value, json};
use toml_edit::TableLike;

use crate::{
    Outcome,
    client::Target,
    config::{Config, Folders},
    exit::{Error, Exit},
    settings_file::{self, edit_toml},
    ui::{self, Palette, report, text},
};

/// Stands for `model` where a tier's name would.
const DEFAULT: &str = "default";

#[derive(Subcommand)]
pub(crate) enum ModelsCommand {
    /// List every known model of the providers that can be called, with its price
    #[command(visible_alias = "ls")]
    List,
    /// Suggest a model for each tier
    Suggest {
        /// Set the tiers that are not set yet
        #[arg(long)]
        save: bool,
    },
    /// Set a tier in config.toml
    Set {
        /// small, medium, big or a name of your own; or default, for a run's own model
        tier: String,
        /// provider/id, with an optional :effort such as :high
        model: String,
    },
    /// Remove a tier from config.toml
    Unset { tier: String },
}

pub(super) async fn models(target: &Target, command: Option<ModelsCommand>, json: bool) -> Outcome {
    let changes = match &command {
        Some(ModelsCommand::Set { tier, model }) => vec![(tier.clone(), Some(model.trim().to_owned()))],
        Some(ModelsCommand::Unset { tier }) => vec![(tier.clone(), None)],
        Some(ModelsCommand::Suggest { save: true }) => {
            let listed = listing(target).await?;
            worth_setting(&listed).map(|tier| (tier.name.clone(), Some(tier.suggested.clone()))).collect()
        }
        _ => Vec::new(),
    };
    if !changes.is_empty() {
        if target.remote()?.is_some() {
            return Err(Error::refused(
                "a server's tiers are in its own config.toml. Run this there, without --server",
            ));
        }
        change(&changes)?;
    }
    let (listed, palette) = (listing(target).await?, Palette::stdout());
    match command {
        _ if json => ui::print_json(&as_json(&listed))?,
        Some(ModelsCommand::List) => ui::print_text(&text::table(listed.providers.iter().flat_map(priced)))?,
        Some(ModelsCommand::Suggest { save: false }) => {
            let suggested = listed.tiers.iter().filter(|tier| !tier.suggested.is_empty());
            ui::print_text(&text::table(suggested.map(|tier| [tier.name.clone(), text::line(&tier.suggested)])))?;
        }
        _ => ui::print_text(&overview(&listed, palette))?,
    }
    if !listed.problem.is_empty() {
        ui::say(&format!("{} {}\n", Palette::stderr().warn("note:"), text::block(&listed.problem)));
    }
    Ok(Exit::Done)
}

async fn listing(target: &Target) -> Result<ListModelsResponse, Error> {
    if target.remote()?.is_some() {
        return Ok(target.client()?.list_models(ListModelsRequest {}).await?);
    }
    let folders = Folders::find()?;
    Ok(Config::load(&folders)?.split(&folders)?.0.models.listing())
}

/// A tier that is not set follows the default model, and setting it to that model would only stop it from following.
fn worth_setting(listed: &ListModelsResponse) -> impl Iterator<Item = &Tier> {
    let is_default =
        |model: &str| listed.model.strip_prefix(model).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'));
    listed
        .tiers
        .iter()
        .filter(move |tier| tier.model.is_empty() && !tier.suggested.is_empty() && !is_default(&tier.suggested))
}

fn change(changes: &[(String, Option<String>)]) -> Result<(), Error> {
    let folders = Folders::find()?;
    let (config, _) = Config::load_own(&folders)?.split(&folders)?;
    let mut settings = Vec::new();
    for (tier, model) in changes {
        let usual = [DEFAULT, "small", "medium", "big"].into_iter().find(|it| it.eq_ignore_ascii_case(tier.trim()));
        let tier = usual.unwrap_or(tier.trim());
        if tier.is_empty() || tier.contains(['/', ':']) {
            return Err(Error::refused("the tier comes first, as in: convoke models set big provider/id"));
        }
        // The key may well be set in another shell, or later.
        let lacks_key =
            |model: &str| model.split_once('/').is_some_and(|(it, _)| config.models.missing_keys.contains_key(it));
        let spelt = model.as_deref().map(|model| match config.models.spell_out(model) {
            Err(_) if lacks_key(model) => Ok(model.to_owned()),
            spelt => spelt,
        });
        settings.push((tier, spelt.transpose()?));
    }
    let path = folders.config_file();
    let changed = edit_toml(&path, |config| {
        for (tier, model) in settings {
            let (table, key): (&mut dyn TableLike, _) =
                if tier == DEFAULT { (config, "model") } else { (settings_file::table(config, "tiers")?, tier) };
            match model {
                Some(model) => settings_file::set(table, key, model),
                None => drop(table.remove(key).ok_or_else(|| format!("it does not set {tier}"))?),
            }
        }
        Ok(())
    })?;
    ui::say(&if changed {
        format!("Wrote {}.\n", path.display())
    } else {
        report::note("that was set already", Palette::stderr())
    });
    Ok(())
}

fn overview(listed: &ListModelsResponse, palette: Palette) -> String {
    let tier = |Tier { name, model, problem, suggested }: &Tier| {
        let remark = match model.as_str() {
            "" if worth_setting(listed).any(|tier| tier.name == *name) => {
                palette.dim(format!("suggested: {}", text::line(suggested)))
            }
            _ if problem.is_empty() => String::new(),
            _ => palette.bad(text::line(problem)),
        };
        [text::line(name), if model.is_empty() { palette.dim("not set") } else { text::line(model) }, remark]
    };
    let own = if listed.model.is_empty() { palette.dim("none") } else { text::line(&listed.model) };
    let aliases =
        listed.aliases.iter().map(|(name, model)| [text::line(name), text::line(model), palette.dim("alias")]);
    let mut out = text::table(
        [[DEFAULT.into(), own, String::new()]].into_iter().chain(listed.tiers.iter().map(tier)).chain(aliases),
    );
    let ready: Vec<_> = listed.providers.iter().map(|offer| text::line(&offer.name)).collect();
    out += &format!(
        "\nProviders that have a key or need none: {}. `convoke models list` lists their models.\n",
        ready.join(", ")
    );
    if worth_setting(listed).next().is_some() {
        out += "The default stands in for a tier that is not set. `convoke models suggest --save` takes the suggestions.\n";
    }
    if listed.tiers.iter().any(|tier| tier.name == "medium" && !tier.model.is_empty() && tier.model != listed.model) {
        out += "A call that names no model gets medium, not the default, unless the run is given --model.\n";
    }
    out
}

fn priced(offer: &ProviderOffer) -> impl Iterator<Item = [String; 2]> {
    offer.models.iter().map(|id| {
        let price = offer.prices.get(id).map(|it| format!("${} in, ${} out per million tokens", it.input, it.output));
        [text::line(&format!("{}/{id}", offer.name)), price.unwrap_or_else(|| "price unknown".into())]
    })
}

fn as_json(listed: &ListModelsResponse) -> Value {
    let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let tiers = listed.tiers.iter().map(|it| {
        let tier =
            json!({ "model": filled(&it.model), "suggested": filled(&it.suggested), "problem": filled(&it.problem) });
        (it.name.clone(), tier)
    });
    let models = listed.providers.iter().flat_map(|offer| {
        offer.models.iter().map(|id| {
            let price = offer.prices.get(id).map(|it| json!({ "input": it.input, "output": it.output }));
            json!({ "provider": offer.name, "id": id, "price": price })
        })
    });
    json!({
        "model": filled(&listed.model),
        "problem": filled(&listed.problem),
        "tiers": tiers.collect::<Value>(),
        "aliases": listed.aliases,
        "providers": listed.providers.iter().map(|offer| offer.name.as_str()).collect::<Value>(),
        "missingKeys": listed.missing_keys,
        "models": models.collect::<Value>(),
    })
}
