//! How a process tells its own watchers about the runs that it owns, so that a quiet run costs them nothing.

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A watcher looks for itself after this long, whatever it has been told.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// An owner's end. Dropping it says that the run has been released.
pub(crate) struct Pulse {
    listener: Listener,
    _release: DropGuard,
}

#[derive(Clone)]
pub(crate) struct Listener {
    length: watch::Sender<u64>,
    released: CancellationToken,
}

impl Pulse {
    pub(crate) fn new(length: u64) -> Self {
        let released = CancellationToken::new();
        Self {
            _release: released.clone().drop_guard(),
            listener: Listener { length: watch::Sender::new(length), released },
        }
    }

    /// For when readers can see that many records.
    pub(crate) fn grew_to(&self, length: u64) {
        self.listener.length.send_replace(length);
    }

    pub(crate) fn listener(&self) -> Listener {
        self.listener.clone()
    }
}

impl Listener {
    /// See [`crate::Runs::changed`]. Nobody listens to the length during `gather`, so a busy owner wakes nobody.
    pub(crate) async fn changed(self, seen: u64, gather: Duration) {
        let grown = async {
            tokio::time::sleep(gather).await;
            self.length.subscribe().wait_for(|&length| length != seen).await.ok();
        };
        tokio::time::timeout(LONGEST_WAIT, self.released.run_until_cancelled(grown)).await.ok();
    }
}
