//! One part of a led walk. As in the tool's own, a step goes depth first for a while and hands back
//! what is left, so it covers one unbroken stretch of the path order.

use std::ops::Range;
use std::sync::Arc;

use toolbay_index_protocol::{
    self as protocol, Bytes, Levels, NOTHING, Opened, Probe, Request, Seen, Visit, Visited, key,
};
use toolbay_ports::code;
use toolbay_ports::wit::fs::Kind;
use toolbay_ports::wit::tool::{Failure, Step};

use super::{Guest, State, Walk};
use crate::index::builder::Wanted;
use crate::index::join;
use crate::index::memory::{Kept, Record};
use crate::index::names::{Names, some_name_holds};
use crate::index::tree::{FileId, Listed, NO_FILE};

/// A file that the filters let through is likely to match, and costs about as much as this many.
const CANDIDATE_COST: usize = 4;

/// A step has at most this many items, however cheap they are.
const MAX_ITEMS: usize = 4096;

/// A folder that the walk is in.
pub(super) struct Entered {
    path: String,
    record: Arc<Record>,
    /// One for each of the record's names, if the tree had numbered them by the barrier.
    files: Option<Arc<[FileId]>>,
}

/// Those of a folder that are still to come.
type Entries = (Arc<Entered>, Range<usize>);

pub(super) enum Part {
    /// The folder where the walk starts.
    Base,
    /// Some of a record's entries.
    Entries(Arc<Entered>, Range<usize>),
}

/// What one step has come to.
#[derive(Default)]
pub(super) struct Stretch {
    items: Vec<Kept>,
    /// For each [`Kept::File`], its id if its outcome can be remembered.
    ids: Vec<Option<FileId>>,
    cost: usize,
    pub files_spared: u64,
}

impl Stretch {
    pub fn pass(&mut self, codes: &str) {
        match self.items.last_mut() {
            _ if codes.is_empty() => {}
            Some(Kept::Passed(earlier)) => earlier.push_str(codes),
            _ => self.items.push(Kept::Passed(codes.into())),
        }
    }

    pub fn add(&mut self, item: &Kept) {
        match item {
            Kept::Passed(codes) => self.pass(codes),
            _ => self.items.push(item.clone()),
        }
    }
}

impl Entered {
    fn path_of(&self, entry: usize) -> String {
        join(&self.path, self.record.names.name(self.record.entries[entry].0 as usize))
    }
}

fn faulty() -> Failure {
    Failure::new(code::IO, "The tool and the search index disagree: a fault in Toolbay.")
}

impl Walk {
    /// Does one part, with the help of an instance of the tool.
    pub fn step(&self, part: &[u8], guest: &mut Guest<'_>) -> Result<Step, Failure> {
        let number = part.try_into().map(usize::from_le_bytes).map_err(|_| faulty())?;
        let part = self.parts.lock().get_mut(number).and_then(Option::take).ok_or_else(faulty)?;
        let (mut stretch, mut stack) = (Stretch::default(), Vec::new());
        let start = match part {
            Part::Base => {
                let (base, levels) = (self.query.base.clone(), &self.query.levels);
                let is_named = !base.is_empty();
                stack.extend(self.enter(base, levels, is_named, &mut stretch, guest)?);
                key(&self.query.base)
            }
            Part::Entries(folder, entries) => {
                let start = key(&folder.path_of(entries.start));
                if self.is_beyond(&start) {
                    return Ok(Step::default());
                }
                stack.push((folder, entries));
                start
            }
        };
        while stretch.cost < self.query.stride
            && stretch.items.len() < MAX_ITEMS
            && let Some((folder, entries)) = stack.last_mut()
        {
            let Some(entry) = entries.next() else {
                stack.pop();
                continue;
            };
            match folder.record.entries[entry].1 {
                Visit::File | Visit::NotableFile => self.add_file(folder, entry, &mut stretch),
                visit => {
                    let (path, is_named) = (folder.path_of(entry), visit == Visit::NamedFolder);
                    let inner =
                        self.enter(path, &folder.record.levels, is_named, &mut stretch, guest)?;
                    stack.extend(inner);
                }
            }
        }
        let found = self.visit(&start, stretch, guest)?;
        Ok(Step { found, parts: self.parts(stack) })
    }

