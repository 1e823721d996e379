//! Opens, lists and describes real paths without following a link in any part of them. A command
//! may swap a folder for a link at any moment.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

/// Opens an absolute path, unless some part of it is a link.
pub fn open_exactly(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    match fs::openat2(fs::CWD, path, flags, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
        // Before Linux 5.6, and under some containers' seccomp filters.
        Err(Errno::NOSYS | Errno::PERM) => {}
        other => return Ok(other?),
    }
    if path.canonicalize()? != path {
        return Err(Errno::LOOP.into());
    }
    Ok(fs::open(path, flags | OFlags::NOFOLLOW, Mode::empty())?)
}

/// When a file or folder was made, since 1970; `None` if its file system does not say. A link is
/// not followed, but those before the path's last part are.
pub fn birth_time(path: &Path) -> Option<Duration> {
    #[cfg(target_os = "linux")]
    {
        let wanted = fs::StatxFlags::BTIME;
        let facts = fs::statx(fs::CWD, path, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
        let born = Some(facts.stx_btime).filter(|_| facts.stx_mask & wanted.bits() != 0)?;
        Some(Duration::new(born.tv_sec.try_into().ok()?, born.tv_nsec))
    }
    #[cfg(not(target_os = "linux"))]
    #[expect(clippy::disallowed_methods, reason = "it works on macOS")]
    path.symlink_metadata().ok()?.created().ok()?.duration_since(std::time::UNIX_EPOCH).ok()
}

/// Opens a regular file for reading, and refuses anything else without waiting.
pub fn open_file(path: &Path) -> io::Result<File> {
    let file = File::from(open_exactly(path, OFlags::RDONLY | OFlags::NONBLOCK)?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

pub(crate) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    open_exactly(path, OFlags::RDONLY | OFlags::DIRECTORY)
}

/// The folder that holds `path`, and the name in it.
pub(crate) fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((open_folder(parent)?, name))
}

/// `None` if nothing can be seen there.
pub(crate) fn stat(path: &Path) -> Option<Stat> {
    match open_parent(path) {
        Ok((parent, name)) => fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok(),
        // This way takes no descriptor, so that a shortage never makes a file seem gone.
        Err(error) if is_shortage(&error) => {
            let parent = path.parent()?;
            (parent.canonicalize().ok()? == parent).then(|| fs::lstat(path).ok())?
        }
        Err(_) => None,
    }
}

/// Whether an error says that the process or the system has run out of descriptors, processes,
/// memory or disk, and nothing of a path.
pub fn is_shortage(error: &io::Error) -> bool {
    use Errno as E;
    let codes = [E::MFILE, E::NFILE, E::AGAIN, E::NOMEM, E::NOSPC, E::DQUOT];
    Errno::from_io_error(error).is_some_and(|errno| codes.contains(&errno))
}

/// The first `most` entries of a folder. One that is gone or closed to us has none; any other
/// failure is an error, lest its files be taken for removed.
pub(crate) fn list(path: &Path, most: usize) -> io::Result<Vec<(OsString, Stat)>> {
    let is_out_of_sight = |errno| {
        matches!(
            errno,
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS | Errno::NAMETOOLONG
        )
    };
    let mut folder = match open_folder(path) {
        Err(error) if Errno::from_io_error(&error).is_some_and(is_out_of_sight) => {
            return Ok(vec![]);
        }
        opened => Dir::new(opened?)?,
    };
    let mut entries = Vec::new();
    while let Some(entry) = folder.read().filter(|_| entries.len() < most) {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            match fs::statat(folder.fd()?, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW) {
                Err(errno) if is_out_of_sight(errno) => {}
                stat => entries.push((name.to_owned(), stat?)),
            }
        }
    }
    Ok(entries)
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The permission bits.
#[allow(clippy::useless_conversion, reason = "the field's type differs between systems")]
pub(crate) fn mode(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o7777
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_birth_time_outlasts_changes_and_a_move() {
        let folder = tempfile::tempdir().unwrap();
        let [path, moved] = ["a", "b"].map(|name| folder.path().join(name));
        assert_eq!(birth_time(&path), None);
        let file = File::create(&path).unwrap();
        let made = file.metadata().unwrap().modified().unwrap().duration_since(UNIX_EPOCH).unwrap();
        file.set_modified(UNIX_EPOCH).unwrap();
        std::fs::rename(&path, &moved).unwrap();
        assert_eq!(birth_time(&moved).unwrap().abs_diff(made).as_secs(), 0);
    }
}
