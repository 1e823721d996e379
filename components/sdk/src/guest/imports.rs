//! The port traits, on top of a component's imports.

use toolbay_wit::decode::{Bounds, Decode, Decoded, Document, Page, Picture, Region};
use toolbay_wit::fs::{
    Applied, Change, Entry, File, FsRead, FsWrite, Hint, Kind, Listing, Metadata, Receipt, Scanned,
};
use toolbay_wit::process::{Command, Exit, Invocation, Outcome, Process};
use toolbay_wit::session::{Seen, Session, Span};
use toolbay_wit::{Error, Result};

use self::toolbay::decode::{image, pdf, types as decoded};
use self::toolbay::ports::{fs_read, fs_write, process, session, types};

wit_bindgen::generate!({ world: "toolbay:tool/ports", path: "wit", generate_all });

/// Whatever host runs this component.
pub(super) struct Host;

fn error(types::Error { code, message, path }: types::Error) -> Error {
    Error { code, message, path }
}

fn kind(kind: fs_read::Kind) -> Kind {
    match kind {
        fs_read::Kind::File => Kind::File,
        fs_read::Kind::Directory => Kind::Directory,
        fs_read::Kind::Link => Kind::Link,
        fs_read::Kind::Other => Kind::Other,
    }
}

fn metadata(m: fs_read::Metadata) -> Metadata {
    Metadata { kind: kind(m.kind), size: m.size, modified: m.modified, real_path: m.real_path }
}

impl File for fs_read::File {
    fn metadata(&self) -> Metadata {
        metadata(Self::metadata(self))
    }

    fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        Self::read(self, offset, length).map_err(error)
    }

    fn version(&self) -> Result<String> {
        Self::version(self).map_err(error)
    }
}

impl FsRead for Host {
    fn root_names(&self) -> Vec<String> {
        fs_read::root_names()
    }

    fn stat(&self, path: &str, follow: bool) -> Result<Metadata> {
        fs_read::stat(path, follow).map(metadata).map_err(error)
    }

    fn open(&self, path: &str) -> Result<Box<dyn File>> {
        Ok(Box::new(fs_read::open(path).map_err(error)?))
    }

    fn list_folders(&self, paths: &[String], times: bool) -> Vec<Result<Listing>> {
        let entry =
            |e: fs_read::Entry| Entry { name: e.name, kind: kind(e.kind), modified: e.modified };
        let listing = |l: fs_read::Listing| Listing {
            entries: l.entries.into_iter().map(entry).collect(),
            withheld: l.withheld,
        };
        let listed = fs_read::list_folders(paths, times);
        listed.into_iter().map(|result| result.map(listing).map_err(error)).collect()
    }

    fn scan(&self, paths: &[String], hint: Option<&Hint>, max_bytes: u32) -> Vec<Scanned> {
        let hint = hint.map(|hint| fs_read::Hint {
            literals: hint.literals.clone(),
            fold_ascii_case: hint.fold_ascii_case,
        });
        let scanned = |scanned| match scanned {
            fs_read::Scanned::Content(bytes) => Scanned::Content(bytes),
            fs_read::Scanned::Skipped => Scanned::Skipped,
            fs_read::Scanned::Large(size) => Scanned::Large(size),
            fs_read::Scanned::Failed(cause) => Scanned::Failed(error(cause)),
        };
        fs_read::scan(paths, hint.as_ref(), max_bytes).into_iter().map(scanned).collect()
    }
}

fn change(change: Change) -> fs_write::Change {
    use fs_write::{Change as To, Create, Edit, Remove, Rename, Replace, Splice};
    match change {
        Change::Create { path, content } => To::Create(Create { path, content }),
        Change::Replace { path, content, expected } => {
            To::Replace(Replace { path, content, expected })
        }
        Change::Splice { path, edits, expected } => {
            let edits = edits
                .into_iter()
                .map(|e| Edit { offset: e.offset, length: e.length, bytes: e.bytes })
                .collect();
            To::Splice(Splice { path, edits, expected })
        }
        Change::MakeFolder { path } => To::MakeFolder(path),
        Change::Remove { path, expected } => To::Remove(Remove { path, expected }),
        Change::Rename { path, to, expected } => To::Rename(Rename { path, to, expected }),
    }
}

