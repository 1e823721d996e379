//! Linux: guards a command, makes its mounts, and finds and measures its tree through `/proc`.
#![expect(unsafe_code, reason = "the supervisor is built without crates, so it calls libc itself")]

mod memory;
mod mounts;
mod network;
mod start;
mod statx;
mod tree;

use std::ffi::{c_long, c_ulong};
use std::io;

pub use self::mounts::Mounts;
pub use self::network::{join, make_handle};
pub use self::start::Starter;
pub use self::tree::{names, passed_limit, pause, resume, signal_tree, used_ticks};
use crate::sys::{self, check};

const PR_SET_DUMPABLE: i32 = 4;
const PR_SET_CHILD_SUBREAPER: i32 = 36;
const CLONE_NEWNS: i32 = 0x2_0000;
const SIG_SETMASK: i32 = 2;

unsafe extern "C" {
    safe fn getuid() -> u32;
    safe fn unshare(flags: i32) -> i32;
    fn fork() -> i32;
    fn prctl(option: i32, ...) -> i32;
    fn syscall(number: c_long, ...) -> c_long;
    fn sigprocmask(how: i32, new: *const [u64; 16], old: *mut [u64; 16]) -> i32;
}

fn set(option: i32, value: c_ulong) -> io::Result<()> {
    let zero: c_ulong = 0;
    // SAFETY: these options take a number and no pointer.
    check(unsafe { prctl(option, value, zero, zero, zero) })
}

/// Adopts orphans, and keeps the command from tracing us or opening our descriptors.
pub fn prepare() -> io::Result<()> {
    sys::close_others_on_exec("/proc/self/fd")?;
    // SAFETY: an empty `sigset_t` is that many zeros. We must hear of children, and they inherit it.
    check(unsafe { sigprocmask(SIG_SETMASK, &[0; 16], std::ptr::null_mut()) })?;
    if std::process::id() == 1 && getuid() != 0 {
        // Bubblewrap's mounts belong to an outer user namespace. If this fails, so does each of ours.
        unshare(CLONE_NEWNS);
    }
    set(PR_SET_DUMPABLE, 0)?;
    if std::process::id() != 1 {
        split_off_a_second_reaper()?;
    }
    set(PR_SET_CHILD_SUBREAPER, 1)
}

/// With no process namespace, the tree would outlive a supervisor that is killed. So this process
/// only waits to end what falls to it, and its child goes on as the supervisor.
fn split_off_a_second_reaper() -> io::Result<()> {
    set(PR_SET_CHILD_SUBREAPER, 1)?;
    // SAFETY: there is one thread so far.
    let child = unsafe { fork() };
    check(child)?;
    if child == 0 {
        return Ok(());
    }
    while sys::reap(true).is_some_and(|(pid, _)| pid != child) {}
    while sys::reap(false).is_some() {
        signal_tree(0, sys::SIGKILL);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    std::process::exit(0)
}

/// Whether having no children means that the whole tree is gone.
pub fn tracks_orphans() -> bool {
    true
}
