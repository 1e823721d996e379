//! Works out what undoing some changes takes, given what the root holds now. It never plans to
//! remove or overwrite what the journal could not keep.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolbay_ports::{Error, Result, code};

use super::state::{Content, PathChange, State, is_folder, is_not_kept};
use super::store::{self, Store, fingerprint, identity};
use super::{Locked, files_in};
use crate::{disk, git};

/// What to do about a path that someone changed after the call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnConflict {
    /// Change nothing at all.
    #[default]
    Stop,
    /// Leave that path, and undo the rest.
    Skip,
    /// Undo it too. What it holds is kept, so that this can be undone.
    Overwrite,
}

/// What an undo does.
#[derive(Debug, Default)]
pub struct Plan {
    /// From what is there to what will be. A folder comes before what is in it.
    pub steps: Vec<PathChange>,
    /// The paths that someone changed after the call.
    pub conflicts: Vec<PathBuf>,
    /// The paths that stay as they are, since the journal does not have both of their states.
    pub not_kept: Vec<PathBuf>,
    /// What was not kept, but only moved: from where it is to where it was.
    pub(super) moves: Vec<(PathBuf, PathBuf)>,
}

/// One change for each path, from changes that come the oldest first; and the paths that someone
/// else changed between two of them.
pub(super) fn combine<'a>(
    store: &mut Store,
    changes: impl IntoIterator<Item = &'a PathChange>,
) -> (BTreeMap<PathBuf, PathChange>, BTreeSet<PathBuf>) {
    let (mut all, mut broken) = (BTreeMap::<PathBuf, PathChange>::new(), BTreeSet::new());
    for later in changes {
        let Some(earlier) = all.get_mut(&later.path) else {
            all.insert(later.path.clone(), later.clone());
            continue;
        };
        let between = later
            .packed
            .as_ref()
            .map_or(later.before.clone(), |id| ref_file(store, id, &earlier.after));
        let is_unknown = is_not_kept(&earlier.after) || is_not_kept(&between);
        // Two commands that ran at the same time can both list one change.
        let is_repeated = (&earlier.before, &earlier.after) == (&later.before, &later.after);
        if !is_unknown
            && !is_repeated
            && !is_folder(&earlier.after)
            && !store.is_same(&later.path, &earlier.after, &between)
        {
            broken.insert(later.path.clone());
        }
        earlier.after = later.after.clone();
    }
    (all, broken)
}

/// A loose ref with this value, and the mode of `like`.
fn ref_file(store: &mut Store, id: &str, like: &Option<State>) -> Option<State> {
    let mode = if let Some(State::File { mode, .. }) = like { *mode } else { 0o644 };
    store.put_file(format!("{id}\n").as_bytes(), mode)
}

