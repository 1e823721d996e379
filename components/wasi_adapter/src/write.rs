//! `toolbay:ports/fs-write`. Every precondition is checked before the first change.
//!
//! WASI has no locks and cannot set a file's mode, so saving falls short of the contract. The new
//! content is first stored whole beside the file, and then written over it, which keeps its mode
//! and owner. If that is cut short, the content is still in `.toolbay-N.tmp`.

use std::collections::BTreeSet;

use toolbay_wit::code;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, ErrorCode, OpenFlags, PathFlags};

use crate::exports::toolbay::ports::fs_read::Kind;
use crate::exports::toolbay::ports::fs_write::{Applied, Change, Edit, Guest, Receipt};
use crate::read::{self, CHUNK_BYTES, Opened, version_of};
use crate::{Adapter, Result, at, error, root};

/// A change whose preconditions hold.
struct Checked {
    /// As the tool named it.
    path: String,
    real: String,
    action: Action,
    version: Option<String>,
}

enum Action {
    Create(Vec<u8>),
    Replace(Vec<u8>),
    MakeFolder,
    RemoveFile,
    RemoveFolder,
    MoveFrom(String),
}

/// The real path, and what is there.
fn locate(path: &str) -> Result<(String, Option<Kind>)> {
    let real = root::resolve(path, false)?;
    match root::stat(&real)?.map(|found| read::kind(found.type_)) {
        Some(Kind::Link) => Err(error(code::IS_LINK, "it is a link")),
        kind => Ok((real, kind)),
    }
}

fn free(path: &str) -> Result<String> {
    at(path, || match locate(path)? {
        (real, None) => Ok(real),
        (_, Some(Kind::Directory)) => Err(ErrorCode::IsDirectory.into()),
        _ => Err(ErrorCode::Exist.into()),
    })
}

/// The real path and the content of a file that has the version `expected`.
fn unchanged(path: &str, expected: &str) -> Result<(String, Vec<u8>)> {
    at(path, || {
        let (real, kind) = locate(path)?;
        let content = kind.map(|_| Opened::new(&real)?.bytes(0, usize::MAX)).transpose()?;
        let content = content.filter(|content| version_of(content) == expected);
        Ok((real, content.ok_or_else(|| error(code::CONFLICT, "it has changed meanwhile"))?))
    })
}

fn spliced(before: &[u8], edits: &[Edit]) -> Option<Vec<u8>> {
    let (mut after, mut kept_from) = (Vec::with_capacity(before.len()), 0);
    for edit in edits {
        after.extend_from_slice(before.get(kept_from..edit.offset.try_into().ok()?)?);
        after.extend_from_slice(&edit.bytes);
        kept_from = edit.offset.checked_add(edit.length)?.try_into().ok()?;
    }
    after.extend_from_slice(before.get(kept_from..)?);
    Some(after)
}

fn check(change: Change) -> Result<Checked> {
    let mut version = None;
    let (real, action, path) = match change {
        Change::Create(new) => (free(&new.path)?, Action::Create(new.content), new.path),
        Change::Replace(new) => {
            (unchanged(&new.path, &new.expected)?.0, Action::Replace(new.content), new.path)
        }
        Change::Splice(splice) => {
            let (real, before) = unchanged(&splice.path, &splice.expected)?;
            let misfit = || error(code::INVALID_REQUEST, "the edits overlap or lie outside it");
            let after = at(&splice.path, || spliced(&before, &splice.edits).ok_or_else(misfit))?;
            (real, Action::Replace(after), splice.path)
        }
        Change::MakeFolder(path) => match at(&path, || locate(&path))? {
            (real, None | Some(Kind::Directory)) => (real, Action::MakeFolder, path),
            _ => return at(&path, || Err(ErrorCode::NotDirectory.into())),
        },
        Change::Remove(gone) => match &gone.expected {
            Some(expected) => (unchanged(&gone.path, expected)?.0, Action::RemoveFile, gone.path),
            None => {
                let real = at(&gone.path, || match locate(&gone.path)? {
                    (real, Some(_)) if read::list(&real, false)?.entries.is_empty() => Ok(real),
                    _ => Err(ErrorCode::NotEmpty.into()),
                })?;
                (real, Action::RemoveFolder, gone.path)
            }
        },
        Change::Rename(rename) => {
            let (from, _) = unchanged(&rename.path, &rename.expected)?;
            version = Some(rename.expected);
            (free(&rename.to)?, Action::MoveFrom(from), rename.to)
        }
    };
    if let Action::Create(content) | Action::Replace(content) = &action {
        version = Some(version_of(content));
    }
    Ok(Checked { path, real, action, version })
}

