//! Lets a command change protected files, and settles each change when it ends: the change stands
//! if it is harmless, if git brought it from the user's history, or if the user approves.
//!
//! What a program outside acts on at once is a private copy meanwhile (`copies`). `list` finds the
//! protected files, `harmless` and `history` spare questions, and `halves` catches a git command
//! that could not write all its files. For a job, which is settled whenever it is read, `seals` tells
//! its changes from the user's.

mod added;
mod copies;
mod denied;
mod folder;
mod git_trace;
mod halves;
mod harmless;
mod history;
mod list;
mod refresh;
mod seals;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use toolbay_ports::Grant;
use toolbay_root::Feed;
use toolbay_root::git::{as_ref, is_in_git, is_in_objects, is_index};
use toolbay_root::journal::{PathChange, PendingEntry, State};
use toolbay_wit::{Error, Result, code};

pub(crate) use self::added::AddedFolder;
pub(crate) use self::copies::Copies;
#[cfg(target_os = "linux")]
pub(crate) use self::copies::MOUNT_POINT;
use self::git_trace::GitTrace;
use self::history::History;
use self::list::Protected;
use self::seals::Seals;
use crate::git::Repository;
use crate::guarded::{Finder, GuardedPaths};
use crate::judge::{CommandCall, NobodyToAsk};
use crate::view::{PathView, shown};

const MAX_NAMED: usize = 10;

/// What a command's settlement begins from.
pub(crate) struct Setting<'a> {
    pub root: &'a Path,
    pub grant: &'a Grant,
    pub found: &'a GuardedPaths,
    pub can_mount: bool,
    /// Whether the protected files that have no private copy are read-only, as for a job.
    pub seals: bool,
    /// Whether the command is yet to start, and names git.
    pub starts_git: bool,
}

/// All that settling one command takes. It is stored, in case the host is killed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settlement {
    root: PathBuf,
    patterns: Vec<String>,
    repository: Option<Repository>,
    began: SystemTime,
    pub copies: Copies,
    pub git_trace: GitTrace,
    /// Files that would redirect git, and cannot be covered since they do not exist.
    must_not_appear: Vec<PathBuf>,
    pub seals: Seals,
    /// The protected files that were there when a job was last settled, and were allowed to stay.
    #[serde(skip)]
    settled: Option<HashSet<PathBuf>>,
    #[serde(skip)]
    index_follows_copies: bool,
}

impl Settlement {
    /// `home` is a folder that the command can write. `copies` may be an earlier command's spares.
    pub fn new(root: &Path, home: &Path, copies: Copies) -> Self {
        let (patterns, repository, must_not_appear, seals, settled) = Default::default();
        let (began, git_trace) = (SystemTime::now(), GitTrace::new(home));
        Self {
            root: root.into(),
            patterns,
            repository,
            began,
            copies,
            git_trace,
            must_not_appear,
            seals,
            settled,
            index_follows_copies: false,
        }
    }

