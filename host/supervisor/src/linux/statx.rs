//! What `statx` knows of a path, and the standard library does not tell with every C library.

use std::ffi::{CString, c_long};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::syscall;

/// Bubblewrap is used on two other architectures, which share one table.
const SYS_STATX: c_long = if cfg!(target_arch = "x86_64") { 332 } else { 291 };
pub const AT_FDCWD: c_long = -100;
const AT_SYMLINK_NOFOLLOW: c_long = 0x100;
const STATX_INO: c_long = 0x100;
const STATX_BTIME: c_long = 0x800;
const STATX_ATTR_MOUNT_ROOT: u64 = 0x2000;

/// A `struct statx` as words, if it has what is `wanted`.
fn statx(path: &Path, wanted: c_long) -> Option<[u64; 32]> {
    let (path, mut facts) = (CString::new(path.as_os_str().as_bytes()).ok()?, [0_u64; 32]);
    // SAFETY: the path and `facts`, which has the size of a `struct statx`, outlive the call.
    let result = unsafe {
        syscall(SYS_STATX, AT_FDCWD, path.as_ptr(), AT_SYMLINK_NOFOLLOW, wanted, &raw mut facts)
    };
    (result == 0 && facts[0] & wanted as u64 != 0).then_some(facts)
}

/// The inode at `path`, if that is the top of a mount. Before Linux 5.8 it is always `None`.
pub fn mounted_inode(path: &Path) -> Option<u64> {
    let [_, attributes, _, _, inode, ..] = statx(path, STATX_INO)?;
    (attributes & STATX_ATTR_MOUNT_ROOT != 0).then_some(inode)
}

/// When it was made, if its file system says.
pub fn birth_time(path: &Path) -> Option<SystemTime> {
    let facts = statx(path, STATX_BTIME)?;
    UNIX_EPOCH.checked_add(Duration::new(facts[10], facts[11] as u32))
}
