//! Chooses the quotes of new text where straight ones in `old_string` matched curly ones.
//!
//! A quote that the edit leaves as it was keeps the file's character. An added one is curled only
//! if the matched text has no straight quote, which would be a sign of code.

use std::ops::Range;

use toolbay_text::changes;

/// The first byte of each curly quote in UTF-8.
pub(crate) const CURLY_LEAD_BYTE: u8 = 0xE2;

/// The straight quote for a curly one.
pub(crate) fn straighten(c: char) -> Option<char> {
    match c {
        '‘' | '’' | '‚' => Some('\''),
        '“' | '”' | '„' => Some('"'),
        _ => None,
    }
}

fn is_straight(c: char) -> bool {
    matches!(c, '"' | '\'')
}

fn is_quote(c: char) -> bool {
    is_straight(c) || straighten(c).is_some()
}

fn quotes(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|&c| is_quote(c))
}

/// Whether each curly quote in `old` is that very quote in `matched`.
pub(crate) fn stands_for(old: &str, matched: &str) -> bool {
    quotes(old).zip(quotes(matched)).all(|(sent, real)| is_straight(sent) || sent == real)
}

/// Which quotes of the new text are which of the old.
pub(crate) struct Requoter<'a> {
    old: &'a str,
    new: &'a str,
    /// For each quote in `new` that was in `old`: where it is in each, in order.
    kept: Vec<(usize, usize)>,
}

impl<'a> Requoter<'a> {
    pub(crate) fn new(old: &'a str, new: &'a str) -> Self {
        let mut requoter = Self { old, new, kept: Vec::new() };
        requoter.align(0..old.len(), 0..new.len(), true);
        requoter
    }

    /// Pairs up whole words first, so that a quote stays with its word, and then their parts.
    fn align(&mut self, old: Range<usize>, new: Range<usize>, by_words: bool) {
        let old_tokens = tokens(&self.old[old.clone()], by_words);
        let new_tokens = tokens(&self.new[new.clone()], by_words);
        let length = |tokens: &[&str]| tokens.iter().map(|token| token.len()).sum::<usize>();
        let (mut token, mut old_at, mut new_at) = (0, old.start, new.start);
        let end = (old_tokens.len()..old_tokens.len(), 0..0);
        for (gone, come) in changes(&old_tokens, &new_tokens).into_iter().chain([end]) {
            let same = length(&old_tokens[token..gone.start]);
            let found = self.old[old_at..old_at + same].match_indices(is_quote);
            self.kept.extend(found.map(|(at, _)| (new_at + at, old_at + at)));
            token = gone.end;
            let gone = old_at + same..old_at + same + length(&old_tokens[gone]);
            let come = new_at + same..new_at + same + length(&new_tokens[come]);
            (old_at, new_at) = (gone.end, come.end);
            if by_words && !gone.is_empty() && !come.is_empty() {
                self.align(gone, come, false);
            }
        }
    }

    /// The new text for one match, which comes after the character `before`.
    pub(crate) fn apply(&self, matched: &str, before: Option<char>) -> String {
        let is_prose = !matched.contains(is_straight);
        let places = self.old.match_indices(is_quote).map(|(at, _)| at);
        let real: Vec<_> = places.zip(quotes(matched)).collect();
        let mut kept = self.kept.iter().peekable();
        let mut text = String::with_capacity(self.new.len());
        for (at, sent) in self.new.char_indices() {
            let was = kept.next_if(|&&(new_at, _)| new_at == at).and_then(|&(_, old_at)| {
                let index = real.binary_search_by_key(&old_at, |&(at, _)| at).ok()?;
                // In prose, a quote that has gone from opening to closing is another quote.
                let same_role =
                    opens(&self.old[..old_at], before) == opens(&self.new[..at], before);
                (!is_prose || same_role).then_some(real[index].1)
            });
            text.push(match (was, sent) {
                (Some(real), _) => real,
                (None, '"') if is_prose && opens(&self.new[..at], before) => '“',
                (None, '"') if is_prose => '”',
                (None, '\'') if is_prose && opens(&self.new[..at], before) => '‘',
                (None, '\'') if is_prose => '’',
                (None, _) => sent,
            });
        }
        text
    }
}

/// Whether a quote opens a quotation if it follows `text`, which follows `before`.
fn opens(text: &str, before: Option<char>) -> bool {
    // Quotes and emphasis marks take the part of whatever comes before them.
    let nearest = text.chars().rev().chain(before).take(8).find(|&c| !"\"'*_".contains(c));
    nearest.is_none_or(|c| c.is_whitespace() || "([{>—–/=“‘„".contains(c))
}

/// Splits text into words and blanks, or else into runs of letters and single signs.
fn tokens(text: &str, by_words: bool) -> Vec<&str> {
    let joins = |c: char| if by_words { !c.is_whitespace() } else { c.is_alphanumeric() };
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !joins(c)).unwrap_or(rest.len()).max(first.len_utf8());
        tokens.push(&rest[..length]);
        rest = &rest[length..];
    }
    tokens
}