    /// Makes the copies, has `view` guard their originals, and has the journal keep the rest. A
    /// job's begins again each time that it has been settled.
    ///
    /// `with_view` is called once the view and the copies are final, so that the sandbox can be
    /// built while the journal looks at the root.
    pub fn begin(
        self,
        setting: &Setting<'_>,
        view: &mut PathView,
        call: &mut CommandCall<'_>,
        with_view: impl FnOnce(&Self, &PathView) -> Result<()>,
    ) -> Result<Self> {
        let (mut this, &Setting { root, grant, found, can_mount, seals, starts_git }) =
            (self, setting);
        let journal = call.pending.journal().clone();
        (this.patterns, this.repository) =
            (grant.protected_patterns().to_vec(), view.repository.clone());
        (this.began, this.must_not_appear, this.seals) =
            (SystemTime::now(), Vec::new(), Seals::default());
        let settled = this.settled.take();
        if settled.is_some() {
            this.copies.start_over();
            this.git_trace.clear();
        }
        let (writes, mut files) = (!grant.write_roots().is_empty(), Vec::new());
        if writes {
            found.check()?;
            let protected =
                Protected::find(root, grant, found, this.repository.as_ref(), journal.git());
            for git in protected.entered.iter().filter(|it| view.writes(it)) {
                let file = git.join("commondir");
                this.must_not_appear.extend(
                    (file.symlink_metadata().is_err() && file.to_str().is_some()).then_some(file),
                );
            }
            files = protected.files(|path| view.writes(path))?;
            protected
                .tops
                .iter()
                .filter(|it| can_mount && call.judge.forbids(it))
                .for_each(|it| view.protect(it));
            if can_mount {
                this.copies.cover_protected(&protected, root, view, call.pending)?;
            }
            // A file that a job has made since it was settled is yet to be judged.
            files.retain(|it| {
                !this.copies.is_in_folder(it) && settled.as_ref().is_none_or(|all| all.contains(it))
            });
            if can_mount && seals {
                let judged = protected.tops.iter().filter(|it| files.contains(it));
                judged.for_each(|it| view.protect(it));
                this.seals = Seals::new(view.protected());
            }
        }
        if can_mount {
            this.copies.hide_denied_from_git(view, &journal)?;
        }
        this.copies.complete().map_err(copies::failed)?;
        with_view(&this, view)?;
        if writes {
            let common = this.repository.iter().map(|it| it.common.clone());
            let tops = Vec::from_iter(common.filter(|it| view.writes(it)));
            call.pending.watch(&tops, &grant.hidden_from_all(root))?;
            call.pending.before(files)?;
        }
        if let Some(repository) = this.repository.as_ref().filter(|it| view.writes(&it.own))
            && starts_git
        {
            this.copies.refresh_index_for_copies(repository, &journal);
            this.index_follows_copies = true;
        }
        if writes {
            call.pending.set_note(
                postcard::to_stdvec(&this)
                    .map_err(|error| Error::new(code::IO, error.to_string()))?,
            )?;
        }
        Ok(this)
    }

    /// Whether the command has made a file that redirects git, and must be stopped.
    pub fn is_tampered_with(&self) -> bool {
        self.must_not_appear.iter().any(|path| path.symlink_metadata().is_ok())
    }

