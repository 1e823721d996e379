//! Finds the denied and the protected paths and the sockets in the project, as a reader of the root's feed.

use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::io;
use std::num::NonZero;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use lru::LruCache;
use parking_lot::Mutex;
use toolbay_ports::Grant;
use toolbay_root::journal::DISPOSABLE;
use toolbay_root::{Feed, Filter, Reader, Selection, Snapshot};
use toolbay_wit::{Error, Result, code};

/// A search ends here, with the shallowest folders done.
pub(crate) const MAX_FOLDERS: usize = 200_000;
/// One for each set of patterns that the calls of a tool have.
const MAX_READERS: NonZero<usize> = NonZero::new(8).unwrap();

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Denied,
    Protected,
    Socket,
    /// A folder of ours that its mode closes to us.
    Closed,
    /// A folder that could not be listed for another reason, with the system's error number.
    Unsearched(i32),
}

/// The denied and the protected paths: absolute, shallowest first, none inside one of its kind.
#[derive(Default)]
pub(crate) struct GuardedPaths(Arc<Snapshot<Kind>>);

impl GuardedPaths {
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &PathBuf> {
        self.0.paths.iter().filter(move |it| it.1 == kind).map(|it| &it.0)
    }

    /// Whether the root has more than [`MAX_FOLDERS`].
    pub fn is_incomplete(&self) -> bool {
        self.0.incomplete
    }

    /// Fails if a protected path may have been missed.
    pub fn check(&self) -> Result<()> {
        let unsearched = self.0.paths.iter().find_map(|(path, kind)| match kind {
            Kind::Unsearched(errno) => Some((path, io::Error::from_raw_os_error(*errno))),
            _ => None,
        });
        let why = match unsearched {
            Some((path, error)) => {
                format!("{path:?} cannot be searched for protected files ({error}). Try again")
            }
            None if self.is_incomplete() => format!(
                "a root of more than {MAX_FOLDERS} folders cannot be searched for protected files. The user can choose a smaller root"
            ),
            None => return Ok(()),
        };
        Err(Error::new(code::NO_SANDBOX, why))
    }
}

/// Keeps a reader for each grant, so that a later search looks only at what changed.
pub(crate) struct Finder {
    feed: Feed,
    readers: Mutex<LruCache<String, Reader<GrantFilter>>>,
}

impl Finder {
    pub fn new(feed: Feed) -> Self {
        Self { feed, readers: Mutex::new(LruCache::new(MAX_READERS)) }
    }

    /// Whether the next search is the first, which lists every folder.
    pub fn is_new(&self) -> bool {
        self.readers.lock().is_empty()
    }

    pub fn search(&self, root: &Path, grant: &Grant) -> GuardedPaths {
        let (denied, written) = (grant.deny_read_patterns(), grant.write_roots());
        let key = format!("{:?}", (root, denied, grant.protected_patterns(), written));
        let new = || Reader::new(&self.feed, root, GrantFilter::new(root, grant));
        GuardedPaths(self.readers.lock().get_or_insert_mut(key, new).read())
    }

    /// Searches also the folders that were closed after `since`, in which a command may have hidden
    /// a protected file. They are closed again when the second value is dropped.
    pub fn search_closed_folders_too(
        &self,
        root: &Path,
        grant: &Grant,
        since: SystemTime,
    ) -> (GuardedPaths, impl Drop + use<>) {
        let close = |opened: Vec<(PathBuf, fs::Permissions)>| {
            opened.into_iter().rev().for_each(|(path, mode)| drop(fs::set_permissions(path, mode)))
        };
        let mut opened = scopeguard::guard(Vec::new(), close);
        let since = since.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs().cast_signed()) - 1;
        loop {
            let (found, count) = (self.search(root, grant), opened.len());
            for path in
                found.of(Kind::Closed).filter(|it| it.canonicalize().is_ok_and(|real| real == **it))
            {
                if let Some(facts) = path
                    .symlink_metadata()
                    .ok()
                    .filter(|it| it.ctime() >= since && it.mode() & 0o500 != 0o500)
                    && fs::set_permissions(path, fs::Permissions::from_mode(facts.mode() | 0o500))
                        .is_ok()
                {
                    opened.push((path.clone(), facts.permissions()));
                }
            }
            if opened.len() == count {
                return (found, opened);
            }
        }
    }
}

struct GrantFilter {
    root: PathBuf,
    grant: Grant,
    denies: bool,
    /// The last names of the protected patterns, if all are plain: a quick test for most entries.
    names: Option<Vec<String>>,
}

impl GrantFilter {
    fn new(root: &Path, grant: &Grant) -> Self {
        let plain = |pattern: &String| {
            let name = pattern.trim_end_matches('/').rsplit('/').next()?;
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            name.chars().all(is_plain).then(|| name.into())
        };
        let names = grant.protected_patterns().iter().map(plain).collect();
        let denies = !grant.deny_read_patterns().is_empty();
        Self { root: root.into(), grant: grant.clone(), denies, names }
    }