impl FsWrite for Host {
    fn commit(&self, changes: Vec<Change>) -> Result<Receipt> {
        let changes: Vec<_> = changes.into_iter().map(change).collect();
        let receipt = fs_write::commit(&changes).map_err(error)?;
        let applied = receipt.applied.into_iter().map(|a| Applied {
            real_path: a.real_path,
            version: a.version,
            split_hard_link: a.split_hard_link,
        });
        Ok(Receipt { applied: applied.collect(), dry_run: receipt.dry_run })
    }
}

impl Process for Host {
    fn run(&self, command: Command) -> Result<Outcome> {
        let outcome = process::run(&process::Command {
            invocation: match command.invocation {
                Invocation::Shell(line) => process::Invocation::Shell(line),
                Invocation::Program(words) => process::Invocation::Program(words),
            },
            cwd: command.cwd,
            env: command.env,
            stdin: command.stdin,
            timeout_ms: command.timeout_ms,
            network: command.network,
            head_bytes: command.head_bytes,
            tail_bytes: command.tail_bytes,
        });
        let process::Outcome { exit, head, omitted, tail, killed, notes } =
            outcome.map_err(error)?;
        let exit = match exit {
            process::Exit::Code(code) => Exit::Code(code),
            process::Exit::Signal(name) => Exit::Signal(name),
            process::Exit::TimedOut(ms) => Exit::TimedOut(ms),
            process::Exit::Stopped(why) => Exit::Stopped(why),
        };
        Ok(Outcome { exit, head, omitted, tail, killed, notes })
    }
}

fn seen(session::Seen { path, version, unit, spans, total }: session::Seen) -> Seen {
    let spans = spans.iter().map(|span| Span { start: span.start, end: span.end }).collect();
    Seen { path, version, unit, spans, total }
}

impl Session for Host {
    fn get_seen(&self, path: &str) -> Option<Seen> {
        session::get_seen(path).map(seen)
    }

    fn list_seen(&self) -> Vec<Seen> {
        session::list_seen().into_iter().map(seen).collect()
    }

    fn mark_seen(&self, Seen { path, version, unit, spans, total }: Seen, copy: Option<&[u8]>) {
        let spans = spans.iter().map(|s| session::Span { start: s.start, end: s.end }).collect();
        let copy = copy.filter(|copy| copy.len() <= toolbay_wit::session::MAX_COPY_BYTES);
        session::mark_seen(&session::Seen { path, version, unit, spans, total }, copy);
    }

    fn get_copy(&self, path: &str) -> Option<Vec<u8>> {
        session::get_copy(path)
    }

    fn forget(&self, path: &str) {
        session::forget(path);
    }

    fn get_state(&self) -> Vec<u8> {
        session::get_state()
    }

    fn set_state(&self, state: &[u8]) -> Result<()> {
        session::set_state(state).map_err(error)
    }
}

fn undecoded(error: decoded::Error) -> Error {
    Error { code: error.code, message: error.message, path: None }
}

fn picture(p: decoded::Picture) -> Picture {
    Picture { media_type: p.media_type, data: p.data, width: p.width, height: p.height }
}

fn bounds(Bounds { side, bytes, memory_bytes }: Bounds) -> decoded::Bounds {
    decoded::Bounds { side, bytes, memory_bytes }
}

impl Decode for Host {
    fn image(&self, file: Vec<u8>, crop: Option<Region>, most: Bounds) -> Result<Decoded> {
        let crop = crop.map(|Region { x, y, width, height }| image::Region { x, y, width, height });
        let d = image::decode(&file, crop, bounds(most)).map_err(undecoded)?;
        let image::Region { x, y, width, height } = d.region;
        Ok(Decoded {
            picture: picture(d.picture),
            format: d.format,
            width: d.width,
            height: d.height,
            region: Region { x, y, width, height },
            notes: d.notes,
        })
    }

    fn pdf(&self, file: Vec<u8>, first: u32, count: u32, most: Bounds) -> Result<Document> {
        let document = pdf::decode(&file, first, count, bounds(most)).map_err(undecoded)?;
        let pages = document.pages.into_iter().map(|page| Page {
            number: page.number,
            text: page.text,
            picture: page.picture.map(picture).map_err(undecoded),
        });
        Ok(Document { page_count: document.page_count, pages: pages.collect() })
    }
}