    /// Settles the command's changes, and returns notes on those that stay unapproved. `view`
    /// is `None` after a crash.
    pub fn settle(
        &mut self,
        grant: &Grant,
        finder: &Finder,
        view: Option<&PathView>,
        call: &mut CommandCall<'_>,
    ) -> Result<Vec<String>> {
        if grant.write_roots().is_empty() {
            return Ok(Vec::new());
        }
        self.seals.replaced();
        call.pending.leave_out(|path| self.seals.hold(path));
        let (journal, root) = (call.pending.journal().clone(), &*self.root);
        let mut problem = self.copies.return_git_files(&journal).err().map(|it| it.message);
        let (found, _reopened) = finder.search_closed_folders_too(root, grant, self.began);
        let protected =
            Protected::find(root, grant, &found, self.repository.as_ref(), journal.git());
        let may_change = |path: &Path| {
            !self.copies.is_in_folder(path)
                && !self.seals.hold(path)
                && view.is_none_or(|it| it.may_change(path))
        };
        let files = found.check().and_then(|()| protected.files(|_| true));
        problem = problem.or(files.as_ref().err().map(|it| it.message.clone()));
        let mut settled = HashSet::from_iter(files.unwrap_or_default());
        let mut changes =
            call.pending.end(settled.iter().filter(|it| may_change(it)).cloned(), may_change)?;
        changes.retain(|it| !it.is_from_later());
        let held = self.copies.changes(call.pending)?;
        let all = [&changes[..], &held[..]].concat();
        let moved_git = all.iter().any(|it| moves_git(&it.path)) && self.git_trace.ran_git();

        let mut history = History::new(call.pending, &changes, moved_git);
        let (mut doubtful, mut spared) = (Vec::new(), Vec::new());
        for change in all.iter().filter(|it| {
            !is_folder_change(it) || is_in_git(&it.path) || it.path.ends_with("objects")
        }) {
            let is_harmless = match harmless::judge_git_file(
                change,
                &all,
                root,
                self.repository.as_ref(),
                &journal,
            ) {
                Some(is_harmless) if change.before.is_none() && is_harmless => continue,
                Some(is_harmless) if grant.protects(".git") => is_harmless,
                None if !is_folder_change(change) && protected.covers(change, root, grant) => {
                    !call.judge.forbids(&change.path)
                        && (harmless::went_with_its_folder(change, &all, root, grant)
                            || history.has(change))
                }
                _ => continue,
            };
            match is_harmless {
                true => spared.extend(change.after.is_some().then_some(&change.path)),
                false => doubtful.push(change.clone()),
            }
        }
        // Git's files get no such benefit of the doubt, since the user's git runs what they name.
        let is_unsure = |it: &mut PathChange| {
            self.seals.were_broken(&it.path) && !is_in_git(&it.path) && !call.judge.can_ask()
        };
        let unsure: Vec<_> = doubtful.extract_if(.., is_unsure).map(|it| it.path).collect();
        let half = || halves::find(view.filter(|_| moved_git)?, &self.copies, &changes, &journal);
        let problem = problem.or_else(half);
        let verdict = match &problem {
            Some(problem) => Err(problem.clone()),
            None if doubtful.is_empty() => Ok(()),
            None if doubtful.iter().any(|it| self.must_not_appear.contains(&it.path)) => {
                Err("that file makes git take its config and hooks from elsewhere".into())
            }
            None => call.judge.approve(&journal, &doubtful).map_err(|error| error.message),
        };
        let note = (verdict.is_ok() && !spared.is_empty()).then(|| {
            format!(
                "Protected, but changed harmlessly or to a version from the user's history: {}",
                names(spared.into_iter(), root)
            )
        });
        let warning = (!unsure.is_empty()).then(|| {
            format!(
                "A program outside replaced {} while the job ran, and the job may have changed it \
                 too. It stays as it is: tell the user to check it.",
                names(unsure.iter(), root)
            )
        });
        for made in doubtful.iter().filter(|it| verdict.is_err() && it.before.is_none()) {
            settled.remove(&made.path);
        }
        let outcome = match verdict {
            Ok(()) => self.copies.apply(&held, call.pending),
            Err(why) => {
                self.refuse(&why, &doubtful, (changes, held), problem.is_some() || moved_git, call)
            }
        };
        let may_write = |it: &&Repository| view.is_some_and(|view| view.writes(&it.own));
        if let Some(repository) = self.repository.as_ref().filter(may_write)
            && (std::mem::take(&mut self.index_follows_copies) || self.git_trace.0.exists())
        {
            self.copies.refresh_index_for_originals(repository, &journal);
        }
        // What was put back or applied is there now, and was not before.
        let restored =
            all.iter().filter(|it| it.before.is_some() || self.copies.is_in_folder(&it.path));
        settled.extend(restored.map(|it| it.path.clone()));
        self.settled = Some(settled);
        outcome
            .and(call.pending.set_note(Vec::new()))
            .map(|()| note.into_iter().chain(warning).collect())
    }

