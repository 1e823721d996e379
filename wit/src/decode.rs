//! `toolbay:decode/image` and `pdf`. Their errors never have a path.

use serde::{Deserialize, Serialize};

use crate::Result;

/// Bytes in, pictures and text out.
pub trait Decode: Send + Sync {
    /// Decodes a picture, or one region of it.
    fn image(&self, file: Vec<u8>, crop: Option<Region>, bounds: Bounds) -> Result<Decoded>;
    /// Decodes `count` pages from page `first` (from 1). A count of 0 only counts the pages.
    fn pdf(&self, file: Vec<u8>, first: u32, count: u32, bounds: Bounds) -> Result<Document>;
}

/// How big a result may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// The most pixels on either side of a picture.
    pub side: u32,
    /// The most bytes in one encoded picture.
    pub bytes: u32,
    /// The cap on the decoder's memory.
    pub memory_bytes: u64,
}

/// A fully decoded picture, encoded in a format that models accept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// `image/png` or `image/jpeg`.
    pub media_type: String,
    /// The encoded file.
    #[serde(with = "crate::base64_bytes")]
    pub data: Vec<u8>,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
}

/// A rectangle, in pixels of the upright picture from its top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Its left edge.
    pub x: u32,
    /// Its top edge.
    pub y: u32,
    /// Its width.
    pub width: u32,
    /// Its height.
    pub height: u32,
}

/// A picture, and facts about its file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decoded {
    /// The region shown, upright and scaled down to the bounds.
    pub picture: Picture,
    /// The file's format, such as `PNG`.
    pub format: String,
    /// The whole upright picture's width.
    pub width: u32,
    /// The whole upright picture's height.
    pub height: u32,
    /// The region shown.
    pub region: Region,
    /// Sentences that the model should read.
    pub notes: Vec<String>,
}

/// One page of a PDF.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Page {
    /// Its place in the document, from 1.
    pub number: u32,
    /// Its text in reading order.
    pub text: String,
    /// The page as drawn, or why it could not be.
    pub picture: Result<Picture>,
}

/// Some pages of a PDF.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Document {
    /// How many pages it really has.
    pub page_count: u32,
    /// Those asked for that exist.
    pub pages: Vec<Page>,
}