    fn is_beyond(&self, start: &[u8]) -> bool {
        self.cutoff.lock().as_deref().is_some_and(|cutoff| cutoff < start)
    }

    /// What is left of `stack`, in path order. A big folder is cut up, so that threads can share it.
    fn parts(&self, stack: Vec<Entries>) -> Vec<Vec<u8>> {
        let (mut numbers, size) = (Vec::new(), self.query.stride.max(1));
        for (folder, entries) in stack.into_iter().rev() {
            for first in entries.clone().step_by(size) {
                if self.is_beyond(&key(&folder.path_of(first))) {
                    return numbers;
                }
                let mut parts = self.parts.lock();
                numbers.push(parts.len().to_le_bytes().into());
                parts.push(Some(Part::Entries(
                    folder.clone(),
                    first..entries.end.min(first + size),
                )));
            }
        }
        numbers
    }

    /// A file's id, and what was known of it at the barrier.
    fn state(&self, files: Option<&[FileId]>, at: u32) -> (FileId, State) {
        let id = files.map_or(NO_FILE, |files| files[at as usize]);
        let unnumbered = if self.has_room { State::Due } else { State::Unknown };
        (id, self.states.get(id as usize).copied().unwrap_or(unnumbered))
    }

    fn add_file(&self, folder: &Entered, entry: usize, stretch: &mut Stretch) {
        let (at, visit) = folder.record.entries[entry];
        let (id, state) = self.state(folder.files.as_deref(), at);
        let remembered = self.outcomes.as_ref().filter(|_| state == State::Remembered);
        if let Some(outcome) = remembered.and_then(|outcomes| outcomes.get(id)) {
            stretch.add(outcome);
        } else if state == State::RuledOut && visit == Visit::File {
            stretch.pass(NOTHING.encode_utf8(&mut [0; 4]));
        } else {
            let is_known = matches!(state, State::Candidate | State::RuledOut);
            stretch.cost += if is_known && self.is_narrowed { CANDIDATE_COST } else { 1 };
            stretch.items.push(Kept::File(folder.path_of(entry)));
            stretch.ids.push(is_known.then_some(id));
            return;
        }
        stretch.files_spared += 1;
    }

    /// Which of [`Self::views`] has a folder with these names.
    fn view_for(&self, names: &Names) -> usize {
        let is_held = |parts: &Vec<String>| some_name_holds(names.text(), parts);
        usize::from(self.query.name_parts.as_ref().is_some_and(|sets| !sets.iter().any(is_held)))
    }

    /// Adds what a folder's opening records, and returns its entries unless they are added too.
    fn enter(
        &self,
        path: String,
        levels: &Levels,
        is_named: bool,
        stretch: &mut Stretch,
        guest: &mut Guest<'_>,
    ) -> Result<Option<Entries>, Failure> {
        if self.shortcut.as_ref().is_some_and(|it| it.pass(&path, levels, is_named, stretch)) {
            return Ok(None);
        }
        let in_tree = join(self.caller.root(), &path);
        let listed = self.shared.listing(&in_tree, self.caller.clock());
        let remembered = listed.as_ref().and_then(|Listed { names, .. }| {
            let record = self.views[self.view_for(names)].records.get(&*path)?;
            (record.names == *names && record.is_for(levels, is_named)).then(|| record.clone())
        });
        let (record, is_real) = match remembered {
            Some(record) => (record, true),
            None => {
                let opened = self.open(&path, levels, is_named, listed.as_ref(), guest)?;
                stretch.cost += 1 + opened.0.names.len() - opened.0.entries.len();
                opened
            }
        };
        record.skipped.iter().for_each(|item| stretch.add(item));

        let is_due = listed.is_none() && self.has_room;
        let listed = listed.filter(|it| it.numbered_at <= self.barrier && it.names == record.names);
        let files = listed.map(|listed| listed.files);
        let searched = record.entries.iter().filter(|_| self.query.search.is_some());
        let due = searched.map(|(at, _)| *at).filter(|at| {
            self.state(files.as_deref(), *at).1 == State::Due
                && record.names.kind(*at as usize) == Kind::File
        });
        let due: Vec<_> = due.collect();
        if is_real && (is_due || !due.is_empty()) {
            let wanted = Wanted { names: record.names.clone(), files: due };
            self.learnt.lock().wanted.push((in_tree, wanted));
        }
        let entries = 0..record.entries.len();
        Ok(Some((Entered { path, record, files }.into(), entries)))
    }

