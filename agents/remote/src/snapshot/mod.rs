//! A project's files as an archive, and what has changed since as a patch. It needs no git.
//!
//! An archive has files and links. It leaves out `.git` and what git ignores.

mod files;
mod patch;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

pub(crate) use self::files::{outer_patterns, top_of};
use self::patch::{EXECUTABLE, LINK, PLAIN, Version};

/// The most that is uploaded of a project.
const MAX_UPLOAD_BYTES: u64 = 1 << 30;
/// Both versions of a file are compared in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// The most that is taken back from a sandbox, before and after it is unpacked.
pub(crate) const MAX_PATCH_BYTES: usize = 512 << 20;
/// Beside the snapshot: the [`outer_patterns`] of an uploaded subfolder.
pub(crate) const OUTER_IGNORE_FILE: &str = "outer-ignore";

/// Whether a file, named from the root, may leave this machine.
pub(crate) type Filter = dyn Fn(&Path) -> bool + Send + Sync;

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// What comes with a patch.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The files that it makes.
    pub created: Vec<String>,
    /// The files that could not be compared, each with the cause.
    pub failed: Vec<String>,
    /// The files and whole folders that it lacks because they are ignored.
    pub ignored: Vec<String>,
}

fn archive<W: Write>(root: &Path, paths: &BTreeSet<PathBuf>, to: W) -> io::Result<W> {
    let mut archive = tar::Builder::new(to);
    archive.follow_symlinks(false);
    archive.sparse(false);
    for path in paths {
        archive.append_path_with_name(root.join(path), path).map_err(at(path))?;
    }
    archive.into_inner()
}

/// Writes the project for an upload, as a compressed archive.
pub(crate) fn pack(root: &Path, filter: &Filter, to: &File) -> io::Result<()> {
    let mut paths = files::of_user(root)?;
    paths.retain(|path| filter(path));
    let sizes = paths.iter().filter_map(|path| root.join(path).symlink_metadata().ok());
    if sizes.map(|it| it.len()).sum::<u64>() > MAX_UPLOAD_BYTES {
        return Err(io::Error::other("it is over the limit of 1 GiB; list more in .gitignore"));
    }
    archive(root, &paths, GzEncoder::new(BufWriter::new(to), Compression::fast()))?
        .finish()?
        .flush()
}

/// Unpacks an upload into `root`, and returns its files' names.
pub fn unpack(upload: &Path, root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut paths = BTreeSet::new();
    for entry in tar::Archive::new(GzDecoder::new(File::open(upload)?)).entries()? {
        let mut entry = entry?;
        if entry.unpack_in(root)? {
            paths.insert(entry.path()?.into_owned());
        }
    }
    fs::remove_file(upload)?;
    Ok(paths)
}

/// Keeps `root` as it is now in the file `snapshot`, with `unpacked` even if they are ignored.
pub fn take(root: &Path, mut unpacked: BTreeSet<PathBuf>, snapshot: &Path) -> io::Result<()> {
    let outer = snapshot.with_file_name(OUTER_IGNORE_FILE);
    unpacked.append(&mut files::in_sandbox(root, &outer, &mut Vec::new())?);
    archive(root, &unpacked, BufWriter::new(File::create(snapshot)?))?.flush()
}

/// What `path` is now. Nothing counts that is reached through a link.
fn current(root: &Path, path: &Path) -> io::Result<Option<Version>> {
    let full = root.join(path);
    let facts = match full.symlink_metadata() {
        Ok(facts) if files::is_direct(&full) => facts,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        _ => return Ok(None),
    };
    Ok(if facts.is_symlink() {
        Some(Version { mode: LINK, bytes: fs::read_link(full)?.into_os_string().into_vec() })
    } else if facts.is_file() {
        Some(Version { mode: file_mode(facts.mode()), bytes: read_all(File::open(full)?)? })
    } else {
        None
    })
}

fn file_mode(mode: u32) -> u32 {
    if mode & 0o100 == 0 { PLAIN } else { EXECUTABLE }
}

fn read_all(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 64 MiB"));
    }
    Ok(bytes)
}

/// Writes what has changed in `root` since `snapshot` as a git patch, compressed and in base64, and
/// on a second line the report on it, in base64 too.
pub fn write_patch(root: &Path, snapshot: &Path, to: impl Write) -> io::Result<()> {
    let root = &root.canonicalize()?;
    let text = base64::write::EncoderWriter::new(to, &STANDARD);
    let mut out = BufWriter::new(GzEncoder::new(text, Compression::fast()));
    let (mut before, mut report) = (BTreeSet::new(), Report::default());
    let outer = snapshot.with_file_name(OUTER_IGNORE_FILE);
    let mut added = files::in_sandbox(root, &outer, &mut report.failed)?;
    added.extend(files::made_by_file_tools(root, snapshot.metadata()?.modified()?));
    let mut compare = |path: &Path, old: io::Result<Option<Version>>| {
        match old.and_then(|old| Ok((old, current(root, path)?))) {
            Ok((old, new)) => patch::write_file(&mut out, path, old.as_ref(), new.as_ref())?,
            Err(error) => report.failed.push(format!("{} ({error})", path.display())),
        }
        io::Result::Ok(())
    };
    for entry in tar::Archive::new(BufReader::new(File::open(snapshot)?)).entries()? {
        let mut entry = entry?;
        let (path, mode) = (entry.path()?.into_owned(), file_mode(entry.header().mode()?));
        added.remove(&path);
        let old = match entry.link_name_bytes().map(|target| target.into_owned()) {
            Some(bytes) => Ok(Version { mode: LINK, bytes }),
            None => read_all(&mut entry).map(|bytes| Version { mode, bytes }),
        };
        compare(&path, old.map(Some))?;
        before.insert(path);
    }
    for path in &added {
        compare(path, Ok(None))?;
    }
    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    report.created = added.iter().map(name).collect();
    added.append(&mut before);
    report.ignored = files::others(root, &added).iter().map(name).collect();
    let mut to = out.into_inner().map_err(|error| error.into_error())?.finish()?.finish()?;
    write!(to, "\n{}", STANDARD.encode(serde_json::to_vec(&report)?))?;
    to.flush()
}

/// What [`write_patch`] wrote. A stream that was cut fails.
pub(crate) fn read_patch(printed: &[u8]) -> io::Result<(Vec<u8>, Report)> {
    let mut lines = printed.trim_ascii().split(|byte| *byte == b'\n');
    let mut next_line =
        || base64::read::DecoderReader::new(lines.next().unwrap_or_default(), &STANDARD);
    let mut patch = Vec::new();
    let limit = MAX_PATCH_BYTES as u64 + 1;
    if GzDecoder::new(next_line()).take(limit).read_to_end(&mut patch)? > MAX_PATCH_BYTES {
        return Err(io::Error::other("the patch is over the limit of 512 MiB"));
    }
    Ok((patch, serde_json::from_reader(next_line())?))
}
