//! The slash commands.

use std::sync::Arc;

use convoke_coordinator::{
    conversation,
    host_tools::{Call, Manner},
};
use convoke_proto::{
    GetRunRequest, GetSourceRequest, ListRunsRequest, PauseRunRequest, Run, RunOptions, SaveWorkflowRequest, Scope,
    StartRunRequest, StopRunRequest, WorkflowSource, workflow_source::Source,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Bridge, Chat, follow, manifest,
    protocol::{Ask, Event, Level},
};
use crate::{
    client::catalog::{find_workflow, own_workflows},
    commands::{list, run::Launch, steer},
    exit::Error,
    ui::{Palette, report, text},
};

const USAGE: &str = "Use /workflows alone, or with list, status ID, watch ID, pause ID, resume ID, stop ID, rm ID, \
                     run PROMPT, save NAME [ID] [project|user] or web [url].";
const PLAIN: Palette = Palette::new(false);
const RUNS_LISTED: u32 = 20;
/// A person who asks for a result wants more of it than a delivery holds.
const RESULT_CHARS_SHOWN: usize = 4000;

/// What the host is to do.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Next {
    /// Show this.
    Text(String),
    /// Show this, as a failure.
    Failure(String),
    /// Pass this event to `hear`, as it does its own, and then send the prompt as the user's.
    Hear {
        event: Value,
        prompt: Option<String>,
    },
    Navigate {},
}

impl Bridge {
    pub(super) async fn command(
        self: &Arc<Self>,
        chat: &Arc<Chat>,
        name: &str,
        args: &str,
        call: &Call,
    ) -> Result<Next, Error> {
        Ok(Next::Text(match name {
            "workflows" => return self.workflows(chat, args, call).await,
            "workflows-models" if chat.manner == Manner::Delivered => self.edit_tiers().await?,
            "workflows-models" => return Err(Error::refused("This needs a terminal. `convoke models set` does not.")),
            "workflows-trigger" => self.set_trigger(args)?,
            "workflows-progress" => self.set_progress(args)?,
            "effort" | "ultracode" => {
                return Ok(Next::Hear { event: json!({ "type": name, "args": args }), prompt: None });
            }
            _ => return self.start_saved(chat, name, args, call).await,
        }))
    }

    async fn workflows(self: &Arc<Self>, chat: &Arc<Chat>, args: &str, call: &Call) -> Result<Next, Error> {
        let (action, rest) = args.split_once(char::is_whitespace).unwrap_or((args, ""));
        let words: Vec<_> = rest.split_whitespace().collect();
        let said = match (action.to_lowercase().as_str(), &words[..]) {
            ("" | "ui", []) if chat.manner == Manner::Delivered => return Ok(Next::Navigate {}),
            ("" | "ui" | "list" | "ls", []) => self.list().await?,
            ("run", [_, ..]) => {
                let text = rest.trim();
                return Ok(Next::Hear { event: json!({ "type": "run", "text": text }), prompt: Some(text.into()) });
            }
            ("status" | "watch", [id]) => return self.status(chat, id, call).await,
            ("pause", [id]) => steer::state_after_asking(
                &self.client.pause_run(PauseRunRequest { run_id: (*id).into() }).await?.run.unwrap_or_default(),
            ),
            ("resume", [id]) => {
                let run = self.brief(id).await?;
                match run
                    .questions
                    .first()
                    .filter(|_| chat.manner == Manner::Delivered && (run.live || run.is_served()))
                {
                    Some(open) => self.clone().put(run.run_id.clone(), open.clone()).await,
                    None => return self.started(chat, self.resume(chat, run.run_id).await?, call).await,
                }
                String::new()
            }
            ("stop", [id]) => {
                let stopped = self.client.stop_run(StopRunRequest { run_id: (*id).into() }).await?;
                steer::state_after_asking(&stopped.run.unwrap_or_default())
            }
            ("rm", [id]) => {
                let run_id = steer::delete(&self.client, (*id).into(), false).await?;
                self.ledger.remove(&run_id);
                format!("Deleted {run_id}.")
            }
            ("save", [name, more @ ..]) => self.save(chat, name, more).await?,
            ("web", []) => self.show_console(true).await?,
            ("web", [url]) if url.eq_ignore_ascii_case("url") => self.show_console(false).await?,
            _ => return Err(Error::refused(USAGE)),
        };
        Ok(Next::Text(text::block(said.trim_end())))
    }

    async fn newest(&self, limit: u32) -> Result<Vec<Run>, Error> {
        Ok(self.client.list_runs(ListRunsRequest { cwd: self.cwd.clone(), limit, ..Default::default() }).await?.runs)
    }

    async fn list(&self) -> Result<String, Error> {
        let runs = self.newest(RUNS_LISTED).await?;
        let rows = [list::HEADING.map(Into::into)].into_iter().chain(runs.iter().map(|run| list::row(run, PLAIN)));
        let table = text::table(
            rows.map(|[id, status, agents, tokens, cost, age, ..]| [id, status, agents, tokens, cost, age]),
        );
        Ok(if runs.is_empty() { "Nothing has run in this folder.".into() } else { table })
    }