/// Fails if a content that it needs is damaged. With `is_forced`, it also removes what is too big.
pub(super) fn plan<'a>(
    locked: &mut Locked<'_>,
    changes: impl IntoIterator<Item = &'a PathChange>,
    on_conflict: OnConflict,
    is_forced: bool,
) -> Result<Plan> {
    let mut states = BTreeMap::<_, Vec<_>>::new();
    let changes = changes.into_iter().inspect(|change| {
        states.entry(&change.path).or_default().push(&change.before);
    });
    let (all, broken) = combine(&mut locked.store, changes);
    // If something else is in its old place, it stays where it is.
    let (moves, stuck): (Vec<_>, Vec<_>) =
        moves(&all).into_iter().partition(|it| disk::stat(&it.1).is_none());
    let mut plan =
        Plan { moves, not_kept: stuck.iter().map(|it| it.0.clone()).collect(), ..Plan::default() };
    let (mut steps, mut unpacked) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (path, change) in &all {
        if plan.moves.iter().any(|(from, to)| path.starts_with(from) || path == to)
            || stuck.iter().any(|(from, _)| path.starts_with(from))
        {
            continue;
        }
        let (now, mut target) = (locked.current(path), change.before.clone());
        let store = &mut locked.store;
        // Someone may have built on git's new objects, so they go only with their repository.
        if let Some(objects) =
            path.ancestors().find(|it| it.ends_with("objects") && git::is_in_git(it))
        {
            let goes = all.get(objects).is_some_and(|it| it.before.is_none());
            if (now.is_none() != target.is_none())
                && (goes || now.is_none())
                && !is_not_kept(&target)
            {
                steps.insert(path.clone(), PathChange::new(path.clone(), now, target));
            } else if now.is_none() && is_not_kept(&target) {
                plan.not_kept.push(path.clone());
            }
            continue;
        }
        let is_file_as_left =
            |left| disk::stat(path).is_some_and(|stat| fingerprint(&stat) == left);
        let mut is_unchanged = store.is_same(path, &now, &change.after)
            || is_folder(&now) && (is_folder(&change.after) || is_folder(&target))
            || matches!(change.after, Some(State::NotKept { fingerprint, .. }) if is_file_as_left(fingerprint))
            // It stands between two of the changes, as an undo that was killed can leave it.
            || states[path][1..].iter().any(|it| !is_not_kept(it) && store.is_same(path, &now, it));
        // `git gc` may have moved the ref into `packed-refs` since.
        let mut unpack = None;
        if let Some((git, name)) =
            git::as_ref(path).filter(|it| !all.contains_key(&it.0.join("packed-refs")))
        {
            let packed = git::packed_ref(git, name);
            if now.is_none() && (target.is_some() || packed != change.packed) {
                let loose = packed.as_ref().and_then(|id| ref_file(store, id, &change.after));
                is_unchanged = store.is_same(path, &loose, &change.after)
                    || store.is_same(path, &loose, &target)
                    || is_folder(&target);
            }
            if target.is_none() && packed != change.packed {
                target = change.packed.as_ref().and_then(|id| ref_file(store, id, &change.after));
                unpack = target.is_none().then_some((git, name));
            }
        }
        let is_big_folder =
            is_not_kept(&change.after) && is_folder(&now) && !change.is_from_later();
        if unpack.is_none() && store.is_same(path, &now, &target) && !is_big_folder {
            continue;
        } else if is_not_kept(&target) || !is_forced && (is_not_kept(&now) || is_big_folder) {
            plan.not_kept.push(path.clone());
            continue;
        } else if !is_unchanged || broken.contains(path) {
            // An editor fetches in the background, and nothing depends on this file.
            plan.conflicts.extend((!path.ends_with("FETCH_HEAD")).then(|| path.clone()));
            if on_conflict != OnConflict::Overwrite {
                continue;
            }
        }
        unpack.into_iter().for_each(|(git, name)| unpacked.entry(git).or_default().push(name));
        steps.extend(
            (now != target).then(|| (path.clone(), PathChange::new(path.clone(), now, target))),
        );
    }
    for (git, names) in unpacked {
        let path = git.join("packed-refs");
        let target = locked.store.put_file(&git::packed_refs_without(git, &names), 0o644);
        steps.insert(path.clone(), PathChange::new(path.clone(), locked.current(&path), target));
    }
    add_pruned_objects(&locked.store, &mut steps);
    leave_what_is_in_the_way(&mut steps, &mut plan);
    for (from, to) in &plan.moves {
        let moved = Some(State::NotKept { identity: identity(from), fingerprint: 1 });
        steps.insert(from.clone(), PathChange::new(from.clone(), moved.clone(), None));
        steps.insert(to.clone(), PathChange::new(to.clone(), None, moved));
    }
    plan.steps = steps.into_values().collect();
    verify(locked, &plan.steps).map(|()| plan)
}

