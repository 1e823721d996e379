//! `fs-read` and `fs-write`, between wasmtime's types and ours.

use toolbay_wit::fs::{Change, Edit, Hint, Kind, Listing, Metadata, Scanned};
use wasmtime::component::Resource;

use super::bindings::toolbay::ports::{fs_read, fs_write, types};
use super::{OpenFile, PortsCtx, error};
use crate::{Error, code};

type Reply<T> = wasmtime::Result<Result<T, types::Error>>;

/// Each holds one of the host's descriptors.
const MAX_OPEN_FILES: usize = 256;

fn kind(kind: Kind) -> fs_read::Kind {
    match kind {
        Kind::File => fs_read::Kind::File,
        Kind::Directory => fs_read::Kind::Directory,
        Kind::Link => fs_read::Kind::Link,
        Kind::Other => fs_read::Kind::Other,
    }
}

fn metadata(m: Metadata) -> fs_read::Metadata {
    fs_read::Metadata {
        kind: kind(m.kind),
        size: m.size,
        modified: m.modified,
        real_path: m.real_path,
    }
}

fn listing(Listing { entries, withheld }: Listing) -> fs_read::Listing {
    let entries = entries.into_iter().map(|e| fs_read::Entry {
        name: e.name,
        kind: kind(e.kind),
        modified: e.modified,
    });
    fs_read::Listing { entries: entries.collect(), withheld }
}

impl fs_read::HostFile for PortsCtx {
    fn metadata(&mut self, file: Resource<OpenFile>) -> wasmtime::Result<fs_read::Metadata> {
        self.reply(metadata(self.files.get(&file)?.0.metadata()))
    }

    fn read(&mut self, file: Resource<OpenFile>, offset: u64, length: u32) -> Reply<Vec<u8>> {
        self.reply_result(self.files.get(&file)?.0.read(offset, length))
    }

    fn version(&mut self, file: Resource<OpenFile>) -> Reply<String> {
        self.reply_result(self.files.get(&file)?.0.version())
    }

    fn drop(&mut self, file: Resource<OpenFile>) -> wasmtime::Result<()> {
        self.files.delete(file)?;
        self.open_files -= 1;
        Ok(())
    }
}

impl fs_read::Host for PortsCtx {
    fn root_names(&mut self) -> wasmtime::Result<Vec<String>> {
        self.reply(self.ports.fs().root_names())
    }

    fn stat(&mut self, path: String, follow: bool) -> Reply<fs_read::Metadata> {
        self.reply_result(self.ports.fs().stat(&path, follow).map(metadata))
    }

    fn open(&mut self, path: String) -> Reply<Resource<OpenFile>> {
        if self.open_files == MAX_OPEN_FILES {
            let why = format!("a tool can hold {MAX_OPEN_FILES} files open at most");
            return self.reply_result(Err(Error::new(code::LIMIT, why).at(&path)));
        }
        let handle = match self.ports.fs().open(&path) {
            Ok(file) => Ok(self.files.push(OpenFile(file))?),
            Err(error) => Err(error),
        };
        self.open_files += usize::from(handle.is_ok());
        self.reply_result(handle)
    }

    fn list_folders(
        &mut self,
        paths: Vec<String>,
        times: bool,
    ) -> wasmtime::Result<Vec<Result<fs_read::Listing, types::Error>>> {
        let listed = self.ports.fs().list_folders(&paths, times).into_iter();
        self.reply(listed.map(|result| result.map(listing).map_err(error)).collect())
    }

    fn scan(
        &mut self,
        paths: Vec<String>,
        hint: Option<fs_read::Hint>,
        max_bytes: u32,
    ) -> wasmtime::Result<Vec<fs_read::Scanned>> {
        let hint = hint.map(|h| Hint { literals: h.literals, fold_ascii_case: h.fold_ascii_case });
        let batch = self.ports.fs().scan(&paths, hint.as_ref(), max_bytes).into_iter();
        let batch = batch.map(|scanned| match scanned {
            Scanned::Content(bytes) => fs_read::Scanned::Content(bytes),
            Scanned::Skipped => fs_read::Scanned::Skipped,
            Scanned::Large(size) => fs_read::Scanned::Large(size),
            Scanned::Failed(cause) => fs_read::Scanned::Failed(error(cause)),
        });
        self.reply(batch.collect())
    }
}

fn change(change: fs_write::Change) -> Change {
    use fs_write::{Change as From, Create, Remove, Rename, Replace, Splice};
    match change {
        From::Create(Create { path, content }) => Change::Create { path, content },
        From::Replace(Replace { path, content, expected }) => {
            Change::Replace { path, content, expected }
        }
        From::Splice(Splice { path, edits, expected }) => {
            let edit =
                |e: fs_write::Edit| Edit { offset: e.offset, length: e.length, bytes: e.bytes };
            Change::Splice { path, edits: edits.into_iter().map(edit).collect(), expected }
        }
        From::MakeFolder(path) => Change::MakeFolder { path },
        From::Remove(Remove { path, expected }) => Change::Remove { path, expected },
        From::Rename(Rename { path, to, expected }) => Change::Rename { path, to, expected },
    }
}

impl fs_write::Host for PortsCtx {
    fn commit(&mut self, changes: Vec<fs_write::Change>) -> Reply<fs_write::Receipt> {
        let made = self.ports.fs_write().commit(changes.into_iter().map(change).collect());
        let receipt = match made {
            Ok(receipt) => receipt,
            Err(error) => return self.reply_result(Err(error)),
        };
        let applied = receipt.applied.into_iter().map(|a| fs_write::Applied {
            real_path: a.real_path,
            version: a.version,
            split_hard_link: a.split_hard_link,
        });
        // A change that was made is reported even if time has just run out.
        Ok(Ok(fs_write::Receipt { applied: applied.collect(), dry_run: receipt.dry_run }))
    }
}
