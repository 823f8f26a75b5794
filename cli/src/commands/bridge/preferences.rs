//! The keys of omp's `settings.json` that only a plugin reads, and the commands that change them.

use std::path::Path;

use convoke_coordinator::conversation::Trigger;
use serde_json::{Map, Value};

use super::{Bridge, locked};
use crate::{config::Folders, exit::Error, omp_settings::OmpSettings, settings_file};

const MODE: &str = "progressPanelMode";
const AGENTS: &str = "progressPanelMaxAgents";
const MOST_AGENTS: usize = 1000;

#[derive(Clone)]
pub(super) struct Preferences {
    pub(super) trigger: Trigger,
    pub(super) is_detailed: bool,
    pub(super) panel_agents: usize,
    pub(super) delivered_chars: usize,
}

impl Preferences {
    pub(super) fn load(folders: &Folders) -> Self {
        let settings = OmpSettings::load(&folders.user()).others;
        let number = |key: &str, usual: usize, most: usize| {
            let written = settings.get(key).and_then(|it| it.as_f64().or_else(|| it.as_str()?.trim().parse().ok()));
            written.filter(|it| *it >= 1.0).map_or(usual, |it| (it as usize).min(most))
        };
        let mode = settings.get(MODE).and_then(Value::as_str).unwrap_or_default();
        Self {
            trigger: Trigger::from_settings(&settings),
            is_detailed: mode.trim().eq_ignore_ascii_case("detailed"),
            panel_agents: number(AGENTS, 8, MOST_AGENTS),
            delivered_chars: number("deliveredResultMaxChars", 400, 1_000_000),
        }
    }
}

impl Bridge {
    pub(super) fn set_trigger(&self, args: &str) -> Result<String, Error> {
        let (notice, changed) = self.preferences().trigger.command(args).map_err(Error::refused)?;
        self.save_preferences(changed).map(|()| notice)
    }

    pub(super) fn set_progress(&self, args: &str) -> Result<String, Error> {
        let args = args.to_lowercase();
        let changed = match args.split_whitespace().collect::<Vec<_>>()[..] {
            [] | ["status"] => None,
            [mode @ ("compact" | "detailed")] => Some((MODE.into(), mode.into())),
            ["max", count] if let Ok(count @ 1..) = count.parse::<usize>() => {
                Some((AGENTS.into(), count.min(MOST_AGENTS).into()))
            }
            _ => {
                return Err(Error::refused(
                    "Use /workflows-progress compact, detailed, status or max N, with N from 1.",
                ));
            }
        };
        self.save_preferences(Map::from_iter(changed))?;
        let Preferences { is_detailed, panel_agents, .. } = self.preferences();
        let mode = if is_detailed { "detailed" } else { "compact" };
        Ok(format!("The progress panel is {mode}. When detailed, it shows up to {panel_agents} agents."))
    }

    fn save_preferences(&self, changed: Map<String, Value>) -> Result<(), Error> {
        if !changed.is_empty() {
            for file in OmpSettings::load(&self.folders.user()).files {
                merge_into(&file, changed.clone())?;
            }
        }
        *locked(&self.preferences) = Preferences::load(&self.folders);
        Ok(())
    }
}

/// Keeps the file's other keys. A file that cannot be read is left for its owner to mend.
pub(super) fn merge_into(file: &Path, changed: Map<String, Value>) -> Result<bool, Error> {
    settings_file::rewrite(file, |old| {
        let body = Some(old.trim_start_matches('\u{feff}').trim()).filter(|body| !body.is_empty());
        let mut fields: Map<_, _> = serde_json::from_str(body.unwrap_or("{}")).map_err(|error| error.to_string())?;
        fields.extend(changed);
        Ok(format!("{:#}\n", Value::from(fields)))
    })
}
