//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job that panics fails alone, so it must not take a shared lock down with it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
