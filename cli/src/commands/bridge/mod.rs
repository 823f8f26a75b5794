//! `bridge`: all of an agent host's plugin but the adapting, on standard input and output.
//!
//! Without a server, the host's runs live in this process, on keys that the host lends. They pause when it hangs up.

mod follow;
mod launch;
mod ledger;
mod manifest;
mod models;
mod preferences;
mod protocol;
mod screens;
mod slash;
mod tiers;
mod web;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{Arc, Mutex},
};

use convoke_coordinator::{
    Control,
    conversation::{self, Answer, Conversation},
    host_tools::{Call, HostTools, Manner, Reply},
};
use convoke_store::locked;
use convoke_worker::{Providers, is_inside_agent};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, RwLock, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::{
    ledger::Ledger,
    preferences::Preferences,
    protocol::{Line, PROTOCOL, Pipe, Request, Which},
    screens::Screens,
};
use super::{current_folder, tool_backend::Host};
use crate::{
    Outcome,
    client::{Client, Target},
    config::Folders,
    daemon,
    exit::{Error, Exit},
    local, ui,
};

struct Bridge {
    pipe: Pipe,
    target: Target,
    client: Client,
    /// Absent with a server.
    here: Option<(Control, Providers)>,
    cwd: String,
    folders: Folders,
    ledger: Ledger,
    chats: Mutex<HashMap<String, Arc<Chat>>>,
    /// The conversation that the user sees.
    shown: watch::Sender<Option<Arc<Chat>>>,
    followed: Mutex<HashSet<String>>,
    /// Read-locked from before a launch until the ledger has its run.
    launching: RwLock<()>,
    loans: Mutex<Vec<convoke_worker::Loan>>,
    preferences: Mutex<Preferences>,
    screens: Screens,
    console: OnceCell<web::Address>,
    leaving: CancellationToken,
}

/// One of the host's conversations.
struct Chat {
    id: String,
    manner: Manner,
    tools: HostTools<Host>,
    modes: Mutex<Option<Conversation>>,
}

impl Chat {
    /// A copy.
    fn modes_or(&self, saved: &Value) -> Conversation {
        locked(&self.modes).clone().unwrap_or_else(|| Conversation::restore(saved))
    }
}

pub(super) async fn bridge(target: &Target, only_manifest: bool) -> Outcome {
    if only_manifest {
        return ui::print_text(&format!("{:#}\n", manifest::manifest())).map(|()| Exit::Done);
    }
    if is_inside_agent() {
        return Err(Error::refused("an agent of a workflow cannot start or control workflows"));
    }
    let (cwd, folders, remote) = (current_folder()?, Folders::find()?, target.remote()?);
    let ledger = Ledger::of(&folders, &cwd, remote.as_ref().map_or("", |remote| &remote.url));
    let (client, here) = match remote {
        Some(remote) => (Client::Remote(remote), None),
        None => local::control_for_host().map(|here| (Client::Local(here.0.clone()), Some(here)))?,
    };
    let bridge = Arc::new(Bridge {
        pipe: Pipe::open(),
        target: target.clone(),
        preferences: Mutex::new(Preferences::load(&folders)),
        screens: Screens::new(client.clone()),
        client,
        here,
        cwd,
        folders,
        ledger,
        chats: Mutex::default(),
        shown: watch::Sender::default(),
        followed: Mutex::default(),
        launching: RwLock::default(),
        loans: Mutex::default(),
        console: OnceCell::new(),
        leaving: daemon::prepare()?,
    });
    bridge.pipe.send(json!({ "protocol": PROTOCOL, "version": env!("CARGO_PKG_VERSION") }));
    tokio::spawn(bridge.clone().adopt_console_runs());
    tokio::spawn(bridge.clone().draw_panel());
    bridge.leaving.run_until_cancelled(bridge.serve()).await;
    bridge.leave().await;
    convoke_telemetry::flush().ok();
    // Returning would wait for the reads and the calls that are still open.
    std::process::exit(Exit::Done as i32)
}

