//! A folder's listing in a small form, by which a remembered folder is compared with the disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use toolbay_ports::wit::fs::{Applied, Change, Kind, Listing, Metadata};
use toolbay_ports::{Clock, Fs, RawFile, Result};

/// The entries of one folder, in the order of their names.
#[derive(Default, PartialEq, Eq)]
pub(super) struct Names {
    text: String,
    /// Where each name's slash is.
    ends: Vec<u32>,
    kinds: Vec<Kind>,
    withheld: u32,
}

impl Names {
    pub fn new(listing: &Listing) -> Self {
        let mut entries: Vec<_> = listing.entries.iter().map(|it| (&*it.name, it.kind)).collect();
        entries.sort_unstable_by_key(|(name, _)| *name);
        Self { withheld: listing.withheld, ..Self::of_sorted(&entries) }
    }

    pub fn of_sorted(entries: &[(&str, Kind)]) -> Self {
        let mut text = String::with_capacity(entries.iter().map(|(name, _)| name.len() + 1).sum());
        let ends = entries.iter().map(|(name, _)| {
            text.extend([name, "/"]);
            text.len() as u32 - 1
        });
        let (ends, kinds) = (ends.collect(), entries.iter().map(|(_, kind)| *kind).collect());
        Self { text, ends, kinds, withheld: 0 }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn name(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        &self.text[start as usize..self.ends[at] as usize]
    }

    pub fn kind(&self, at: usize) -> Kind {
        self.kinds[at]
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.name(middle).cmp(name) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    /// The names of its subfolders.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter(|at| self.kinds[*at] == Kind::Directory).map(|at| self.name(at))
    }

    /// Each name, and a slash after it.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 64 + self.text.len() + 5 * self.len()
    }
}

/// Whether one name in a [`Names::text`] holds all of `parts`.
pub(super) fn some_name_holds(names: &str, parts: &[String]) -> bool {
    let holds_all = |text: &str| parts.iter().all(|part| text.contains(part));
    // Most folders fail the first test, which is much the quicker.
    holds_all(names) && names.split('/').any(holds_all)
}

/// One call's file system, which notes each listing as it was before the grant hid any name.
pub struct Listings {
    inner: Arc<dyn Fs>,
    /// `None` for a folder that was seen in two states.
    seen: Mutex<HashMap<String, Option<Names>>>,
    /// Only a walk that the index leads takes the listings away again.
    pub(super) is_noting: std::sync::OnceLock<()>,
    is_probing: AtomicBool,
    touched: Mutex<Vec<String>>,
}

impl Listings {
    /// Wraps `inner`.
    pub fn new(inner: Arc<dyn Fs>) -> Self {
        let (seen, is_noting, is_probing, touched) = Default::default();
        Self { inner, seen, is_noting, is_probing, touched }
    }

    /// Also tells which paths `look` has touched. No other thread may use the ports meanwhile.
    pub(super) fn noting_paths<T>(&self, look: impl FnOnce() -> T) -> (T, Vec<String>) {
        self.is_probing.store(true, Relaxed);
        let result = look();
        self.is_probing.store(false, Relaxed);
        (result, std::mem::take(&mut self.touched.lock()))
    }

    fn touch(&self, path: &str) -> &dyn Fs {
        if self.is_probing.load(Relaxed) {
            self.touched.lock().push(path.into());
        }
        &*self.inner
    }

    pub(super) fn take(&self, folder: &str) -> Option<Names> {
        self.seen.lock().remove(folder)?
    }
}

impl Fs for Listings {
    fn root_names(&self) -> Vec<String> {
        self.inner.root_names()
    }

    fn is_on_disk(&self) -> bool {
        self.inner.is_on_disk()
    }

    fn stat(&self, path: &str) -> Result<Metadata> {
        self.touch(path).stat(path)
    }

    fn read_link(&self, path: &str) -> Result<String> {
        self.touch(path).read_link(path)
    }

    fn open(&self, path: &str) -> Result<Box<dyn RawFile>> {
        self.touch(path).open(path)
    }

    fn list(&self, path: &str, times: bool, clock: &Clock) -> Result<Listing> {
        let listing = self.inner.list(path, times, clock)?;
        if self.is_noting.get().is_some() {
            let (names, mut seen) = (Some(Names::new(&listing)), self.seen.lock());
            let is_the_only = seen.get(path).is_none_or(|earlier| *earlier == names);
            seen.insert(path.into(), names.filter(|_| is_the_only));
        }
        Ok(listing)
    }

    fn caution(&self, path: &str) -> Option<&'static str> {
        self.inner.caution(path)
    }

    fn commit(&self, changes: &[Change], clock: &Clock) -> Result<Vec<Applied>> {
        self.inner.commit(changes, clock)
    }
}
