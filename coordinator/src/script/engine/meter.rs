//! Holds a script to its limits of memory and time.

use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::time::{Duration, Instant};

use convoke_proto::{ErrorCode, Failure};
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::{Context, Runtime, qjs};

use super::pool::{MemoryPool, Share};

/// How much stack a script may use before it gets a `RangeError`.
const SCRIPT_STACK_BYTES: usize = 4 << 20;
/// The stack that a thread needs to host an engine. Beyond the script's share it holds the host's own work at the
/// script's deepest point, such as compiling a schema.
pub(crate) const STACK_BYTES: usize = 64 << 20;

/// Only cycles wait for a collection, and each one walks the whole heap. Later ones come as the heap grows by half.
const FIRST_COLLECTION_BYTES: usize = 64 << 20;
/// From this size an allocation is worth a look at the clock, and is refused after a breach.
const LARGE_ALLOCATION_BYTES: usize = 64 << 10;
/// Small allocations may pass the limit by this much, so that QuickJS can unwind in good order.
const GRACE_BYTES: usize = 16 << 20;

/// What one run's script may use.
#[derive(Clone, Copy, Debug)]
pub struct SandboxLimits {
    /// Its heap, together with what it hands to the host in one stretch.
    pub memory_bytes: usize,
    /// How long it may compute before it waits for a call.
    pub stretch: Duration,
    /// What it shares with the other scripts of its process.
    pub pool: Option<&'static MemoryPool>,
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self { memory_bytes: 1 << 30, stretch: Duration::from_secs(10), pool: None }
    }
}

#[derive(Clone, Copy)]
enum Breach {
    Memory,
    SharedMemory,
    Time,
}

/// The stretch that is under way.
#[derive(Clone, Copy)]
struct Stretch {
    began: Instant,
    runtime: NonNull<qjs::JSRuntime>,
}

pub(super) struct Meter {
    limits: SandboxLimits,
    share: Share,
    heap_bytes: Cell<usize>,
    copied_bytes: Cell<usize>,
    stretch: Cell<Option<Stretch>>,
    breach: Cell<Option<Breach>>,
}

impl Meter {
    pub(super) fn new(limits: SandboxLimits) -> Rc<Self> {
        let (heap_bytes, copied_bytes, stretch, breach) = Default::default();
        Rc::new(Self { limits, share: Share::new(limits.pool), heap_bytes, copied_bytes, stretch, breach })
    }

    pub(super) fn runtime(self: &Rc<Self>) -> rquickjs::Result<Runtime> {
        let runtime = Runtime::new_with_alloc(MeteredAllocator(self.clone()))?;
        runtime.set_gc_threshold(FIRST_COLLECTION_BYTES.min(self.limits.memory_bytes / 8));
        let meter = self.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            meter.check_clock();
            meter.is_breached()
        })));
        Ok(runtime)
    }

    /// Runs `work` as one stretch. The limits hold only in here.
    pub(super) fn measure<T>(&self, context: &Context, work: impl FnOnce() -> T) -> T {
        let runtime = NonNull::new(context.get_runtime_ptr()).expect("a context has a runtime");
        let stretch = Stretch { began: Instant::now(), runtime };
        // SAFETY: `context` keeps the runtime alive. Measuring from here gives a script the same depth of recursion
        // whoever calls the engine.
        unsafe { qjs::JS_UpdateStackTop(runtime.as_ptr()) };
        stretch.allow_stack(SCRIPT_STACK_BYTES);
        self.copied_bytes.set(0);
        self.stretch.set(Some(stretch));
        let outcome = work();
        self.stretch.set(None);
        self.share.rest_at(self.heap_bytes.get());
        stretch.allow_stack(SCRIPT_STACK_BYTES);
        outcome
    }

    /// Counts bytes that the host now holds for the script.
    pub(super) fn charge(&self, bytes: usize) {
        self.copied_bytes.set(self.copied_bytes.get() + bytes);
        self.check_memory(self.used_bytes());
    }

    pub(super) fn check_clock(&self) {
        if self.stretch.get().is_some_and(|stretch| stretch.began.elapsed() > self.limits.stretch) {
            self.trip(Breach::Time);
        }
    }

    pub(super) fn is_breached(&self) -> bool {
        self.breach.get().is_some()
    }

    pub(super) fn failure(&self) -> Option<Failure> {
        let message = match self.breach.get()? {
            Breach::Memory => format!(
                "The script used more than its {} MiB of memory. Look for a loop that never ends, or keep less data.",
                self.limits.memory_bytes >> 20
            ),
            Breach::SharedMemory => format!(
                "The script needed more than its share of the {} MiB of memory that all scripts here have together. \
                 Keep less data, or resume the run when fewer are live.",
                self.share.total_bytes() >> 20
            ),
            Breach::Time => format!(
                "The script computed for more than {:?} without waiting for a call. Look for a loop that never ends.",
                self.limits.stretch
            ),
        };
        Some(Failure::new(ErrorCode::ScriptLimitExceeded, message))
    }

    fn used_bytes(&self) -> usize {
        self.heap_bytes.get() + self.copied_bytes.get()
    }

    fn check_memory(&self, bytes: usize) {
        if bytes > self.limits.memory_bytes {
            self.trip(Breach::Memory);
        } else if !self.share.cover(bytes) {
            self.trip(Breach::SharedMemory);
        }
    }

    fn trip(&self, breach: Breach) {
        let Some(stretch) = self.stretch.get() else { return };
        self.breach.set(self.breach.get().or(Some(breach)));
        // Some built-ins, such as the Promise constructor, swallow even an interrupt. With no stack left no function
        // can start, so each interrupt unwinds a frame for good.
        stretch.allow_stack(1);
    }

    fn admits(&self, bytes: usize) -> bool {
        if self.stretch.get().is_none() {
            return true;
        }
        let wanted = self.used_bytes().saturating_add(bytes);
        self.check_memory(wanted);
        if bytes < LARGE_ALLOCATION_BYTES {
            return wanted <= self.limits.memory_bytes.saturating_add(GRACE_BYTES);
        }
        // QuickJS polls for interrupts by counting steps, and a step on a large value is slow.
        self.check_clock();
        !self.is_breached()
    }
}

impl Stretch {
    fn allow_stack(self, bytes: usize) {
        // SAFETY: a stretch is only reachable inside `measure`, whose context keeps the runtime alive. The call sets
        // two numbers, so it is sound from within the allocator too.
        unsafe { qjs::JS_SetMaxStackSize(self.runtime.as_ptr(), bytes as _) };
    }
}

/// QuickJS's own limit raises an error that a script can catch, and does not tell the host.
struct MeteredAllocator(Rc<Meter>);

impl MeteredAllocator {
    /// Grows a block of `old` bytes to `new` with `allocate`, if the meter admits that.
    fn resize(&self, old: usize, new: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let block = if new <= old || self.0.admits(new - old) { allocate() } else { ptr::null_mut() };
        if !block.is_null() {
            // SAFETY: every caller's `allocate` returns a block of `RustAllocator`.
            self.0.heap_bytes.set(self.0.heap_bytes.get() - old + unsafe { Self::usable_size(block) });
        }
        block
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it unchanged.
unsafe impl Allocator for MeteredAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.resize(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.resize(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            self.0.heap_bytes.set(self.0.heap_bytes.get() - Self::usable_size(block));
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { self.resize(Self::usable_size(block), size, || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
