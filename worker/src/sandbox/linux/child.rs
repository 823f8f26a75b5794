//! Runs a few system calls in a new process, before `exec`.
//!
//! `Command::pre_exec` would `fork`, which copies the worker's page tables and so slows down as its heap grows. Like
//! `posix_spawn`, this shares the worker's memory instead, while the calling thread waits.

use std::{
    ffi::{c_int, c_long, c_void},
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd},
    ptr,
};

use rustix::process::Pid;

const STACK_BYTES: usize = 128 * 1024;

pub(super) struct Failure {
    pub(super) step: &'static str,
    pub(super) error: io::Error,
}

pub(super) fn step<T>(step: &'static str, result: Result<T, impl Into<io::Error>>) -> Result<T, Failure> {
    result.map_err(|error| Failure { step, error: error.into() })
}

/// The result of a system call that rustix does not wrap.
pub(super) fn checked(returned: c_long) -> io::Result<()> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

struct Task<'a> {
    work: &'a dyn Fn() -> Result<(), Failure>,
    outcome: Result<(), Failure>,
}

/// Returns once `work` has called `exec` or returned. The caller must reap the child.
///
/// # Safety
///
/// `work` shares memory with threads that go on running, and may be killed at any point. It must not allocate, lock or
/// panic.
pub(super) unsafe fn run(work: &dyn Fn() -> Result<(), Failure>) -> io::Result<(Pid, Result<(), Failure>)> {
    extern "C" fn enter(task: *mut c_void) -> c_int {
        // SAFETY: `run` passes its own task, and is suspended for as long as this process uses it.
        let task = unsafe { &mut *task.cast::<Task<'_>>() };
        task.outcome = (task.work)();
        0
    }

    let mut task = Task { work, outcome: Ok(()) };
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the stack is aligned and outlives its use, as `CLONE_VFORK` waits. Signals stay blocked meanwhile, so that
    // none of the worker's handlers runs in the child. Each set is filled before it is read.
    let pid = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let pid = libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut task).cast());
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        pid
    }?;
    Ok((pid, task.outcome))
}

/// Makes these the standard streams, and has `exec` close every other descriptor.
pub(super) fn keep_only(streams: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    for (number, stream) in (0..).zip(streams) {
        // SAFETY: this changes the child's own table of descriptors only.
        checked(unsafe { libc::dup2(stream.as_raw_fd(), number) }.into())?;
    }
    // SAFETY: as above. It is for descriptors that the worker inherited, and fails only on kernels older than Landlock.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(())
}

/// Gives every signal its default action, and unblocks it.
pub(super) fn restore_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: the child has its own table of handlers, and the set is filled before it is read.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}
