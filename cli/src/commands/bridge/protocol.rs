//! What a plugin and its bridge say to each other: one JSON object a line. `plugin/bridge.ts` is the other end.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use convoke_coordinator::{conversation, host_tools::Manner};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};

use super::locked;
use crate::{
    navigator,
    ui::{self, text},
};

/// Raised by any change that a plugin of another version would misread.
pub(super) const PROTOCOL: u32 = 1;

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Line {
    Call {
        id: u64,
        /// Read later, so that a call that makes no sense is still answered.
        #[serde(flatten)]
        request: Value,
    },
    Cancel {
        cancel: u64,
    },
    Answer {
        answer: u64,
        #[serde(default)]
        value: Value,
    },
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Request {
    /// The user now sees this conversation, which has been told of the rests that `receipts` name.
    Open {
        conversation: Which,
        receipts: Vec<String>,
    },
    Tool {
        conversation: Which,
        name: String,
        arguments: Map<String, Value>,
    },
    Command {
        conversation: Which,
        name: String,
        args: String,
    },
    /// `saved` restores a conversation that this process has not heard of.
    Hear {
        conversation: Which,
        #[serde(default)]
        saved: Value,
        event: conversation::Event,
    },
    /// Answers as `Hear` would, and changes nothing: a host may prepare a prompt that it then does not send.
    Rehearse {
        conversation: Which,
        #[serde(default)]
        saved: Value,
        event: conversation::Event,
    },
    /// The user has come here from `earlier`. Answered with the effort that Ultracode displaced there.
    Succeed {
        conversation: Which,
        #[serde(default)]
        saved: Value,
        earlier: String,
    },
    /// Waits until a run has come to rest, and tells of it.
    Settle {
        conversation: Which,
        run_id: String,
    },
    /// The commands of the workflows on this machine, and of the server's if they are worth waiting for.
    Workflows {
        #[serde(default)]
        with_team: bool,
    },
    /// The room that the progress panel has.
    Resize {
        width: u16,
    },
    /// Answered when the navigator has closed.
    Navigate {
        conversation: Which,
    },
    Steer(navigator::Input),
}

#[derive(Deserialize)]
pub(super) struct Which {
    pub(super) id: String,
    pub(super) manner: Manner,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
pub(super) enum Event {
    /// For the user's eyes, and not for the conversation.
    Notice {
        level: Level,
        text: String,
    },
    /// For the conversation, unless it holds this receipt already.
    Deliver {
        conversation: String,
        receipt: String,
        text: String,
        details: Value,
        wake: bool,
    },
    Commands {
        commands: Vec<SlashCommand>,
    },
    Status {
        key: String,
        text: Option<String>,
    },
    Panel {
        lines: Vec<String>,
    },
    Screen {
        lines: Vec<String>,
    },
    /// A question is no longer open.
    Withdraw {
        ask: u64,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Info,
    Warning,
}

#[derive(Serialize)]
pub(super) struct SlashCommand {
    pub(super) name: String,
    pub(super) description: String,
    /// The words that may follow it.
    pub(super) words: &'static [&'static str],
}

/// A dialog that is dismissed is answered with null.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Ask {
    /// Answered with the place of the choice.
    Select {
        title: String,
        options: Vec<String>,
    },
    Input {
        title: String,
        placeholder: String,
    },
    /// Answered with whether the host, or another of its plugins, has a command of this name.
    Taken {
        name: String,
    },
    /// Answered with a [`super::models::HostModels`].
    Models {
        keys: bool,
        /// Whose model is the current one, in a host that has several conversations open.
        conversation: Option<String>,
    },
}

pub(super) struct Pipe {
    lines: mpsc::UnboundedSender<Value>,
    asks: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    asked: AtomicU64,
    /// A host shows one dialog at a time.
    dialog: tokio::sync::Mutex<()>,
}

impl Pipe {
    pub(super) fn open() -> Self {
        let (lines, mut unsent) = mpsc::unbounded_channel::<Value>();
        // On a thread of its own, a host that does not read holds up no run.
        std::thread::spawn(move || {
            while let Some(line) = unsent.blocking_recv() {
                ui::print_json_line(&line).ok();
            }
        });
        Self { lines, asks: Mutex::default(), asked: AtomicU64::new(0), dialog: Default::default() }
    }

    pub(super) fn send(&self, line: Value) {
        self.lines.send(line).ok();
    }

    pub(super) fn tell(&self, event: Event) {
        self.send(json!(event));
    }

    pub(super) fn notify(&self, level: Level, notice: &str) {
        self.tell(Event::Notice { level, text: text::block(notice.trim_end()) });
    }

    /// Dropping the future withdraws the question.
    pub(super) async fn ask<T: DeserializeOwned>(&self, ask: Ask) -> Option<T> {
        let _turn =
            if matches!(ask, Ask::Models { .. } | Ask::Taken { .. }) { None } else { Some(self.dialog.lock().await) };
        let (number, (answer, answered)) = (self.asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        locked(&self.asks).insert(number, answer);
        let _open = OpenAsk { pipe: self, number };
        let mut line = json!(ask);
        line["ask"] = number.into();
        self.send(line);
        serde_json::from_value(answered.await.ok()?).ok()
    }

    /// The place of the chosen option.
    pub(super) async fn select(&self, title: &str, options: impl IntoIterator<Item: AsRef<str>>) -> Option<usize> {
        let options: Vec<_> = options.into_iter().map(|option| text::line(option.as_ref())).collect();
        let count = options.len();
        self.ask(Ask::Select { title: text::block(title), options }).await.filter(|place| *place < count)
    }

    pub(super) fn answered(&self, number: u64, value: Value) {
        locked(&self.asks).remove(&number).map(|answer| answer.send(value));
    }
}

struct OpenAsk<'a> {
    pipe: &'a Pipe,
    number: u64,
}

impl Drop for OpenAsk<'_> {
    fn drop(&mut self) {
        if locked(&self.pipe.asks).remove(&self.number).is_some() {
            self.pipe.tell(Event::Withdraw { ask: self.number });
        }
    }
}
