//! The journal: for each call that changed the root, the changed paths with their content before
//! and after. It lies outside the root, and all processes share it. `docs/undo.md` has its limits.
//!
//! A [`PendingEntry`] follows one call and becomes an [`Entry`] of the log. Undoing entries takes a
//! [`Plan`]. In a journal's folder:
//!
//! | Name | Holds |
//! |---|---|
//! | `lock` | The counters. Whoever uses the rest holds its lock |
//! | `log/` | One file for each entry |
//! | `content/` | Files' bytes, by hash |
//! | `git/` | The project's packs and loose objects |
//! | `trees/` | The root as each process last scanned it |
//! | `copies/` | The sandbox's private copies of protected files |
//! | `pending/` | One file for each call under way, locked by its process |

mod frames;
mod heartbeat;
mod ignored;
mod interrupted;
mod notices;
mod objects;
mod pending;
mod plan;
mod prune;
mod restore;
mod scan;
mod state;
mod store;
mod tree;
mod unchanged;
mod undo;

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use toolbay_ports::{Error, Result, code, real_path};

pub use self::ignored::DISPOSABLE;
use self::objects::Objects;
pub use self::pending::PendingEntry;
pub use self::plan::{OnConflict, Plan};
pub use self::scan::INDEX_COPY;
pub use self::state::{CallInfo, Cause, Content, Entry, PathChange, State};
use self::store::Store;
use self::tree::Tree;
use crate::git::Git;
use crate::{Feed, Stamp, disk};

/// The layout's version, which names a folder.
const VERSION: &str = "1";
const FOLDERS: [&str; 5] = ["log", "content", "git", "trees", "pending"];
/// More than the frame of the counters takes.
const COUNTERS_BYTES: usize = 128;

/// What the journal keeps, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalOptions {
    /// Off, no change can be undone, and commands' changes are not looked for. Default: on.
    pub enabled: bool,
    /// The folder for the journals of all roots. Default: `~/.local/state/toolbay/journal`.
    pub dir: Option<PathBuf>,
    /// The size of one root's journal in MiB, beyond which the oldest entries go. Half of it
    /// is for the files that git does not have. Default: 2,048.
    pub max_mb: u64,
    /// The size of the biggest file that is copied, in MiB. Default: 64.
    pub max_file_mb: u64,
    /// The age in days at which an entry goes. Default: 30.
    pub max_days: u64,
    /// It is in a container or a hosted sandbox, so the user's `toolbay undo` reads another.
    #[doc(hidden)]
    pub is_elsewhere: bool,
}

impl Default for JournalOptions {
    fn default() -> Self {
        let dir = toolbay_common::folders::state().map(|state| state.join("journal"));
        Self {
            enabled: true,
            dir,
            max_mb: 2048,
            max_file_mb: 64,
            max_days: 30,
            is_elsewhere: false,
        }
    }
}

/// One root's journal.
pub struct Journal {
    root: PathBuf,
    options: JournalOptions,
    feed: Feed,
    /// With a temporary folder that stands in, if there is no other.
    folder: OnceLock<(PathBuf, Option<tempfile::TempDir>)>,
    git: OnceLock<Option<Git>>,
    scans: Mutex<Scans>,
}

#[derive(Default)]
struct Scans {
    tree: Option<Tree>,
    /// The open `lock`, which serves while the journal's folder has this stamp.
    lock: Option<(Stamp, Arc<File>)>,
    /// What scans have found since each running command began, by its pending file.
    found: HashMap<PathBuf, Vec<PathChange>>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Counters {
    last_id: u64,
    /// Bytes, since the last pruning.
    added: u64,
    pruned_ms: u64,
}

/// The journal while this thread alone may use it.
struct Locked<'a> {
    journal: &'a Journal,
    folder: &'a Path,
    scans: MutexGuard<'a, Scans>,
    lock: Arc<File>,
    counters: Counters,
    /// As the file has them.
    saved: Counters,
    store: Store,
}

