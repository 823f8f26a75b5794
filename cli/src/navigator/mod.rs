//! The navigator: keys go in, and lines of text come out, to a terminal or to a host that shows them.

mod actions;
mod embedded;
mod feeds;
mod keys;
mod paint;
mod panel;
#[cfg(test)]
mod samples;
mod screens;
#[cfg(test)]
mod snapshot;
mod terminal;

use std::{future::pending, sync::Arc, time::Duration};

use convoke_proto::ResumeRunResponse;
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::task::JoinHandle;

use self::{
    actions::{Actor, Done},
    feeds::{Feed, News, Subject},
    keys::Decoder,
    screens::Screens,
};
pub(crate) use self::{
    embedded::{Input, Output, embed},
    panel::{Panel, PanelMode},
    terminal::navigate,
};
use crate::{
    client::{Client, Target},
    commands::Launch,
    exit::Error,
};

/// How often the times on a screen move on.
const TICK: Duration = Duration::from_secs(1);

type Launcher = Arc<dyn Fn(Launch) -> BoxFuture<'static, Result<ResumeRunResponse, Error>> + Send + Sync>;

/// What the program around the navigator decides.
#[derive(Default)]
pub(crate) struct Host {
    /// Sets a resumed run going. Without it, the run is left to the server or to a process of its own.
    pub(crate) launch: Option<Launcher>,
    /// The whole id of a run to start at.
    pub(crate) open: Option<String>,
}

/// The screens, with the feeds that fill them and the actions that they have asked for.
struct Navigator {
    screens: Screens,
    decoder: Decoder,
    actor: Actor,
    runs: Feed,
    saved: Feed,
    run: Option<Feed>,
    agent: Option<Feed>,
    /// Tasks, so that closing the navigator leaves nothing half done.
    acting: FuturesUnordered<JoinHandle<Result<Done, Error>>>,
}

impl Navigator {
    fn new(client: Client, target: Target, cwd: String, host: Host) -> Self {
        let client = match client {
            Client::Local(control) => Client::Local(control.keeping_folds()),
            remote => remote,
        };
        let mut navigator = Self {
            screens: Screens::new(target.url().unwrap_or_default(), &cwd, host.open),
            decoder: Decoder::default(),
            runs: Feed::start(&client, Subject::Runs),
            saved: Feed::start(&client, Subject::Saved { cwd: cwd.clone() }),
            run: None,
            agent: None,
            actor: Actor { client, target, cwd, launch: host.launch },
            acting: FuturesUnordered::new(),
        };
        navigator.feed_open_screens();
        navigator
    }

    fn press(&mut self, bytes: &[u8]) {
        for key in self.decoder.decode(bytes) {
            if let Some(action) = self.screens.press(key) {
                self.acting.push(tokio::spawn(self.actor.clone().act(action)));
            }
            self.feed_open_screens();
        }
    }

    /// Returns once there may be something new to draw. It is safe to cancel.
    async fn changed(&mut self) {
        async fn next(feed: &mut Option<Feed>) -> Option<News> {
            let Some(feed) = feed else { return pending().await };
            feed.next().await
        }
        let news = tokio::select! {
            news = self.runs.next() => news,
            news = self.saved.next() => news,
            news = next(&mut self.run) => news,
            news = next(&mut self.agent) => news,
            Some(ended) = self.acting.next() => {
                let done = ended.map_err(Error::failed).flatten();
                // A failure may mean that the files are no longer as they were listed.
                if done.as_ref().map_or(true, Done::changed_saved_workflows) {
                    self.saved = Feed::start(&self.actor.client, self.saved.subject().clone());
                }
                self.screens.conclude(done);
                None
            }
            () = tokio::time::sleep(TICK) => None,
        };
        news.into_iter().for_each(|news| self.screens.hear(news));
        self.feed_open_screens();
    }

    fn feed_open_screens(&mut self) {
        for (feed, wanted) in [&mut self.run, &mut self.agent].into_iter().zip(self.screens.subjects()) {
            if feed.as_ref().map(Feed::subject) != wanted.as_ref() {
                *feed = wanted.map(|subject| Feed::start(&self.actor.client, subject));
            }
        }
    }

    fn lines(&mut self, (columns, rows): (u16, u16)) -> Vec<String> {
        let feeds = [&self.runs].into_iter().chain(&self.run).chain(&self.agent).chain([&self.saved]);
        self.screens.trouble = feeds.filter_map(Feed::trouble).next().map(Into::into);
        paint::lines(&self.screens.draw(columns, rows))
    }
}
