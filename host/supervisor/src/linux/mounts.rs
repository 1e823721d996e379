//! The mounts that the supervisor makes inside bubblewrap's: those that differ from one command to
//! the next, and those that are too many for bubblewrap, whose time grows with their square.

use std::collections::HashSet;
use std::ffi::{CString, c_char, c_long, c_ulong};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use toolbay_supervisor::{Mount, Request};

use super::statx::{AT_FDCWD, mounted_inode};
use super::syscall;
use crate::sys::check;

const SYS_OPEN_TREE: c_long = 428;
const SYS_MOVE_MOUNT: c_long = 429;
const SYS_MOUNT_SETATTR: c_long = 442;
/// `OPEN_TREE_CLONE`, `OPEN_TREE_CLOEXEC`, `AT_SYMLINK_NOFOLLOW` and `AT_RECURSIVE`.
const CLONE_WITHOUT_FOLLOWING: c_long = 1 | 0o2_000_000 | 0x100 | 0x8000;
/// `AT_EMPTY_PATH` and `AT_RECURSIVE`.
const WHOLE_TREE: c_long = 0x1000 | 0x8000;
const MOVE_MOUNT_F_EMPTY_PATH: c_long = 4;
/// These two are the same for `mount` and for `mount_setattr`.
const READ_ONLY: u64 = 1;
const NO_DEVICES: u64 = 4;
const MNT_DETACH: i32 = 2;

unsafe extern "C" {
    fn umount2(target: *const c_char, flags: i32) -> i32;
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_char,
    ) -> i32;
}

#[derive(Default)]
pub struct Mounts {
    has_lasting_ones: bool,
    /// The table of mounts has shown them all in their places.
    were_in_place: bool,
    /// Each with its target.
    covers: Vec<(OwnedFd, PathBuf)>,
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// A copy of the mounts at `source` that is not attached yet, with these further attributes.
fn clone_tree(source: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let (source, change) = (text(source)?, [attributes, 0, 0, 0]);
    // SAFETY: the paths and `change`, a `struct mount_attr`, outlive the calls, and the descriptor
    // that the first returns is ours alone.
    unsafe {
        let fd = syscall(SYS_OPEN_TREE, AT_FDCWD, source.as_ptr(), CLONE_WITHOUT_FOLLOWING);
        let tree = check(fd).map(|()| OwnedFd::from_raw_fd(fd as i32))?;
        if attributes != 0 {
            let (empty, size) = (c"".as_ptr(), size_of_val(&change));
            check(syscall(SYS_MOUNT_SETATTR, fd, empty, WHOLE_TREE, change.as_ptr(), size))?;
        }
        Ok(tree)
    }
}

fn attach(tree: OwnedFd, target: &Path) -> io::Result<OwnedFd> {
    let (fd, target) = (c_long::from(tree.as_raw_fd()), text(target)?);
    // SAFETY: both paths outlive the call.
    check(unsafe {
        syscall(
            SYS_MOVE_MOUNT,
            fd,
            c"".as_ptr(),
            AT_FDCWD,
            target.as_ptr(),
            MOVE_MOUNT_F_EMPTY_PATH,
        )
    })?;
    Ok(tree)
}

fn make(kind: Mount, path: &Path) -> io::Result<()> {
    let tree = match kind {
        Mount::Pin => clone_tree(path, 0)?,
        Mount::ReadOnly => clone_tree(path, READ_ONLY)?,
        Mount::Hide if path.is_dir() => {
            let (kind, target, none) = (c"tmpfs".as_ptr(), text(path)?, std::ptr::null());
            // SAFETY: the strings outlive the call.
            return check(unsafe {
                mount(kind, target.as_ptr(), kind, READ_ONLY as c_ulong, none)
            });
        }
        // Without its device it cannot be opened: an empty file would mislead.
        Mount::Hide => clone_tree("/dev/null".as_ref(), READ_ONLY | NO_DEVICES)?,
    };
    attach(tree, path).map(drop)
}

impl Mounts {
    /// Makes the request's lasting mounts, unless an earlier request has.
    pub fn make_lasting(&mut self, request: &Request) -> io::Result<()> {
        if std::mem::replace(&mut self.has_lasting_ones, true) {
            return Ok(());
        }
        request.mounts.iter().try_for_each(|(kind, path)| make(*kind, path))
    }

