//! The memory that all the scripts of one process share.

use std::{
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering},
};

/// A script takes this much at a time, so that few of its allocations touch what the threads share.
const STEP_BYTES: usize = 256 << 10;

/// A script may grow only while as much again stays free. So the total holds, and a greedy script always leaves room
/// for the smaller ones: it is the one that fails.
#[derive(Debug)]
pub struct MemoryPool {
    total_bytes: usize,
    taken_bytes: AtomicUsize,
}

impl MemoryPool {
    /// A pool lasts as long as its process.
    pub fn leak(total_bytes: usize) -> &'static Self {
        Box::leak(Box::new(Self { total_bytes, taken_bytes: AtomicUsize::new(0) }))
    }
}

/// What one script holds of a pool, if it is in one.
pub(super) struct Share {
    pool: Option<&'static MemoryPool>,
    held_bytes: Cell<usize>,
}

impl Share {
    pub(super) fn new(pool: Option<&'static MemoryPool>) -> Self {
        Self { pool, held_bytes: Cell::new(0) }
    }

    pub(super) fn total_bytes(&self) -> usize {
        self.pool.map_or(usize::MAX, |pool| pool.total_bytes)
    }

    /// Grows to hold `bytes`, and says whether it may.
    pub(super) fn cover(&self, bytes: usize) -> bool {
        let held = self.held_bytes.get();
        let Some(pool) = self.pool.filter(|_| bytes > held) else { return true };
        let wanted = bytes.saturating_add(STEP_BYTES);
        let grow = |taken: usize| {
            (taken - held).checked_add(wanted).filter(|taken| taken.saturating_add(wanted) <= pool.total_bytes)
        };
        let grown = pool.taken_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok();
        if grown {
            self.held_bytes.set(wanted);
        }
        grown
    }

    /// Gives back what it holds beyond `bytes`.
    fn shrink_to(&self, bytes: usize) {
        let spare = self.held_bytes.get().saturating_sub(bytes);
        if let Some(pool) = self.pool {
            pool.taken_bytes.fetch_sub(spare, Ordering::Relaxed);
            self.held_bytes.set(self.held_bytes.get() - spare);
        }
    }

    /// At rest, a script keeps one step in hand.
    pub(super) fn rest_at(&self, bytes: usize) {
        self.shrink_to(bytes + STEP_BYTES);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