    /// Takes back the `doubtful` changes, and with `is_whole` all the others: those in the root, and
    /// those that are held in copies.
    fn refuse(
        &self,
        why: &str,
        doubtful: &[PathChange],
        (changes, mut held): (Vec<PathChange>, Vec<PathChange>),
        is_whole: bool,
        call: &mut CommandCall<'_>,
    ) -> Result<()> {
        let journal = call.pending.journal().clone();
        // A repository in a big ignored folder is first seen when the index names it. Its old files
        // are not the command's, and it is enough to take the index back.
        let began =
            self.began.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs().cast_signed());
        let was_there = |it: &PathChange| {
            let is_unseen = it.before.is_none()
                && is_in_git(&it.path)
                && !it.path.parent().is_some_and(|it| journal.covers(it));
            is_unseen
                && journal.options().enabled
                && it.path.symlink_metadata().is_ok_and(|it| it.ctime() < began)
        };
        // With the repository gone there is no half of a git command left to mend.
        let has_repository = self.repository.as_ref().is_none_or(|it| it.own.join("HEAD").exists());
        // Most of what changed while a job ran may be the user's work.
        let is_job = call.pending.call().is_job;
        let has_old_repository = doubtful.iter().any(was_there);
        let is_whole = !is_job && (is_whole && has_repository || has_old_repository);
        let holds_doubtful =
            |it: &PathChange| doubtful.iter().any(|inside| inside.path.starts_with(&it.path));
        let goes = |it: &PathChange| {
            let names_it = has_old_repository && is_index(&it.path);
            (is_whole || names_it || it.before.is_none() && holds_doubtful(it)) && !was_there(it)
        };
        let refused: Vec<_> = doubtful.iter().filter(|it| !was_there(it)).cloned().collect();
        let others: Vec<_> =
            changes.into_iter().filter(|it| goes(it) && !doubtful.contains(it)).collect();
        call.judge.took_back(&[&refused[..], &others[..]].concat(), why);
        let (id, left) = call.pending.refuse(&refused, &others, is_whole)?;

        let (why, id) = (why.trim_end_matches('.'), journal.options().enabled.then_some(id));
        let mut text = match names(doubtful.iter().map(|it| &it.path), &self.root) {
            names if names.is_empty() => format!("The command's result could not stand: {why}."),
            names => format!(
                "The change to {names} during the command was refused and taken back: {why}."
            ),
        };
        text += match is_whole && id.is_some() {
            true => {
                " All that changed during the command was undone, so that no half of it remains."
            }
            false => " The other changes stay.",
        };
        if !left.is_empty() {
            text += &format!(" These could not be put back: {}.", names(left.iter(), &self.root));
        }
        text.extend(id.map(|id| match journal.options().is_elsewhere {
            true => format!(" It is kept as checkpoint {id} in the workspace's own journal."),
            false => format!(" `toolbay diff {id}` shows it. If it was the user's own work, `toolbay undo {id}` brings it back."),
        }));
        call.refusal = Some(text);
        held.retain(|it| !is_whole && !holds_doubtful(it));
        self.copies.apply(&held, call.pending)
    }
}

/// Whether it only makes or removes a folder, or changes one's mode.
fn is_folder_change(change: &PathChange) -> bool {
    [&change.before, &change.after].iter().all(|it| matches!(it, None | Some(State::Folder { .. })))
}

/// Whether a path is one of git's refs, its index or its config.
fn moves_git(path: &Path) -> bool {
    let is_named =
        ["index", "HEAD", "packed-refs", "config", ".git"].iter().any(|it| path.ends_with(it));
    is_in_git(path) && !is_in_objects(path) && (is_named || as_ref(path).is_some())
}

/// Up to [`MAX_NAMED`] paths, for a note.
fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>, root: &Path) -> String {
    let paths = BTreeSet::from_iter(paths).into_iter();
    let more = paths.len().checked_sub(MAX_NAMED + 1).map(|more| format!("and {} more", more + 1));
    paths.take(MAX_NAMED).map(|it| shown(it, root)).chain(more).collect::<Vec<_>>().join(", ")
}

/// Settles the protected files of a command whose host was killed. Returns what was taken back.
pub fn settle_interrupted(pending: &mut PendingEntry) -> Result<Option<String>> {
    let Ok(mut settlement) = postcard::from_bytes::<Settlement>(pending.note()) else {
        return Ok(None);
    };
    let grant = Grant::read_write().with_protected(settlement.patterns.clone())?;
    let judge = Arc::new(NobodyToAsk("Toolbay was stopped before anyone could approve it"));
    let mut call = CommandCall { pending, judge, refusal: None };
    let notes = settlement.settle(&grant, &Finder::new(Feed::default()), None, &mut call)?;
    let warnings = notes.into_iter().filter(|it| it.starts_with("A program outside"));
    Ok(call.refusal.into_iter().chain(warnings).reduce(|all, next| format!("{all} {next}")))
}
