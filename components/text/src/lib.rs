//! Text handling that Toolbay's tools share, so that they agree on what a file says.
//!
//! [`sniff`] decides what a file is. A [`Format`] decodes text at once, and a [`Decoder`] or
//! [`Chunks`] piece by piece. [`Diff`] compares two texts, and [`seen`] records what a model has
//! been shown. The functions here cut text and word numbers.

mod binary;
mod chunks;
mod decode;
mod diff;
mod json;
pub mod seen;
mod sniff;
mod words;

pub use binary::Binary;
pub use chunks::{Chunks, Start};
pub use decode::{Decoder, Encoding, Format};
pub use diff::{CONTEXT_LINES, Diff, changes, line_end, line_start};
pub use json::without_nan;
pub use sniff::{Content, SNIFF_BYTES, sniff};
pub use words::{
    common_prefix, common_suffix, count_byte, count_lines, cut, head, number, plural, range,
    shell_path, size, tail, window, without_ending,
};
