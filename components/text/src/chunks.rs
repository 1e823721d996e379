//! Reads an open text file of any size in flat memory.

use toolbay_sdk::PortError;
use toolbay_sdk::fs::File;
use toolbay_sdk::session::MAX_COPY_BYTES;

use crate::{Decoder, Encoding, Format, SNIFF_BYTES};

/// Small enough to stay in a core's cache, and big enough that the port's cost does not show.
const CHUNK_BYTES: u32 = 256 << 10;

/// The first bytes of a file: enough to sniff it, and all of it if a session would keep a copy.
#[derive(Clone, Debug)]
pub struct Start {
    /// The bytes.
    pub bytes: Vec<u8>,
    is_whole: bool,
}

impl Start {
    /// Reads the start of `file`.
    pub fn read(file: &dyn File) -> Result<Self, PortError> {
        // One byte more than it has shows whether the file has grown since it was opened.
        let length = match usize::try_from(file.metadata().size) {
            Ok(size @ ..=MAX_COPY_BYTES) => (size + 1).max(SNIFF_BYTES),
            _ => CHUNK_BYTES as usize,
        };
        let bytes = file.read(0, length as u32)?;
        Ok(Self { is_whole: bytes.len() < length, bytes })
    }

    /// The whole file, if this is all of it.
    pub fn whole(&self) -> Option<&[u8]> {
        self.is_whole.then_some(&self.bytes)
    }
}

/// A file's text, piece by piece. A piece ends between characters, but anywhere in a line.
pub struct Chunks<'a> {
    file: &'a dyn File,
    start: &'a Start,
    format: Format,
    decoder: Decoder,
    offset: u64,
    /// A log that grows faster than it is read must still come to an end.
    size: u64,
    ended: bool,
    lf_for_cr: bool,
    text: String,
}

impl<'a> Chunks<'a> {
    /// Reads `file`, whose first bytes are at hand already.
    pub fn new(file: &'a dyn File, start: &'a Start, format: Format) -> Self {
        let size = if start.is_whole { start.bytes.len() as u64 } else { file.metadata().size };
        let (decoder, text) = (Decoder::new(format), String::new());
        Self { file, start, format, decoder, offset: 0, size, ended: false, lf_for_cr: false, text }
    }

    /// Gives LF for each CR if the file's lines end in CR alone. Default: off.
    #[must_use]
    pub fn with_lf_for_lone_cr(mut self) -> Self {
        self.lf_for_cr = self.format.lone_cr;
        self
    }

    /// The next piece, which is never empty.
    pub fn next_text(&mut self) -> Result<Option<&str>, PortError> {
        self.text.clear();
        while self.text.is_empty() && !self.ended {
            let later;
            let bytes = if self.offset == 0 {
                &self.start.bytes
            } else {
                later = self.file.read(self.offset, CHUNK_BYTES)?;
                &later
            };
            self.offset += bytes.len() as u64;
            if self.format.encoding == Encoding::Utf8 {
                self.text.reserve(bytes.len());
            }
            self.decoder.push(bytes, &mut self.text);
            self.ended = bytes.is_empty() || self.offset >= self.size;
            if self.ended {
                self.decoder.finish(&mut self.text);
            }
        }
        if self.lf_for_cr {
            self.text = self.text.replace('\r', "\n");
        }
        Ok(Some(self.text.as_str()).filter(|text| !text.is_empty()))
    }

    /// Whether anything so far was undecodable, as in a legacy encoding.
    pub fn is_lossy(&self) -> bool {
        self.decoder.is_lossy()
    }
}