    /// Follows a live run in the status bar, without holding up the user, and then prints it.
    async fn status(self: &Arc<Self>, chat: &Arc<Chat>, id: &str, call: &Call) -> Result<Next, Error> {
        let Run { run_id, live, .. } = self.brief(id).await?;
        if !live || chat.manner != Manner::Delivered {
            self.await_rest(&run_id, call).await?;
            return self.describe(&run_id).await.map(Next::Text);
        }
        let (bridge, said) = (self.clone(), format!("Following {run_id} in the status bar."));
        tokio::spawn(async move {
            let (progress, mut heard) = watch::channel(String::new());
            let show = |text| bridge.pipe.tell(Event::Status { key: run_id.clone(), text });
            let followed = async {
                bridge.await_rest(&run_id, &Call { abandoned: bridge.leaving.clone(), progress }).await?;
                bridge.describe(&run_id).await
            };
            let shown = async {
                while heard.changed().await.is_ok() {
                    show(Some(text::line(&heard.borrow_and_update())));
                    tokio::time::sleep(follow::LEAST_GAP).await;
                }
                show(None);
            };
            match tokio::join!(followed, shown).0 {
                Ok(whole) => bridge.pipe.notify(Level::Info, &whole),
                Err(error) => bridge.pipe.notify(Level::Warning, &error.message),
            }
        });
        Ok(Next::Text(said))
    }

    async fn describe(&self, run_id: &str) -> Result<String, Error> {
        let found = self.client.get_run(GetRunRequest { run_id: run_id.into(), with_agents: false }).await?;
        let run = found.run.unwrap_or_default();
        let mut whole = report::launch(&run, PLAIN) + &report::ending(&run, PLAIN);
        if let Some(json) = &run.result_json {
            let result = convoke_coordinator::host_tools::gist(json);
            let end = result.floor_char_boundary(RESULT_CHARS_SHOWN);
            let more =
                if end < result.len() { format!("…\n`convoke show {run_id}` prints it all.") } else { String::new() };
            whole += &text::block(&format!("{}{more}", &result[..end]));
        }
        Ok(whole)
    }

    async fn save(&self, chat: &Chat, name: &str, mut more: &[&str]) -> Result<String, Error> {
        let scope = match more.last().map(|word| word.to_lowercase()).as_deref() {
            Some("project") => Some(Scope::Project),
            Some("user") => Some(Scope::User),
            _ => None,
        };
        more = &more[..more.len() - usize::from(scope.is_some())];
        let run_id = match more {
            [id] => (*id).to_owned(),
            [] => {
                let runs = self.newest(RUNS_LISTED).await?;
                let is_own = |run: &&Run| self.ledger.get(&run.run_id).is_some_and(|it| it.conversation == chat.id);
                let run = runs.iter().find(is_own).or(runs.first());
                run.ok_or_else(|| Error::refused("Nothing has run in this folder, so there is no script to save."))?
                    .run_id
                    .clone()
            }
            _ => return Err(Error::refused(USAGE)),
        };
        let saved = own_workflows(&self.cwd)?.save(&SaveWorkflowRequest {
            name: name.trim_start_matches('/').into(),
            cwd: self.cwd.clone(),
            scope: scope.unwrap_or(Scope::Project).into(),
            script: self.client.get_source(GetSourceRequest { run_id: run_id.clone() }).await?.script,
            description: None,
            overwrite: true,
        })?;
        self.pipe.tell(Event::Commands { commands: self.own_commands()? });
        let workflow = saved.workflow.unwrap_or_default();
        let is_taken = self.pipe.ask(Ask::Taken { name: workflow.name.clone() }).await == Some(true);
        let mut said = format!("Saved the script of {run_id} as {}. ", workflow.path);
        said += &match &workflow.name {
            _ if workflow.shadowed => "Another workflow of that name comes first.".into(),
            name if is_taken => format!("/{name} is another command, but the workflow tool takes that name."),
            name if manifest::is_command_name(name) => format!("/{name} runs it."),
            _ => "That name cannot be a command, but the workflow tool takes it.".into(),
        };
        if !saved.backup_path.is_empty() {
            said += &format!(" The script that it replaced is now {}.", saved.backup_path);
        }
        Ok(said)
    }

    async fn start_saved(self: &Arc<Self>, chat: &Chat, name: &str, args: &str, call: &Call) -> Result<Next, Error> {
        let workflow = find_workflow(self.client.remote(), name, &self.cwd).await?;
        let mut options = RunOptions::default();
        let output_budget = conversation::budget_in(args);
        options.limits.get_or_insert_default().output_budget = output_budget;
        let args = match output_budget {
            Some(_) => args.rsplit_once(char::is_whitespace).map_or("", |(before, _)| before.trim_end()),
            None => args,
        };
        if workflow.parameters_json.is_none() && args.contains('=') {
            options.words = args.split_whitespace().map(Into::into).collect();
        } else if !args.is_empty() {
            options.args_json = Some(Value::from(args).to_string());
        }
        let request = StartRunRequest {
            workflow: Some(WorkflowSource { source: Some(Source::Name(name.into())) }),
            cwd: self.cwd.clone(),
            options: Some(options),
            ..Default::default()
        };
        self.started(chat, self.launch_run(chat, Launch::Start(request)).await?, call).await
    }

    /// Where no result can be delivered later, the command waits for it.
    async fn started(&self, chat: &Chat, (run, notes): (Run, Vec<String>), call: &Call) -> Result<Next, Error> {
        if chat.manner == Manner::Delivered {
            let notes: String = notes.iter().map(|note| report::note(note, PLAIN)).collect();
            return Ok(Next::Text(format!("Started {}{notes}", report::launch(&run, PLAIN)).trim_end().into()));
        }
        self.await_rest(&run.run_id, call).await?;
        let reply = chat.tools.delivery(&run.run_id, usize::MAX).await?;
        let is_whole = reply.details["status"] == "completed" && reply.details["failureCount"] == 0;
        Ok(if is_whole { Next::Text } else { Next::Failure }(text::block(&reply.text)))
    }
}