    /// Has the tool judge a folder. Also tells whether it was listed by this very path, with no link
    /// on the way.
    fn open(
        &self,
        folder: &str,
        levels: &Levels,
        is_named: bool,
        listed: Option<&Listed>,
        guest: &mut Guest<'_>,
    ) -> Result<(Arc<Record>, bool), Failure> {
        let step =
            guest(protocol::write(&Request::Open { folder, levels: levels.clone(), is_named }))?;
        let opened = step.parts.first().and_then(|reply| protocol::read::<Opened<'_>>(reply));
        let Opened { scope, skipped, levels: inner, entries, mut probes } =
            opened.ok_or_else(faulty)?;

        let places = |names: &Names| -> Option<Vec<_>> {
            entries.iter().map(|(name, visit)| Some((names.find(name)? as u32, *visit))).collect()
        };
        let real = self.caller.listings().take(folder).and_then(|it| Some((places(&it)?, it)));
        let is_real = real.is_some();
        let (entries, names) = real.unwrap_or_else(|| {
            let names: Vec<_> = entries.iter().map(|(name, _)| (*name, Kind::Other)).collect();
            ((0..).zip(entries.iter().map(|(_, visit)| *visit)).collect(), Names::of_sorted(&names))
        });
        let shared = listed.map(|listed| &listed.names).filter(|it| ***it == names).cloned();
        let record = Arc::new(Record {
            names: shared.unwrap_or_else(|| names.into()),
            outer_levels: levels.clone(),
            is_named,
            skipped: skipped.iter().map(Kept::new).collect(),
            levels: inner,
            entries,
        });

        // To repeat a `stat` that was refused could ask the user about what another call never needs.
        let is_refusal = |(probe, seen): &mut (Probe, Seen)| matches!((probe, seen), (Probe::Stat(..), Seen::Failed(why)) if why == code::DENIED);
        let refusals = probes.extract_if(.., is_refusal).count();
        let mut learnt = self.learnt.lock();
        learnt.probes.append(&mut probes);
        if is_real && refusals == 0 && scope.as_ref() == Some(&self.query.scope) {
            learnt.records[self.view_for(&record.names)].push((folder.into(), record.clone()));
        }
        Ok((record, is_real))
    }

    /// Has the tool look at a stretch's files, and returns its record of the stretch.
    fn visit(
        &self,
        start: &[u8],
        stretch: Stretch,
        guest: &mut Guest<'_>,
    ) -> Result<Vec<u8>, Failure> {
        let wants_outcomes = self.outcomes.is_some() && stretch.ids.iter().any(Option::is_some);
        let items = stretch.items.iter().map(Kept::item).collect();
        let step =
            guest(protocol::write(&Request::Visit { start: Bytes(start), items, wants_outcomes }))?;
        let visited = step.parts.first().and_then(|reply| protocol::read::<Visited<'_>>(reply));
        let Visited { outcomes, cutoff } = visited.ok_or_else(faulty)?;
        if let Some(Bytes(cutoff)) = cutoff.filter(|it| !self.is_beyond(it.0)) {
            *self.cutoff.lock() = Some(cutoff.into());
        }
        // Each file that was opened has made events, and the kernel's queue is short.
        if stretch.ids.len() >= self.query.stride / CANDIDATE_COST / 2
            && self.query.search.is_some()
            && let Some(mut tree) = self.shared.tree.try_lock()
        {
            tree.catch_up();
        }

        let mut learnt = self.learnt.lock();
        learnt.files_spared += stretch.files_spared;
        for (id, outcome) in stretch.ids.into_iter().zip(&outcomes) {
            if let Some(id) = id.filter(|_| learnt.outcome_bytes < self.max_outcome_bytes) {
                let outcome = match outcome {
                    // Its code is always the same, and need not be copied.
                    protocol::Item::Passed(_) => Kept::Passed(String::new()),
                    _ => Kept::new(outcome),
                };
                learnt.outcome_bytes += outcome.bytes();
                learnt.outcomes.push((id, outcome));
            }
        }
        Ok(step.found)
    }
}