fn make_folders(root: &Descriptor, folder: &str) -> Result<()> {
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    for end in ends.filter(|end| *end > 0) {
        match root.create_directory_at(&folder[..end]) {
            Err(ErrorCode::Exist) => {}
            made => made?,
        }
    }
    Ok(())
}

fn fill(file: &Descriptor, content: &[u8]) -> Result<()> {
    let mut written = 0;
    while written < content.len() {
        let chunk = &content[written..content.len().min(written + CHUNK_BYTES)];
        match file.write(chunk, written as u64)? {
            0 => return Err(ErrorCode::Io.into()),
            count => written += count as usize,
        }
    }
    file.set_size(content.len() as u64)?;
    Ok(file.sync()?)
}

fn create(root: &Descriptor, real: &str, content: &[u8]) -> Result<()> {
    let only_new = OpenFlags::CREATE | OpenFlags::EXCLUSIVE;
    let file = root.open_at(PathFlags::empty(), real, only_new, DescriptorFlags::WRITE)?;
    fill(&file, content).inspect_err(|_| {
        let _ = root.unlink_file_at(real);
    })
}

/// Stores `content` under a new name in `folder`, and returns its path.
fn stage(root: &Descriptor, folder: &str, content: &[u8]) -> Result<String> {
    let mut number = 0_u64;
    loop {
        let staged = format!("{}/.toolbay-{number}.tmp", root::dotted(folder));
        match create(root, &staged, content) {
            Err(taken) if taken.code == code::CONFLICT => number += 1,
            created => return created.map(|()| staged),
        }
    }
}

/// Returns whether it split a hard link.
fn replace(root: &Descriptor, folder: &str, real: &str, content: &[u8]) -> Result<bool> {
    let file =
        root.open_at(PathFlags::empty(), real, OpenFlags::empty(), DescriptorFlags::WRITE)?;
    // Its other names may lie outside the root, and must keep the old content.
    let shared = file.stat()?.link_count > 1;
    let staged = stage(root, folder, content)?;
    if shared {
        root.rename_at(&staged, root, real)?;
        return Ok(true);
    }
    fill(&file, content).map_err(|cause| {
        let message =
            format!("{}, so it may be half written; its new content is in {staged}", cause.message);
        error(code::IO, message)
    })?;
    root.unlink_file_at(&staged)?;
    Ok(false)
}

fn apply(Checked { real, action, version, .. }: &Checked) -> Result<Applied> {
    let (root, folder) = (root::folder()?, real.rsplit_once('/').map_or("", |(folder, _)| folder));
    let mut split_hard_link = false;
    match action {
        Action::Create(content) => {
            make_folders(root, folder).and_then(|()| create(root, real, content))?
        }
        Action::Replace(content) => split_hard_link = replace(root, folder, real, content)?,
        Action::MakeFolder => make_folders(root, real)?,
        Action::RemoveFile => root.unlink_file_at(real)?,
        Action::RemoveFolder => root.remove_directory_at(real)?,
        Action::MoveFrom(from) => {
            make_folders(root, folder)?;
            root.rename_at(from, root, real)?;
        }
    }
    Ok(Applied { real_path: real.clone(), version: version.clone(), split_hard_link })
}

impl Guest for Adapter {
    fn commit(changes: Vec<Change>) -> Result<Receipt> {
        let checked = changes.into_iter().map(check).collect::<Result<Vec<_>>>()?;
        let mut paths = BTreeSet::new();
        if let Some(twice) = checked.iter().find(|change| !paths.insert(&change.real)) {
            return at(&twice.path, || Err(error(code::INVALID_REQUEST, "two changes concern it")));
        }
        let applied = checked.iter().map(|change| at(&change.path, || apply(change)));
        Ok(Receipt { applied: applied.collect::<Result<_>>()?, dry_run: false })
    }
}
