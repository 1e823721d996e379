//! Tells whether any name in some folders has come or gone, without looking at each.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// File systems that only this kernel changes, so that it sees every change: ext4, XFS, Btrfs,
/// tmpfs, overlay, ZFS and F2FS.
const LOCAL: &[u32] =
    &[0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];

pub(crate) struct Watch(OwnedFd);

impl Watch {
    pub fn new() -> Option<Self> {
        inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Self)
    }

    /// Whether the folder is watched from now on.
    pub fn add(&self, folder: &Path) -> bool {
        let events = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = events | WatchFlags::MOVE_SELF | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        rustix::fs::statfs(folder).is_ok_and(|facts| LOCAL.contains(&(facts.f_type as u32)))
            && inotify::add_watch(&self.0, folder, flags).is_ok()
    }

    /// Whether anything has happened since this was last asked.
    pub fn stirred(&self) -> bool {
        let mut stirred = false;
        loop {
            match rustix::io::read(&self.0, &mut [0_u8; 16 << 10][..]) {
                Ok(1..) => stirred = true,
                Err(rustix::io::Errno::AGAIN) => return stirred,
                _ => return true,
            }
        }
    }
}
