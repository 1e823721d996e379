//! Reads a log one record at a time, through all its files, checking the chain as it goes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::chain::{Link, MAX_LINE_BYTES, ORIGIN, START, first_link, looks_torn};
use super::files;
use crate::{Error, Lines, io_error, refuse_special};

/// One line of a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The line as it was written, without its newline.
    pub text: String,
    /// The same, parsed.
    pub json: Value,
}

/// The records that a log held when it was opened, from the oldest of its files that is there.
///
/// A line that breaks the chain yields an [`Error::Damaged`], then its record if it still reads as
/// one, and the reading goes on.
pub struct Records {
    log: PathBuf,
    pub(super) lines: Lines,
    /// The earlier files that are still to be read.
    earlier: VecDeque<PathBuf>,
    /// The file that is being written and its length, until its turn comes.
    current: Option<(File, u64)>,
    pub(super) files: usize,
    /// The last record's `seq` and hash.
    pub(super) last: Option<(u64, String)>,
    /// The first and last of the records that the last error has missed.
    pub(super) gap: Option<[u64; 2]>,
    held_back: Option<Record>,
    pub(super) torn_bytes: u64,
}

/// Between two writes the file ends with a whole record.
fn settled_length(file: &File) -> io::Result<u64> {
    toolbay_common::files::wait_for_lock(|| file.try_lock_shared())?;
    let length = file.metadata().map(|it| it.len());
    file.unlock().and(length)
}

