//! Things that are slow to make and that calls can share, such as an agent's process.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::sync::OnceCell;

use crate::sync::locked;

/// Long enough to span the gap between one stage of a run and the next.
const IDLE: Duration = Duration::from_secs(30);

/// It owns nothing: a value lives for as long as some call has it, and perhaps a little longer.
pub(crate) struct Pool<T>(Mutex<HashMap<String, Weak<OnceCell<T>>>>);

pub(crate) struct Shared<T: Send + Sync + 'static> {
    cell: Arc<OnceCell<T>>,
    lingers: bool,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Send + Sync + 'static> Pool<T> {
    /// The value under `key`, or a new one if there is none that is `usable`. Callers that come together wait for one
    /// `make`. A value that `lingers` outlives its last user by a while.
    pub(crate) async fn share(
        &self,
        key: String,
        lingers: bool,
        usable: impl FnOnce(&T) -> bool,
        make: impl Future<Output = T>,
    ) -> Shared<T> {
        let cell = {
            let mut cells = locked(&self.0);
            cells.get(&key).and_then(Weak::upgrade).filter(|cell| cell.get().is_none_or(usable)).unwrap_or_else(|| {
                let cell = Arc::default();
                cells.retain(|_, cell| cell.strong_count() > 0);
                cells.insert(key, Arc::downgrade(&cell));
                cell
            })
        };
        cell.get_or_init(|| make).await;
        Shared { cell, lingers }
    }
}

impl<T: Send + Sync + 'static> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.cell.get().expect("a value is made before it is shared")
    }
}

impl<T: Send + Sync + 'static> Drop for Shared<T> {
    fn drop(&mut self) {
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| self.lingers) {
            let cell = self.cell.clone();
            runtime.spawn(async move {
                tokio::time::sleep(IDLE).await;
                drop(cell);
            });
        }
    }
}