impl Bridge {
    async fn serve(self: &Arc<Self>) {
        let (sender, mut lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let open = Arc::new(Mutex::new(HashMap::new()));
        while let Some(line) = lines.recv().await {
            match serde_json::from_str(&line) {
                Ok(Line::Call { id, request }) => {
                    let (bridge, open, abandoned) = (self.clone(), open.clone(), self.leaving.child_token());
                    locked(&open).insert(id, abandoned.clone());
                    let mut call = Box::pin(async move {
                        bridge.carry(id, request, abandoned).await;
                        locked(&open).remove(&id);
                    });
                    // Each call begins here, so that keys and a conversation's events take effect in their order.
                    if futures::poll!(&mut call).is_pending() {
                        tokio::spawn(call);
                    }
                }
                Ok(Line::Cancel { cancel }) => locked(&open).get(&cancel).into_iter().for_each(|call| call.cancel()),
                Ok(Line::Answer { answer, value }) => self.pipe.answered(answer, value),
                // The line is not quoted, since it may hold a key.
                Err(error) => ui::complain(&format!("a line from the plugin makes no sense: {:?}", error.classify())),
            }
        }
    }

    /// Carries out one call, and passes on its progress.
    async fn carry(self: &Arc<Self>, id: u64, request: Value, abandoned: CancellationToken) {
        let (progress, mut heard) = watch::channel(String::new());
        let work = async {
            let request = serde_json::from_value(request).map_err(Error::refused)?;
            self.act(request, &Call { abandoned, progress }).await
        };
        let relay = async {
            while heard.changed().await.is_ok() {
                self.pipe.send(json!({ "id": id, "progress": ui::text::line(&heard.borrow_and_update()) }));
                tokio::time::sleep(follow::LEAST_GAP).await;
            }
            std::future::pending().await
        };
        self.pipe.send(match tokio::select! { done = work => done, never = relay => never } {
            Ok(result) => json!({ "id": id, "result": result }),
            Err(error) => json!({ "id": id, "error": ui::text::block(&error.message) }),
        });
    }

    async fn act(self: &Arc<Self>, request: Request, call: &Call) -> Result<Value, Error> {
        let reply =
            |Reply { text, details, is_error }| json!({ "text": text, "details": details, "isError": is_error });
        Ok(match request {
            Request::Open { conversation, receipts } => {
                json!(self.open(self.chat(conversation), receipts.into_iter().collect()))
            }
            Request::Tool { conversation, name, arguments } => {
                let answered = self.chat(conversation).tools.call(&name, arguments, call).await;
                reply(answered.ok_or_else(|| Error::refused(format!("there is no tool {name:?}")))?)
            }
            Request::Command { conversation, name, args } => {
                json!(self.command(&self.chat(conversation), &name, args.trim(), call).await?)
            }
            Request::Hear { conversation, saved, event } => {
                json!(self.hear(&self.chat(conversation), &saved, event).await)
            }
            Request::Rehearse { conversation, saved, event } => {
                json!(self.chat(conversation).modes_or(&saved).hear(event, &self.preferences().trigger))
            }
            Request::Succeed { conversation, saved, earlier } => {
                json!(self.succeed(&self.chat(conversation), &saved, &earlier))
            }
            Request::Settle { conversation, run_id } => {
                self.await_rest(&run_id, call).await?;
                reply(self.delivery(&self.chat(conversation), &run_id).await?)
            }
            Request::Workflows { with_team: false } => json!(self.own_commands()?),
            Request::Workflows { with_team: true } => json!(self.all_commands().await?),
            Request::Resize { width } => json!(self.screens.resize(width)),
            Request::Navigate { conversation } => json!(self.navigate(self.chat(conversation), call).await),
            Request::Steer(input) => json!(self.screens.steer(input)),
        })
    }

    fn chat(self: &Arc<Self>, Which { id, manner }: Which) -> Arc<Chat> {
        let mut chats = locked(&self.chats);
        let new = || {
            Arc::new_cyclic(|chat| {
                let host = Host { client: self.client.clone(), launcher: self.launcher(chat.clone()) };
                let tools = HostTools::new(host, self.cwd.clone(), self.folders.run_folders(), manner);
                Chat { id: id.clone(), manner, tools, modes: Mutex::default() }
            })
        };
        chats.entry(id.clone()).or_insert_with(new).clone()
    }

    async fn hear(&self, chat: &Chat, saved: &Value, event: conversation::Event) -> Answer {
        let (trigger, asks_leave) =
            (self.preferences().trigger, matches!(event, conversation::Event::Delegated { .. }));
        let mut answer = locked(&chat.modes).get_or_insert_with(|| Conversation::restore(saved)).hear(event, &trigger);
        let Some(budget) = answer.budget.take() else { return answer };
        let (client, charge) = (self.client.clone(), budget.charge());
        let charged = async move { client.charge_pool(charge).await.ok()?.spent_by_runs };
        if asks_leave {
            return budget.judge(charged.await.unwrap_or_default(), answer);
        }
        // A slow server must not hold up the conversation. A launch charges again, and waits.
        tokio::spawn(charged);
        answer
    }

    fn succeed(&self, chat: &Chat, saved: &Value, earlier: &str) -> Option<String> {
        let earlier = locked(&self.chats).get(earlier)?.modes_or(&Value::Null);
        locked(&chat.modes).get_or_insert_with(|| Conversation::restore(saved)).succeed(earlier)
    }

    fn preferences(&self) -> Preferences {
        locked(&self.preferences).clone()
    }
}