/// Where the first line at or after `offset` starts, and whether its record is older than `time`.
fn probe(mut file: &File, offset: u64, time: Timestamp) -> io::Result<(u64, bool)> {
    let before = file.seek(SeekFrom::Start(offset.saturating_sub(1)))?;
    let (mut reader, mut text) = (BufReader::new(file), Vec::new());
    let start = if offset == 0 { 0 } else { before + reader.skip_until(b'\n')? as u64 };
    reader.take(64).read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let written = text.strip_prefix(START).and_then(|it| it.strip_prefix(r#""time":""#));
    let written = written.and_then(|it| it.split('"').next()?.parse::<Timestamp>().ok());
    Ok((start, written.is_some_and(|written| written < time)))
}

/// Where the first record from `time` on starts, by bisection.
fn offset_of(file: &File, length: u64, time: Timestamp) -> io::Result<u64> {
    let (mut low, mut high) = (0, length);
    while low < high {
        let middle = low + (high - low) / 2;
        match probe(file, middle, time)? {
            (start, true) if start < length => low = start + 1,
            _ => high = middle,
        }
    }
    Ok(probe(file, low, time)?.0.min(length))
}

impl Records {
    /// Opens a log, which may be in use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_at(path.as_ref(), None)
    }

    /// Like [`Self::open`], from the first record at `time` or later. It reads next to nothing of
    /// those before, and so checks none of them. It takes the clock never to have been set back.
    pub fn since(path: impl AsRef<Path>, time: Timestamp) -> Result<Self, Error> {
        Self::open_at(path.as_ref(), Some(time))
    }

    fn open_at(path: &Path, since: Option<Timestamp>) -> Result<Self, Error> {
        let failed = io_error(path);
        let file = refuse_special(path).and_then(|()| File::open(path)).map_err(failed)?;
        let length = settled_length(&file).map_err(failed)?;
        let mut earlier = files::earlier(path, &file);
        let files = earlier.len() + 1;
        if let Some(time) = since {
            let starts_before =
                |file: &File| probe(file, 0, time).is_ok_and(|(_, is_older)| is_older);
            let older =
                earlier.partition_point(|it| File::open(it).is_ok_and(|it| starts_before(&it)));
            earlier.drain(..if starts_before(&file) { files - 1 } else { older.saturating_sub(1) });
        }
        let mut records = Self {
            log: path.into(),
            lines: Lines::new(path, file.try_clone().map_err(failed)?, 0),
            earlier: earlier.into(),
            current: Some((file, length)),
            files,
            last: None,
            gap: None,
            held_back: None,
            torn_bytes: 0,
        };
        records.next_file(since)?;
        Ok(records)
    }

    /// Goes on to the next file, if there is one.
    fn next_file(&mut self, since: Option<Timestamp>) -> Result<bool, Error> {
        let (path, mut file, length) = if let Some(path) = self.earlier.pop_front() {
            let file = File::open(&path).map_err(io_error(&path))?;
            let length = file.metadata().map_err(io_error(&path))?.len();
            (path, file, length)
        } else if let Some((file, length)) = self.current.take() {
            (self.log.clone(), file, length)
        } else {
            return Ok(false);
        };
        let failed = io_error(&path);
        let start = since.map_or(Ok(0), |time| offset_of(&file, length, time)).map_err(failed)?;
        // Lines are not counted on the way, but each holds one record.
        let skipped = super::chain::Head::at(&file, start)
            .and_then(|head| (head.seq.saturating_add(1)).checked_sub(first_link(&file)?.0));
        file.seek(SeekFrom::Start(start)).map_err(failed)?;
        self.lines = Lines::new(&path, file, length - start);
        self.lines.line = skipped.unwrap_or(0);
        Ok(true)
    }

    /// At the end, takes in what has been written since it was opened.
    pub(super) fn refresh(&mut self) -> io::Result<()> {
        let rest = self.lines.reader.get_mut();
        let more =
            settled_length(rest.get_ref())?.saturating_sub(rest.get_ref().stream_position()?);
        rest.set_limit(more);
        Ok(())
    }

    /// Says which file would hold the record `seq`, if this log is rotated.
    pub(super) fn missing_file(&self, seq: u64) -> Option<String> {
        let name = files::rotated(&self.log, seq);
        let is_missing = files::folder_of(&self.log).is_dir() && !name.exists();
        is_missing.then(|| format!("the file {} is missing", name.display()))
    }

    /// Moves the head to this line, and says what is wrong with it.
    fn follow(&mut self, record: &Record) -> Option<String> {
        self.gap = None;
        if let Some(version) = record.json["version"].as_u64().filter(|version| *version != 1) {
            return Some(format!(
                "the record has version {version}, and this Toolbay reads version 1. Upgrade Toolbay"
            ));
        }
        let Some(link) = Link::of(record.text.as_bytes()) else {
            return Some(match record.text.trim_end_matches('\n').ends_with('\r') {
                true => "its line ends were changed to CRLF; change them back to LF".into(),
                false => {
                    "it does not end with `seq`, `prev` and `hash`, as an audit record does".into()
                }
            });
        };
        let seq = link.seq;
        let (due, prev) = match self.last.replace((seq, link.hash.into())) {
            Some((last, hash)) => (last.saturating_add(1), hash),
            None if seq > 1 => (seq, link.prev.into()),
            None => (1, ORIGIN.into()),
        };
        if !link.hash_holds() {
            Some(format!("record {due} was edited: its hash does not match its content"))
        } else if seq != due {
            self.gap = (seq > due).then(|| [due, seq - 1]);
            let fate = if seq > due { "dropped" } else { "repeated" };
            let file = self.missing_file(due).filter(|_| seq > due && self.lines.line == 1);
            Some(format!(
                "record {seq} stands where record {due} should: {}",
                match file {
                    Some(file) => format!("{file}, or the one before it was cut"),
                    None => format!("records were {fate} or reordered"),
                }
            ))
        } else {
            (link.prev != prev).then(|| format!("record {seq} does not follow from the one before it: one of the two was replaced"))
        }
    }

    fn read_line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        loop {
            let mut bytes = match self.lines.read(MAX_LINE_BYTES) {
                Ok(bytes) if (bytes.len() as u64) < MAX_LINE_BYTES => bytes,
                unreadable => {
                    self.lines.reader.get_mut().set_limit(0);
                    self.lines.reader.consume(self.lines.reader.buffer().len());
                    unreadable?;
                    return Err(self.lines.damaged("it is over the limit of 256 MiB for a record"));
                }
            };
            let ended = bytes.pop_if(|byte| *byte == b'\n').is_some();
            if ended || Link::of(&bytes).is_some() || !looks_torn(&bytes) {
                return Ok(Some(bytes));
            }
            // A file is mended before it is rotated, so only the last can be torn.
            if !bytes.is_empty() && self.current.is_some() {
                self.gap = None;
                return Err(self
                    .lines
                    .damaged("a rotated file ends with a line that is no record"));
            }
            if !self.next_file(None)? {
                self.torn_bytes += bytes.len() as u64;
                self.lines.line -= u64::from(bytes.is_empty());
                return Ok(None);
            }
        }
    }

    fn read(&mut self) -> Result<Option<Record>, Error> {
        let Some(bytes) = self.read_line()? else { return Ok(None) };
        let parse = |text: String| {
            let json = serde_json::from_str(&text).ok().filter(Value::is_object)?;
            Some(Record { text, json })
        };
        let Some(record) = String::from_utf8(bytes).ok().and_then(parse) else {
            self.gap = None;
            let why = "it is not an audit record: it was edited, or this is not an audit log";
            return Err(self.lines.damaged(why));
        };
        let Some(why) = self.follow(&record) else { return Ok(Some(record)) };
        self.held_back = Some(record);
        Err(self.lines.damaged(why))
    }
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.held_back.take().map(Ok).or_else(|| self.read().transpose())
    }
}
