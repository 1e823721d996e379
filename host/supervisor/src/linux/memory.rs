//! Measures a tree's memory: its processes' own pages, and the shared memory that it has made,
//! mapped or not.

use std::collections::HashMap;
use std::ffi::{CString, c_char};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use toolbay_supervisor::Request;

use super::getuid;
use super::statx::birth_time;
use super::tree::Process;
use crate::sys::check;

unsafe extern "C" {
    safe fn getpagesize() -> i32;
    fn statvfs(path: *const c_char, facts: *mut [u64; 32]) -> i32;
}

/// The bytes in a line such as `Shmem: 12 kB`.
fn field(text: &str, key: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

pub(super) fn is_over(request: &Request, tree: &[Process], began: SystemTime) -> bool {
    let resident = |process: &Process| process.pages * u64::from(getpagesize().cast_unsigned());
    let machine = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let all_shared = field(&machine, "Shmem:").unwrap_or(request.memory);
    // These are cheap, but count shared pages many times and mapped files too.
    if tree.iter().map(resident).sum::<u64>().saturating_add(all_shared) <= request.memory {
        return false;
    }
    let (mut own, mut mapped) = (0, 0);
    for process in tree {
        let text = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid));
        let text = text.unwrap_or_default();
        own += field(&text, "Pss_Anon:").unwrap_or_else(|| resident(process));
        mapped += field(&text, "Pss_Shmem:").unwrap_or(0);
    }
    let stored: u64 = request.ram_disks.iter().filter_map(|disk| stored_bytes(disk)).sum();
    // What is mapped is mostly among the files and segments too, and must not count twice.
    own + mapped.max(stored + file_bytes(tree, began) + segment_bytes(tree)) > request.memory
}

/// The memory files that the tree has open, and what is new in a `/dev/shm` that is not its own.
fn file_bytes(tree: &[Process], began: SystemTime) -> u64 {
    let list = |folder: &str| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_shared = std::process::id() != 1;
    let is_memory = |link: &Path| {
        link.as_os_str().as_bytes().starts_with(b"/memfd:")
            || is_shared && link.starts_with("/dev/shm")
    };
    let open = tree.iter().flat_map(|process| list(&format!("/proc/{}/fd", process.pid)));
    let open = open.map(|it| it.path()).filter(|it| it.read_link().is_ok_and(|to| is_memory(&to)));
    let new = is_shared.then(|| list("/dev/shm")).into_iter().flatten().filter_map(|entry| {
        let facts = entry.metadata().ok()?;
        let born = birth_time(&entry.path()).or(facts.modified().ok())?;
        (facts.uid() == getuid() && born >= began).then_some(facts)
    });
    let all = open.flat_map(|it| it.metadata()).chain(new);
    let sizes: HashMap<_, _> = all.map(|it| ((it.dev(), it.ino()), it.blocks() * 512)).collect();
    sizes.values().sum()
}

/// System V segments: all in a namespace of our own, and else those that the tree has made.
fn segment_bytes(tree: &[Process]) -> u64 {
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let resident = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let maker: i32 = columns.get(4)?.parse().ok()?;
        let is_ours = std::process::id() == 1 || tree.iter().any(|it| it.pid == maker);
        columns.get(14).filter(|_| is_ours)?.parse::<u64>().ok()
    };
    table.lines().filter_map(resident).sum()
}

/// Only asked under bubblewrap, which the host uses on 64-bit machines alone.
fn stored_bytes(disk: &Path) -> Option<u64> {
    let path = CString::new(disk.as_os_str().as_bytes()).ok()?;
    let mut facts = [0; 32];
    // SAFETY: `facts` is larger than `struct statvfs`, and as aligned.
    check(unsafe { statvfs(path.as_ptr(), &raw mut facts) }).ok()?;
    let [_, block_size, blocks, free, ..] = facts;
    Some(blocks.saturating_sub(free).saturating_mul(block_size))
}
