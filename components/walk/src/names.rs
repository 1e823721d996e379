//! A list of names that stays short enough for a note.

use std::fmt;

use toolbay_sdk::visible;
use toolbay_text::number;

/// How many names a note gives before it only counts.
const MAX_NAMES: usize = 10;

/// A note gives no further name once it has this many bytes of them.
const MAX_NAME_BYTES: usize = 400;

/// The first few of any number of names. It displays as `a, b and 7 more`.
#[derive(Default)]
pub struct Names {
    first: Vec<String>,
    count: u64,
}

impl Names {
    /// Adds one.
    pub fn push(&mut self, name: &str) {
        self.count += 1;
        let bytes: usize = self.first.iter().map(String::len).sum();
        if self.first.len() < MAX_NAMES && bytes < MAX_NAME_BYTES {
            self.first.push(visible(name).into_owned());
        }
    }

    /// How many were added.
    pub fn count(&self) -> u64 {
        self.count
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.first.join(", "))?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(f, " and {} more", number(more)),
        }
    }
}
