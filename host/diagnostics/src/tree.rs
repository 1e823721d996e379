//! Notices which of a server's files have changed on disk, since servers leave watching to their
//! client. It compares sizes and times, reads no file, and skips hidden folders, packages and caches.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::servers::Server;

/// A walk precedes every check, so in a bigger tree the rest goes unwatched.
const MAX_ENTRIES: usize = 100_000;

const SKIPPED: [&str; 3] = ["node_modules", "venv", "__pycache__"];

/// Files that a server reads only as it starts.
const CONFIGS: [&str; 4] =
    ["pyrightconfig.json", "pyproject.toml", "tsconfig.json", "jsconfig.json"];

/// LSP's `FileChangeType`.
const CREATED: u8 = 1;
const CHANGED: u8 = 2;
const DELETED: u8 = 3;

type Stamps = BTreeMap<PathBuf, (u64, SystemTime)>;

#[derive(Clone)]
pub(crate) struct Tree {
    sources: Stamps,
    /// Config files, and the folders that packages are installed in.
    setup: Stamps,
}

impl Tree {
    pub(crate) fn scan(root: &Path, server: &Server) -> Self {
        let stamp = |path: PathBuf| {
            let metadata = path.symlink_metadata().ok()?;
            Some((path, (metadata.len(), metadata.modified().ok()?)))
        };
        let mut sources = Stamps::new();
        let (mut folders, mut room) = (VecDeque::from([root.to_owned()]), MAX_ENTRIES);
        while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
                room -= 1;
                let path = entry.path();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    sources.extend(server.language(&path).and_then(|_| stamp(path)));
                } else if !is_skipped(&path) {
                    folders.push_back(path);
                }
            }
        }

        let pythons = environment(root).and_then(|folder| folder.join("lib").read_dir().ok());
        let packages =
            pythons.into_iter().flatten().flatten().map(|it| it.path().join("site-packages"));
        let setup =
            CONFIGS.iter().chain(&["node_modules"]).map(|name| root.join(name)).chain(packages);
        Self { sources, setup: setup.filter_map(stamp).collect() }
    }

    /// Whether a server that started with `earlier` must start afresh.
    pub(crate) fn needs_restart(&self, earlier: &Self) -> bool {
        self.setup != earlier.setup
    }

    /// Each file that differs from `earlier`, with LSP's number for how.
    pub(crate) fn changes<'a>(&'a self, earlier: &'a Self) -> Vec<(&'a Path, u8)> {
        let present =
            self.sources.iter().filter_map(|(path, now)| match earlier.sources.get(path) {
                None => Some((path.as_path(), CREATED)),
                Some(then) => (then != now).then_some((path.as_path(), CHANGED)),
            });
        let gone = earlier.sources.keys().filter(|path| !self.sources.contains_key(*path));
        present.chain(gone.map(|path| (path.as_path(), DELETED))).collect()
    }
}

fn is_skipped(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || SKIPPED.contains(&&*name) || folder.join("CACHEDIR.TAG").exists()
}

/// The project's own Python environment, if it has one.
pub(crate) fn environment(root: &Path) -> Option<PathBuf> {
    [".venv", "venv"].iter().map(|name| root.join(name)).find(|it| it.join("pyvenv.cfg").is_file())
}
