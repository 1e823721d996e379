//! A remembered walk laid out flat, so that a subtree with nothing to look at is passed in one go.
//!
//! It has a place for each entry, in the walk's order. It holds for as long as its family does, but
//! for the folders that the tree has logged as changed since.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use toolbay_index_protocol::{Levels, NOTHING, UNWANTED, Visit};

use super::join;
use super::memory::{Kept, Record};
use super::names::some_name_holds;
use super::tree::{FileId, NO_FILE, Time};

type Place = u32;

/// A folder's record, and its files' ids.
pub(super) type Known = (Arc<Record>, Arc<[FileId]>);

#[derive(Default)]
pub(super) struct Route {
    pub as_of: Time,
    /// How many records its view had taken in.
    pub records_seen: u64,
    /// For each place, what is counted if nothing is found there.
    pub codes: String,
    /// The files, each with whether it must be visited even if it is ruled out.
    pub files: Vec<(Place, FileId, bool)>,
    /// The entries that are more than a count.
    pub notes: Vec<(Place, Kept)>,
    /// The folders that have no record.
    pub holes: Vec<Place>,
    folders: HashMap<String, (Range<Place>, Arc<Record>)>,
    /// All names of all folders, and for each folder where they end and its first place.
    names: String,
    name_ends: Vec<(usize, Place)>,
}

impl Route {
    /// Follows the records from `base` on. `find` gives a folder's, if one holds for these levels
    /// and whether it is named.
    pub fn new(
        base: &str,
        levels: &Levels,
        find: impl Fn(&str, &Levels, bool) -> Option<Known>,
    ) -> Self {
        let mut route = Self::default();
        let first = route.enter(base.into(), find(base, levels, !base.is_empty()));
        let mut stack = Vec::from_iter(first);
        while let Some((path, (record, files), entries)) = stack.last_mut() {
            let Some(entry) = entries.next() else {
                let end = route.end();
                route
                    .folders
                    .entry(std::mem::take(path))
                    .and_modify(|(places, _)| places.end = end);
                stack.pop();
                continue;
            };
            let (at, visit) = record.entries[entry];
            if matches!(visit, Visit::File | Visit::NotableFile) {
                let id = files.get(at as usize).copied().unwrap_or(NO_FILE);
                route.files.push((route.end(), id, visit == Visit::NotableFile));
                route.codes.push(NOTHING);
            } else {
                let path = join(path, record.names.name(at as usize));
                let known = find(&path, &record.levels, visit == Visit::NamedFolder);
                stack.extend(route.enter(path, known));
            }
        }
        route
    }

    fn end(&self) -> Place {
        self.codes.len() as Place
    }

    fn enter(
        &mut self,
        path: String,
        known: Option<Known>,
    ) -> Option<(String, Known, Range<usize>)> {
        let start = self.end();
        let Some((record, files)) = known else {
            self.holes.push(start);
            self.codes.push(UNWANTED);
            return None;
        };
        for item in &record.skipped {
            if let Kept::Passed(codes) = item {
                self.codes.push_str(codes);
            } else {
                self.notes.push((self.end(), item.clone()));
                self.codes.push(UNWANTED);
            }
        }
        self.names.push_str(record.names.text());
        self.name_ends.push((self.names.len(), start));
        self.folders.insert(path.clone(), (start..start, record.clone()));
        let entries = 0..record.entries.len();
        Some((path, (record, files), entries))
    }

    /// The places of a folder and all under it, and its record. Only an empty base has no place.
    pub fn folder(&self, path: &str) -> Option<&(Range<Place>, Arc<Record>)> {
        self.folders.get(path)
    }

    /// The first place of each folder where some name holds all of `parts`, which have no slash.
    pub fn folders_with(&self, parts: &[String]) -> Vec<Place> {
        let finder = memmem::Finder::new(parts.first().map_or("", String::as_str));
        let (mut places, mut from) = (Vec::new(), 0);
        while let Some(at) = finder.find(&self.names.as_bytes()[from..])
            && let folder = self.name_ends.partition_point(|(end, _)| *end <= from + at)
            && let Some(&(end, place)) = self.name_ends.get(folder)
        {
            let start = folder.checked_sub(1).map_or(0, |before| self.name_ends[before].0);
            places.extend(some_name_holds(&self.names[start..end], parts).then_some(place));
            from = end;
        }
        places
    }

    pub fn bytes(&self) -> usize {
        let paths: usize = self.folders.keys().map(|path| path.len() + 128).sum();
        let lists = size_of_val(&*self.files) + size_of_val(&*self.notes);
        self.codes.len() + self.names.len() + lists + paths
    }
}
