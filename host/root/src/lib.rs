//! Owns one project's folder: its files, the one feed of their changes, and their journal.
//!
//! A [`Root`] holds an [`Fs`] and, if that is on disk, a [`Feed`]. Whoever needs to know what
//! changed has a [`Reader`] of the feed, whose [`Filter`] chooses the folders and paths that matter
//! to it. Each read gives a [`Snapshot`], and two snapshots give the [`Difference`]s between them.
//!
//! The [`Journal`] reads the same feed, and keeps what each call changed so that it can be undone.
//! The [`Index`] watches what searches came to, and spares later ones the work.
//!
//! A reader takes the kernel's word that a folder is unchanged where that can be trusted, and else
//! compares [`Stamp`]s. Lost events or a shortage of watches cost time, and never a change.
//! This crate serves Toolbay's own; its API may change in any release.

mod disk;
mod feed;
pub mod git;
pub mod index;
#[cfg_attr(not(target_os = "linux"), path = "no_inotify.rs")]
mod inotify;
pub mod journal;
mod reader;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use toolbay_ports::Fs;

pub use disk::{birth_time, is_shortage, open_exactly, open_file};
pub use feed::Feed;
use index::Index;
use journal::{Journal, JournalOptions};
pub use reader::{Filter, Reader, Selection};
pub use snapshot::{Difference, Snapshot, Stamp};

/// One project. Its clones share the files and the feed.
#[derive(Clone)]
pub struct Root {
    fs: Arc<dyn Fs>,
    on_disk: Option<(Feed, Arc<Journal>, Arc<Index>)>,
}

impl Root {
    /// Touches nothing. If one of `others` is the same folder on disk, the two have one feed, one
    /// journal and one index.
    pub fn new<'a>(
        fs: Arc<dyn Fs>,
        options: &JournalOptions,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Self {
        let name = fs.root_names().pop();
        let mut same = others.into_iter().filter(|other| other.fs.root_names().pop() == name);
        let on_disk = name.as_ref().filter(|_| fs.is_on_disk()).map(|name| {
            same.find_map(|it| it.on_disk.clone()).unwrap_or_else(|| {
                let feed = Feed::default();
                let journal = Journal::new(name.as_ref(), options.clone(), &feed);
                (feed, Arc::new(journal), Arc::new(Index::new(fs.clone())))
            })
        });
        Self { fs, on_disk }
    }

    /// Its files.
    pub fn fs(&self) -> Arc<dyn Fs> {
        Arc::clone(&self.fs)
    }

    /// `None` if the files are not on disk, where commands and language servers would need them.
    pub fn feed(&self) -> Option<&Feed> {
        self.on_disk.as_ref().map(|it| &it.0)
    }

    /// `None` if the files are not on disk.
    pub fn journal(&self) -> Option<&Arc<Journal>> {
        self.on_disk.as_ref().map(|it| &it.1)
    }

    /// `None` if the files are not on disk.
    pub fn index(&self) -> Option<&Arc<Index>> {
        self.on_disk.as_ref().map(|it| &it.2)
    }
}
