//! Keeps Toolbay's own files, such as a session or a recording, from every tool and from git,
//! wherever the user puts them.
//!
//! They quote files that a later call may be denied, and that call may come from another process.
//! So each is listed in the user's state folder, as a link, and every call hides those in its reach.
//! A link's name ends in the id of the file's folder, by which it is found after the project moved.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::fs::OFlags;
use toolbay_ports::{Access, real_path};

/// In the state folder; the number is the layout's version.
const FOLDER: &str = "private-files/1";
/// A file is listed before it is made, so a link to nothing is kept this long.
const UNMADE_FOR: Duration = Duration::from_secs(3600);
/// A link into a folder that is gone is kept this long, since the folder may have been moved.
const MOVED_FOR: Duration = Duration::from_secs(365 * 86_400);
/// Two changes of a folder within this time may leave it with one time.
const CLOCK_TICK: Duration = Duration::from_millis(25);
const MAX_EXCLUDE_BYTES: u64 = 16 << 20;

pub(crate) struct PrivateFiles {
    folder: Option<PathBuf>,
    root: PathBuf,
    /// The folder's time, and the files that it listed then.
    known: Mutex<(Option<SystemTime>, Arc<[PathBuf]>)>,
}

impl PrivateFiles {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            folder: toolbay_common::folders::state().map(|state| state.join(FOLDER)),
            known: Mutex::default(),
        }
    }

    /// Lists a file, and has git ignore it.
    pub fn add(&self, file: &Path) -> io::Result<()> {
        let file = real_path(file);
        let folder = self.folder.as_ref().ok_or_else(|| io::Error::other("there is no $HOME"))?;
        let hash = blake3::hash(file.as_os_str().as_encoded_bytes());
        let link = folder.join(format!("{hash}{}", folder_id(&file).unwrap_or_default()));
        if !link.exists() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // An old link to nothing is renewed, or it would be removed before the file is made.
            let _ = fs::remove_file(&link);
            match std::os::unix::fs::symlink(&file, link) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        exclude_from_git(&file)
    }

    /// `access` without the listed files that it would reach.
    pub fn hide_from(&self, access: Access) -> Access {
        let (root, grant) = (Path::new(access.real_root_name()), access.grant());
        let roots = grant.read_roots().iter().chain(grant.write_roots());
        let listed = self.listed();
        let reached = |file: &&PathBuf| roots.clone().any(|it| file.starts_with(root.join(it)));
        let is_hidden = |file: &PathBuf| grant.hidden().iter().any(|it| *file == root.join(it));
        let files = listed.iter().filter(reached).filter(|file| !is_hidden(file) && file.exists());
        let files: Vec<_> = files.collect();
        if files.is_empty() {
            return access;
        }
        let grant = files.into_iter().fold(grant.clone(), |grant, file| grant.hide(file));
        access.with_grant(grant)
    }

    pub fn listed(&self) -> Arc<[PathBuf]> {
        let Some(folder) = &self.folder else { return Arc::default() };
        let Ok(changed) = folder.metadata().and_then(|it| it.modified()) else {
            return Arc::default();
        };
        let mut known = self.known.lock();
        if known.0 != Some(changed) {
            let is_settled = changed.elapsed().is_ok_and(|age| age > CLOCK_TICK);
            let links = folder.read_dir().into_iter().flatten().flatten();
            *known =
                (is_settled.then_some(changed), links.filter_map(|it| self.target(it)).collect());
        }
        Arc::clone(&known.1)
    }

    /// The file that a link lists, where it is now. A link whose file has gone is removed.
    fn target(&self, link: fs::DirEntry) -> Option<PathBuf> {
        let file = link.path().read_link().ok()?;
        if file.try_exists().unwrap_or(true) {
            return Some(file);
        }
        let name = link.file_name().into_string().ok()?;
        let is_in_folder = |file: &PathBuf| folder_id(file).is_some_and(|id| name.ends_with(&id));
        let tails = file.ancestors().skip(1).filter_map(|above| file.strip_prefix(above).ok());
        let mut places = tails.flat_map(|tail| self.root.ancestors().map(move |at| at.join(tail)));
        let kept_for = if is_in_folder(&file) {
            UNMADE_FOR
        } else if let Some(moved) = places.find(|it| it.exists() && is_in_folder(it)) {
            let _ = self.add(&moved).and_then(|()| fs::remove_file(link.path()));
            return Some(moved);
        } else {
            MOVED_FOR
        };
        if link.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > kept_for) {
            let _ = fs::remove_file(link.path());
        }
        Some(file)
    }
}

/// Tells a file's folder from all others, whatever its name. Inodes alone are reused.
fn folder_id(file: &Path) -> Option<String> {
    // With the dot, a link to the folder is followed.
    let folder = file.parent()?.join(".");
    let born = toolbay_root::birth_time(&folder).unwrap_or_default();
    Some(format!("-{}-{}", folder.metadata().ok()?.ino(), born.as_nanos()))
}

/// Adds a file to `info/exclude` of the repository that it lies in, if any.
fn exclude_from_git(file: &Path) -> io::Result<()> {
    let repository = |top| Some((top, toolbay_ports::git::folders(top)?));
    let Some((top, [_, git])) = file.ancestors().skip(1).find_map(repository) else {
        return Ok(());
    };
    let inside = file.strip_prefix(top).unwrap_or(file).to_string_lossy();
    if !git.join("HEAD").is_file() || inside.starts_with(".git/") {
        return Ok(());
    }
    let escape = |char: char| match char {
        '*' | '?' | '[' | '\\' | ' ' => format!("\\{char}"),
        '\n' | '\r' => "?".into(),
        _ => char.into(),
    };
    let line = format!("/{}", inside.chars().map(escape).collect::<String>());

    // Commands write the git folder, and may have left a link or a pipe there.
    let info = git.join("info");
    fs::create_dir_all(&info)?;
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut options = OpenOptions::new();
    options.read(true).append(true).create(true).custom_flags(flags);
    let not_plain = || io::Error::other(format!("{}/exclude is not a plain file", info.display()));
    if info.is_symlink() {
        return Err(not_plain());
    }
    let mut exclude = options.open(info.join("exclude"))?;
    if !exclude.metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1) {
        return Err(not_plain());
    }
    let mut text = Vec::new();
    (&exclude).take(MAX_EXCLUDE_BYTES).read_to_end(&mut text)?;
    if String::from_utf8_lossy(&text).lines().any(|known| known == line) {
        return Ok(());
    }
    let start = if text.is_empty() || text.ends_with(b"\n") { "" } else { "\n" };
    exclude.write_all(format!("{start}{line}\n").as_bytes())
}