fn now_ms() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens for reading and writing, and makes a missing file for its owner alone.
fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Journal {
    /// Touches nothing. `root` has its links resolved.
    pub fn new(root: &Path, options: JournalOptions, feed: &Feed) -> Self {
        let (folder, git, scans) = Default::default();
        Self { root: root.into(), options, feed: feed.clone(), folder, git, scans }
    }

    /// The folder whose changes it keeps.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Its settings.
    pub fn options(&self) -> &JournalOptions {
        &self.options
    }

    /// The machine's git, if it has one.
    pub fn git(&self) -> Option<&Git> {
        self.git.get_or_init(|| Git::find(&self.root)).as_ref()
    }

    /// Where it is kept, which may not exist yet.
    pub fn folder(&self) -> Result<&Path> {
        if self.folder.get().is_none() {
            let folder = match &self.options.dir {
                Some(all) => (self.find_folder(&real_path(all).join(VERSION)), None),
                None => {
                    let temporary = tempfile::Builder::new().prefix("toolbay-journal-").tempdir();
                    let temporary = temporary.map_err(|error| self.unusable(&error))?;
                    (real_path(temporary.path()).join(VERSION), Some(temporary))
                }
            };
            let _ = self.folder.set(folder);
        }
        Ok(self.folder.get().map_or(&self.root, |it| &it.0))
    }

    /// Goes by the root's path. A root that was renamed is known by its identity, and its journal
    /// is renamed too.
    fn find_folder(&self, all: &Path) -> PathBuf {
        let folder =
            all.join(format!("{:016x}", frames::short_hash(self.root.as_os_str().as_bytes())));
        if !folder.exists()
            && let Some(link) = self.identity_link(all)
            && let Ok(old) = link.read_link()
            && fs::rename(all.join(old), &folder).is_ok()
        {
            // They name the old paths. With the lock gone, the folder is set up again.
            let _ = ["trees", "pending"].map(|name| fs::remove_dir_all(folder.join(name)));
            let _ = fs::remove_file(folder.join("lock"));
        }
        folder
    }

    fn identity_link(&self, all: &Path) -> Option<PathBuf> {
        let identity = Some(store::identity(&self.root)).filter(|it| *it != 0)?;
        Some(all.join(format!("root-{identity:016x}")))
    }

    fn set_up(&self, folder: &Path) -> io::Result<File> {
        for name in FOLDERS {
            make_folder(&folder.join(name))?;
        }
        let (all, name) = folder.parent().zip(folder.file_name()).ok_or(io::ErrorKind::NotFound)?;
        // It may lie in a work tree, as with a repository of the home folder.
        io::Write::write_all(&mut private().open(all.join(".gitignore"))?, b"*\n")?;
        if let Some(link) = self.identity_link(all) {
            let _ = (fs::remove_file(&link), std::os::unix::fs::symlink(name, &link));
        }
        let lock = private().open(folder.join("lock"));
        prune::remove_unused_journals(all, self.options.max_days);
        lock
    }

    /// Opens the file `lock`, and sets the folder up if a part of it is missing.
    fn open_lock(&self, folder: &Path) -> io::Result<File> {
        let is_whole = FOLDERS.iter().all(|it| folder.join(it).exists());
        let opened = is_whole.then(|| private().create(false).open(folder.join("lock")).ok());
        opened.flatten().map_or_else(|| self.set_up(folder), Ok)
    }

    fn lock(&self) -> Result<Locked<'_>> {
        let (folder, mut scans) = (self.folder()?, self.scans.lock());
        let mut open = || {
            let stamp = Stamp::settled(folder);
            let kept = scans.lock.take().filter(|it| Some(it.0) == stamp).map(|it| it.1);
            let lock = kept.map_or_else(|| self.open_lock(folder).map(Arc::new), Ok)?;
            toolbay_common::files::wait_for_lock(|| lock.try_lock())?;
            let mut bytes = [0; COUNTERS_BYTES];
            let length = lock.read_at(&mut bytes, 0)?;
            scans.lock = stamp.map(|stamp| (stamp, lock.clone()));
            Ok((lock, frames::read(&bytes[..length]).0.into_iter().next()))
        };
        let (lock, saved) = open().map_err(|error| self.unusable(&error))?;
        let counters = saved.unwrap_or_else(|| {
            let last_id = ids(folder).pop().unwrap_or(0);
            Counters { last_id, added: 0, pruned_ms: now_ms() }
        });
        let store = Store {
            folder: folder.join("content"),
            objects: Objects::new(folder.join("git"), &self.root, self.git().cloned()),
            max_file_bytes: self.options.max_file_mb.saturating_mul(1 << 20),
            added: 0,
            failure: None,
        };
        Ok(Locked {
            journal: self,
            folder,
            scans,
            lock,
            counters,
            saved: saved.unwrap_or_default(),
            store,
        })
    }

    fn unusable(&self, cause: &io::Error) -> Error {
        let folder =
            self.folder.get().map_or(Path::new("a temporary folder"), |it| &it.0).display();
        let remedy = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some space on that disk"
            }
            _ if crate::disk::is_shortage(cause) => "try again when fewer commands run",
            io::ErrorKind::TimedOut => "wait for that process, or end it",
            _ => "mend or delete that folder",
        };
        Error::new(
            code::IO,
            format!(
                "the journal, which keeps changes so that they can be undone, cannot be written in \
             {folder}: {cause}. The user can {remedy}, or set journal.dir to another"
            ),
        )
    }

    /// The log, the oldest first. A damaged entry is its id.
    pub fn entries(&self) -> Result<Vec<Result<Entry, u64>>> {
        let folder = self.folder()?;
        Ok(ids(folder).into_iter().map(|id| self.entry(folder, id).ok_or(id)).collect())
    }

    fn entry(&self, folder: &Path, id: u64) -> Option<Entry> {
        let mut entry: Entry =
            frames::read(&fs::read(folder.join(format!("log/{id}"))).ok()?).0.pop()?;
        for change in entry.changes.iter_mut().filter(|_| entry.root != self.root) {
            if let Ok(inside) = change.path.strip_prefix(&entry.root) {
                change.path = self.root.join(inside);
            }
        }
        Some(entry)
    }

    /// Lends `work` a function that gives the bytes of a file, or a link's text, that was at a path.
    pub fn reading<T>(&self, work: impl FnOnce(&mut Read<'_>) -> T) -> Result<T> {
        let mut locked = self.lock()?;
        Ok(work(&mut |path, state| match state {
            Some(State::File { size, content, .. }) => locked.store.read(path, *size, content),
            Some(State::Link(target)) => Ok(target.as_os_str().as_bytes().into()),
            Some(State::NotKept { .. }) => Err(io::Error::other("it was not kept")),
            Some(State::Folder { .. }) | None => Ok(Vec::new()),
        }))
    }

    /// `changes`, less those whose two states are alike.
    pub fn without_unchanged(&self, mut changes: Vec<PathChange>) -> Result<Vec<PathChange>> {
        if !changes.is_empty() {
            let mut locked = self.lock()?;
            changes.retain(|it| !locked.store.is_same(&it.path, &it.before, &it.after));
        }
        Ok(changes)
    }

    /// Whether commands' changes in this folder are found.
    pub fn covers(&self, folder: &Path) -> bool {
        match &self.scans.lock().tree {
            Some(tree) => tree.folders.contains_key(folder.as_os_str()),
            None => folder.starts_with(self.root.join(".git")),
        }
    }

    /// Git for changing an index file alone, with no config and no work tree. `None` for a sparse
    /// index: git would drop its folders, whose trees it cannot read.
    pub fn git_for_index(&self, index: &Path) -> Option<Command> {
        crate::git::is_sparse(index).ok().filter(|is_sparse| !is_sparse)?;
        self.lock().ok()?.store.objects.git_for_index(index)
    }

    /// What `git ls-files -z -s -v` prints for an index file.
    pub fn index_listing(&self, index: &Path) -> Option<Vec<u8>> {
        self.lock().ok()?.store.objects.index_entries(index)
    }

    /// The same for an index that was kept.
    pub fn kept_index_listing(&self, content: &Content) -> Option<Vec<u8>> {
        let (locked, Content::Stored(hash)) = (self.lock().ok()?, content) else { return None };
        let index = Some(locked.store.path_of(hash)).filter(|it| it.exists())?;
        locked.store.objects.index_entries(&index)
    }

    /// What several entries, the oldest first, changed in all.
    pub fn combined(&self, entries: &[Entry]) -> Result<Vec<PathChange>> {
        let changes = entries.iter().flat_map(|it| &it.changes);
        let changes = plan::combine(&mut self.lock()?.store, changes).0;
        self.without_unchanged(changes.into_values().collect())
    }
}

