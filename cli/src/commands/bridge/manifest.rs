//! What a plugin registers. It keeps a copy in `manifest.json`, so that loading it starts no process.

use convoke_coordinator::{
    UserFolders, Workflows,
    host_tools::{Manner, definitions},
};
use convoke_proto::SavedWorkflow;
use serde_json::{Value, json};

use super::{
    Bridge,
    protocol::{Event, PROTOCOL, SlashCommand},
};
use crate::{
    client::catalog::{merged, own_workflows, team_workflows},
    exit::Error,
    ui::text,
};

const OWN: [(&str, &str, &[&str]); 6] = [
    (
        "workflows",
        "Browse and control workflow runs",
        &["list", "status", "watch", "pause", "resume", "stop", "rm", "run", "save", "web", "ui"],
    ),
    ("workflows-models", "Choose the models of the tiers small, medium and big", &[]),
    ("workflows-trigger", "Set the word that asks for a workflow", &["on", "off", "set", "reset", "status"]),
    ("workflows-progress", "Set what the progress panel shows", &["compact", "detailed", "max", "status"]),
    ("effort", "Ask for a workflow with every substantial message", &["high", "ultra", "off"]),
    ("ultracode", "Work through workflows, at the model's highest effort", &["off", "status"]),
];

pub(super) fn manifest() -> Value {
    let tools = |manner| {
        definitions(manner).map(|tool| {
            json!({ "name": tool.name, "title": tool.title, "description": tool.description, "parameters": tool.input_schema })
        })
    };
    let own = OWN.map(|(name, description, words)| SlashCommand {
        name: name.into(),
        description: description.into(),
        words,
    });
    let built_in = commands(Workflows::new(None, &UserFolders::default()).list(false).workflows);
    json!({
        "protocol": PROTOCOL,
        "tools": { "delivered": tools(Manner::Delivered), "jobs": tools(Manner::Jobs) },
        "commands": own.into_iter().chain(built_in).collect::<Vec<_>>(),
    })
}

/// Whether a workflow of this name can have a command.
pub(super) fn is_command_name(name: &str) -> bool {
    !name.contains(char::is_whitespace) && text::line(name) == name && OWN.iter().all(|own| own.0 != name)
}

/// A broken workflow has a command too, which says what is wrong with it.
fn commands(workflows: impl IntoIterator<Item = SavedWorkflow>) -> Vec<SlashCommand> {
    let usable = workflows.into_iter().filter(|it| !it.shadowed && is_command_name(&it.name));
    usable.map(|it| SlashCommand { description: text::fit(&it.description, 200), name: it.name, words: &[] }).collect()
}

impl Bridge {
    pub(super) fn own_commands(&self) -> Result<Vec<SlashCommand>, Error> {
        Ok(commands(own_workflows(&self.cwd)?.list(false).workflows))
    }

    pub(super) async fn all_commands(&self) -> Result<Vec<SlashCommand>, Error> {
        let Some(remote) = self.client.remote() else { return self.own_commands() };
        let all = merged(own_workflows(&self.cwd)?.list(false).workflows, team_workflows(remote).await?);
        Ok(commands(all.into_iter().map(|(workflow, _)| workflow)))
    }

    /// Tells the host of the user's own at once, and of the team's when the server has answered.
    pub(super) async fn announce_commands(&self) -> Result<(), Error> {
        self.pipe.tell(Event::Commands { commands: self.own_commands()? });
        if self.client.remote().is_some() {
            self.pipe.tell(Event::Commands { commands: self.all_commands().await? });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_plugins_copy_is_current() {
        let copy: serde_json::Value = serde_json::from_str(include_str!("../../../../plugin/manifest.json")).unwrap();
        assert!(copy == super::manifest(), "run `cargo run -- bridge --manifest > plugin/manifest.json`");
    }
}
