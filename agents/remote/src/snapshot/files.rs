//! Which files of a root belong to the project. All are named from the root.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ignore::WalkBuilder;
use toolbay_root::git::Git;
use toolbay_runtime::policy::BuiltinTool;
use toolbay_runtime::{ChangeKind, Grant, Toolbay};

/// The files and links of the user's folder that git would not ignore.
pub(super) fn of_user(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    // In a repository, ignore files count only up to its top.
    let (mut walk, in_repository) = (WalkBuilder::new(root), top_of(root).is_some());
    walk.require_git(in_repository).parents(in_repository);
    let mut errors = Vec::new();
    let paths = list(root, walk, &mut errors)?;
    errors.pop().map_or(Ok(paths), |error| Err(io::Error::other(error)))
}

/// The same in a sandbox, where the file `outer` may hold [`outer_patterns`]. A folder that cannot
/// be read goes to `errors`, and must not cost the rest of the work.
pub(super) fn in_sandbox(
    root: &Path,
    outer: &Path,
    errors: &mut Vec<String>,
) -> io::Result<BTreeSet<PathBuf>> {
    let mut walk = WalkBuilder::new(root);
    walk.require_git(false).parents(false).git_global(false).current_dir(root);
    errors
        .extend(outer.exists().then(|| walk.add_ignore(outer)).flatten().map(|it| it.to_string()));
    list(root, walk, errors)
}

/// What the `.gitignore` files above `root` say, as lines of one in it. A pattern that reaches into
/// `root` through a wildcard is left out, so that the patch has too much rather than too little.
pub(crate) fn outer_patterns(root: &Path) -> String {
    let (Some(top), Ok(root)) = (top_of(root), root.canonicalize()) else { return String::new() };
    let above: Vec<_> = root.ancestors().skip(1).take_while(|it| it.starts_with(&top)).collect();
    let mut lines = String::new();
    for folder in above.into_iter().rev() {
        let way = format!("{}/", root.strip_prefix(folder).unwrap_or(&root).display());
        let text = std::fs::read_to_string(folder.join(".gitignore")).unwrap_or_default();
        for line in text.trim_start_matches('\u{feff}').lines().filter(|it| !it.starts_with('#')) {
            let (not, pattern) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
            if pattern.starts_with("**/") || !pattern.trim_end().trim_end_matches('/').contains('/')
            {
                lines += &format!("{line}\n");
            } else if let Some(rest) = pattern.trim_start_matches('/').strip_prefix(&way) {
                lines += &format!("{not}/{rest}\n");
            }
        }
    }
    lines
}

fn list(
    root: &Path,
    mut walk: WalkBuilder,
    errors: &mut Vec<String>,
) -> io::Result<BTreeSet<PathBuf>> {
    walk.hidden(false).ignore(false).filter_entry(|entry| entry.file_name() != OsStr::new(".git"));
    let mut paths = BTreeSet::new();
    for entry in walk.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|it| it.is_file() || it.is_symlink()) => {
                paths.extend(entry.path().strip_prefix(root).map(PathBuf::from));
            }
            Ok(_) => {}
            Err(error) => errors.push(error.to_string()),
        }
    }
    // No pattern holds for a file that git tracks.
    let git = top_of(root).and_then(|_| Git::find(root));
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
    let mut walk = WalkBuilder::new(path).standard_filters(false).build().flatten();
    walk.any(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
}
