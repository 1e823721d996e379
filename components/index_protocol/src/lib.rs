//! What grep and list_files say to a host that has a search index, inside the parts of
//! `toolbay:tool/parallel`. It needs no import, so the same components run on any host.
//!
//! A host that sends the setting [`SETTING`] may get a [`Query`] as the only part of the plan. It
//! then leads the walk: it has the tool [open](Request::Open) the folders that it does not remember
//! and [visit](Request::Visit) the files that it cannot rule out. Each reply is the step's one part.
//!
//! The built-in tools and their host are built together. This is no part of the contract, and may
//! change in any release.

use serde::{Deserialize, Serialize, Serializer};
use toolbay_wit::fs::{FsRead, Kind, Metadata, Scanned};

/// The setting by which a host offers to lead the walk.
pub const SETTING: &str = "host_leads_walk";

/// Starts every message. A tool's own parts start with a folder's path, which this cannot be.
const MARK: &[u8] = b"\x01\0";

/// In [`Item::Passed`], an entry that the filter excludes, or a folder that was entered.
pub const UNWANTED: char = 'u';
/// In [`Item::Passed`], a file that an ignore file excludes.
pub const IGNORED: char = 'i';
/// In [`Item::Passed`], a file that holds nothing of interest.
pub const NOTHING: char = 'n';

/// Writes a message.
pub fn write(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, MARK.to_vec()).expect("plain data always serialises")
}

/// Reads a message. `None` if the part is not one.
pub fn read<'a, T: Deserialize<'a>>(part: &'a [u8]) -> Option<T> {
    postcard::from_bytes(part.strip_prefix(MARK)?).ok()
}

/// Bytes that sort as paths do in a walk: name by name, so `a/b` comes before `a.b`.
pub fn key(path: &str) -> Vec<u8> {
    path.bytes().map(|byte| if byte == b'/' { 0 } else { byte }).collect()
}

/// Bytes that are copied at once, and not one by one.
#[derive(Clone, Copy, Deserialize)]
pub struct Bytes<'a>(pub &'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0)
    }
}

/// Which ignore files are in force in a folder. The host only hands it down.
pub type Levels = Option<Vec<usize>>;

/// The walk that a call wants.
#[derive(Serialize, Deserialize)]
pub struct Query {
    /// The folder where it starts.
    pub base: String,
    /// Those above that folder.
    pub levels: Levels,
    /// With the settings, the base and the filter, all that opening a folder depends on besides
    /// the disk.
    pub scope: String,
    /// Stands for the globs and the type.
    pub filter: String,
    /// If given, the filter enters every folder and wants only names that hold all the texts of one
    /// of these sets. All such filters treat a folder that has no such name alike.
    pub name_parts: Option<Vec<Vec<String>>>,
    /// What it looks for in files, if it reads them.
    pub search: Option<Search>,
    /// About how many entries one step should cover.
    pub stride: usize,
}

/// What a walk looks for in files.
#[derive(Serialize, Deserialize)]
pub struct Search {
    /// With the settings and the path, all that a file's outcome depends on besides its content.
    pub key: String,
    /// The sets of the scan's hint. A file may be passed over only if a scan could skip it.
    pub required: Vec<Vec<Vec<u8>>>,
}

/// What the host asks of the tool.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// Judge a folder's entries. The reply is an [`Opened`].
    Open {
        /// Its path.
        folder: &'a str,
        /// Those of the folder above.
        levels: Levels,
        /// Whether the call names it.
        is_named: bool,
    },
    /// Record one unbroken stretch of the walk. The reply is a [`Visited`].
    Visit {
        /// The [`key`] of its first entry.
        start: Bytes<'a>,
        /// What it holds, in order.
        #[serde(borrow)]
        items: Vec<Item<'a>>,
        /// Whether the host wants to remember the files' outcomes.
        wants_outcomes: bool,
    },
}

/// A piece of a walk.
#[derive(Serialize, Deserialize)]
pub enum Item<'a> {
    /// Entries that are only counted: [`UNWANTED`], [`IGNORED`] or [`NOTHING`] for each.
    Passed(&'a str),
    /// One entry as the tool recorded it before, and how many results it is.
    Recorded(Bytes<'a>, u64),
    /// A file to look at.
    File(&'a str),
}

/// How an entry is visited.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Visit {
    /// A file.
    File,
    /// A file that the answer may name even if it holds no match.
    NotableFile,
    /// A folder.
    Folder,
    /// A folder that the call names.
    NamedFolder,
}

/// What the tool made of one folder.
#[derive(Serialize, Deserialize)]
pub struct Opened<'a> {
    /// [`Query::scope`] as this instance found it, or `None` if the result must not be remembered.
    pub scope: Option<String>,
    /// What the walk records before the entries to visit. None is an [`Item::File`].
    #[serde(borrow)]
    pub skipped: Vec<Item<'a>>,
    /// Those in force inside.
    pub levels: Levels,
    /// The names to visit, in path order.
    pub entries: Vec<(&'a str, Visit)>,
    /// What the instance has looked at since its last reply, besides listings. Any later reply of
    /// it may depend on these too.
    pub probes: Vec<(Probe, Seen)>,
}

/// What the tool made of a stretch of the walk.
#[derive(Serialize, Deserialize)]
pub struct Visited<'a> {
    /// For the first of its files, if they were asked for. An [`Item::File`] could not be read.
    #[serde(borrow)]
    pub outcomes: Vec<Item<'a>>,
    /// No stretch whose start comes after this [`key`] can change the answer.
    pub cutoff: Option<Bytes<'a>>,
}

/// A look at a path that bears on a walk, such as an ignore file or a link.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Probe {
    /// A `scan` with no hint, and its `max-bytes`.
    Scan(String, u32),
    /// A `stat`, and whether it follows a link.
    Stat(String, bool),
}

/// As much of a [`Probe`]'s result as a walk heeds.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    /// A whole file.
    Content(Vec<u8>),
    /// A file whose content was not sent.
    Unread,
    /// What an entry is.
    Kind(Kind),
    /// An error's code.
    Failed(String),
}

impl From<&Scanned> for Seen {
    fn from(scanned: &Scanned) -> Self {
        match scanned {
            Scanned::Content(content) => Self::Content(content.clone()),
            Scanned::Skipped | Scanned::Large(_) => Self::Unread,
            Scanned::Failed(error) => Self::Failed(error.code.clone()),
        }
    }
}

impl From<&toolbay_wit::Result<Metadata>> for Seen {
    fn from(found: &toolbay_wit::Result<Metadata>) -> Self {
        match found {
            Ok(found) => Self::Kind(found.kind),
            Err(error) => Self::Failed(error.code.clone()),
        }
    }
}

impl Probe {
    /// The path that it looks at.
    pub fn path(&self) -> &str {
        let (Self::Scan(path, _) | Self::Stat(path, _)) = self;
        path
    }

    /// Looks again.
    pub fn repeat(&self, fs: &dyn FsRead) -> Option<Seen> {
        match self {
            Self::Scan(path, max_bytes) => {
                fs.scan(std::slice::from_ref(path), None, *max_bytes).first().map(Seen::from)
            }
            Self::Stat(path, follow) => Some(Seen::from(&fs.stat(path, *follow))),
        }
    }
}
