//! Names a binary file by its signature. It looks only at files already known not to be text.

/// A kind of file that is neither text, a picture that can be shown, nor a PDF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary {
    /// A short stable name, such as `zip`, `xlsx` or `executable`; `binary` if it is unknown.
    pub kind: &'static str,
    /// What it is, with an article.
    pub description: &'static str,
    command: &'static str,
}

impl Binary {
    /// A shell line that would show what the file at `path` holds.
    pub fn command(&self, path: &str) -> String {
        self.command.replace("{}", &crate::shell_path(path))
    }
}

const fn kind(kind: &'static str, description: &'static str, command: &'static str) -> Binary {
    Binary { kind, description, command }
}

pub(crate) const UNKNOWN: Binary =
    kind("binary", "a binary file", "od -A x -t x1 -c {} | head -n 40");
pub(crate) const TEXT_WITH_NULS: Binary =
    kind("binary", "a binary file (text with NUL bytes in it)", r"tr '\0' '\n' < {} | head -n 200");
pub(crate) const UTF32: Binary = kind("utf-32", "UTF-32 text", "iconv -f UTF-32 -t UTF-8 {}");

const XLSX: Binary = kind(
    "xlsx",
    "an Excel workbook (xlsx)",
    "unzip -p {} xl/sharedStrings.xml 'xl/worksheets/*.xml'",
);
const DOCX: Binary =
    kind("docx", "a Word document (docx)", "unzip -p {} word/document.xml | sed 's/<[^>]*>/ /g'");
const PPTX: Binary = kind(
    "pptx",
    "a PowerPoint deck (pptx)",
    "unzip -p {} 'ppt/slides/*.xml' | sed 's/<[^>]*>/ /g'",
);
const ODF: Binary =
    kind("odf", "an OpenDocument file", "unzip -p {} content.xml | sed 's/<[^>]*>/ /g'");
const EXECUTABLE: Binary =
    kind("executable", "an executable or library", "strings {} | head -n 100");
const MEDIA: Binary = kind("media", "an audio or video file", "ffprobe -hide_banner {}");
const FONT: Binary = kind("font", "a font", "fc-scan {}");
const OTHER_PICTURE: Binary = kind(
    "picture",
    "a picture in a format that must be converted first (HEIC or AVIF)",
    "magick {} converted.png",
);

/// Offset, signature and kind; the first that fits wins.
const SIGNATURES: &[(usize, &[u8], Binary)] = &[
    (0, b"PK\x03\x04", ZIP),
    (0, b"PK\x05\x06", ZIP),
    (0, b"SQLite format 3\0", kind("sqlite", "a SQLite database", "sqlite3 -readonly {} .schema")),
    (0, b"\x7fELF", EXECUTABLE),
    (0, b"MZ", EXECUTABLE),
    (0, b"\xcf\xfa\xed\xfe", EXECUTABLE),
    (0, b"\xca\xfe\xba\xbe\0\0\0\x02", EXECUTABLE),
    (0, b"\xca\xfe\xba\xbe", kind("class", "a Java class file", "javap -p {}")),
    (0, b"\0asm", kind("wasm", "a WebAssembly binary", "wasm-tools print {} | head -n 100")),
    (0, b"\x1f\x8b", kind("gzip", "a gzip file", "gzip -dc {} | head -n 100")),
    (0, b"BZh", kind("bzip2", "a bzip2 file", "bzip2 -dc {} | head -n 100")),
    (0, b"\xfd7zXZ\0", kind("xz", "an xz file", "xz -dc {} | head -n 100")),
    (0, b"\x28\xb5\x2f\xfd", kind("zstd", "a Zstandard file", "zstd -dc {} | head -n 100")),
    (0, b"7z\xbc\xaf\x27\x1c", kind("7z", "a 7-Zip archive", "7z l {}")),
    (0, b"Rar!\x1a\x07", kind("rar", "a RAR archive", "unrar l {}")),
    (0, b"!<arch>\n", kind("ar", "an ar archive", "ar t {}")),
    (257, b"ustar", kind("tar", "a tar archive", "tar -tvf {}")),
    (0, b"\xd0\xcf\x11\xe0", kind("ole", "an old Office file (doc, xls or ppt)", "strings {}")),
    (0, b"PAR1", kind("parquet", "a Parquet table", "parquet-tools show --head 20 {}")),
    (0, b"\x89HDF", kind("hdf5", "an HDF5 file", "h5dump -H {}")),
    (0, b"bplist0", kind("plist", "a binary property list", "plutil -p {}")),
    (4, b"ftyphei", OTHER_PICTURE),
    (4, b"ftypmif1", OTHER_PICTURE),
    (4, b"ftypavi", OTHER_PICTURE),
    (4, b"ftyp", MEDIA),
    (0, b"RIFF", MEDIA),
    (0, b"ID3", MEDIA),
    (0, b"OggS", MEDIA),
    (0, b"fLaC", MEDIA),
    (0, b"\x1a\x45\xdf\xa3", MEDIA),
    (0, b"wOF", FONT),
    (0, b"OTTO", FONT),
    (0, b"\0\x01\0\0\0", FONT),
];

const ZIP: Binary = kind("zip", "a zip archive", "unzip -l {}");

/// The names of members by which a zip archive is something more.
const MEMBERS: &[(&[u8], Binary)] = &[
    (b"xl/", XLSX),
    (b"word/", DOCX),
    (b"ppt/", PPTX),
    (b"mimetypeapplication/vnd.oasis.opendocument", ODF),
];

pub(crate) fn recognise(head: &[u8]) -> Option<Binary> {
    let has = |at: usize, bytes: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(bytes));
    let &(.., found) = SIGNATURES.iter().find(|(at, signature, _)| has(*at, signature))?;
    if found != ZIP {
        return Some(found);
    }
    // A member's name comes 30 bytes into its header.
    let member = |header| MEMBERS.iter().find(|(name, _)| has(header + 30, name));
    let mut headers = memchr::memmem::find_iter(head, b"PK\x03\x04");
    Some(headers.find_map(member).map_or(ZIP, |&(_, binary)| binary))
}
