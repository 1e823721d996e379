//! Keeps what is at a path, and gives it back. Each content is stored once, under its hash.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FileType, Stat};

use super::frames::short_hash;
use super::objects::Objects;
use super::state::{Content, State};
use crate::{disk, git};

pub(super) struct Store {
    pub folder: PathBuf,
    pub objects: Objects,
    pub max_file_bytes: u64,
    /// How many bytes this value has added.
    pub added: u64,
    /// Why a content could not be written, as on a full disk. It then counts as not kept.
    pub failure: Option<io::Error>,
}

/// A number that differs after any change to a file, since no program can set back its ctime.
pub(super) fn fingerprint(stat: &Stat) -> u64 {
    let facts = [
        stat.st_ino as i128,
        stat.st_size as i128,
        stat.st_mode as i128,
        stat.st_ctime as i128,
        stat.st_ctime_nsec as i128,
    ];
    short_hash(facts.map(|fact| (fact as u64).to_le_bytes()).as_flattened())
}

pub(super) fn changed_at(stat: &Stat) -> Duration {
    Duration::new(stat.st_ctime.try_into().unwrap_or(0), stat.st_ctime_nsec as u32)
}

/// A number that a file or folder keeps when it is moved, and no other gets; 0 if there is none.
pub(super) fn identity(path: &Path) -> u64 {
    let identity = path.symlink_metadata().ok().and_then(|facts| {
        let born = disk::birth_time(path)?.as_nanos();
        Some(short_hash(format!("{} {born}", facts.ino()).as_bytes()))
    });
    identity.unwrap_or(0)
}

pub(super) fn not_kept(path: &Path, stat: &Stat) -> State {
    State::NotKept { identity: identity(path), fingerprint: fingerprint(stat) }
}

pub(super) fn file(stat: &Stat, content: Content) -> State {
    State::File { mode: disk::mode(stat), size: stat.st_size as u64, content }
}

impl Store {
    pub fn path_of(&self, hash: &[u8; 32]) -> PathBuf {
        self.folder.join(blake3::Hash::from(*hash).to_hex().as_str())
    }

    /// Keeps a file with these bytes; `None` after a [failure](Self::failure).
    pub fn put_file(&mut self, bytes: &[u8], mode: u32) -> Option<State> {
        let (hash, size) = (blake3::hash(bytes).into(), bytes.len() as u64);
        let path = self.path_of(&hash);
        // A crash leaves it short, so it is written again.
        if !path.metadata().is_ok_and(|it| it.len() == size) {
            if let Err(error) =
                super::private().truncate(true).open(&path).and_then(|mut it| it.write_all(bytes))
            {
                let _ = fs::remove_file(&path);
                self.failure = Some(error);
                return None;
            }
            self.added += size + 4096;
        }
        Some(State::File { mode, size, content: Content::Stored(hash) })
    }

    /// Keeps what `stat` describes. A file is copied only if it fits in `room`, which then shrinks.
    pub fn keep(&mut self, path: &Path, stat: &Stat, room: &mut u64) -> Option<State> {
        match disk::kind(stat) {
            FileType::Directory => Some(State::Folder { mode: disk::mode(stat) }),
            FileType::Symlink => {
                let Some((parent, name)) = self.unless_short(disk::open_parent(path)) else {
                    return disk::stat(path).map(|_| not_kept(path, stat));
                };
                let target = rustix::fs::readlinkat(parent, name, []).ok()?.into_bytes();
                Some(State::Link(std::ffi::OsString::from_vec(target).into()))
            }
            FileType::RegularFile => self
                .keep_file(path, stat, room)
                .or_else(|| disk::stat(path).map(|_| not_kept(path, stat))),
            _ => None,
        }
    }

    /// A shortage is a [failure](Self::failure). Any other error is about the path.
    fn unless_short<T>(&mut self, opened: io::Result<T>) -> Option<T> {
        opened
            .map_err(|error| {
                self.failure = self.failure.take().or(disk::is_shortage(&error).then_some(error))
            })
            .ok()
    }

    fn keep_file(&mut self, path: &Path, stat: &Stat, room: &mut u64) -> Option<State> {
        let (size, most) = (stat.st_size as u64, self.max_file_bytes);
        if let Some(kept) = self.objects.kept_path(path) {
            let is_kept = self
                .objects
                .keep(path, &kept, size, room)
                .map_err(|error| self.failure = Some(error));
            return is_kept.ok()?.then(|| file(stat, Content::GitObject));
        }
        *room = room.checked_sub(size).filter(|_| size <= most && self.failure.is_none())?;
        let mut bytes = Vec::with_capacity(size as usize + 1);
        self.unless_short(disk::open_file(path))?
            .take(most + 1)
            .read_to_end(&mut bytes)
            .ok()
            .filter(|it| *it as u64 <= most)?;
        self.put_file(&bytes, disk::mode(stat))
    }

    /// The bytes of the file that was at `path`. Fails if they are missing or damaged.
    pub fn read(&mut self, path: &Path, size: u64, content: &Content) -> io::Result<Vec<u8>> {
        match content {
            Content::Stored(hash) => Some(fs::read(self.path_of(hash))?)
                .filter(|bytes| blake3::hash(bytes) == *hash)
                .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "its hash is wrong")),
            Content::Blob { repository, id } => self.objects.read(*repository, id, size),
            Content::GitObject => {
                fs::read(self.objects.kept_path(path).ok_or(io::ErrorKind::NotFound)?)
            }
        }
    }

    /// Whether two states of a path are alike, however each is kept. Two of git's indexes are if
    /// they have the same entries.
    pub fn is_same(&mut self, path: &Path, one: &Option<State>, other: &Option<State>) -> bool {
        use Content::{Blob, Stored};
        let (
            Some(State::File { mode, size, content }),
            Some(State::File { mode: mode2, size: size2, content: content2 }),
        ) = (one, other)
        else {
            return one == other;
        };
        match (content, content2) {
            _ if one == other => true,
            (Stored(first), Stored(second)) if git::is_index(path) => {
                let [first, second] =
                    [first, second].map(|it| self.objects.index_entries(&self.path_of(it)));
                first.is_some() && first == second
            }
            _ if (mode, size) != (mode2, size2) => false,
            (blob @ Blob { .. }, Stored(hash)) | (Stored(hash), blob @ Blob { .. }) => {
                self.read(path, *size, blob).is_ok_and(|bytes| blake3::hash(&bytes) == *hash)
            }
            (Blob { id, .. }, Blob { id: id2, .. }) => id == id2,
            _ => false,
        }
    }
}
