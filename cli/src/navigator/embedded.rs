//! The navigator inside a host that owns the terminal.

use futures::{StreamExt, stream, stream::BoxStream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Host, Navigator};
use crate::client::{Client, Target};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Input {
    /// Columns and rows.
    Size(u16, u16),
    /// As the terminal sent them.
    Keys(String),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Output {
    /// The whole screen, with its escape codes.
    Lines(Vec<String>),
    Closed,
}

/// A screen is sent whenever it changes, from the first size on. Dropping either end closes the navigator.
pub(crate) fn embed(
    client: Client,
    target: Target,
    cwd: String,
    host: Host,
) -> (mpsc::UnboundedSender<Input>, BoxStream<'static, Output>) {
    let (sender, inputs) = mpsc::unbounded_channel();
    let embedded =
        Embedded { navigator: Navigator::new(client, target, cwd, host), inputs, size: (0, 0), shown: Vec::new() };
    let screens = stream::unfold(embedded, async |mut embedded| Some((embedded.next().await?, embedded)));
    (sender, screens.map(Output::Lines).chain(stream::iter([Output::Closed])).boxed())
}

struct Embedded {
    navigator: Navigator,
    inputs: mpsc::UnboundedReceiver<Input>,
    size: (u16, u16),
    shown: Vec<String>,
}

impl Embedded {
    async fn next(&mut self) -> Option<Vec<String>> {
        loop {
            tokio::select! {
                input = self.inputs.recv() => match input? {
                    Input::Size(columns, rows) => self.size = (columns, rows),
                    Input::Keys(keys) => self.navigator.press(keys.as_bytes()),
                },
                () = self.navigator.changed() => {}
            }
            if self.navigator.screens.is_closed() {
                return None;
            }
            let lines = self.navigator.lines(self.size);
            if lines != self.shown {
                self.shown.clone_from(&lines);
                return Some(lines);
            }
        }
    }
}
