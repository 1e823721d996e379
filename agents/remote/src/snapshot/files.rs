//! Which files of a root belong to the project. All are named from the root.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use toolbay_root::git::Git;
use toolbay_runtime::policy::BuiltinTool;
use toolbay_runtime::{ChangeKind, Grant, Toolbay};

/// The files and links that git would not ignore. `is_users` adds the ignore files outside `root`.
pub(super) fn list(root: &Path, is_users: bool) -> io::Result<BTreeSet<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(root);
    // In a repository, ignore files count only up to its top.
    let in_repository = top_of(root).is_some();
    let outside = is_users && in_repository;
    walk.hidden(false).ignore(false).require_git(outside).parents(outside).git_global(is_users);
    walk.filter_entry(|entry| entry.file_name() != OsStr::new(".git"));
    let mut paths = BTreeSet::new();
    for entry in walk.build() {
        let entry = entry.map_err(io::Error::other)?;
        if entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()) {
            paths.extend(entry.path().strip_prefix(root).map(PathBuf::from));
        }
    }
    // No pattern holds for a file that git tracks.
    let git = in_repository.then(|| Git::find(root)).flatten();
    let tracked = git.and_then(|git| git.run(root, &["ls-files", "-z", "--recurse-submodules"]));
    let real_root = root.canonicalize()?;
    for name in tracked.unwrap_or_default().split(|byte| *byte == 0) {
        let path = Path::new(OsStr::from_bytes(name));
        if !paths.contains(path) && is_in_project(&real_root, path) {
            paths.insert(path.into());
        }
    }
    Ok(paths)
}

/// The top of the repository that `folder` lies in.
pub(crate) fn top_of(folder: &Path) -> Option<PathBuf> {
    folder.canonicalize().ok()?.ancestors().find(|it| it.join(".git").exists()).map(Into::into)
}

/// Whether an absolute path has no link before its last part.
pub(super) fn is_direct(path: &Path) -> bool {
    path.parent().is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it))
}

/// Whether it is a file or link in `real_root`, and no part of a `.git`.
fn is_in_project(real_root: &Path, path: &Path) -> bool {
    let full = real_root.join(path);
    path.is_relative()
        && !toolbay_root::git::is_in_git(path)
        && is_direct(&full)
        && full.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink())
}

/// What `write_file` and `edit_file` have made, as the journal has it. Unlike a build's output, such
/// a file is somebody's work even if it is ignored.
pub(super) fn made_by_file_tools(real_root: &Path, since: SystemTime) -> Vec<PathBuf> {
    let bay = Toolbay::builder().root(real_root).grant(Grant::read_only());
    let bay = bay.retain_tools(|_| false).build();
    let checkpoints = bay.ok().and_then(|bay| bay.checkpoints().ok()).unwrap_or_default();
    let by_file_tools = checkpoints.into_iter().filter(|it| {
        [BuiltinTool::WriteFile, BuiltinTool::EditFile].iter().any(|tool| tool.is(&it.tool))
            && UNIX_EPOCH + Duration::from_millis(it.time_ms + 1) >= since
    });
    let made = by_file_tools.flat_map(|it| it.changes).filter(|it| it.kind == ChangeKind::Created);
    made.map(|it| PathBuf::from(it.path)).filter(|path| is_in_project(real_root, path)).collect()
}

/// All in `root` but for `known` and `.git`. A folder with nothing known in it stands for its files.
pub(super) fn others(root: &Path, known: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let folders = known.iter().flat_map(|path| path.ancestors().skip(1));
    let folders: BTreeSet<_> = folders.chain([Path::new("")]).collect();
    let mut others = BTreeSet::new();
    for folder in folders.iter().filter(|it| is_direct(&root.join(it).join("any"))) {
        for entry in root.join(folder).read_dir().into_iter().flatten().flatten() {
            let path = folder.join(entry.file_name());
            if !(known.contains(&path) || folders.contains(&*path) || path.ends_with(".git"))
                && has_file(&entry.path())
            {
                others.insert(path);
            }
        }
    }
    others
}

fn has_file(path: &Path) -> bool {
    let mut walk = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    walk.any(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
}
