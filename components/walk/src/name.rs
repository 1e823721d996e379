//! Matches one name against one segment of a glob.
//!
//! A segment that is the name itself always matches, so `[team]` finds the folder of that name as
//! well as the files `t`, `e`, `a` and `m`. Slashes and `**` are handled in `glob`.

use std::cmp::Reverse;

use globset::{GlobBuilder, GlobMatcher};
use unicode_normalization::UnicodeNormalization;

/// The most texts that one pattern's braces may stand for, since each pair multiplies them.
pub(crate) const MAX_ALTERNATIVES: usize = 256;

/// How a name fits a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NameMatch {
    No,
    ByPattern,
    AsWritten,
}

/// The braces stand for more than [`MAX_ALTERNATIVES`] texts.
pub(crate) struct TooMany;

enum Form {
    Literal,
    /// `head*tail`, by far the most common, which needs no regex.
    Star(usize),
    General(GlobMatcher),
}

/// A glob for one name.
pub(crate) struct NamePattern {
    written: String,
    alternatives: Vec<(String, Form)>,
    /// Its composed form (NFC), to try on a name's, unless it is all ASCII.
    composed: Option<Box<Self>>,
    /// Why it is no valid glob, in which case it matches only as written.
    pub(crate) error: Option<String>,
}

impl NamePattern {
    pub(crate) fn new(written: &str) -> Result<Self, TooMany> {
        let mut pattern = Self::exact(written)?;
        if !written.is_ascii() {
            pattern.composed = Some(Self::exact(&written.nfc().collect::<String>())?.into());
        }
        Ok(pattern)
    }

    fn exact(written: &str) -> Result<Self, TooMany> {
        let mut pattern =
            Self { written: written.into(), alternatives: Vec::new(), composed: None, error: None };
        for text in expand(written, |_| true)? {
            match form(&text) {
                Ok(form) => pattern.alternatives.push((text, form)),
                Err(error) => pattern.error = Some(format!("`{written}`: {}", error.kind())),
            }
        }
        Ok(pattern)
    }

    pub(crate) fn len(&self) -> usize {
        self.alternatives.len()
    }

    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    /// Sets of texts, the longest first. Each name that fits holds all the texts of some set.
    pub(crate) fn parts(&self) -> Option<Vec<Vec<String>>> {
        let part = |(text, _): &(String, Form)| {
            let runs: Vec<_> = text.split(['*', '?', '[', ']', '{', '}', '\\']).collect();
            // A run in the middle may be the inside of a class.
            let is_plain = !text.contains(['[', '{', '\\']);
            let sure = if is_plain { runs } else { vec![*runs.first()?, *runs.last()?] };
            let mut set: Vec<_> =
                sure.into_iter().filter(|run| !run.is_empty()).map(String::from).collect();
            set.sort_by_key(|run| Reverse(run.len()));
            Some(set).filter(|set| !set.is_empty())
        };
        let mut parts = self.alternatives.iter().map(part).collect::<Option<Vec<_>>>()?;
        if !parts.iter().any(|set| set.iter().all(|part| self.written.contains(part))) {
            parts.push(vec![self.written.clone()]);
        }
        self.composed.is_none().then_some(parts)
    }

    pub(crate) fn fit(&self, name: &str) -> NameMatch {
        let exact = self.fit_exactly(name);
        match &self.composed {
            Some(composed) if !name.is_ascii() => {
                exact.max(composed.fit_exactly(&name.nfc().collect::<String>()))
            }
            _ => exact,
        }
    }

    fn fit_exactly(&self, name: &str) -> NameMatch {
        if name == self.written {
            return NameMatch::AsWritten;
        }
        let fit = |(text, form): &(String, Form)| {
            let matches = match form {
                Form::Literal if text == name => return NameMatch::AsWritten,
                Form::Literal => false,
                Form::Star(star) => name
                    .strip_suffix(&text[star + 1..])
                    .is_some_and(|rest| rest.starts_with(&text[..*star])),
                Form::General(matcher) => matcher.is_match(name),
            };
            if matches { NameMatch::ByPattern } else { NameMatch::No }
        };
        self.alternatives.iter().map(fit).max().unwrap_or(NameMatch::No)
    }
}

fn form(text: &str) -> Result<Form, globset::Error> {
    let mut special = text.match_indices(['*', '?', '[', '\\', '{', '}']);
    Ok(match (special.next(), special.next()) {
        (None, _) => Form::Literal,
        (Some((star, "*")), None) => Form::Star(star),
        _ => {
            let glob = GlobBuilder::new(text).backslash_escape(true).build()?;
            Form::General(glob.compile_matcher())
        }
    })
}

/// The offsets of the marks in `text` that are neither escaped nor in a class.
fn punctuation(text: &str, is_mark: impl Fn(u8) -> bool) -> Vec<(usize, u8)> {
    let bytes = text.as_bytes();
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' => at += 1,
            b'[' => {
                let rest = bytes.get(at + 2..).unwrap_or_default();
                at += memchr::memchr(b']', rest).map_or(0, |close| close + 2);
            }
            _ if is_mark(byte) => found.push((at, byte)),
            _ => {}
        }
        at += 1;
    }
    found
}

/// The offsets of the `marks` in `text` that lie outside all of `[]`, `{}` and `()`.
pub(crate) fn outside_brackets(text: &str, marks: &[u8]) -> Vec<usize> {
    let (mut found, mut depth) = (Vec::new(), 0_usize);
    for (at, byte) in punctuation(text, |byte| b"{}()".contains(&byte) || marks.contains(&byte)) {
        match byte {
            b'{' | b'(' => depth += 1,
            b'}' | b')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => found.push(at),
            _ => {}
        }
    }
    found
}

/// Splits `text` at those offsets.
pub(crate) fn split_outside_brackets<'a>(text: &'a str, marks: &[u8]) -> Vec<&'a str> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in outside_brackets(text, marks).into_iter().chain([text.len()]) {
        pieces.push(&text[start..end]);
        start = end + 1;
    }
    pieces
}

/// The first outermost pair of braces whose inside is `wanted`.
fn group(text: &str, wanted: fn(&str) -> bool) -> Option<(usize, usize)> {
    let mut open = Vec::new();
    for (at, byte) in punctuation(text, |byte| matches!(byte, b'{' | b'}')) {
        if byte == b'{' {
            open.push(at);
        } else if byte == b'}'
            && let Some(start) = open.pop()
            && open.is_empty()
            && wanted(&text[start + 1..at])
        {
            return Some((start, at));
        }
    }
    None
}

/// The texts that `text` stands for, once the braces whose inside is `wanted` are spelled out.
pub(crate) fn expand(text: &str, wanted: fn(&str) -> bool) -> Result<Vec<String>, TooMany> {
    let (mut done, mut waiting) = (Vec::new(), vec![text.to_owned()]);
    while let Some(text) = waiting.pop() {
        match group(&text, wanted) {
            None => done.push(text),
            Some((open, close)) => {
                let (head, tail) = (&text[..open], &text[close + 1..]);
                // `{md, txt}` may mean a name that starts with a space, but seldom does.
                let written = split_outside_brackets(&text[open + 1..close], b",");
                let mut choices: Vec<_> = written.iter().flat_map(|it| [*it, it.trim()]).collect();
                choices.dedup();
                waiting.extend(choices.iter().map(|choice| format!("{head}{choice}{tail}")));
            }
        }
        if done.len() + waiting.len() > MAX_ALTERNATIVES {
            return Err(TooMany);
        }
    }
    Ok(done)
}