/// What [`Journal::reading`] lends.
pub type Read<'a> = dyn FnMut(&Path, &Option<State>) -> io::Result<Vec<u8>> + 'a;

fn ids(folder: &Path) -> Vec<u64> {
    let names = files_in(&folder.join("log"));
    let mut ids: Vec<u64> = names.filter_map(|it| it.file_name()?.to_str()?.parse().ok()).collect();
    ids.sort_unstable();
    ids
}

impl Locked<'_> {
    /// Keeps what is at `path` now.
    fn current(&mut self, path: &Path) -> Option<State> {
        let stat = disk::stat(path)?;
        let tree = self.scans.tree.as_ref();
        let cached = tree.and_then(|tree| tree.cached(path, &stat).filter(|_| tree.is_saved()));
        let cached = cached.filter(|state| !matches!(state, State::NotKept { .. }));
        cached.or_else(|| self.store.keep(path, &stat, &mut { u64::MAX }))
    }

    /// Fails if some content could not be written.
    fn check(&mut self) -> io::Result<()> {
        self.store.failure.take().map_or(Ok(()), Err)
    }

    /// Gives `entry` the next id, and adds it to the log.
    fn log(&mut self, entry: &mut Entry) -> io::Result<()> {
        let path = |id| self.folder.join(format!("log/{id}"));
        entry.id = (self.counters.last_id + 1..).find(|id| !path(*id).exists()).unwrap_or(0);
        entry.root = self.journal.root.clone();
        let mut file = tempfile::NamedTempFile::new_in(self.folder.join("content"))?;
        self.store.added += frames::write(&mut file, entry)? + 4096;
        file.persist(path(entry.id))?;
        self.counters.last_id = entry.id;
        Ok(())
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.counters.added += self.store.added;
        // Lost counters are worked out again from the log.
        if self.counters != self.saved {
            let _ = self.lock.rewind().and_then(|()| frames::write(&*self.lock, &self.counters));
        }
        // Closing is not enough while a child that is being started shares the descriptor.
        let _ = self.lock.unlock();
    }
}