    /// Adds read-only paths and covers: all of them, or none.
    pub fn cover(&mut self, read_only: &[PathBuf], covers: &[(PathBuf, PathBuf)]) -> bool {
        let earlier = self.covers.len();
        let mut cover = || {
            // A source may lie under a target, so all are opened first.
            let trees = covers.iter().map(|(source, _)| clone_tree(source, 0));
            let trees = trees.collect::<io::Result<Vec<_>>>()?;
            for path in read_only {
                self.covers.push((attach(clone_tree(path, READ_ONLY)?, path)?, path.clone()));
            }
            for (tree, (_, target)) in trees.into_iter().zip(covers) {
                self.covers.push((attach(tree, target)?, target.clone()));
            }
            io::Result::Ok(())
        };
        cover().inspect_err(|_| self.keep_covers(earlier)).is_ok()
    }

    /// Takes away all covers but the first `count`.
    pub fn keep_covers(&mut self, count: usize) {
        for (tree, _) in self.covers.drain(count.min(self.covers.len())..).rev() {
            if let Ok(path) = CString::new(format!("/proc/self/fd/{}", tree.as_raw_fd())) {
                // SAFETY: the path outlives the call. It fails if the mount has ended already.
                unsafe { umount2(path.as_ptr(), MNT_DETACH) };
            }
        }
    }

    /// Takes away the last command's covers, from the first that is not as `wanted`. Returns how
    /// many stay.
    pub fn keep_same_covers(&mut self, wanted: &[(PathBuf, PathBuf)]) -> usize {
        let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
        let same = self.covers.iter().zip(wanted).take_while(|((_, covered), (source, target))| {
            covered == target && identity(source).is_some_and(|it| Some(it) == identity(target))
        });
        let count = same.count();
        self.keep_covers(count);
        count
    }

    /// Whether each path is a mount point with the inode that the host saw. Bubblewrap follows links,
    /// so a path that another command swapped for one meanwhile could have brought in anything.
    pub fn are_in_place(&mut self, mounts: &[(u64, PathBuf)]) -> bool {
        // A cover that is still there lies on the mount that was checked before it was made.
        let is_covered = |path: &Path| self.covers.iter().any(|it| it.1.as_os_str() == path);
        let mounts: Vec<_> = mounts.iter().filter(|it| !is_covered(&it.1)).collect();
        // The table is slow to read. Once the mounts were right, it is enough that they still stand.
        let stands = |(inode, path): &&(u64, PathBuf)| {
            mounted_inode(path).is_some_and(|found| *inode == 0 || *inode == found)
        };
        if mounts.is_empty() || self.were_in_place && mounts.iter().all(stands) {
            return true;
        }
        let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
        let lines = table.split(|&byte| byte == b'\n');
        let points: HashSet<_> =
            lines.filter_map(|it| it.split(|&byte| byte == b' ').nth(4)).collect();
        self.were_in_place = mounts.iter().all(|(inode, path)| {
            let mut escaped = Vec::new();
            for &byte in path.as_os_str().as_bytes() {
                match byte {
                    b' ' | b'\t' | b'\n' | b'\\' => escaped.extend(format!("\\{byte:03o}").bytes()),
                    _ => escaped.push(byte),
                }
            }
            points.contains(escaped.as_slice())
                && (*inode == 0 || path.symlink_metadata().is_ok_and(|it| it.ino() == *inode))
        });
        self.were_in_place
    }
}
