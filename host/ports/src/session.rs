//! The Session port: what one conversation has seen. Bounded; the oldest records go first.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use toolbay_wit::session::{self, MAX_COPY_BYTES, MAX_STATE_BYTES, Seen};

use crate::access::Scope;
use crate::{Error, Result, code, lock};

const FORMAT_VERSION: u32 = 1;
const MAX_FILES: usize = 4096;
/// All copies together. Past it, old records lose their copy but stay.
const MAX_COPIES_BYTES: usize = 32 << 20;
/// One record's spans. Past it the last are dropped, which only ever asks for another read.
const MAX_SPANS: usize = 1024;
/// A version or a unit.
const MAX_LABEL_BYTES: usize = 256;

/// One conversation's memory of files. Clones share it.
///
/// It serialises to a versioned form, which holds copies of the files that were seen.
#[derive(Clone, Default)]
pub struct Session(Arc<Mutex<Memory>>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Memory {
    /// The oldest first. Paths here are absolute, so tools with different roots agree.
    files: Vec<Record>,
    states: BTreeMap<String, Bytes>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    #[serde(flatten)]
    seen: Seen,
    copy: Option<Bytes>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Bytes(#[serde(with = "toolbay_wit::base64_bytes")] Vec<u8>);

impl Memory {
    fn get(&self, path: &str) -> Option<&Record> {
        self.files.iter().rev().find(|record| record.seen.path == path)
    }

    fn take(&mut self, path: &str) -> Option<Record> {
        let index = self.files.iter().rposition(|record| record.seen.path == path)?;
        Some(self.files.remove(index))
    }

    fn mark(&mut self, mut new: Record) {
        if let Some(old) = self.take(&new.seen.path).filter(|o| o.seen.version == new.seen.version)
        {
            if old.seen.unit == new.seen.unit {
                new.seen.spans.extend(old.seen.spans);
            }
            new.copy = new.copy.or(old.copy);
        }
        new.seen.join_spans();
        new.seen.spans.truncate(MAX_SPANS);
        new.seen.spans.shrink_to_fit();
        self.files.push(new);
        self.files.drain(..self.files.len().saturating_sub(MAX_FILES));
        let mut kept = 0;
        for record in self.files.iter_mut().rev() {
            kept += record.copy.as_ref().map_or(0, |copy| copy.0.len());
            if kept > MAX_COPIES_BYTES {
                record.copy = None;
            }
        }
    }
}

impl Session {
    /// A session that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether both are handles on one session.
    pub fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The absolute paths of the files that it has seen, the latest first.
    pub fn seen_paths(&self) -> Vec<String> {
        lock(&self.0).files.iter().rev().map(|record| record.seen.path.clone()).collect()
    }

    /// Forgets every file, as when the conversation no longer holds what was read.
    pub fn forget_files(&self) {
        lock(&self.0).files.clear();
    }

    /// A session that starts out the same, and goes its own way.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(lock(&self.0).clone())))
    }

    /// Repeats here what changed between `before` and `after`, so that several processes can
    /// share one stored session.
    pub fn catch_up(&self, before: &Self, after: &Self) {
        let before = lock(&before.0).clone();
        let after = lock(&after.0).clone();
        let mut memory = lock(&self.0);
        for gone in before.files.iter().filter(|old| after.get(&old.seen.path).is_none()) {
            memory.take(&gone.seen.path);
        }
        for record in after.files.into_iter().filter(|new| before.get(&new.seen.path) != Some(new))
        {
            memory.mark(record);
        }
        let changed = |(tool, state): &(String, Bytes)| before.states.get(tool) != Some(state);
        memory.states.extend(after.states.into_iter().filter(changed));
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<M> {
    version: u32,
    #[serde(flatten)]
    memory: M,
}

impl Serialize for Session {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Stored { version: FORMAT_VERSION, memory: &*lock(&self.0) }.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Session {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let Stored { version, memory } = Stored::<serde_json::Value>::deserialize(from)?;
        if version != FORMAT_VERSION {
            return Err(D::Error::custom(format!(
                "it has session format {version}, and this Toolbay knows only {FORMAT_VERSION}"
            )));
        }
        let memory = serde_json::from_value(memory).map_err(D::Error::custom)?;
        Ok(Self(Arc::new(Mutex::new(memory))))
    }
}

impl Scope {
    fn session_root(&self) -> &str {
        self.access.real_root_name().trim_end_matches('/')
    }

    /// The session's name for a path, if this call may know of it.
    fn key(&self, path: &str) -> Option<String> {
        let known = crate::fs::check_path(path).is_ok() && self.shows(path, false);
        known.then(|| format!("{}/{path}", self.session_root()))
    }

    fn recall<T>(&self, path: &str, pick: impl FnOnce(&Record) -> Option<T>) -> Option<T> {
        let key = self.key(path)?;
        lock(&self.terms.session.0).get(&key).and_then(pick)
    }
}

impl session::Session for Scope {
    fn get_seen(&self, path: &str) -> Option<Seen> {
        self.recall(path, |record| Some(Seen { path: path.into(), ..record.seen.clone() }))
    }

    fn list_seen(&self) -> Vec<Seen> {
        let visible = |Record { seen, .. }: &Record| {
            let path = seen.path.strip_prefix(self.session_root())?.strip_prefix('/')?;
            self.shows(path, false).then(|| Seen { path: path.into(), ..seen.clone() })
        };
        lock(&self.terms.session.0).files.iter().rev().filter_map(visible).collect()
    }

    fn mark_seen(&self, seen: Seen, copy: Option<&[u8]>) {
        if self.terms.dry_run || seen.version.len().max(seen.unit.len()) > MAX_LABEL_BYTES {
            return;
        }
        if let Some(path) = self.key(&seen.path) {
            let copy = copy.filter(|copy| copy.len() <= MAX_COPY_BYTES).map(|c| Bytes(c.into()));
            lock(&self.terms.session.0).mark(Record { seen: Seen { path, ..seen }, copy });
        }
    }

    fn get_copy(&self, path: &str) -> Option<Vec<u8>> {
        self.recall(path, |record| record.copy.clone()).map(|copy| copy.0)
    }

    fn forget(&self, path: &str) {
        if let Some(key) = self.key(path).filter(|_| !self.terms.dry_run) {
            lock(&self.terms.session.0).take(&key);
        }
    }

    fn get_state(&self) -> Vec<u8> {
        let memory = lock(&self.terms.session.0);
        memory.states.get(&self.terms.tool).map(|state| state.0.clone()).unwrap_or_default()
    }

    fn set_state(&self, state: &[u8]) -> Result<()> {
        if state.len() > MAX_STATE_BYTES {
            return Err(Error::new(code::LIMIT, "a tool's state has at most 64 KiB"));
        }
        if !self.terms.dry_run {
            lock(&self.terms.session.0).states.insert(self.terms.tool.clone(), Bytes(state.into()));
        }
        Ok(())
    }
}