/// Finds what was not kept and has left its place, among the paths that are new.
fn moves(all: &BTreeMap<PathBuf, PathChange>) -> Vec<(PathBuf, PathBuf)> {
    let gone = all.values().filter_map(|it| match it.before {
        Some(State::NotKept { identity: identity @ 1.., .. })
            if store::identity(&it.path) != identity =>
        {
            Some((identity, &it.path))
        }
        _ => None,
    });
    let mut gone: BTreeMap<_, _> = gone.collect();
    if gone.is_empty() {
        return Vec::new();
    }
    let new = all.values().filter(|it| it.before.is_none() && disk::stat(&it.path).is_some());
    new.filter_map(|it| Some((it.path.clone(), gone.remove(&identity(&it.path))?.clone())))
        .collect()
}

/// Old refs and an old index may need objects that `git gc` has removed since.
fn add_pruned_objects(store: &Store, steps: &mut BTreeMap<PathBuf, PathChange>) {
    let restored = steps.values().filter(|it| it.after.is_some()).map(|it| &it.path);
    let folders = restored.filter_map(|path| match git::as_ref(path) {
        Some((git, _)) => Some(git),
        None => path.parent().filter(|_| {
            git::is_in_git(path)
                && ["index", "HEAD", "packed-refs"].iter().any(|it| path.ends_with(it))
        }),
    });
    let folders: BTreeSet<PathBuf> = folders.map(PathBuf::from).collect();
    for git in folders.iter().filter(|git| git.join("objects").is_dir()) {
        let copy = store.objects.copy_of(git);
        for kept in files_in(&copy).flat_map(|folder| files_in(&folder)) {
            let path = git.join("objects").join(kept.strip_prefix(&copy).unwrap_or(&kept));
            if let (None, Some(stat), Some(_)) =
                (disk::stat(&path), disk::stat(&kept), git::as_object(&path))
            {
                let step = PathChange::new(
                    path.clone(),
                    None,
                    Some(store::file(&stat, Content::GitObject)),
                );
                steps.entry(path).or_insert(step);
            }
        }
    }
}

/// A folder with something else in it stays, and nothing is restored through a link or a file.
fn leave_what_is_in_the_way(steps: &mut BTreeMap<PathBuf, PathChange>, plan: &mut Plan) {
    let paths: Vec<_> = steps.keys().rev().cloned().collect();
    for path in paths {
        let step = &steps[&path];
        let goes = |inside: &Path| {
            steps.get(inside).is_some_and(|it| it.after.is_none())
                || plan.moves.iter().any(|it| it.0 == inside)
        };
        let is_full = is_folder(&step.before)
            && !is_folder(&step.after)
            && !files_in(&path).all(|it| goes(&it));
        let is_no_folder = |above: &Path| match steps.get(above) {
            Some(step) => Some(!is_folder(&step.after)),
            None => above.symlink_metadata().ok().map(|facts| !facts.is_dir()),
        };
        if is_full
            || step.after.is_some() && path.ancestors().skip(1).find_map(is_no_folder) == Some(true)
        {
            plan.conflicts.extend(step.after.is_some().then(|| path.clone()));
            steps.remove(&path);
        }
    }
    plan.conflicts.sort();
    plan.conflicts.dedup();
}

fn verify(locked: &mut Locked<'_>, steps: &[PathChange]) -> Result<()> {
    let damaged = |path: &Path, cause: &dyn std::fmt::Display| {
        let (path, folder) =
            (path.strip_prefix(&locked.journal.root).unwrap_or(path), locked.folder);
        Error::new(
            code::IO,
            format!(
                "the journal in {} is damaged: its copy of {path:?} cannot be used ({cause}). Nothing was \
             changed; restore that file from git or a backup",
                folder.display()
            ),
        )
    };
    let mut objects = Vec::new();
    for PathChange { path, after, .. } in steps {
        match after {
            Some(State::File { content: Content::GitObject, .. }) => objects.push(path.as_path()),
            Some(State::File { size, content, .. }) => {
                drop(locked.store.read(path, *size, content).map_err(|it| damaged(path, &it))?)
            }
            _ => {}
        }
    }
    locked
        .store
        .objects
        .verify(objects.into_iter())
        .map_err(|path| damaged(path, &"git rejects it"))
}
