//! Whose token is whose.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use convoke_proto::{Caller, Role, TokenTable};
use tokio::sync::watch;
use tonic::Status;

use crate::{
    Control,
    api::{ADMIN, fingerprint},
};

const MIN_TOKEN_LENGTH: usize = 20;
const MIN_DISTINCT_CHARACTERS: usize = 8;

/// The hash of the token that a server is started with. It needs no store, so it is how the first others are made.
pub struct AdminToken(String);

impl AdminToken {
    /// The error says what is wrong with the token, without quoting it.
    pub fn new(secret: &str) -> Result<Self, String> {
        if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("it has spaces or characters beyond ASCII, which a header cannot carry".into());
        }
        let distinct = secret.bytes().fold(0u128, |seen, byte| seen | 1 << byte).count_ones() as usize;
        if secret.len() < MIN_TOKEN_LENGTH || distinct < MIN_DISTINCT_CHARACTERS {
            return Err(format!(
                "it is too easy to guess. It needs {MIN_TOKEN_LENGTH} characters or more, \
                 {MIN_DISTINCT_CHARACTERS} of them different"
            ));
        }
        Ok(Self(fingerprint(secret)))
    }
}

#[derive(Clone)]
pub(super) struct Keyring(Arc<Inner>);

struct Inner {
    control: Control,
    admin: AdminToken,
    /// The named tokens, as last read, and their version.
    table: watch::Sender<(TokenTable, u64)>,
    reaches_store: AtomicBool,
}

impl Keyring {
    pub(super) fn new(control: Control, admin: AdminToken) -> Self {
        Self(Arc::new(Inner { control, admin, table: watch::Sender::default(), reaches_store: AtomicBool::new(true) }))
    }

    pub(super) fn reaches_store(&self) -> bool {
        self.0.reaches_store.load(Ordering::Relaxed)
    }

    pub(super) async fn refresh(&self) -> Result<(), Status> {
        let read = self.0.control.token_table().await;
        self.0.reaches_store.store(read.is_ok(), Ordering::Relaxed);
        self.0.table.send_replace(read?);
        Ok(())
    }

    /// Whether a token with this hash was good a moment ago. Costs nothing.
    pub(super) fn has_seen(&self, hash: &str) -> bool {
        hash == self.0.admin.0 || self.0.table.borrow().0.tokens.contains_key(hash)
    }

    /// Asks the store each time, so a token made or revoked on any coordinator counts from the very next request.
    pub(super) async fn identify(&self, hash: &str) -> Result<Option<Caller>, Status> {
        if hash == self.0.admin.0 {
            return Ok(Some(Caller { name: ADMIN.into(), role: Role::Admin.into() }));
        }
        let (table, version) = self.0.control.token_table().await?;
        let caller = table.tokens.get(hash).map(|token| Caller { name: token.name.clone(), role: token.role });
        if version > self.0.table.borrow().1 {
            self.0.table.send_replace((table, version));
        }
        Ok(caller)
    }

    pub(super) async fn revoked(self, hash: String) {
        if hash == self.0.admin.0 {
            return pending().await;
        }
        let mut table = self.0.table.subscribe();
        // The table may have been read before the token was made, so its word is checked.
        while table.changed().await.is_ok() {
            if !self.has_seen(&hash) && matches!(self.identify(&hash).await, Ok(None)) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_could_be_guessed_is_refused() {
        for weak in
            ["", "hunter2", &"ab".repeat(30), "has a space in the middle of it", "zwölf-boxkämpfer-jagen-viktor"]
        {
            assert!(AdminToken::new(weak).is_err(), "{weak}");
        }
        assert!(AdminToken::new(&crate::new_secret().unwrap()).is_ok());
    }
}
