//! Lets a pattern match in a file that is not UTF-8.
//!
//! For matching, an undecodable byte is taken as Windows-1252, the most common legacy encoding.
//! That is a guess, so an answer shows the byte as U+FFFD, as read_file does.

use std::borrow::Cow;
use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::pattern::any_leaf;
use crate::simd;

/// The bytes 0x80 to 0x9F. Those above are the characters of the same number.
const WINDOWS_1252: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

/// Whether an undecodable byte may be read as a character from `first` to `last`.
pub(crate) fn may_produce(first: char, last: char) -> bool {
    let within = |c: &char| (first..=last).contains(c);
    last >= '\u{80}'
        && (first <= '\u{ff}'
            || within(&char::REPLACEMENT_CHARACTER)
            || WINDOWS_1252.iter().any(within))
}

/// How one pattern sees undecodable bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// As they are: the pattern asks for raw bytes, or could not match them anyway.
    Raw,
    Windows1252,
    /// As U+FFFD, which the pattern has copied from an answer.
    Replaced,
}

impl Reading {
    pub(crate) fn of(hir: &Hir) -> Self {
        let literal = |leaf: &Hir, test: fn(char) -> bool| match leaf.kind() {
            HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).contains(test),
            _ => false,
        };
        let affected = |leaf: &Hir| match leaf.kind() {
            HirKind::Class(Class::Unicode(class)) => {
                class.iter().any(|range| may_produce(range.start(), range.end()))
            }
            _ => literal(leaf, |c| may_produce(c, c)),
        };
        let facts = hir.properties();
        if !facts.is_utf8() {
            Self::Raw
        } else if any_leaf(hir, &|leaf| literal(leaf, |c| c == char::REPLACEMENT_CHARACTER)) {
            Self::Replaced
        } else if facts.look_set().contains_word_unicode() || any_leaf(hir, &affected) {
            Self::Windows1252
        } else {
            Self::Raw
        }
    }

    /// The text to search for `bytes`, which must not end inside a character.
    pub(crate) fn read(self, bytes: &[u8]) -> Text<'_> {
        if self == Self::Raw || str::from_utf8(&bytes[simd::plain_prefix(bytes)..]).is_ok() {
            return Text::raw(bytes);
        }
        if self == Self::Replaced {
            let bytes = String::from_utf8_lossy(bytes).into_owned().into_bytes().into();
            return Text { bytes, guesses: Vec::new() };
        }
        let (mut text, mut guesses) = (String::with_capacity(bytes.len()), Vec::new());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            for &byte in chunk.invalid() {
                guesses.push(text.len());
                let special = WINDOWS_1252.get(usize::from(byte - 0x80));
                text.push(special.copied().unwrap_or(byte.into()));
            }
        }
        Text { bytes: text.into_bytes().into(), guesses }
    }
}

/// Text to search.
pub(crate) struct Text<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    /// Where the characters are that were guessed.
    guesses: Vec<usize>,
}

impl<'a> Text<'a> {
    pub(crate) fn raw(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.into(), guesses: Vec::new() }
    }

    /// A part of it, as an answer shows it.
    pub(crate) fn show(&self, part: Range<usize>) -> Cow<'_, str> {
        let text = String::from_utf8_lossy(&self.bytes[part.clone()]);
        if self.guesses.is_empty() {
            return text;
        }
        let shown = |(at, c): (usize, char)| match self.guesses.binary_search(&(part.start + at)) {
            Ok(_) => char::REPLACEMENT_CHARACTER,
            Err(_) => c,
        };
        text.char_indices().map(shown).collect()
    }
}
