//! Finds the denied and the protected paths in the project, and finds them again cheaply.
//!
//! A folder is listed again only when its change time has moved. In a big tree, from the second
//! command on, the kernel says whether any has. Links to folders are not followed.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolbay_ports::Grant;

use crate::os::Watch;

/// A search ends here, with the shallowest folders done.
pub(crate) const MAX_FOLDERS: usize = 200_000;
/// Fewer folders are quicker to look at than to watch; more would use up the user's watches.
const WATCHED_FOLDERS: std::ops::Range<usize> = 64..30_000;
/// Before and after the first command. Ending a watch is slow, so a single call never starts one.
const UNWATCHED_SEARCHES: u32 = 2;

/// Installed or built, and removed whole: a protected name in there is not the user's file.
const DISPOSABLE: &[&str] = &["node_modules", ".venv", "__pycache__", ".next"];

/// Absolute paths, the shallowest first, and none inside another of its kind.
#[derive(Default)]
pub(crate) struct Found {
    pub denied: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    pub incomplete: bool,
}

/// For one root and one set of patterns.
#[derive(Default)]
pub(crate) struct Index {
    folders: HashMap<PathBuf, Folder>,
    found: Arc<Found>,
    searches: u32,
    watch: Option<Watch>,
}

#[derive(Default)]
struct Folder {
    /// Its inode and change time; `None` if it could change again within the clock's tick.
    stamp: Option<(u64, i64, i64)>,
    /// Whether protected names count here.
    guarded: bool,
    denied: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    children: Vec<(PathBuf, bool)>,
}

impl Index {
    pub fn search(&mut self, root: &Path, grant: &Grant) -> Arc<Found> {
        if self.watch.as_ref().is_some_and(|watch| !watch.stirred()) {
            return Arc::clone(&self.found);
        }
        let mut known = std::mem::take(&mut self.folders);
        let starts = self.searches == UNWATCHED_SEARCHES && WATCHED_FOLDERS.contains(&known.len());
        self.searches = self.searches.saturating_add(1);
        if starts {
            self.watch = Watch::new();
        }
        let lister = Lister::new(root, grant);
        let mut found = Found::default();
        let mut pending = VecDeque::from([(root.to_owned(), !grant.write_roots().is_empty())]);
        while let Some((path, guarded)) = pending.pop_front() {
            if !guarded && !lister.denies {
                continue;
            } else if self.folders.len() == MAX_FOLDERS {
                found.incomplete = true;
                break;
            }
            // A folder is watched before it is looked at, so that no change falls in between.
            let mut watch = || {
                let room = self.folders.len() < WATCHED_FOLDERS.end;
                self.watch.take_if(|watch| !(room && watch.add(&path)));
            };
            if starts {
                watch();
            }
            let is_same = |old: &Folder| {
                old.guarded == guarded && old.stamp.is_some() && old.stamp == stamp(&path)
            };
            let folder = known.remove(&path).filter(is_same).unwrap_or_else(|| {
                watch();
                lister.list(&path, guarded)
            });
            found.denied.extend_from_slice(&folder.denied);
            found.protected.extend_from_slice(&folder.protected);
            pending.extend(folder.children.iter().cloned());
            self.folders.insert(path, folder);
        }
        self.found = Arc::new(found);
        Arc::clone(&self.found)
    }
}

fn stamp(folder: &Path) -> Option<(u64, i64, i64)> {
    let facts = folder.symlink_metadata().ok()?;
    let tick = Duration::from_millis(if facts.ctime_nsec() == 0 { 2100 } else { 25 });
    let changed = Duration::new(facts.ctime().try_into().ok()?, facts.ctime_nsec() as u32);
    let settled = SystemTime::now().duration_since(UNIX_EPOCH).ok()? > changed + tick;
    settled.then(|| (facts.ino(), facts.ctime(), facts.ctime_nsec()))
}

struct Lister<'a> {
    root: &'a Path,
    grant: &'a Grant,
    denies: bool,
    /// The last names of the protected patterns, if all are plain: a quick test for most entries.
    names: Option<Vec<&'a str>>,
}

impl<'a> Lister<'a> {
    fn new(root: &'a Path, grant: &'a Grant) -> Self {
        let plain = |pattern: &'a String| {
            let name = pattern.trim_end_matches('/').rsplit('/').next()?;
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            name.chars().all(is_plain).then_some(name)
        };
        let names = grant.protected_patterns().iter().map(plain).collect();
        Self { root, grant, denies: !grant.deny_read_patterns().is_empty(), names }
    }

    fn may_be_protected(&self, name: &OsStr) -> bool {
        let listed = |names: &Vec<&str>| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        self.names.as_ref().is_none_or(listed) || !name.is_ascii()
    }

    fn list(&self, path: &Path, guarded: bool) -> Folder {
        let mut folder = Folder { stamp: stamp(path), guarded, ..Folder::default() };
        let Ok(entries) = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>)
        else {
            // A command could still reach into a folder that it owns or can pass through.
            let euid = rustix::process::geteuid().as_raw();
            let open = |facts: fs::Metadata| facts.uid() == euid || facts.mode() & 0o011 != 0;
            if self.denies && path.symlink_metadata().is_ok_and(open) {
                folder.denied.push(path.to_owned());
            }
            return Folder { stamp: None, ..folder };
        };
        let is_built =
            path != self.root && entries.iter().any(|it| it.file_name() == "CACHEDIR.TAG");
        let guarded = guarded && !is_built;
        for entry in entries {
            let (name, is_dir) = (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()));
            let suspect = guarded && self.may_be_protected(&name);
            if !(is_dir || suspect || self.denies) {
                continue;
            }
            let path = entry.path();
            let relative = || path.strip_prefix(self.root).unwrap_or(&path).to_string_lossy();
            // A link may stand for a folder, and then a pattern for folders covers it.
            let leads_to_dir =
                || is_dir || entry.file_type().is_ok_and(|it| it.is_symlink()) && path.is_dir();
            if self.denies && self.grant.denies(&relative(), leads_to_dir()) {
                folder.denied.push(path);
                continue;
            }
            let protected = suspect && self.grant.protects(&relative());
            if protected {
                folder.protected.push(path.clone());
            }
            if is_dir {
                let disposable = DISPOSABLE.iter().any(|it| name == *it);
                folder.children.push((path, guarded && !protected && !disposable));
            }
        }
        folder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_index_finds_what_a_fresh_one_does() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        for number in 0..WATCHED_FOLDERS.start {
            fs::create_dir_all(root.join(format!("d{number}/sub"))).unwrap();
        }
        let grant = Grant::read_write().deny_read(["*.pem"]).unwrap();
        let sorted = |found: Arc<Found>| {
            let mut all = [found.denied.clone(), found.protected.clone()].concat();
            all.sort();
            all
        };
        let mut kept = Index::default();
        let names = ["a.pem", "new/deep/.envrc", "new/deep/b.PEM", "node_modules/c.pem"];
        for (step, name) in names.iter().cycle().take(16).enumerate() {
            let file = root.join(format!("d{}/sub", step / 4)).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
            if step == 9 {
                fs::rename(root.join("d0"), root.join("d5/moved")).unwrap();
            }
            let fresh = sorted(Index::default().search(&root, &grant));
            assert_eq!(fresh.len(), step + 1);
            assert_eq!(sorted(kept.search(&root, &grant)), fresh);
            assert_eq!(sorted(kept.search(&root, &grant)), fresh);
        }
    }
}
