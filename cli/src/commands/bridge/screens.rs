//! The progress panel and the navigator, drawn here and shown by the host.

use std::sync::{Arc, Mutex};

use convoke_coordinator::host_tools::Call;
use futures::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};

use super::{Bridge, Chat, follow::LEAST_GAP, locked, protocol::Event};
use crate::{
    client::Client,
    navigator::{self, Input, Output, Panel, PanelMode},
};

pub(super) struct Screens {
    panel: Panel,
    /// Changed, if only to what it was, whenever the host needs the panel afresh.
    width: watch::Sender<u16>,
    navigator: Mutex<Option<mpsc::UnboundedSender<Input>>>,
}

impl Screens {
    pub(super) fn new(client: Client) -> Self {
        Self { panel: Panel::new(client), width: watch::Sender::new(80), navigator: Mutex::default() }
    }

    pub(super) fn track(&self, run_id: &str) {
        self.panel.track(run_id);
        self.width.send_modify(|_| {});
    }

    pub(super) fn resize(&self, width: u16) {
        self.width.send_replace(width);
    }

    pub(super) fn steer(&self, input: Input) {
        locked(&self.navigator).as_ref().map(|navigator| navigator.send(input));
    }
}

impl Bridge {
    pub(super) async fn draw_panel(self: Arc<Self>) {
        let (mut width, mut sent) = (self.screens.width.subscribe(), Vec::new());
        loop {
            let (preferences, is_wanted) = (self.preferences(), width.has_changed().unwrap_or_default());
            let mode = match preferences.is_detailed {
                true => PanelMode::Detailed { max_agents: preferences.panel_agents },
                false => PanelMode::Compact,
            };
            let lines = self.screens.panel.lines(*width.borrow_and_update(), mode);
            if is_wanted || lines != sent {
                sent.clone_from(&lines);
                self.pipe.tell(Event::Panel { lines });
            }
            if sent.is_empty() && locked(&self.followed).is_empty() {
                width.changed().await.ok();
            } else {
                tokio::time::timeout(LEAST_GAP, width.clone().changed()).await.ok();
            }
        }
    }

    /// Returns when the navigator has closed.
    pub(super) async fn navigate(self: &Arc<Self>, chat: Arc<Chat>, call: &Call) {
        let bridge = self.clone();
        let launch = move |launch| {
            let (bridge, chat) = (bridge.clone(), chat.clone());
            async move { bridge.launch(&chat, launch).await }.boxed()
        };
        let host = navigator::Host { launch: Some(Arc::new(launch)), open: None };
        let (input, mut output) = navigator::embed(self.client.clone(), self.target.clone(), self.cwd.clone(), host);
        *locked(&self.screens.navigator) = Some(input);
        while let Some(Some(Output::Lines(lines))) = call.abandoned.run_until_cancelled(output.next()).await {
            self.pipe.tell(Event::Screen { lines });
        }
    }
}