    fn may_be_protected(&self, name: &OsStr) -> bool {
        let listed = |names: &Vec<String>| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        self.names.as_ref().is_none_or(listed) || !name.is_ascii()
    }
}

impl Filter for GrantFilter {
    /// Whether only denials count in a folder, as in one that is disposable or protected whole.
    type Context = bool;
    type Label = Kind;
    const MAX_FOLDERS: usize = MAX_FOLDERS;

    fn select(
        &self,
        path: &Path,
        denials_only: bool,
        entries: io::Result<Vec<DirEntry>>,
    ) -> Selection<Self> {
        let mut found = Selection { paths: Vec::new(), folders: Vec::new() };
        let euid = rustix::process::geteuid().as_raw();
        let entries = match entries {
            Ok(entries) => entries,
            Err(error) => {
                let Ok(facts) = path.symlink_metadata() else { return found };
                // A command could still reach into a folder that it owns or can pass through.
                if self.denies && (facts.uid() == euid || facts.mode() & 0o011 != 0) {
                    found.paths.push((path.to_owned(), Kind::Denied));
                }
                let kind = match error.kind() {
                    _ if denials_only => None,
                    io::ErrorKind::PermissionDenied => {
                        (facts.uid() == euid).then_some(Kind::Closed)
                    }
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => None,
                    _ => Some(Kind::Unsearched(error.raw_os_error().unwrap_or(0))),
                };
                found.paths.extend(kind.map(|kind| (path.to_owned(), kind)));
                return found;
            }
        };
        let is_built =
            path != self.root && entries.iter().any(|it| it.file_name() == "CACHEDIR.TAG");
        let searched = !denials_only && !is_built;
        let guarded = searched && !self.grant.write_roots().is_empty();
        for entry in entries {
            let (name, is_dir) = (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()));
            let suspect = guarded && self.may_be_protected(&name);
            if entry.file_type().is_ok_and(|it| it.is_socket()) {
                found.paths.push((entry.path(), Kind::Socket));
            }
            if !(is_dir || suspect || self.denies) {
                continue;
            }
            let path = entry.path();
            let relative = || path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy();
            // A link may stand for a folder, and then a pattern for folders covers it.
            let leads_to_dir =
                || is_dir || entry.file_type().is_ok_and(|it| it.is_symlink()) && path.is_dir();
            if self.denies && self.grant.denies(&relative(), leads_to_dir()) {
                found.paths.push((path, Kind::Denied));
                continue;
            }
            let protected = suspect && self.grant.protects(&relative());
            if protected {
                found.paths.push((path.clone(), Kind::Protected));
            }
            if is_dir {
                let denials_only =
                    !searched || protected || DISPOSABLE.iter().any(|it| name == *it);
                found
                    .folders
                    .extend((self.denies || !denials_only).then_some((path, denials_only)));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_listed_fails_the_search() {
        let root = tempfile::tempdir().unwrap();
        let filter = GrantFilter::new(root.path(), &Grant::read_write());
        let mut snapshot = Snapshot::default();
        let no_descriptor = io::Error::from_raw_os_error(libc::EMFILE);
        snapshot.paths = filter.select(root.path(), false, Err(no_descriptor)).paths;
        let error = GuardedPaths(snapshot.into()).check().unwrap_err();
        assert!(error.is(code::NO_SANDBOX) && error.message.contains("os error 24"));
    }

    #[test]
    fn a_kept_reader_finds_what_a_fresh_one_does() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        for number in 0..64 {
            fs::create_dir_all(root.join(format!("d{number}/sub"))).unwrap();
        }
        let grant = Grant::read_write().deny_read(["*.pem"]).unwrap();
        let sorted = |found: GuardedPaths| {
            let mut all: Vec<_> = found.0.paths.iter().map(|it| it.0.clone()).collect();
            all.sort();
            all
        };
        let kept = Finder::new(Feed::default());
        let names = ["a.pem", "new/deep/.envrc", "new/deep/b.PEM", "node_modules/c.pem"];
        for (step, name) in names.iter().cycle().take(16).enumerate() {
            let file = root.join(format!("d{}/sub", step / 4)).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
            if step == 9 {
                fs::rename(root.join("d0"), root.join("d5/moved")).unwrap();
            }
            let fresh = sorted(Finder::new(Feed::default()).search(&root, &grant));
            assert_eq!(fresh.len(), step + 1);
            assert_eq!(sorted(kept.search(&root, &grant)), fresh);
            assert_eq!(sorted(kept.search(&root, &grant)), fresh);
        }
    }
}
