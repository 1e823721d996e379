//! An `Fs` and a `Process` of one's own: a read-only table of documents, and a build service.
//! Toolbay checks paths and grants before either is asked.

use toolbay_ports::wit::fs::{Applied, Change, Entry, Kind, Listing, Metadata};
use toolbay_ports::wit::process::{Command, Exit, Invocation, Outcome};
use toolbay_ports::{Clock, Error, Fs, Grant, Process, RawFile, Result, code};
use toolbay_runtime::{Call, Toolbay, json};

/// One folder of documents, as rows of a name and a text.
struct Table(&'static [(&'static str, &'static str)]);

struct Document(&'static str);

fn metadata(kind: Kind, size: usize) -> Metadata {
    Metadata { kind, size: size as u64, modified: 0, real_path: String::new() }
}

impl RawFile for Document {
    fn metadata(&self) -> Metadata {
        metadata(Kind::File, self.0.len())
    }

    fn read_into(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.extend(self.0.bytes().skip(offset.try_into().unwrap_or(usize::MAX)).take(length));
        Ok(())
    }
}

impl Fs for Table {
    fn root_names(&self) -> Vec<String> {
        vec!["/documents".into()]
    }

    fn stat(&self, path: &str) -> Result<Metadata> {
        Ok(if path.is_empty() { metadata(Kind::Directory, 0) } else { self.open(path)?.metadata() })
    }

    fn open(&self, path: &str) -> Result<Box<dyn RawFile>> {
        match self.0.iter().find(|(name, _)| *name == path) {
            Some((_, text)) => Ok(Box::new(Document(text))),
            None if path.is_empty() => Err(Error::new(code::IS_A_DIRECTORY, "it is a folder")),
            None => Err(Error::new(code::NOT_FOUND, "no document has that name")),
        }
    }

    fn list(&self, path: &str, _times: bool, _: &Clock) -> Result<Listing> {
        if self.stat(path)?.kind != Kind::Directory {
            return Err(Error::new(code::NOT_A_DIRECTORY, "it is a document"));
        }
        let entry =
            |(name, _): &(&str, _)| Entry { name: name.to_string(), kind: Kind::File, modified: 0 };
        Ok(Listing { entries: self.0.iter().map(entry).collect(), withheld: 0 })
    }

    fn commit(&self, _: &[Change], _: &Clock) -> Result<Vec<Applied>> {
        Err(Error::new(code::DENIED, "the documents are read-only"))
    }
}

/// Stands where a container or a remote worker would. Confining a command is its job.
struct BuildService;

impl Process for BuildService {
    fn run(&self, command: &Command, _: &Grant, _: &Clock) -> Result<Outcome> {
        if command.invocation != Invocation::Shell("make".into()) {
            return Err(Error::new(code::DENIED, "the build service runs only `make`"));
        }
        let head = b"Nothing to be done.\n".to_vec();
        Ok(Outcome {
            exit: Exit::Code(0),
            head,
            omitted: 0,
            tail: vec![],
            killed: vec![],
            notes: vec![],
        })
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let table = Table(&[("plan.md", "Ship on Friday.\n"), ("salaries.md", "Paid on Friday.\n")]);
    let grant = Grant::read_only().deny_read(["salaries.md"])?;
    let bay = Toolbay::builder().fs(table).process(BuildService).grant(grant).build()?;

    for (tool, arguments) in [
        ("grep", json!({"pattern": "Friday"})),
        ("run_command", json!({"command": "make"})),
        ("run_command", json!({"command": "make deploy"})),
    ] {
        println!("{}", bay.call_blocking(Call::new(tool, arguments)).text.trim_end());
    }
    Ok(())
}
